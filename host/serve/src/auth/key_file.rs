//! `keys.json`, which holds the hashes of the API keys.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bx_core::{Sets, random};
use bx_os::PrivateFile;
use serde::{Deserialize, Serialize};

use super::Token;

const VERSION: u32 = 1;
/// Lets secret scanners, and people, tell what a leaked key is for.
pub const PREFIX: &str = "bxk_";

#[derive(Deserialize, Serialize)]
struct Stored<Keys> {
    version: u32,
    keys: Keys,
}

#[derive(Deserialize, Serialize)]
pub struct Key {
    /// Never reused, unlike the name, which a later key can take.
    pub id: String,
    pub name: String,
    /// `None` means every set. The field must be present, so that misspelling it cannot widen a key.
    #[serde(deserialize_with = "Option::deserialize")]
    sets: Option<BTreeSet<String>>,
    pub created: String,
    pub sha256: String,
}

impl Key {
    pub fn issue(name: &str, sets: Sets) -> Result<(Self, Token)> {
        let token = Token::new(&format!("{PREFIX}{}", random::text::<32>()?))
            .context("the key is blank")?;
        let key = Self {
            id: random::text::<9>()?,
            name: name.to_owned(),
            sets: match sets {
                Sets::Every => None,
                Sets::Only(sets) => Some(sets),
            },
            created: format!("{:.0}", jiff::Timestamp::now()),
            sha256: token.sha256(),
        };
        Ok((key, token))
    }

    pub fn sets(&self) -> Sets {
        self.sets.clone().map_or(Sets::Every, Sets::Only)
    }
}

pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("keys.json")
}

pub fn read(path: &Path) -> Result<Vec<Key>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        text => text.map_err(Into::into).and_then(|text| parse(&text)),
    }
    .with_context(|| format!("cannot read the keys in {}", path.display()))
}

fn parse(text: &str) -> Result<Vec<Key>> {
    let damaged = "it is damaged; restore it, or delete it and add the keys again";
    let Stored::<serde_json::Value> { version, keys } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context(damaged)?;
    ensure!(
        version == VERSION,
        "it is of version {version}, and this bx-mcp reads version {VERSION}"
    );
    serde_json::from_value(keys).context(damaged)
}

/// Commands take turns, and the file is replaced in one step, so neither a race nor a kill loses a key.
pub fn update(path: &Path, change: impl FnOnce(&mut Vec<Key>) -> Result<()>) -> Result<()> {
    let unwritable = || format!("cannot write the keys to {}", path.display());
    let file = PrivateFile::lock(path).with_context(unwritable)?;
    let (version, mut keys) = (VERSION, read(path)?);
    change(&mut keys)?;
    let text = serde_json::to_string_pretty(&Stored { version, keys })? + "\n";
    file.replace(text.as_bytes()).with_context(unwritable)
}
