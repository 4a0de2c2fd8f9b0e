//! Works out from a unified diff's headers which files it means.

use super::Action;

/// The headers of one file, as written.
#[derive(Default)]
pub struct Names<'a> {
    /// After `diff --git`: both names, with no sure sign of where the first ends.
    pub git: Option<&'a str>,
    /// After `---` and `+++`.
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
    /// After `rename` or `copy`; these carry no `a/` or `b/`.
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub added: bool,
    pub deleted: bool,
    pub copied: bool,
}

pub fn action(names: &Names<'_>) -> Result<Action, &'static str> {
    if let (Some(from), Some(to)) = (names.from, names.to) {
        let (from, to) = (unquote(from)?, unquote(to)?);
        return Ok(if names.copied {
            Action::Copy { from, to }
        } else {
            Action::Move { from, to }
        });
    }
    let added = names.added || names.old.is_some_and(is_absent);
    let deleted = names.deleted || names.new.is_some_and(is_absent);
    let path = match (names.git.and_then(git_path), names.old, names.new) {
        (Some(path), _, _) => path,
        (None, Some(old), Some(new)) => {
            let (old, new) = (file_name(old)?, file_name(new)?);
            match (
                shared_path(&old, &new),
                old.strip_prefix("a/"),
                new.strip_prefix("b/"),
            ) {
                (Some(path), _, _) if !added && !deleted => path.to_owned(),
                (None, Some(from), Some(to)) => {
                    return Ok(Action::Move {
                        from: from.into(),
                        to: to.into(),
                    });
                }
                (Some(path), _, _) if old != NO_FILE && new != NO_FILE => path.to_owned(),
                (_, bare, _) if deleted => bare.unwrap_or(&old).to_owned(),
                (_, _, bare) => bare.unwrap_or(&new).to_owned(),
            }
        }
        _ => return Err("the file's name is unclear. Add `--- a/PATH` and `+++ b/PATH`"),
    };
    match (added, deleted) {
        (true, true) => Err("the file is neither there before nor after. Name it on one side"),
        (true, false) => Ok(Action::Add(path)),
        (false, true) => Ok(Action::Delete(path)),
        (false, false) => Ok(Action::Update(path)),
    }
}

const NO_FILE: &str = "/dev/null";

/// Git marks a missing side by name, and `diff -N` by dating it at the epoch.
fn is_absent(header: &str) -> bool {
    let (name, date) = header.split_once('\t').unwrap_or((header, ""));
    let in_some_zone = ["1970-01-01 ", "1969-12-31 "]
        .iter()
        .any(|day| date.starts_with(day));
    name.trim() == NO_FILE || (in_some_zone && date.contains(":00.000000000 "))
}

fn file_name(header: &str) -> Result<String, &'static str> {
    unquote(header.split('\t').next().unwrap_or(header).trim())
}

/// The path in a `diff --git` line that names one file twice, and so splits in the middle.
fn git_path(both: &str) -> Option<String> {
    let (old, new) = both.split_at_checked(both.len() / 2)?;
    let (old, new) = (unquote(old).ok()?, unquote(new.strip_prefix(' ')?).ok()?);
    shared_path(&old, &new).map(str::to_owned)
}

/// The path that two names share, once a differing first folder such as `a` and `b` is dropped.
fn shared_path<'a>(old: &str, new: &'a str) -> Option<&'a str> {
    if old == new {
        return Some(new);
    }
    let ((_, old), (_, new)) = (old.split_once('/')?, new.split_once('/')?);
    (old == new).then_some(new)
}

/// Undoes git's C-style quoting of unusual names.
fn unquote(name: &str) -> Result<String, &'static str> {
    const MALFORMED: &str = "the quoted file name is malformed, or is not UTF-8";
    let Some(quoted) = name
        .strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
    else {
        return Ok(name.to_owned());
    };
    let mut bytes = quoted.bytes();
    let mut plain = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            plain.push(byte);
            continue;
        }
        plain.push(match bytes.next().ok_or(MALFORMED)? {
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            high @ b'0'..=b'3' => match (bytes.next(), bytes.next()) {
                (Some(middle @ b'0'..=b'7'), Some(low @ b'0'..=b'7')) => {
                    (high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0')
                }
                _ => return Err(MALFORMED),
            },
            other => other,
        });
    }
    String::from_utf8(plain).map_err(|_| MALFORMED)
}
