//! Starts git, and explains its failures.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::process::{Exit, Output, Process};

use crate::Settings;
use crate::guard::Guard;
use crate::records::Records;
use crate::repo::LITERAL;

/// The most that is held of an answer that is not paged.
const ANSWER_LIMIT: usize = 1 << 20;
/// How long a write waits for another program, such as an editor, to release the index.
const INDEX_PATIENCE: Duration = Duration::from_secs(5);

/// Inherited variables that would point git at another repository, change what a path or a diff
/// means, or name a terminal to prompt on. A server started from a hook has several of them.
const DROPPED_VARIABLES: [&str; 21] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
    "GPG_TTY",
];

const FIXED_VARIABLES: [(&str, &str); 6] = [
    // English messages, while hooks keep the user's locale.
    ("LANGUAGE", "en"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GIT_EDITOR", ":"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GCM_INTERACTIVE", "never"),
];

/// The user's git, in one folder.
pub struct Git<'a> {
    pub context: &'a Context<'a>,
    pub dir: PathBuf,
    pub guard: Guard,
    settings: Settings,
}

impl<'a> Git<'a> {
    pub fn new(context: &'a Context<'a>, dir: PathBuf) -> Result<Self> {
        let mut git = Self {
            context,
            dir,
            guard: Guard::default(),
            settings: context.settings()?,
        };
        if let Some(caller) = context.caller_name() {
            let Settings {
                env, author_domain, ..
            } = &mut git.settings;
            for (name, value) in bx_plugin_kit::git_author(caller, author_domain.as_deref()) {
                env.entry(name.into()).or_insert(value);
            }
        }
        crate::version::check(&git)?;
        Ok(git)
    }

    /// Makes the caller the committer too if git knows none, as on a server's own account.
    pub fn ensure_committer(&mut self) {
        let ask = || self.read(["var", "GIT_COMMITTER_IDENT"]).answer();
        if self.context.caller().is_none() || ask().is_ok() {
            return;
        }
        let env = &mut self.settings.env;
        for part in ["NAME", "EMAIL"] {
            let authors = env.get(&format!("GIT_AUTHOR_{part}")).cloned();
            env.extend(authors.map(|it| (format!("GIT_COMMITTER_{part}"), it)));
        }
    }

    pub fn program(&self) -> &Path {
        self.settings.program.as_deref().unwrap_or("git".as_ref())
    }

    /// Prepares a command that writes nothing and runs none of the repository's programs.
    pub fn read(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Call<'a> {
        let mut call = self.call();
        self.guard.apply(&mut call.command);
        call.args(args)
    }

    /// Runs a command that changes the repository, as the user would: hooks and filters run.
    /// Whether it succeeded is for the caller to [`check`].
    pub fn write(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let started = Instant::now();
        loop {
            let output = self.call().args(args).start(input)?.output(ANSWER_LIMIT)?;
            // Git takes this lock before it changes anything, so trying again is safe.
            let index_is_busy = output.exit.status.code() == Some(128)
                && output.exit.stderr.contains("index.lock': File exists");
            if !index_is_busy || started.elapsed() > INDEX_PATIENCE {
                return Ok(output);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn call(&self) -> Call<'a> {
        let plain_output = [
            "--no-pager",
            "-c",
            "core.quotePath=false",
            "-c",
            "color.ui=never",
        ];
        self.bare_call().args(plain_output)
    }

    /// Prepares git with its environment, and no arguments.
    pub fn bare_call(&self) -> Call<'a> {
        let mut command = Command::new(self.program());
        command
            .current_dir(&self.dir)
            .envs(&self.settings.env)
            .envs(FIXED_VARIABLES);
        for name in DROPPED_VARIABLES {
            command.env_remove(name);
        }
        Call {
            command,
            context: self.context,
        }
    }
}

/// A git command that has not started yet.
#[must_use]
pub struct Call<'a> {
    command: Command,
    context: &'a Context<'a>,
}

impl<'a> Call<'a> {
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stream(self) -> Result<Stream<'a>> {
        Ok(Stream(Some(self.start(&[])?)))
    }

    /// Streams output whose records end in `separator`.
    pub fn records(self, separator: u8) -> Result<Records<Stream<'a>>> {
        Ok(Records::new(self.stream()?, separator))
    }

    /// The short answer to a question, or `None` where git says "no" with exit code 1.
    pub fn answer(self) -> Result<Option<Vec<u8>>> {
        let output = self.start(&[])?.output(ANSWER_LIMIT)?;
        if output.exit.status.code() == Some(1) {
            return Ok(None);
        }
        check(&output.exit)?;
        if output.omitted > 0 {
            bail!("git's answer passed the limit of 1 MiB. Run git in a terminal instead.");
        }
        Ok(Some(output.stdout))
    }

    /// [`Call::answer`], as trimmed text that is not empty.
    pub fn text(self) -> Result<Option<String>> {
        let text = self
            .answer()?
            .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn start(self, input: &'a [u8]) -> Result<Process<'a>> {
        let Self { command, context } = self;
        let program = command.get_program().display().to_string();
        Process::spawn(command, input, || context.is_cancelled()).or_else(|error| match error.kind() {
            ErrorKind::NotFound => bail!(
                "git is not installed: `{program}` was not found. Install it, or set `program` \
                 under [plugins.git] in bx-mcp.toml."
            ),
            ErrorKind::InvalidInput => bail!("An argument holds a NUL character. Remove it."),
            ErrorKind::ArgumentListTooLong => {
                bail!("The arguments are too long for one git command. Name folders or fewer files.")
            }
            _ => bail!("`{program}` could not be started: {error}"),
        })
    }
}

/// Git's stdout. If git fails, its end is an error, so no reader mistakes a failure for silence.
pub struct Stream<'a>(Option<Process<'a>>);

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self
            .0
            .as_mut()
            .map_or(Ok(0), |process| process.read(buffer))?;
        if let Some(process) = self.0.take_if(|_| count == 0 && !buffer.is_empty()) {
            check(&process.finish()?)?;
        }
        Ok(count)
    }
}

/// Fails in git's own words, except where plainer ones exist.
pub fn check(exit: &Exit) -> io::Result<()> {
    if exit.status.success() {
        return Ok(());
    }
    let words = exit.stderr.trim().replace(LITERAL, "");
    let is_fatal = exit.status.code() == Some(128);
    Err(io::Error::other(
        if is_fatal && words.contains("fatal: not a git repository (or any") {
            "This folder is not a git repository. Pass `repo_path` if there is one in a sub-folder, \
         or run `git init`."
            .to_owned()
        } else if is_fatal && words.contains(" identity unknown\n") {
            "git finds no identity to commit with. If the user has none, ask them to set \
             `user.name` and `user.email` with `git config`."
                .to_owned()
        } else if words.is_empty() {
            format!(
                "git failed without a message ({}). A hook may have refused.",
                exit.status
            )
        } else {
            format!("git failed ({}):\n{words}", exit.status)
        },
    ))
}
