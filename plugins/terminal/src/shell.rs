//! The settings, and the shell invocation that they describe.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;

/// Always set: a caller reads all output at once.
const NO_PAGERS: [(&str, &str); 6] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
];

/// Set without a terminal, where nobody would see an editor or a prompt.
const UNATTENDED: [(&str, &str); 12] = [
    ("TERM", "dumb"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Set with a terminal. Python's newer prompt indents by itself, which garbles typed blocks.
const INTERACTIVE: [(&str, &str); 2] = [("TERM", "xterm-256color"), ("PYTHON_BASIC_REPL", "1")];

/// The `[plugins.terminal]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    shell: Option<PathBuf>,
    shell_args: Option<Vec<String>>,
    inherit_env: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    encoding: Option<String>,
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        self.encoding(None)?;
        check_variables(&self.env)
    }

    /// The encoding that a call names, else the configured one, else UTF-8.
    pub fn encoding(&self, label: Option<&str>) -> Result<&'static Encoding, String> {
        let Some(label) = crate::given(label).or(self.encoding.as_deref()) else {
            return Ok(UTF_8);
        };
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            format!("Unknown encoding {label:?}. Use a name such as utf-8, gbk, big5 or latin1.")
        })
    }

    pub fn command(
        &self,
        script: &str,
        cwd: &Path,
        env: &BTreeMap<String, String>,
        tty: bool,
    ) -> Result<Command, String> {
        let script = script.trim_start_matches('\u{feff}');
        if script.trim().is_empty() {
            return Err("`command` is empty. Pass the command line to run.".into());
        }
        if script.contains('\0') {
            return Err("`command` holds a NUL character. Write it as printf '\\0'.".into());
        }
        check_variables(env)?;

        let mut command = Command::new(self.shell()?);
        match &self.shell_args {
            Some(arguments) => command.args(arguments),
            None => command.arg("-c"),
        };
        let for_mode: &[_] = if tty { &INTERACTIVE } else { &UNATTENDED };
        command
            .arg(script)
            .current_dir(cwd)
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| self.inherits(name)))
            .envs(NO_PAGERS.iter().chain(for_mode).copied())
            .env("PWD", cwd)
            .envs(&self.env)
            .envs(env);
        Ok(command)
    }

    fn inherits(&self, name: &OsStr) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => name.as_encoded_bytes().starts_with(prefix.as_bytes()),
            None => name == pattern.as_str(),
        };
        self.inherit_env
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(matches))
    }

    /// Resolved here, so that neither a call's `PATH` nor a file in the work dir chooses the shell.
    fn shell(&self) -> Result<PathBuf, String> {
        match &self.shell {
            None => Ok(find_program(Path::new("bash")).unwrap_or_else(|| "/bin/sh".into())),
            Some(shell) if shell.is_absolute() => Ok(shell.clone()),
            Some(shell) => find_program(shell).ok_or_else(|| {
                format!(
                    "The shell {shell:?} is not on the server's PATH. \
                     Set `shell` under [plugins.terminal] to its absolute path."
                )
            }),
        }
    }
}

fn find_program(name: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_absolute() && path.is_file())
}

fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), String> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(format!(
                "`env` cannot hold {name:?}: a name must be non-empty and without `=`, \
                 and neither name nor value may hold a NUL character."
            ));
        }
    }
    Ok(())
}
