//! `keys.json`, which holds the hashes of the API keys.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bx_core::{Sets, random};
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
    let folder = path.parent().with_context(unwritable)?;
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(unwritable)?;
    let folder = File::open(folder).with_context(unwritable)?;
    folder.lock().with_context(unwritable)?;
    let mut keys = read(path)?;
    change(&mut keys)?;
    replace(path, &keys).with_context(unwritable)?;
    folder.sync_all().with_context(unwritable)
}

fn replace(path: &Path, keys: &[Key]) -> Result<()> {
    // The name is fixed, so the next command removes a draft that a killed one left behind.
    let draft = path.with_extension("json.new");
    let _ = fs::remove_file(&draft);
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    let version = VERSION;
    let text = serde_json::to_string_pretty(&Stored { version, keys })? + "\n";
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    Ok(fs::rename(draft, path)?)
}
