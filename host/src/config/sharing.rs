//! Which relays share a server, where its socket is, and what environment it gets.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use bx_os::socket_folder::check_user;
use bx_serve::shared::{ClientWorkDir, Launcher, ServerSettings};
use bx_supervisor::VariablePattern;
use bx_supervisor::discover::{self, FileKind, Folder};
use bx_supervisor::secrets::SHARED_SERVER_VARIABLE;

use super::file::File;
use super::{Config, Flags, cache_dir, settings_file, timeout, variable};

/// These decide which programs and files are used, so relays share a server only if they agree on them.
/// `BX_MCP_MOUNTED_AS` keeps a relay that a shared server has mounted from connecting to that server.
const AGREED_VARIABLES: &str = "PATH HOME TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME \
    MCP_LOG_LEVEL BX_MCP_MOUNTED_AS TODO_ROOT GIT_CONFIG_* LD_LIBRARY_PATH \
    CARGO_HOME RUSTUP_HOME JAVA_HOME GOPATH GOROOT PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX \
    UV_* OTEL_EXPORTER_OTLP_HEADERS OTEL_SERVICE_NAME SSL_CERT_* NODE_EXTRA_CA_CERTS \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";
/// These describe the login and no project, so the server takes them from the relay that starts it.
const LOGIN_VARIABLES: &str = "USER LOGNAME SHELL LANG LANGUAGE LC_* TZ XDG_RUNTIME_DIR \
    SSH_AUTH_SOCK DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS";

#[derive(Clone)]
pub struct Sharing {
    pub is_on: bool,
    /// How long a shared server, and a work dir's plugins, outlast their last client.
    pub idle_timeout: Duration,
    /// Further variables that the server gets, and on which its relays agree.
    variables: Vec<VariablePattern>,
}

impl Sharing {
    pub(super) fn new(file: &File) -> Result<Self> {
        Ok(Self {
            is_on: file.shared,
            idle_timeout: timeout("shared idle", file.shared_idle_timeout, 60.0)?,
            variables: file.shared_env.clone(),
        })
    }
}

/// Under `su`, `XDG_RUNTIME_DIR` is often another user's. `/tmp` is not a fallback, since anyone could
/// take the name there first.
pub fn socket_folder() -> Result<PathBuf> {
    let is_own = |folder: &PathBuf| {
        let metadata = folder.metadata().ok().filter(|it| it.is_dir());
        folder.is_absolute() && metadata.is_some_and(|it| check_user(it.uid()).is_ok())
    };
    let runtime_dir = variable("XDG_RUNTIME_DIR").map(PathBuf::from);
    match runtime_dir.filter(is_own) {
        Some(runtime_dir) => Ok(runtime_dir.join("bx-mcp")),
        None => Ok(cache_dir()?.join("shared")),
    }
}

impl Config {
    /// How a relay with these settings reaches its server.
    pub fn launcher(&self, flags: &Flags) -> Result<Launcher> {
        let mut flags = flags.clone();
        flags.disabled_tools.sort();
        let file = settings_file(&flags)?;
        // The server has no work dir of its own, and takes this one only because it always exists.
        let config = self.in_work_dir(Path::new("/"));
        let is_type_fixed = flags.sets.is_some() || variable("MCP_TYPE").is_some();
        let mut arguments = flags.into_arguments(&config)?;
        // These begin with the type. Without it, the server follows the file's.
        arguments.splice(..if is_type_fixed { 0 } else { 2 }, ["start".to_owned()]);
        arguments.push("--shared-server".into());
        Ok(Launcher {
            folder: socket_folder()?,
            program: bx_os::installed_program()?,
            arguments,
            settings: Box::new(move || config.server_settings(&file)),
            client_dir: ClientWorkDir {
                work_dir: self.supervisor.work_dir.clone(),
                follows_roots: self.work_dir_from_roots,
            },
        })
    }

    /// The server gets no other variable of its first relay. One such as `DATABASE_URL` would
    /// otherwise reach the commands of every other project.
    fn server_settings(&self, file: &Path) -> ServerSettings {
        let file = fs::read_to_string(file).unwrap_or_default();
        let servers = self.server_files();
        let named = (servers.iter().chain([&file])).flat_map(|text| placeholder_names(text));
        let mut agreed = patterns(AGREED_VARIABLES.split_whitespace().chain(named));
        let inherited = self.supervisor.limits.values().flat_map(|it| &it.env);
        agreed.extend(inherited.flatten().chain(&self.sharing.variables).cloned());
        let mut environment = variables(&agreed);
        // The server follows the rest of the file while it runs.
        let fixed = (&self.supervisor.plugin_dirs, self.sharing.idle_timeout);
        let key = format!("{environment:?} {fixed:?}");
        environment.extend(variables(&patterns(LOGIN_VARIABLES.split_whitespace())));
        environment.push((SHARED_SERVER_VARIABLE.into(), "1".into()));
        ServerSettings { key, environment }
    }

    /// The text of each `.mcp.json` plugin that is served.
    fn server_files(&self) -> Vec<String> {
        let mut folders = discover::folders(&self.supervisor.plugin_dirs);
        folders.retain(|folder| self.sets.include(folder.set.as_deref()));
        (folders.iter().flat_map(Folder::plugin_files))
            .filter(|file| file.kind == FileKind::Servers)
            .filter_map(|file| fs::read_to_string(file.path).ok())
            .collect()
    }
}

/// The `X` of each `${X…}` and `${env:X…}`. A name too many, as from a comment, does no harm.
fn placeholder_names(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|body| {
        let body = body.strip_prefix("env:").unwrap_or(body);
        let ends_name = |it: char| !it.is_alphanumeric() && it != '_';
        body.split(ends_name).next()
    })
}

fn patterns<'a>(names: impl Iterator<Item = &'a str>) -> Vec<VariablePattern> {
    let valid = names.filter_map(|name| name.to_owned().try_into().ok());
    valid.collect()
}

/// This process's variables that match, sorted.
fn variables(patterns: &[VariablePattern]) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::from_iter(env::vars_os());
    variables.retain(|(name, _)| (patterns.iter()).any(|it| it.matches(&name.to_string_lossy())));
    variables.sort();
    variables
}
