//! The settings, and the shell invocation that they describe.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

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

/// Clients give up on a call after 30 s at the earliest, so a cancellation before this is a person's.
const KILL_ON_CANCEL: Duration = Duration::from_secs(25);

/// The variable that carries a command to a POSIX shell, and the script that runs it from there.
/// In the shell's arguments, the command would be found by its own `pgrep -f` or `ps | grep`.
const SCRIPT_VARIABLE: &str = "BX_SCRIPT";
const RUN_VARIABLE: &str = r#"_bx=$BX_SCRIPT; unset BX_SCRIPT; eval " $_bx""#;

/// The `[plugins.terminal]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    shell: Option<PathBuf>,
    shell_args: Option<Vec<String>>,
    inherit_env: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    encoding: Option<String>,
    kill_on_cancel_ms: Option<u64>,
    author_domain: Option<String>,
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        self.encoding(None)?;
        check_variables(&self.env)
    }

    /// For how long after its start a command is killed if its call is cancelled.
    pub fn kill_on_cancel(&self) -> Duration {
        self.kill_on_cancel_ms
            .map_or(KILL_ON_CANCEL, Duration::from_millis)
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

    /// Uses the shell that a call names. A configured shell may be a wrapper that confines commands,
    /// so a call cannot replace it.
    pub fn choose_shell(&mut self, name: &Path) -> Result<(), String> {
        let found = if name.is_absolute() {
            name.is_file().then(|| name.to_owned())
        } else {
            find_program(name)
        };
        let shell = found.ok_or_else(|| {
            format!("The shell {name:?} was not found. Pass a name on the server's PATH or an absolute path, or leave `shell` out.")
        })?;
        if self.shell.is_none() {
            self.shell = Some(shell);
            return Ok(());
        }
        let configured = self.shell()?;
        if configured.file_name() != shell.file_name()
            || configured.canonicalize().ok() != shell.canonicalize().ok()
        {
            return Err(format!(
                "This server is set to run commands in {configured:?}. Leave `shell` out, and start any other shell in `command`."
            ));
        }
        Ok(())
    }

    /// Makes an authenticated caller the author of the commits that commands make, unless `env` names one.
    pub fn set_author(&mut self, caller: &str) {
        for (name, value) in bx_plugin_kit::git_author(caller, self.author_domain.as_deref()) {
            self.env.entry(name.into()).or_insert(value);
        }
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

        let shell = self.shell()?;
        let mut command = Command::new(&shell);
        match &self.shell_args {
            Some(arguments) => command.args(arguments),
            None => command.arg("-c"),
        };
        let for_mode: &[_] = if tty { &INTERACTIVE } else { &UNATTENDED };
        command
            .current_dir(cwd)
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| self.inherits(name)))
            .envs(NO_PAGERS.iter().chain(for_mode).copied())
            .env("PWD", cwd)
            .envs(&self.env)
            .envs(env);
        if self.needs_hiding(&shell, script) {
            command.arg(RUN_VARIABLE).env(SCRIPT_VARIABLE, script);
        } else {
            command.arg(script);
        }
        Ok(command)
    }

    /// Whether `shell` would keep `script` in its arguments, and can run it from a variable instead.
    fn needs_hiding(&self, shell: &Path, script: &str) -> bool {
        let last_argument = self
            .shell_args
            .as_ref()
            .map_or(Some("-c"), |all| all.last().map(String::as_str));
        let takes_script = last_argument.is_some_and(|it| it.starts_with('-') && it.ends_with('c'));
        takes_script
            && match shell.file_name().and_then(OsStr::to_str) {
                // These replace themselves with a lone program. That drops their arguments, and lets
                // the caller see the signal that ends the program. Under `eval` they would not.
                Some("bash" | "zsh") => !is_lone_program(script),
                Some("sh" | "dash" | "ash" | "ksh" | "mksh") => true,
                _ => false,
            }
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

/// Whether `script` is one program and its arguments, with no operator or substitution.
fn is_lone_program(script: &str) -> bool {
    let mut quote = None;
    let mut characters = script.trim().chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '`') => return false,
            (_, '$') if characters.as_str().starts_with(['(', '\'']) => return false,
            (None, '\'' | '"') => quote = Some(character),
            (None, ';' | '&' | '|' | '<' | '>' | '(' | '#' | '\n') => return false,
            _ => {}
        }
    }
    // With these, the shell stays to run what follows.
    let first_word = script.split_whitespace().next().unwrap_or_default();
    !matches!(
        first_word,
        "!" | "." | "source" | "eval" | "time" | "command" | "builtin"
    )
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
