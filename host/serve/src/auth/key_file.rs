//! `keys.json`, which holds the hashes of the API keys.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bx_core::{Caller, Identity, Sets, random};
use bx_os::PrivateFile;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Expiry, Token};

/// The format while no key has a work dir, an expiry or `read_only`.
const PLAIN_VERSION: u32 = 1;
/// The format with those. A release that would ignore them refuses a file of this version.
const RESTRICTED_VERSION: u32 = 2;
/// Lets secret scanners, and people, tell what a leaked key is for.
pub const PREFIX: &str = "bxk_";

#[derive(Deserialize, Serialize)]
struct Stored<Keys> {
    version: u32,
    keys: Keys,
}

#[derive(PartialEq, Deserialize, Serialize)]
pub struct Key {
    /// Never reused, unlike the name, which a later key can take.
    pub id: String,
    pub name: String,
    /// `None` means every set. The field must be present, so that misspelling it cannot widen a key.
    #[serde(deserialize_with = "Option::deserialize")]
    sets: Option<BTreeSet<String>>,
    pub created: String,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work_dir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Expiry>,
    #[serde(flatten, skip_serializing)]
    unknown: Map<String, Value>,
}

impl Key {
    pub fn issue(name: &str, sets: Sets) -> Result<(Self, Token)> {
        let token = new_token()?;
        let key = Self {
            id: random::text::<9>()?,
            name: name.to_owned(),
            sets: match sets {
                Sets::Every => None,
                Sets::Only(sets) => Some(sets),
            },
            created: format!("{:.0}", jiff::Timestamp::now()),
            sha256: token.sha256(),
            work_dir: None,
            read_only: false,
            expires: None,
            unknown: Map::new(),
        };
        Ok((key, token))
    }

    pub fn sets(&self) -> Sets {
        self.sets.clone().map_or(Sets::Every, Sets::Only)
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(Expiry::has_passed)
    }

    pub fn is_restricted(&self) -> bool {
        self.work_dir.is_some() || self.read_only || self.expires.is_some()
    }

    pub(super) fn has_rights_of(&self, other: &Self) -> bool {
        (&self.sets, &self.work_dir, self.read_only)
            == (&other.sets, &other.work_dir, other.read_only)
    }

    pub(super) fn caller_id(&self) -> String {
        format!("key:{}", self.id)
    }

    pub(super) fn holder(&self) -> Caller {
        Caller {
            identity: Some(Identity {
                id: self.caller_id(),
                name: self.name.clone(),
            }),
            sets: self.sets(),
            work_dir: self.work_dir.as_deref().map(Into::into),
            read_only: self.read_only,
        }
    }
}

pub fn new_token() -> Result<Token> {
    Token::new(&format!("{PREFIX}{}", random::text::<32>()?)).context("the key is blank")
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
    let Stored::<Value> { version, keys } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context(damaged)?;
    ensure!(
        [PLAIN_VERSION, RESTRICTED_VERSION].contains(&version),
        "it is of version {version}, and this bx-mcp reads up to version {RESTRICTED_VERSION}"
    );
    let keys: Vec<Key> = serde_json::from_value(keys).context(damaged)?;
    for key in keys.iter().filter(|_| version == RESTRICTED_VERSION) {
        // A misspelled restriction must not widen a key.
        if let Some(field) = key.unknown.keys().next() {
            bail!("the key {:?} has the unknown field `{field}`", key.name);
        }
    }
    if let Some(key) =
        (keys.iter()).find(|it| it.work_dir.as_deref().is_some_and(Path::is_relative))
    {
        bail!("the work dir of the key {:?} is not absolute", key.name);
    }
    Ok(keys)
}

/// Commands take turns, and the file is replaced in one step, so neither a race nor a kill loses a key.
pub fn update(path: &Path, change: impl FnOnce(&mut Vec<Key>) -> Result<()>) -> Result<()> {
    let unwritable = || format!("cannot write the keys to {}", path.display());
    let file = PrivateFile::lock(path).with_context(unwritable)?;
    let mut keys = read(path)?;
    change(&mut keys)?;
    let version = match keys.iter().any(Key::is_restricted) {
        true => RESTRICTED_VERSION,
        false => PLAIN_VERSION,
    };
    let text = serde_json::to_string_pretty(&Stored { version, keys })? + "\n";
    file.replace(text.as_bytes()).with_context(unwritable)
}
