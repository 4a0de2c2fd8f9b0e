//! `bxpack.json`, which says what is in a pack.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};

use anyhow::{Context, Result, anyhow, ensure};
use bx_supervisor::Limits;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const FILE_NAME: &str = "bxpack.json";
pub const FORMAT: u32 = 1;
/// The platform of a plugin that runs everywhere.
pub const ANY_PLATFORM: &str = "any";
const MAX_VERSION_CHARS: usize = 40;

#[derive(Deserialize, Serialize)]
pub struct PackManifest {
    pub format: u32,
    pub name: String,
    pub version: String,
    /// The file to load on each platform.
    pub platforms: BTreeMap<String, String>,
    pub needs: Map<String, Value>,
}

/// Such as `linux-x86_64` or `macos-aarch64`.
pub fn this_platform() -> String {
    format!("{OS}-{ARCH}")
}

impl PackManifest {
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let invalid = || format!("its {FILE_NAME} is invalid");
        let Header { format } = serde_json::from_slice(json).with_context(invalid)?;
        ensure!(
            format == FORMAT,
            "it is a pack of format {format}, and this bx-mcp reads format {FORMAT}; upgrade bx-mcp"
        );
        let manifest: Self = serde_json::from_slice(json).with_context(invalid)?;
        manifest.check()?;
        Ok(manifest)
    }

    pub fn check(&self) -> Result<()> {
        check_name(&self.name)?;
        let (version, is_allowed) = (&self.version, |it: char| {
            it.is_ascii_alphanumeric() || ".+-_".contains(it)
        });
        ensure!(
            (1..=MAX_VERSION_CHARS).contains(&version.len()) && version.chars().all(is_allowed),
            "its version {version:?} is not 1 to {MAX_VERSION_CHARS} of A-Z, a-z, 0-9, `.`, `+`, `-` and `_`"
        );
        Limits::from_needs(&self.needs).map_err(|cause| anyhow!(cause))?;
        Ok(())
    }

    /// The file to load on this machine.
    pub fn file(&self) -> Result<&str> {
        let (own, platforms) = (this_platform(), &self.platforms);
        let file = platforms.get(&own).or(platforms.get(ANY_PLATFORM));
        file.map(String::as_str).with_context(|| {
            let others = Vec::from_iter(platforms.keys().map(|it| it.escape_debug().to_string()));
            format!("it is for {}, and this machine is {own}", others.join(", "))
        })
    }
}

/// The name becomes that of files and folders, by the same rule as a server's.
pub fn check_name(name: &str) -> Result<()> {
    let checked = bx_supervisor::server::check_name(name);
    checked.map_err(|rule| {
        anyhow!(
            "{name:?} cannot name a plugin: {}",
            rule.replacen("server's ", "", 1)
        )
    })
}
