//! Makes a `NAME.mcp.json` of an MCP bundle (`.mcpb`), by github.com/modelcontextprotocol/mcpb.

mod user_config;
mod variables;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bx_supervisor::Settings;
use bx_supervisor::installed::Version;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::user_config::NewSecrets;
use self::user_config::{Chooser, UserOption};
use self::variables::{Variables, literal};
use super::Request;
use crate::pack::archive::{mode, path_inside};
use crate::pack::manifest::check_name;
use crate::store::Draft;

pub const MANIFEST: &str = "manifest.json";
const MANIFEST_VERSIONS: [&str; 4] = ["0.1", "0.2", "0.3", "0.4"];

#[derive(Deserialize)]
pub struct Bundle {
    name: String,
    pub version: String,
    server: Server,
    #[serde(default)]
    compatibility: Compatibility,
    #[serde(default)]
    user_config: BTreeMap<String, UserOption>,
}

#[derive(Deserialize)]
struct Server {
    #[serde(rename = "type")]
    kind: ServerKind,
    entry_point: String,
    #[serde(default)]
    mcp_config: McpConfig,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ServerKind {
    Node,
    Python,
    Binary,
    Uv,
}

#[derive(Default, Deserialize)]
struct McpConfig {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    #[serde(default)]
    platform_overrides: BTreeMap<String, McpConfig>,
}

#[derive(Default, Deserialize)]
struct Compatibility {
    platforms: Option<Vec<String>>,
    #[serde(default)]
    runtimes: BTreeMap<String, String>,
}

/// The server's command on this platform, with its variables not yet replaced.
struct Launch {
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

/// This system's name in a bundle, which is Node's.
fn this_platform() -> &'static str {
    match std::env::consts::OS {
        "macos" => "darwin",
        system => system,
    }
}

impl Bundle {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let invalid = || format!("its {MANIFEST} is invalid");
        let manifest: Value = serde_json::from_slice(json).with_context(invalid)?;
        // The format was first called DXT.
        let format = manifest["manifest_version"]
            .as_str()
            .or(manifest["dxt_version"].as_str());
        let format = format.with_context(|| format!("its {MANIFEST} has no `manifest_version`"))?;
        ensure!(
            MANIFEST_VERSIONS.contains(&format),
            "its `manifest_version` is {format:?}, and this bx-mcp reads {}",
            MANIFEST_VERSIONS.join(", ")
        );
        let bundle: Self = serde_path_to_error::deserialize(manifest).with_context(invalid)?;
        if let Some(platforms) = &bundle.compatibility.platforms {
            let own = this_platform();
            ensure!(
                platforms.iter().any(|it| it == own),
                "it is for {platforms:?}, and this system is {own}"
            );
        }
        Ok(bundle)
    }

    /// A bundle's name may be any text. The result has no dot, since that parts the names of its secrets.
    pub fn plugin_name(&self) -> Result<String> {
        let words = self
            .name
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        let name = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        check_name(&name)?;
        Ok(name)
    }

    /// What the user should know before agreeing, one line each.
    pub fn notes(&self) -> Result<Vec<String>> {
        let Launch { command, args, .. } = self.launch()?;
        let mut notes = vec![format!("runs: {command} {}", args.join(" "))];
        let runtimes = self.compatibility.runtimes.iter();
        notes.extend(runtimes.map(|(name, range)| format!("expects: {name} {range}")));
        Ok(notes)
    }

    fn launch(&self) -> Result<Launch> {
        let Server {
            kind,
            entry_point,
            mcp_config: usual,
        } = &self.server;
        let own = usual
            .platform_overrides
            .get(this_platform())
            .unwrap_or(usual);
        let args = own.args.clone().or(usual.args.clone());
        let env = own.env.clone().or(usual.env.clone()).unwrap_or_default();
        let (command, args) = match own.command.clone().or(usual.command.clone()) {
            Some(command) => (command, args.unwrap_or_default()),
            None if *kind == ServerKind::Uv => {
                let script = format!("${{__dirname}}/{}", path_inside(entry_point)?.display());
                ("uv".into(), vec!["run".into(), script])
            }
            None => bail!("its {MANIFEST} has no `server.mcp_config.command`"),
        };
        Ok(Launch { command, args, env })
    }

    /// Gets the values of `user_config` into `version`, and writes the server's entry.
    pub fn configure(
        &self,
        draft: &Draft,
        version: &mut Version,
        earlier: Option<&Version>,
        request: &Request,
        settings: &Settings,
    ) -> Result<NewSecrets> {
        let mut chooser = Chooser::new(&draft.location.name, request, settings);
        version.user_config =
            chooser.choose(&self.user_config, earlier.map(|it| &it.user_config))?;
        let entry = self.entry(draft.folder(), &version.user_config, settings)?;
        let text = serde_json::to_string_pretty(&entry)? + "\n";
        fs::write(draft.location.file_of(version), text).context("its entry cannot be written")?;
        chooser.store_secrets()
    }

    fn entry(
        &self,
        folder: &Path,
        chosen: &Map<String, Value>,
        settings: &Settings,
    ) -> Result<Value> {
        let variables = Variables::new(folder, &self.user_config, chosen)?;
        let launch = self.launch()?;
        let mut command = variables.plain_text(&launch.command)?;
        let own_program = folder.join(&command).canonicalize().ok();
        let inside = folder.canonicalize()?;
        match own_program.filter(|it| it.is_file() && it.starts_with(&inside)) {
            // An archive that was made on Windows marks no file as a program.
            Some(program) if self.server.kind == ServerKind::Binary || command.contains('/') => {
                fs::set_permissions(&program, Permissions::from_mode(mode(true)))?;
                command = folder.join(&command).to_string_lossy().into_owned();
            }
            // Many systems have no program of that name.
            _ if command == "python" => command = settings.python.to_string_lossy().into_owned(),
            _ => {}
        }
        let mut args = Vec::new();
        for template in &launch.args {
            args.extend(variables.arguments(template)?);
        }
        let mut env = Map::new();
        for (name, template) in &launch.env {
            env.extend(
                variables
                    .variable(template)?
                    .map(|it| (name.clone(), it.into())),
            );
        }
        let cwd = literal(&folder.to_string_lossy());
        Ok(
            json!({"command": literal(&command), "args": args, "env": env, "cwd": cwd, "watch": false}),
        )
    }
}
