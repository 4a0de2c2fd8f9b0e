//! Unified diffs, as `git diff`, `diff -u` and language models write them.
//!
//! Models miscount, which strict parsers refuse. Here a hunk ends where its lines do, and its
//! counts only settle lines that could be read in two ways.

use super::names::{self, Names};
use super::{Action, Change, FilePatch, Hunk, Line, Reader};

const GIT_HEADER: &str = "diff --git ";
const FILE_HEADER: [&str; 3] = ["--- ", "+++ ", "@@"];
const MAIL_SIGNATURE: &str = "-- \n";
const NOT_TEXT: &str = "only changes to text files can be applied. Use `git apply` for this one";

pub fn opens(line: &str) -> bool {
    line.starts_with(GIT_HEADER) || line.starts_with("+++ ")
}

pub fn parse(mut reader: Reader<'_>) -> Result<Vec<FilePatch<'_>>, String> {
    let mut files = Vec::new();
    // The first line after a hunk that is not part of it: prose, unless more of the hunk follows.
    let mut break_in_hunk = None;
    while let Some(line) = reader.peek() {
        if line.starts_with(GIT_HEADER) || reader.sees(&FILE_HEADER) {
            files.push(file(&mut reader)?);
            break_in_hunk = Some(reader);
            continue;
        }
        if ["Binary files ", "diff --cc "]
            .iter()
            .any(|p| line.starts_with(p))
        {
            return Err(reader.error(NOT_TEXT));
        }
        if line == MAIL_SIGNATURE || line.starts_with("```") {
            break_in_hunk = None;
        } else if let Some(gap) = break_in_hunk
            && line.starts_with(['+', '-', '@'])
        {
            return Err(gap.error("each line of a hunk begins with a space, `-` or `+`"));
        } else if line.starts_with("@@") {
            return Err(reader.error("put `--- a/PATH` and `+++ b/PATH` above a file's first hunk"));
        }
        reader.advance();
    }
    Ok(files)
}

fn file<'a>(reader: &mut Reader<'a>) -> Result<FilePatch<'a>, String> {
    let header = *reader;
    let mut names = Names {
        git: reader.take(GIT_HEADER),
        ..Names::default()
    };
    let mut executable = None;
    while names.git.is_some() && extended_header(reader, &mut names, &mut executable)? {}
    if reader.sees(&FILE_HEADER[..2]) {
        names.old = reader.take("--- ");
        names.new = reader.take("+++ ");
    }
    let action = names::action(&names).map_err(|problem| header.error(problem))?;
    let mut hunks = Vec::new();
    while let Some(ranges) = reader.take("@@") {
        hunks.push(hunk(reader, Ranges::parse(ranges), names.git.is_some()));
    }
    hunks.retain(|hunk| !hunk.lines.is_empty());
    if hunks.is_empty() && executable.is_none() && matches!(action, Action::Update(_)) {
        return Err(
            header.error("no hunk follows. Add `@@` and lines that begin with a space, `-` or `+`")
        );
    }
    Ok(FilePatch {
        action,
        hunks,
        executable,
    })
}

/// Reads one of the lines that git puts below `diff --git`, if that is what comes next.
fn extended_header<'a>(
    reader: &mut Reader<'a>,
    names: &mut Names<'a>,
    executable: &mut Option<bool>,
) -> Result<bool, String> {
    let line = *reader;
    let is_executable = |mode: &str| match u32::from_str_radix(mode.trim(), 8) {
        Ok(mode) if mode >> 12 == 0o10 => Ok(mode & 0o100 != 0),
        _ => Err(line.error("a link or submodule cannot be patched. Use `git apply` for this one")),
    };
    if let Some(mode) = reader.take("new mode ") {
        *executable = Some(is_executable(mode)?);
    } else if let Some(mode) = reader.take("new file mode ") {
        *executable = Some(is_executable(mode)?);
        names.added = true;
    } else if let Some(mode) = reader.take("deleted file mode ") {
        is_executable(mode)?;
        names.deleted = true;
    } else if let Some(index) = reader.take("index ") {
        if let Some((_, mode)) = index.trim().split_once(' ') {
            is_executable(mode)?;
        }
    } else if let Some(path) = reader.take("rename from ") {
        names.from = Some(path);
    } else if let Some(path) = reader.take("copy from ") {
        names.from = Some(path);
        names.copied = true;
    } else if let Some(path) = reader
        .take("rename to ")
        .or_else(|| reader.take("copy to "))
    {
        names.to = Some(path);
    } else if reader.sees(&["Binary files "]) || reader.sees(&["GIT binary patch"]) {
        return Err(line.error(NOT_TEXT));
    } else {
        let ignored = ["old mode ", "similarity index ", "dissimilarity index "];
        return Ok(ignored.iter().any(|prefix| reader.take(prefix).is_some()));
    }
    Ok(true)
}

/// The numbers in ` -3,2 +3,4 @@`.
#[derive(Clone, Copy)]
pub struct Ranges {
    pub position: usize,
    old_count: usize,
    new_count: usize,
}

impl Ranges {
    pub fn parse(header: &str) -> Option<Self> {
        let mut words = header.split_whitespace();
        let mut range = |sign| {
            let range = words.next()?.strip_prefix(sign)?;
            let (start, count) = range.split_once(',').unwrap_or((range, "1"));
            Some((
                start.parse::<u32>().ok()? as usize,
                count.parse::<usize>().ok()?,
            ))
        };
        let ((start, old_count), (_, new_count)) = (range('-')?, range('+')?);
        // An empty range names the line before it.
        let position = start.saturating_sub(usize::from(old_count > 0));
        Some(Self {
            position,
            old_count,
            new_count,
        })
    }
}

fn hunk<'a>(reader: &mut Reader<'a>, ranges: Option<Ranges>, from_git: bool) -> Hunk<'a> {
    let mut hunk = Hunk {
        position: ranges.map(|r| r.position),
        ..Hunk::default()
    };
    let (mut old_left, mut new_left) = ranges.map_or((0, 0), |r| (r.old_count, r.new_count));
    let mut meant = 0;
    while let Some(raw) = reader.peek() {
        let counted = old_left > 0 || new_left > 0;
        // Removing `-- a` and adding `++ b` looks like the start of another file.
        let next_file = !(from_git && counted) && reader.sees(&FILE_HEADER);
        if next_file || (raw == MAIL_SIGNATURE && from_git && !counted) {
            break;
        }
        match Line::parse(raw) {
            Some(line) => {
                old_left = old_left.saturating_sub(usize::from(line.change != Change::Add));
                new_left = new_left.saturating_sub(usize::from(line.change != Change::Remove));
                hunk.lines.push(line);
            }
            None if raw.starts_with("\\ ") => hunk.drop_last_newline(),
            None => break,
        }
        // Empty lines at the end may only set the hunk apart from what follows.
        if raw != "\n" || (counted && old_left == 0 && new_left == 0) {
            meant = hunk.lines.len();
        }
        reader.advance();
    }
    hunk.lines.truncate(meant);
    hunk
}
