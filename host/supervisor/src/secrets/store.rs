//! `secrets.json`, which holds the values of the secrets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use bx_os::PrivateFile;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MAX_NAME_CHARS: usize = 64;
/// A value must fit in one environment variable, which Linux limits to twice this.
pub const MAX_VALUE_BYTES: usize = 64 << 10;

/// No message holds a value, nor a name that was refused, which may be a value typed in its place.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("a secret's name has from 1 to {MAX_NAME_CHARS} letters, digits, `_`, `-` or `.`")]
    InvalidName,
    #[error("the value {0}")]
    InvalidValue(&'static str),
    #[error("cannot read the secrets in {path}: {1}", path = .0.display())]
    Unreadable(PathBuf, io::Error),
    #[error("cannot write the secrets to {path}: {1}", path = .0.display())]
    Unwritable(PathBuf, io::Error),
    #[error(
        "the secret store {path} is damaged at line {1}; restore it, or delete it and set the secrets again",
        path = .0.display()
    )]
    Damaged(PathBuf, usize),
    #[error(
        "the secret store {path} is of version {1}, and this bx-mcp reads version {VERSION}; upgrade bx-mcp",
        path = .0.display()
    )]
    OtherVersion(PathBuf, u32),
}

/// The name of a secret. The store ignores its letter case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretName(String);

impl SecretName {
    /// The text that stands for this secret in settings.
    pub fn placeholder(&self) -> String {
        format!("${{secret:{self}}}")
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.to_lowercase() == name.to_lowercase()
    }
}

impl FromStr for SecretName {
    type Err = StoreError;

    fn from_str(name: &str) -> Result<Self, StoreError> {
        let is_allowed = |it: char| it.is_alphanumeric() || "_-.".contains(it);
        let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
        let is_valid = fits && name.chars().all(is_allowed);
        (is_valid.then(|| Self(name.to_owned()))).ok_or(StoreError::InvalidName)
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The content of the store. It has no `Debug`, so that it cannot be logged by mistake.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Secrets {
    version: u32,
    secrets: BTreeMap<String, Secret>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    value: String,
    updated: String,
}

impl Secrets {
    pub fn get(&self, name: &SecretName) -> Option<&str> {
        let (_, secret) = self.secrets.iter().find(|(key, _)| name.matches(key))?;
        Some(&secret.value)
    }

    /// Each secret's name, and the time at which it was set.
    pub fn list(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.secrets.iter()).map(|(name, secret)| (name.as_str(), secret.updated.as_str()))
    }

    /// Adds a secret, or replaces it.
    pub fn insert(&mut self, name: &SecretName, value: &str) -> Result<(), StoreError> {
        if value.trim().is_empty() {
            return Err(StoreError::InvalidValue("is empty"));
        } else if value.len() > MAX_VALUE_BYTES {
            return Err(StoreError::InvalidValue("is longer than 64 KiB"));
        } else if value.contains('\0') {
            return Err(StoreError::InvalidValue(
                "holds a NUL byte; give UTF-8 text",
            ));
        }
        self.remove(name);
        let secret = Secret {
            value: value.to_owned(),
            updated: format!("{:.0}", jiff::Timestamp::now()),
        };
        self.secrets.insert(name.to_string(), secret);
        Ok(())
    }

    /// Returns whether there was such a secret.
    pub fn remove(&mut self, name: &SecretName) -> bool {
        let count = self.secrets.len();
        self.secrets.retain(|key, _| !name.matches(key));
        self.secrets.len() < count
    }
}

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

impl Store {
    pub fn in_dir(data_dir: &Path) -> Self {
        let path = data_dir.join("secrets.json");
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A store that does not exist yet is empty.
    pub fn read(&self) -> Result<Secrets, StoreError> {
        match fs::read(&self.path) {
            Ok(bytes) => self.parse(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Secrets {
                version: VERSION,
                secrets: BTreeMap::new(),
            }),
            Err(error) => Err(StoreError::Unreadable(self.path.clone(), error)),
        }
    }

    fn parse(&self, json: &[u8]) -> Result<Secrets, StoreError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        // The parser's own message may quote a value.
        let damaged = |it: serde_json::Error| StoreError::Damaged(self.path.clone(), it.line());
        match serde_json::from_slice(json).map_err(damaged)? {
            Header { version: VERSION } => serde_json::from_slice(json).map_err(damaged),
            Header { version } => Err(StoreError::OtherVersion(self.path.clone(), version)),
        }
    }

    pub fn set(&self, name: &SecretName, value: &str) -> Result<(), StoreError> {
        self.update(|secrets| secrets.insert(name, value))
    }

    /// Makes a change under the store's lock. Nothing is written if `change` fails, or if the store
    /// cannot be read.
    pub fn update<T, E: From<StoreError>>(
        &self,
        change: impl FnOnce(&mut Secrets) -> Result<T, E>,
    ) -> Result<T, E> {
        let unwritable = |error| StoreError::Unwritable(self.path.clone(), error);
        let file = PrivateFile::lock(&self.path).map_err(unwritable)?;
        let mut secrets = self.read()?;
        let outcome = change(&mut secrets)?;
        let json = serde_json::to_string_pretty(&secrets).map_err(|it| unwritable(it.into()))?;
        file.replace((json + "\n").as_bytes()).map_err(unwritable)?;
        Ok(outcome)
    }
}
