//! Names the secrets of an imported server, and puts them in the store.

use anyhow::Result;
use bx_editors::SecretStore;
use bx_supervisor::secrets::{SecretName, Secrets, Store, StoreError};

/// Leaves room in a secret's name for a number that tells it from another.
const MAX_PART_CHARS: usize = 29;

/// The secrets of one plugin. Their names start with the plugin's, since many servers use the same labels.
pub struct Vault<'a> {
    stored: &'a Secrets,
    plugin: &'a str,
    may_add: bool,
    added: Vec<(SecretName, String)>,
}

impl<'a> Vault<'a> {
    pub fn new(stored: &'a Secrets, plugin: &'a str, may_add: bool) -> Self {
        Self {
            stored,
            plugin,
            may_add,
            added: Vec::new(),
        }
    }

    pub fn added(&self) -> impl Iterator<Item = &SecretName> {
        self.added.iter().map(|(name, _)| name)
    }

    /// Stores the added secrets, all or none.
    pub fn commit(&self, store: &Store) -> Result<()> {
        if !self.added.is_empty() {
            store.update(|secrets| {
                self.added
                    .iter()
                    .try_for_each(|(name, value)| secrets.insert(name, value))
            })?;
        }
        Ok(())
    }

    pub fn roll_back(&self, store: &Store) -> Result<()> {
        for name in self.added() {
            store.update(|secrets| Ok::<_, StoreError>(secrets.remove(name)))?;
        }
        Ok(())
    }

    fn get(&self, name: &SecretName) -> Option<&str> {
        let added = self
            .added
            .iter()
            .find(|(other, _)| other.matches(&name.to_string()));
        added
            .map(|(_, value)| value.as_str())
            .or(self.stored.get(name))
    }
}

impl SecretStore for Vault<'_> {
    /// A secret that is already set is never overwritten: another value gets the next free name.
    fn placeholder(&mut self, label: &str, value: Option<&str>) -> Option<String> {
        let first = self.name_for(label);
        let names = [first.clone()]
            .into_iter()
            .chain((2..).map(|number: u32| format!("{first}.{number}")));
        for name in names {
            let name: SecretName = name.parse().ok()?;
            let placeholder = name.placeholder();
            match (self.get(&name), value) {
                (Some(stored), Some(value)) if stored != value => continue,
                (Some(_), _) => {}
                (None, Some(value)) if self.may_add => self.added.push((name, value.to_owned())),
                (None, _) => return None,
            }
            return Some(placeholder);
        }
        None
    }

    fn name_for(&self, label: &str) -> String {
        let part = |text: &str| -> String {
            let allowed = |it: char| {
                if it.is_alphanumeric() || it == '_' {
                    it
                } else {
                    '-'
                }
            };
            text.chars().take(MAX_PART_CHARS).map(allowed).collect()
        };
        format!("{}.{}", part(self.plugin), part(label))
    }
}
