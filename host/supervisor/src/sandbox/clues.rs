//! Reads from a program's messages which files it was denied.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::paths::real;
use crate::limits::users_home;

/// `strerror(EACCES)` in either case. Node and Go write it in lower case.
pub const DENIED: &str = "ermission denied";
/// `strerror(EPERM)`, likewise.
pub const NOT_PERMITTED: &str = "peration not permitted";
/// Python and Node take a module that they may not read for one that is missing.
pub const MISSING_MODULE: [&str; 2] = ["No module named", "Cannot find module"];
/// The words of git, and of the git set.
pub const NO_GIT_IDENTITY: [&str; 2] = [" identity unknown", "no identity to commit"];
const GIT_SETTINGS: [&str; 2] = [".gitconfig", ".config/git/config"];
const WRITING: [&str; 8] = [
    "cannot create",
    "cannot touch",
    "cannot remove",
    "be written",
    "for writing",
    "to write",
    "not write",
    "tee: ",
];
const MAKING_A_FOLDER: [&str; 2] = ["mkdir", "create directory"];
/// Words that follow a path which has no quotes around it.
const AFTER_PATH: [&str; 4] = [" cannot ", " could not ", " for reading", " for writing"];
const MAX_LINES: usize = 16;

pub struct Denial {
    pub path: PathBuf,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// Most messages are the same for a read and a write.
    Unknown,
    Write,
    MakeFolder,
}

/// The denials that `text` tells of. `arguments` are those of the call, or null.
pub fn denials_in(text: &str, arguments: &Value, work_dir: &Path) -> Vec<Denial> {
    let lines = text.lines().filter(|line| line.contains(DENIED));
    let denial_in = |line: &str| {
        let path = path_in(&with_whole_paths(line)?, work_dir)?;
        let says = |words: &[&str]| words.iter().any(|it| line.contains(it));
        let action = match () {
            () if says(&MAKING_A_FOLDER) => Action::MakeFolder,
            () if says(&WRITING) || redirects_to(&path, arguments) => Action::Write,
            () => Action::Unknown,
        };
        Some(Denial { path, action })
    };
    let mut denials = Vec::from_iter(lines.take(MAX_LINES).filter_map(denial_in));

    // These failures name no file.
    if denials.is_empty() && text.contains(DENIED) && text.contains("SemLock") {
        let (path, action) = (real("/dev/shm".as_ref()), Action::Write);
        denials.push(Denial { path, action });
    }
    if NO_GIT_IDENTITY.iter().any(|it| text.contains(it)) {
        let files = users_home()
            .into_iter()
            .flat_map(|home| GIT_SETTINGS.map(|it| home.join(it)));
        denials.extend(files.filter(|it| it.is_file()).map(|path| Denial {
            path,
            action: Action::Unknown,
        }));
    }
    denials
}

/// For an error that names no file, the files that the call named.
pub fn paths_in_arguments(arguments: &Value, work_dir: &Path) -> Vec<Denial> {
    // A command line can begin like a path.
    let values = texts_of(arguments).filter(|it| Some(*it) != arguments["command"].as_str());
    let paths = values.filter_map(|it| as_path(it, false, work_dir));
    let action = Action::Unknown;
    Vec::from_iter(paths.take(MAX_LINES).map(|path| Denial { path, action }))
}

fn texts_of(arguments: &Value) -> impl Iterator<Item = &str> {
    let values = arguments.as_object().into_iter().flat_map(|it| it.values());
    values.filter_map(Value::as_str)
}

/// Whether a command line has `> path`. Bash has the same message for that as for `< path`.
fn redirects_to(path: &Path, arguments: &Value) -> bool {
    let mut targets = texts_of(arguments).flat_map(|it| it.split('>').skip(1));
    targets.any(|rest| {
        let rest = rest.trim_start();
        let word = match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next(),
            None => rest.split([' ', '\n', ';', '&', '|', ')']).next(),
        };
        word.is_some_and(|it| Path::new(it).file_name() == path.file_name())
    })
}

/// Without a UTF-8 locale, coreutils print `/a/网/b` as `'/a/'$'\347\275\221''/b'`, or with the
/// octal escapes alone. This decodes them. It gives `None` if a path is still in pieces, as one with
/// a line break is, since a piece would be taken for another path.
fn with_whole_paths(line: &str) -> Option<String> {
    const GLUE: &str = "'$'";
    let escaped_byte = |text: &str| {
        let digits = text.strip_prefix('\\')?.get(..3)?;
        u8::from_str_radix(digits, 8)
            .ok()
            .filter(|it| !it.is_ascii())
    };
    let (mut bytes, mut rest) = (Vec::new(), line);
    while let Some(next) = rest.chars().next() {
        let unglued = rest.strip_prefix(GLUE).unwrap_or(rest);
        if let Some(byte) = escaped_byte(unglued) {
            bytes.push(byte);
            rest = unglued[4..].strip_prefix("''").unwrap_or(&unglued[4..]);
        } else {
            bytes.extend(rest[..next.len_utf8()].bytes());
            rest = &rest[next.len_utf8()..];
        }
    }
    String::from_utf8(bytes)
        .ok()
        .filter(|it| !it.contains(GLUE) && !it.contains(r"'\''"))
}

/// The last path on a line that tells of a denial. An earlier one may be the program's own.
fn path_in(line: &str, work_dir: &Path) -> Option<PathBuf> {
    // A shell says "cannot create a.txt" of a file that does not exist.
    let may_be_new = line.contains("cannot ") || line.contains("[Errno") || line.contains("EACCES");
    let pieces = line
        .split(['\'', '"', '`', '‘', '’'])
        .flat_map(|it| it.split(": "));
    let pieces = Vec::from_iter(pieces.map(str::trim).filter(|it| !it.contains(DENIED)));
    // The first piece of `/bin/sh: connect: Permission denied` is not what was denied.
    let is_program = |it: &&str| it.contains("/bin/") && !it.contains(' ');
    let pieces = &pieces[usize::from(pieces.first().is_some_and(is_program))..];
    let mut parts = pieces.iter().rev().flat_map(|piece| {
        let end = AFTER_PATH.iter().filter_map(|it| piece.rfind(it)).min();
        let piece = end
            .map(|at| &piece[..at])
            .filter(|it| it.contains('/'))
            .unwrap_or(piece);
        let from_slash = piece.find(" /").map(|at| &piece[at + 1..]);
        [Some(piece), from_slash, piece.rsplit(' ').next()]
            .into_iter()
            .flatten()
    });
    (parts
        .clone()
        .find_map(|part| as_path(part, false, work_dir)))
    .or_else(|| parts.find_map(|part| as_path(part, may_be_new, work_dir)))
}

fn as_path(text: &str, may_be_new: bool, work_dir: &Path) -> Option<PathBuf> {
    let path = work_dir.join(text);
    let looks_like_a_file = text.contains(['.', '/']) && !text.contains([' ', ':', '(', ')']);
    let is_path = text.starts_with('/') || may_be_new && looks_like_a_file || path.exists();
    (is_path && !text.is_empty() && !text.contains('\n')).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_coreutils_quote_in_pieces_is_read_whole_or_not_at_all() {
        for (quoted, path) in [
            (r"'/srv/'$'\347\275\221''/s.md'", Some("/srv/网/s.md")),
            (r"'/srv/'$'\347\275\221'", Some("/srv/网")),
            (r"'/srv/\347\275\221/a'", Some("/srv/网/a")),
            (r"'/srv/'$'\n''/s.md'", None),
            (r"'/srv/'$'\377''/s.md'", None),
            (r"'/srv/a'\''/s.md'", None),
        ] {
            let line = format!("cat: {quoted}: Permission denied");
            let denial = denials_in(&line, &Value::Null, "/work".as_ref()).pop();
            assert_eq!(
                denial.map(|it| it.path),
                path.map(PathBuf::from),
                "{quoted}"
            );
        }
    }
}
