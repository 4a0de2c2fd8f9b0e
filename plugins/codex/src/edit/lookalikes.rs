//! Finds text that looks just like an `old_string` but has other characters, and names them.

use std::str::Chars;

use crate::lookalike::{name, push_skeleton, skeleton};

/// A bound on the work that goes into a hint.
const MAX_BYTES_SEARCHED: usize = 8 << 20;
const MAX_DIFFERENCES: usize = 5;

/// A sentence about each of the first differences, if the text has such a twin of `old`.
pub fn explain(text: &str, old: &str) -> Option<String> {
    let text = &text[..text.floor_char_boundary(MAX_BYTES_SEARCHED)];
    let wanted = Some(old).filter(|old| old.len() <= MAX_BYTES_SEARCHED);
    let wanted = wanted.map(skeleton).filter(|it| !it.is_empty())?;
    let start = offset_in_text(text, skeleton(text).find(&wanted)?);

    let (mut theirs, mut ours) = (text[start..].chars(), old.chars());
    let mut message = String::from(" The file has text that only looks the same.");
    let mut count = 0;
    while !ours.as_str().is_empty() && count < MAX_DIFFERENCES {
        let offset = text.len() - theirs.as_str().len();
        let (found, typed) = next_pair(&mut theirs, &mut ours)?;
        if found != typed {
            let before = &text[..offset];
            let line = before.matches('\n').count() + 1;
            let column = before.rsplit('\n').next()?.chars().count() + 1;
            let [found, typed] = [found, typed].map(|characters| names(&characters));
            message += &format!(
                " Line {line}, column {column} has {found} where `old_string` has {typed}."
            );
            count += 1;
        }
    }
    (count > 0).then_some(message)
}

/// Where the character is that puts the byte at `offset` into the skeleton.
fn offset_in_text(text: &str, offset: usize) -> usize {
    let mut skeleton = String::new();
    let mut characters = text.char_indices();
    let found = characters.find(|&(_, character)| {
        push_skeleton(character, &mut skeleton);
        skeleton.len() > offset
    });
    found.map_or(text.len(), |(at, _)| at)
}

/// Takes the fewest characters from the two that have one skeleton: `é` and `e` with an accent,
/// or an invisible character and nothing.
fn next_pair(theirs: &mut Chars, ours: &mut Chars) -> Option<(String, String)> {
    let peek = |characters: &Chars| characters.clone().next().map(String::from);
    if peek(theirs) != peek(ours) {
        if peek(theirs).is_some_and(|it| skeleton(&it).is_empty()) {
            return Some((theirs.next()?.into(), String::new()));
        }
        if peek(ours).is_some_and(|it| skeleton(&it).is_empty()) {
            return Some((String::new(), ours.next()?.into()));
        }
    }
    let (mut found, mut typed) = (String::from(theirs.next()?), String::from(ours.next()?));
    // No character has a longer skeleton than this many.
    for _ in 0..20 {
        match skeleton(&found).len().cmp(&skeleton(&typed).len()) {
            std::cmp::Ordering::Less => found.extend(theirs.next()),
            std::cmp::Ordering::Greater => typed.extend(ours.next()),
            std::cmp::Ordering::Equal => break,
        }
    }
    Some((found, typed))
}

fn names(characters: &str) -> String {
    match characters {
        "" => "nothing".into(),
        _ if characters.len() > 1 && characters.bytes().all(|it| it.is_ascii_graphic()) => {
            format!("`{characters}`")
        }
        _ => characters
            .chars()
            .map(name)
            .collect::<Vec<_>>()
            .join(" and "),
    }
}
