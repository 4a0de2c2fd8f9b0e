//! The `*** Begin Patch` format of OpenAI's Codex.

use super::{Action, Change, FilePatch, Hunk, Line, Reader};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ADD: &str = "*** Add File:";
const UPDATE: &str = "*** Update File:";
const DELETE: &str = "*** Delete File:";
const MOVE: &str = "*** Move to:";
const END_OF_FILE: &str = "*** End of File";

/// Names one of Codex's several machines. There is only one here.
const ENVIRONMENT: &str = "*** Environment ID:";

pub fn opens(line: &str) -> bool {
    line.trim() == BEGIN || is_header(line.trim_start())
}

fn is_header(line: &str) -> bool {
    [ADD, UPDATE, DELETE].iter().any(|it| line.starts_with(it))
}

pub fn parse(mut reader: Reader<'_>) -> Result<Vec<FilePatch<'_>>, String> {
    let mut files = Vec::new();
    let mut inside = false;
    while let Some(line) = reader.peek() {
        if let Some(file) = file(&mut reader)? {
            files.push(file);
            inside = true;
            continue;
        }
        match line.trim() {
            BEGIN => inside = true,
            END => inside = false,
            "" => {}
            line if line.starts_with(ENVIRONMENT) => {}
            _ if inside => {
                return Err(reader.error(format_args!(
                    "expected `{ADD}`, `{UPDATE}`, `{DELETE}`, `{END}` or a line of a hunk, \
                     which begins with a space, `-` or `+`"
                )));
            }
            // Prose, a code fence or a heredoc around the patch.
            _ => {}
        }
        reader.advance();
    }
    if inside {
        return Err(format!(
            "the patch lacks `{END}`, so it may be cut short. Send all of it"
        ));
    }
    Ok(files)
}

fn file<'a>(reader: &mut Reader<'a>) -> Result<Option<FilePatch<'a>>, String> {
    let header = *reader;
    let line = reader.peek().unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let mut path_after = |prefix| {
        let path = reader.peek()?.trim().strip_prefix(prefix)?;
        reader.advance();
        Some(path.trim_start().to_owned())
    };
    let (action, hunks) = if let Some(path) = path_after(ADD) {
        (Action::Add(path), vec![new_content(reader)?])
    } else if let Some(path) = path_after(DELETE) {
        (Action::Delete(path), Vec::new())
    } else if let Some(from) = path_after(UPDATE) {
        match (path_after(MOVE), hunks(reader, indent)) {
            (Some(to), hunks) => (Action::Move { from, to }, hunks),
            (None, hunks) if hunks.is_empty() => {
                return Err(
                    header.error("no hunk follows. Begin each line with a space, `-` or `+`")
                );
            }
            (None, hunks) => (Action::Update(from), hunks),
        }
    } else {
        return Ok(None);
    };
    Ok(Some(FilePatch {
        action,
        hunks,
        executable: None,
    }))
}

fn new_content<'a>(reader: &mut Reader<'a>) -> Result<Hunk<'a>, String> {
    let start = *reader;
    let mut hunk = Hunk::default();
    // An added file has no context, so an indented marker cannot be taken for that.
    read_lines(reader, &mut hunk, |line, _| {
        is_header(line.trim_start()) || line.trim() == END
    });
    for line in &mut hunk.lines {
        if line.change != Change::Add && !line.text.trim().is_empty() {
            return Err(start.error("every line of an added file begins with `+`"));
        }
        line.change = Change::Add;
    }
    reader.take(END_OF_FILE);
    Ok(hunk)
}

/// Reads the hunks under a header that was indented by `indent`.
fn hunks<'a>(reader: &mut Reader<'a>, indent: &str) -> Vec<Hunk<'a>> {
    // A marker after a space is a line of context, as in a file that describes this format, unless
    // it is indented as this file's header was, or is the patch's last end marker.
    let is_marker = |line: &str, mut rest: Reader<'_>| {
        let mut later = std::iter::from_fn(|| {
            rest.advance();
            rest.peek()
        });
        line.strip_prefix(indent).is_some_and(is_header)
            || (line.trim() == END && !later.any(|line| line.trim() == END))
    };
    let mut hunks = Vec::new();
    loop {
        let mut hunk = Hunk {
            is_lenient: true,
            ..Hunk::default()
        };
        read_lines(reader, &mut hunk, is_marker);
        while hunk.lines.is_empty()
            && let Some(header) = reader.take("@@")
        {
            match super::unified::Ranges::parse(header) {
                Some(ranges) => hunk.position = Some(ranges.position),
                None => {
                    let anchor = header.trim_end().trim_end_matches("@@").trim();
                    hunk.anchors.extend(Some(anchor).filter(|a| !a.is_empty()));
                }
            }
            read_lines(reader, &mut hunk, is_marker);
        }
        if hunk.lines.is_empty() {
            return hunks;
        }
        hunk.at_end = reader.take(END_OF_FILE).is_some();
        hunks.push(hunk);
    }
}

/// Reads a hunk's lines, less the empty ones that only set it apart from what follows.
fn read_lines<'a>(
    reader: &mut Reader<'a>,
    hunk: &mut Hunk<'a>,
    is_marker: impl Fn(&str, Reader<'a>) -> bool,
) {
    let mut meant = 0;
    while let Some(raw) = reader.peek().filter(|raw| !is_marker(raw, *reader)) {
        match Line::parse(raw) {
            Some(line) => hunk.lines.push(line),
            None if raw.starts_with("\\ ") => hunk.drop_last_newline(),
            None => break,
        }
        if raw != "\n" {
            meant = hunk.lines.len();
        }
        reader.advance();
    }
    hunk.lines.truncate(meant);
}
