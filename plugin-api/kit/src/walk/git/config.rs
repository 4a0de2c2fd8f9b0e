//! The few of git's settings that decide which files it lists, read as `git-config(1)` says.

use std::env;
use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use gix_ignore::glob::wildmatch::Mode;

/// The deepest nesting of includes that git allows.
const MAX_INCLUDE_DEPTH: usize = 10;

/// Limits the files that are read in all. Files that include each other several times would
/// otherwise take exponential time.
const MAX_FILES: usize = 100;

pub(super) struct Config {
    pub(super) excludes_file: Option<PathBuf>,
    pub(super) ignore_case: bool,
    pub(super) worktree: Option<PathBuf>,
    /// The length of an object's id.
    pub(super) hash_bytes: usize,
}

impl Config {
    pub(super) fn read(git_dir: &Path, common_dir: &Path) -> Self {
        let mut loader = Loader::new(git_dir, None);
        loader.load_all(common_dir);
        if loader.needs_remotes {
            let settings = loader.settings.into_iter();
            let urls = settings.filter(|it| it.subsection_of("remote", "url").is_some());
            loader = Loader::new(git_dir, Some(urls.filter_map(|it| it.value).collect()));
            loader.load_all(common_dir);
        }
        let value = |key| loader.last(key).and_then(|it| it.value.as_deref());
        Self {
            excludes_file: value("core.excludesfile")
                .map_or_else(|| in_xdg_home("ignore"), expand_home),
            ignore_case: loader.is_on("core.ignorecase"),
            worktree: value("core.worktree").map(|path| OsStr::from_bytes(path).into()),
            hash_bytes: match value("extensions.objectformat") {
                Some(b"sha256") => 32,
                _ => 20,
            },
        }
    }
}

struct Setting {
    /// `section.name` or `section.subsection.name`, in lower case but for the subsection.
    key: Vec<u8>,
    /// It is `None` for a name with no `=`, which counts as true.
    value: Option<Vec<u8>>,
}

impl Setting {
    fn subsection_of(&self, section: &str, name: &str) -> Option<&[u8]> {
        let rest = self
            .key
            .strip_prefix(section.as_bytes())?
            .strip_prefix(b".")?;
        rest.strip_suffix(name.as_bytes())?.strip_suffix(b".")
    }
}

struct Loader<'a> {
    git_dir: &'a Path,
    /// In the order of reading, so the last one of a key wins.
    settings: Vec<Setting>,
    files_read: usize,
    /// An include can depend on a remote that a later file names, which takes a second pass.
    remote_urls: Option<Vec<Vec<u8>>>,
    needs_remotes: bool,
}

impl<'a> Loader<'a> {
    fn new(git_dir: &'a Path, remote_urls: Option<Vec<Vec<u8>>>) -> Self {
        Self {
            git_dir,
            settings: Vec::new(),
            files_read: 0,
            remote_urls,
            needs_remotes: false,
        }
    }

    fn load_all(&mut self, common_dir: &Path) {
        let variable = |name| env::var_os(name).map(PathBuf::from);
        let skips_system =
            env::var_os("GIT_CONFIG_NOSYSTEM").is_some_and(|it| is_true(it.as_bytes()));
        let system = variable("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
        let of_user = match variable("GIT_CONFIG_GLOBAL") {
            None => [in_xdg_home("config"), expand_home(b"~/.gitconfig")],
            file => [file, None],
        };
        let system = (!skips_system).then_some(system);
        let files = system.into_iter().chain(of_user.into_iter().flatten());
        for file in files.chain([common_dir.join("config")]) {
            self.load(&file, 0);
        }
        if self.is_on("extensions.worktreeconfig") {
            self.load(&self.git_dir.join("config.worktree"), 0);
        }
        let count = env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok());
        let from_environment = (0..count.unwrap_or(0_usize)).map_while(|number| {
            Some(Setting {
                key: env::var_os(format!("GIT_CONFIG_KEY_{number}"))?
                    .to_ascii_lowercase()
                    .into_vec(),
                value: Some(env::var_os(format!("GIT_CONFIG_VALUE_{number}"))?.into_vec()),
            })
        });
        self.settings.extend(from_environment);
    }

    fn load(&mut self, file: &Path, depth: usize) {
        self.files_read += 1;
        if depth > MAX_INCLUDE_DEPTH || self.files_read > MAX_FILES {
            return;
        }
        let folder = file.parent().unwrap_or(file);
        for setting in parse(&super::read(file).unwrap_or_default()) {
            let condition = setting.subsection_of("includeif", "path");
            if setting.key == b"include.path" || condition.is_some_and(|it| self.holds(it, file)) {
                if let Some(included) = setting.value.as_deref().and_then(expand_home) {
                    self.load(&folder.join(included), depth + 1);
                }
            } else {
                self.settings.push(setting);
            }
        }
    }

    /// Whether the condition of an `includeIf` in `file` is met.
    fn holds(&mut self, condition: &[u8], file: &Path) -> bool {
        if let Some(pattern) = condition.strip_prefix(b"gitdir:") {
            self.git_dir_matches(pattern, file, Mode::empty())
        } else if let Some(pattern) = condition.strip_prefix(b"gitdir/i:") {
            self.git_dir_matches(pattern, file, Mode::IGNORE_CASE)
        } else if let Some(pattern) = condition.strip_prefix(b"onbranch:") {
            let branch = super::read_path(&self.git_dir.join("HEAD"), "ref: refs/heads/");
            branch.is_some_and(|branch| path_matches(pattern, &branch, Mode::empty()))
        } else if let Some(pattern) = condition.strip_prefix(b"hasconfig:remote.*.url:") {
            self.needs_remotes = true;
            let mut urls = self.remote_urls.iter().flatten();
            urls.any(|url| matches(pattern, url, Mode::empty()))
        } else {
            false
        }
    }

    fn git_dir_matches(&self, pattern: &[u8], file: &Path, mode: Mode) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (base, rest) = match pattern {
            [b'~', b'/', rest @ ..] => (env::home_dir().map(|home| real(&home)), rest),
            [b'.', b'/', rest @ ..] => (real(file).parent().map(Path::to_owned), rest),
            // Joining an absolute pattern replaces the base.
            _ => (Some("**".into()), pattern),
        };
        base.is_some_and(|base| {
            let pattern = base.join(OsStr::from_bytes(rest));
            [&real(self.git_dir), self.git_dir]
                .iter()
                .any(|git_dir| path_matches(pattern.as_os_str().as_bytes(), git_dir, mode))
        })
    }

    fn last(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|it| it.key == key.as_bytes())
    }

    fn is_on(&self, key: &str) -> bool {
        (self.last(key)).is_some_and(|it| it.value.as_deref().is_none_or(is_true))
    }
}

/// A pattern that ends in a slash stands for all that is below it.
fn path_matches(pattern: &[u8], path: &Path, mode: Mode) -> bool {
    let below: &[u8] = if pattern.ends_with(b"/") { b"**" } else { b"" };
    matches(
        &[pattern, below].concat(),
        path.as_os_str().as_bytes(),
        mode,
    )
}

fn matches(pattern: &[u8], text: &[u8], mode: Mode) -> bool {
    gix_ignore::glob::wildmatch(
        pattern.into(),
        text.into(),
        mode | Mode::NO_MATCH_SLASH_LITERAL,
    )
}

fn is_true(value: &[u8]) -> bool {
    !matches!(
        &value.to_ascii_lowercase()[..],
        b"" | b"false" | b"no" | b"off" | b"0"
    )
}

fn expand_home(path: &[u8]) -> Option<PathBuf> {
    match path.strip_prefix(b"~/") {
        Some(rest) => Some(env::home_dir()?.join(OsStr::from_bytes(rest))),
        None => Some(OsStr::from_bytes(path).into()),
    }
}

fn in_xdg_home(name: &str) -> Option<PathBuf> {
    let set = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    let folder = set
        .map(PathBuf::from)
        .or_else(|| expand_home(b"~/.config"))?;
    Some(folder.join("git").join(name))
}

/// Parses the settings in one file. Lines that git would reject are skipped.
fn parse(text: &[u8]) -> Vec<Setting> {
    let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
    let is_not_in_crlf =
        |&(at, &byte): &(usize, &u8)| byte != b'\r' || text.get(at + 1) != Some(&b'\n');
    let bytes = text.iter().enumerate().filter(is_not_in_crlf);
    let bytes = &mut bytes.map(|(_, &byte)| byte).peekable();
    let (mut section, mut settings) = (Vec::new(), Vec::new());
    while let Some(byte) = bytes.next() {
        if byte == b'[' {
            section = parse_section(bytes);
        } else if byte.is_ascii_alphabetic() {
            let mut key = [&section[..], &[b'.', byte.to_ascii_lowercase()]].concat();
            while let Some(byte) = bytes.next_if(|&it| it.is_ascii_alphanumeric() || it == b'-') {
                key.push(byte.to_ascii_lowercase());
            }
            while bytes.next_if(|byte| b" \t".contains(byte)).is_some() {}
            let value = bytes.next_if_eq(&b'=').map(|_| parse_value(bytes));
            settings.push(Setting { key, value });
        } else if !byte.is_ascii_whitespace() {
            bytes.find(|&byte| byte == b'\n');
        }
    }
    settings
}

/// Parses the rest of `[section]` or `[section "subsection"]`, after the `[`.
fn parse_section(bytes: &mut impl Iterator<Item = u8>) -> Vec<u8> {
    /// Each setting holds a copy of its section's name, so the name's length is limited.
    const MAX_BYTES: usize = 1024;
    let (mut section, mut is_quoted) = (Vec::new(), false);
    while let Some(byte) = bytes.next().filter(|_| section.len() < MAX_BYTES) {
        match (byte, is_quoted) {
            (b'\n', _) | (b']', false) => break,
            (b'"', _) => {
                is_quoted = !is_quoted;
                section.extend(is_quoted.then_some(b'.'));
            }
            (b'\\', true) => section.extend(bytes.next()),
            (_, true) => section.push(byte),
            (b' ' | b'\t', false) => {}
            (_, false) => section.push(byte.to_ascii_lowercase()),
        }
    }
    section
}

/// Parses the value after an `=`, and removes its quotes, its comment and the spaces around it.
fn parse_value(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let (mut value, mut without_spaces, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(byte) =
        bytes.next_if(|byte| *byte != b'\n' && (is_quoted || !b"#;".contains(byte)))
    {
        match byte {
            b' ' | b'\t' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => match bytes.next() {
                Some(b'\n') | None => {}
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(b'b') => value.push(0x08),
                Some(escaped) => value.push(escaped),
            },
            _ => value.push(byte),
        }
        without_spaces = value.len();
    }
    value.truncate(without_spaces);
    value
}
