//! Makes text from a config file safe to print.
//!
//! A password looks like any other word, so a value is hidden unless it is known to be harmless.

use regex::{Captures, regex};

use crate::placeholder::{self, MARK};
use crate::secrets::{self, is_harmless, is_secret_name};

pub const HIDDEN: &str = "***";

/// Programs whose first operand is a package or a script.
const LAUNCHERS: [&str; 8] = [
    "bunx", "node", "npx", "pipx", "pnpx", "python", "python3", "uvx",
];

pub fn server_name(typed: &str) -> String {
    if secrets::embedded(typed).is_empty() {
        generated(typed)
    } else {
        name(typed)
    }
}

/// Redacts a key of the file. People sometimes paste a whole `NAME=value` or `Name: value` there.
pub fn name(name: &str) -> String {
    let name = regex!(r"(?s)([=:]|(?i:bearer) ).+").replace(name, "$1***");
    generated(&name)
}

/// Hides whatever has the shape of a generated secret.
pub fn generated(text: &str) -> String {
    let text = secrets::tokens().replace_all(text, HIDDEN);
    let runs = regex!("[A-Za-z0-9]{16,}").replace_all(&text, |run: &Captures| {
        let is_random = secrets::is_random(&run[0]);
        if is_random { HIDDEN } else { &run[0] }.to_owned()
    });
    runs.into_owned()
}

pub fn url(typed: &str) -> String {
    keeping_placeholders(typed, mask_url)
}

/// Redacts a command and its arguments, word by word. A command that holds spaces is split at them.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let (mut line, mut words) = (CommandLine::default(), words.into_iter());
    let command = keeping_placeholders(words.next().unwrap_or_default(), |outline| {
        let words = outline.split(' ').filter(|word| !word.is_empty());
        Vec::from_iter(words.map(|word| line.mask(word))).join("\0")
    });
    let args = words.map(|arg| keeping_placeholders(arg, |outline| line.mask(outline)));
    command.split('\0').map(str::to_owned).chain(args).collect()
}

#[derive(Default)]
struct CommandLine {
    previous: Option<String>,
    expects_package: bool,
}

impl CommandLine {
    fn mask(&mut self, word: &str) -> String {
        let looks_generated = secrets::has_token(word) || secrets::has_random_run(word);
        let Some(previous) = self.previous.replace(word.to_owned()) else {
            self.expects_package = LAUNCHERS.contains(&word.rsplit('/').next().unwrap_or(word));
            let is_plain = !word.contains('=') && !word.contains("://") && !looks_generated;
            return if is_plain { word.into() } else { hide(word) };
        };
        let follows_flag = previous.starts_with('-')
            && !previous.contains('=')
            && !["-y", "-m", "--yes"].contains(&&*previous);
        if follows_flag && is_secret_name(&previous) {
            return hide(word);
        }
        if regex!("^(-[A-Za-z]|--[a-z][a-zA-Z-]*|--)$").is_match(word) && !looks_generated {
            return word.to_owned();
        }
        let is_package = std::mem::take(&mut self.expects_package)
            && regex!(r"^[a-z][a-z0-9_.-]*(@[\w.]+)?$").is_match(word);
        match word.split_once('=') {
            Some((name, value))
                if regex!("^(--[a-z-]+|[A-Z_]+)$").is_match(name) && !value.is_empty() =>
            {
                match is_secret_name(name) {
                    true => format!("{name}={}", hide(value)),
                    false => format!("{name}={}", mask_value(value)),
                }
            }
            _ if is_package && !follows_flag && !looks_generated => word.to_owned(),
            // A one-letter flag does not say what it takes: `-p` may be a port or a password.
            _ if follows_flag && previous.len() == 2 && !secrets::is_path(word) => hide(word),
            _ => mask_value(word),
        }
    }
}

fn mask_value(outline: &str) -> String {
    match outline {
        _ if is_harmless(outline) => outline.to_owned(),
        _ if outline.contains("://") => mask_url(outline),
        _ => hide(outline),
    }
}

/// Keeps the scheme, the host, plain path segments and the names in the query.
fn mask_url(outline: &str) -> String {
    let shape = regex!(
        r"^([a-zA-Z][a-zA-Z0-9+]*://)([^/?#]*@)?((?:[\w.\x{e000}-]+|\[[0-9a-fA-F:.]+\])(?::[0-9\x{e000}]{1,5})?)(/[^?#@]*)?(?:\?([^#@]*))?$"
    );
    let Some(parts) = shape.captures(outline) else {
        return hide(outline);
    };
    let part = |index| parts.get(index).map(|part| part.as_str());
    let user = part(2).map_or(String::new(), |user| hide(user.trim_end_matches('@')) + "@");
    let segments = part(4).unwrap_or_default().split('/');
    let path = Vec::from_iter(segments.map(mask_value)).join("/");
    let pair = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if regex!("^[a-zA-Z_-]{1,15}$").is_match(name) && !value.is_empty() => {
            format!("{name}={}", hide(value))
        }
        _ => hide(pair),
    };
    let query = part(5).map(|query| Vec::from_iter(query.split('&').map(pair)).join("&"));
    let query = query.map_or(String::new(), |query| format!("?{query}"));
    format!("{}{user}{}{path}{query}", &parts[1], generated(&parts[3]))
}

/// Hides all but the placeholders.
fn hide(outline: &str) -> String {
    regex!(r"[^\x{e000}]+").replace_all(outline, HIDDEN).into()
}

/// Masks the literal text and keeps the placeholders. `mask` must keep every [`MARK`], in order.
fn keeping_placeholders(typed: &str, mask: impl FnOnce(&str) -> String) -> String {
    let (outline, placeholders) = placeholder::outline(typed);
    let mut shown = placeholders.iter().map(placeholder::Placeholder::redacted);
    mask(&outline)
        .split(MARK)
        .map(|literal| literal.to_owned() + &shown.next().unwrap_or_default())
        .collect()
}
