//! Reads `bx-mcp.toml`.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use bx_core::RateLimit;
use bx_os::FileStamp;
use bx_supervisor::{Limits, VariablePattern};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Flags, expand_home, settings_file};

/// The format that this release reads. A file that names none is of this one.
const VERSION: u32 = 1;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// The file as it was just before it was read, and its text.
    #[serde(skip)]
    pub stamp: Option<FileStamp>,
    #[serde(skip)]
    pub text: String,
    version: Option<u32>,
    #[serde(rename = "type")]
    pub sets: Option<String>,
    pub work_dir: Option<PathBuf>,
    pub work_dir_from_client: bool,
    pub plugin_dirs: Option<Vec<PathBuf>>,
    pub call_timeout: Option<f64>,
    pub task_timeout: Option<f64>,
    pub load_timeout: Option<f64>,
    pub project_idle_timeout: Option<f64>,
    pub read_only: bool,
    pub disable: Vec<String>,
    pub late_tools: bool,
    pub late_tools_only: bool,
    pub shared: bool,
    pub shared_env: Vec<VariablePattern>,
    pub shared_idle_timeout: Option<f64>,
    pub lazy: bool,
    pub require_confinement: bool,
    pub log_level: Option<String>,
    pub audit_log: Option<PathBuf>,
    pub rate_limit: RateLimit,
    pub otlp_endpoint: Option<String>,
    pub request_state_key_file: Option<PathBuf>,
    pub python: Option<PathBuf>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub public_url: Option<String>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub max_sessions: Option<usize>,
    pub session_idle_timeout: Option<f64>,
    pub upload_timeout: Option<f64>,
    pub shutdown_timeout: Option<f64>,
    pub require_auth: Option<i64>,
    pub strict_auth: bool,
    pub auth_method: Option<String>,
    pub forgejo_server: Option<String>,
    pub forgejo_allow: Option<Vec<String>>,
    pub forgejo_timeout: Option<f64>,
    pub forgejo_recheck: Option<f64>,
    pub oauth_issuer: Option<String>,
    pub oauth_audience: Option<String>,
    pub oauth_allow: Option<Vec<String>>,
    pub oauth_scopes: Vec<String>,
    pub oauth_recheck: Option<f64>,
    pub oauth_grace: Option<f64>,
    pub work_dir_template: Option<PathBuf>,
    pub plugins: BTreeMap<String, Map<String, Value>>,
    pub limits: BTreeMap<String, Limits>,
}

impl File {
    pub fn chosen_by(flags: &Flags) -> Result<Self> {
        match (settings_file(flags)?, &flags.config) {
            (path, Some(_)) => Self::read(&path),
            (path, None) => Self::read_if_present(&path),
        }
    }

    fn read_if_present(path: &Path) -> Result<Self> {
        // HOME can be a file, or another user's folder, as in containers and under `sudo -u`.
        let is_home_closed =
            || etcetera::home_dir().is_ok_and(|home| home.join(".").metadata().is_err());
        let is_absent = path.metadata().is_err_and(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => true,
            ErrorKind::PermissionDenied => is_home_closed(),
            _ => false,
        });
        match is_absent {
            true => Ok(Self::default()),
            false => Self::read(path),
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let (stamp, shown) = (FileStamp::of_path(path), path.display());
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read the config {shown}"))?;
        Ok(Self {
            stamp,
            ..Self::from_text(path, text)?
        })
    }

    pub fn from_text(path: &Path, text: String) -> Result<Self> {
        let shown = path.display();
        let mut file = Self::parse(&text).with_context(|| format!("bad config {shown}"))?;
        file.text = text;
        // Paths are relative to the file, since an editor may start the server in any folder.
        let base = path.parent().unwrap_or(path);
        // A bare name is looked up in PATH.
        let python = file.python.as_mut().filter(|it| it.iter().count() > 1);
        let plugin_dirs = file.plugin_dirs.iter_mut().flatten();
        let others = [
            &mut file.work_dir,
            &mut file.work_dir_template,
            &mut file.audit_log,
            &mut file.request_state_key_file,
        ];
        for path in plugin_dirs
            .chain(python)
            .chain(others.into_iter().flatten())
        {
            *path = base.join(expand_home(path.clone()));
        }
        Ok(file)
    }

    fn parse(text: &str) -> Result<Self> {
        // Limits share their type with manifests, which must tolerate unknown keys.
        let mut unknown = None;
        // The error's own text quotes the line, which may hold a token.
        let located = |error: &toml::de::Error, key: &str| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|it| format!("line {}: ", it.matches('\n').count() + 1));
            anyhow!("{}{key}{}", line.unwrap_or_default(), error.message())
        };
        let document = toml::Deserializer::parse(text).map_err(|error| located(&error, ""))?;
        let mut note_unknown = |key: serde_ignored::Path<'_>| {
            unknown.get_or_insert(key.to_string());
        };
        let document = serde_ignored::Deserializer::new(document, &mut note_unknown);
        let file: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| located(error.inner(), &format!("`{}`: ", error.path())))?;
        if let Some(key) = unknown {
            bail!("unknown setting `{key}`");
        }
        let version = file.version.unwrap_or(VERSION);
        if version != VERSION {
            bail!("it is of version {version}, and this bx-mcp reads version {VERSION}");
        }
        Ok(file)
    }
}
