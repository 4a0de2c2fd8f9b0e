//! The `*** Begin Patch` format.

use super::{Action, Change, FilePatch, Hunk, Line, Reader};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const ADD: &str = "*** Add File:";
const UPDATE: &str = "*** Update File:";
const DELETE: &str = "*** Delete File:";

pub fn opens(line: &str) -> bool {
    line.trim() == BEGIN || [ADD, UPDATE, DELETE].iter().any(|h| line.starts_with(h))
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
    let mut path_after = |prefix| reader.take(prefix).map(|path| path.trim().to_owned());
    let (action, hunks) = if let Some(path) = path_after(ADD) {
        (Action::Add(path), vec![new_content(reader)?])
    } else if let Some(path) = path_after(DELETE) {
        (Action::Delete(path), Vec::new())
    } else if let Some(from) = path_after(UPDATE) {
        match (path_after("*** Move to:"), hunks(reader)) {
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
    read_lines(reader, &mut hunk);
    for line in &mut hunk.lines {
        if line.change != Change::Add && !line.text.trim().is_empty() {
            return Err(start.error("every line of an added file begins with `+`"));
        }
        line.change = Change::Add;
    }
    reader.take("*** End of File");
    Ok(hunk)
}

fn hunks<'a>(reader: &mut Reader<'a>) -> Vec<Hunk<'a>> {
    let mut hunks = Vec::new();
    loop {
        let mut hunk = Hunk::default();
        read_lines(reader, &mut hunk);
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
            read_lines(reader, &mut hunk);
        }
        if hunk.lines.is_empty() {
            return hunks;
        }
        hunk.at_end = reader.take("*** End of File").is_some();
        hunks.push(hunk);
    }
}

/// Reads a hunk's lines, less the empty ones that only set it apart from what follows.
fn read_lines<'a>(reader: &mut Reader<'a>, hunk: &mut Hunk<'a>) {
    let mut meant = 0;
    while let Some(raw) = reader.peek() {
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
