//! Makes text from callers and plugins fit to keep: it is clipped, and its secrets are hidden.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bx_core::{Call, EndedCall, Kind, Outcome};
use bx_editors::{HIDDEN, embedded_secrets, is_secret_name};
use bx_supervisor::secrets::{redact, take_redacted};
use parking_lot::RwLock;
use serde_json::{Map, Value};

/// How far past the limit text is searched, so that a secret is still known when the limit cuts it.
const LOOKAHEAD: usize = 256;
const MAX_NAME: usize = 128;
const MAX_STRING: usize = 512;
const MAX_ARGUMENTS: usize = 32;
/// Each argument has this much room of its own, so that a large one cannot crowd out a path.
const ROOM_PER_ARGUMENT: usize = 1024;
const MAX_DEPTH: usize = 8;
const MAX_CACHED_NAMES: usize = 1024;

type Fields = Map<String, Value>;

/// Hides the secrets that plugins were given, and whatever has the shape of a secret.
pub fn text(text: &str, limit: usize) -> Cow<'_, str> {
    let (start, unread) = start_of(text, limit + LOOKAHEAD);
    let mut secrets = Vec::new();
    for secret in embedded_secrets(&start) {
        let at = secret.as_ptr().addr() - start.as_ptr().addr();
        // Only the first line of a private key is recognised, and the rest follows it.
        let end = if secret.starts_with("-----") {
            start.len()
        } else {
            at + secret.len()
        };
        if at < end && !start[..at].ends_with("${secret:") {
            secrets.push(at..end);
        }
    }
    let end = start.floor_char_boundary(limit);
    if secrets.is_empty() && end == start.len() && unread == 0 {
        return start;
    }
    secrets.sort_by_key(|secret| secret.start);
    let (mut shown, mut done) = (String::new(), 0);
    for secret in secrets.into_iter().filter(|secret| secret.start < end) {
        if secret.start >= done {
            shown.extend([&start[done..secret.start], HIDDEN]);
        }
        done = done.max(secret.end);
    }
    shown += start.get(done..end).unwrap_or_default();
    with_rest(shown, start.len() - end.max(done) + unread).into()
}

/// What went wrong in a call. The faults of invalid arguments quote values, which are left out.
pub fn cause(ended: &EndedCall<'_>, limit: usize) -> Option<String> {
    let cause = ended.cause?;
    if ended.outcome != Outcome::Invalid {
        return Some(text(cause, limit).into());
    }
    let faults = Vec::from_iter(cause.lines().map(without_value)).join("\n");
    Some(text(&faults, limit).into())
}

fn without_value(line: &str) -> Cow<'_, str> {
    let Some(fault) = line.strip_prefix("- ") else {
        return line.into();
    };
    let (place, problem) = match fault.split_once("`: ") {
        Some((path, problem)) if fault.starts_with('`') => (format!("{path}`: "), problem),
        // The argument is missing or unknown.
        None if fault.starts_with('`') => return line.into(),
        _ => (String::new(), fault),
    };
    let expectation = problem
        .split(", got ")
        .next()
        .filter(|it| it.starts_with("expected "));
    format!(
        "- {place}{}",
        expectation.unwrap_or("it does not fit its schema")
    )
    .into()
}

/// For the host's own sentences, which speak of keys and tokens but quote none.
pub fn own_text(text: &str, limit: usize) -> String {
    let (start, unread) = start_of(text, limit);
    with_rest(start.into_owned(), unread)
}

/// The start of `text` without the secrets that plugins were given, and how many bytes follow it.
fn start_of(text: &str, limit: usize) -> (Cow<'_, str>, usize) {
    if text.len() <= limit {
        return (redact(text), 0);
    }
    let end = text.floor_char_boundary(limit);
    let mut unread = text.as_bytes()[..end].to_vec();
    let start = take_redacted(&mut unread, true);
    (start.into(), unread.len() + text.len() - end)
}

fn with_rest(text: String, bytes: usize) -> String {
    match bytes {
        0 => text,
        _ => format!("{text}…[{bytes} more bytes]"),
    }
}

/// A URI, or a name that no plugin has, is the caller's own text.
pub fn name(call: &Call) -> Cow<'_, str> {
    match call.plugin_name() {
        Some(_) if call.kind != Kind::Resource => call.name.as_str().into(),
        _ => text(&call.name, MAX_NAME),
    }
}

/// The arguments of most calls are a few short values, which need no copy.
pub fn arguments(arguments: &Value) -> Cow<'_, Value> {
    let Value::Object(fields) = arguments else {
        return Cow::Owned(clipped(arguments, &mut { ROOM_PER_ARGUMENT }, 0));
    };
    if fields.len() <= MAX_ARGUMENTS && fields.iter().all(|it| is_shown_whole(fields, it)) {
        return Cow::Borrowed(arguments);
    }
    let shown = (fields.iter().take(MAX_ARGUMENTS))
        .map(|it| field(fields, it, &mut { ROOM_PER_ARGUMENT }, 1));
    let left_out = fields.len().saturating_sub(MAX_ARGUMENTS);
    Cow::Owned(object(shown.collect(), left_out))
}

fn is_shown_whole(fields: &Fields, (name, value): (&String, &Value)) -> bool {
    let is_plain = |string: &str| string.len() <= MAX_NAME && text(string, MAX_STRING) == string;
    let (shown, is_secret) = read_field_name(fields, name);
    let is_plain_value = match value {
        Value::String(string) => is_plain(string),
        _ => !value.is_array() && !value.is_object(),
    };
    shown == *name && !is_secret && is_plain_value
}

fn object(mut fields: Map<String, Value>, left_out: usize) -> Value {
    if left_out > 0 {
        fields.insert("…".into(), format!("[{left_out} more]").into());
    }
    fields.into()
}

fn field(
    fields: &Fields,
    (name, value): (&String, &Value),
    room: &mut usize,
    depth: usize,
) -> (String, Value) {
    let (name, is_secret) = read_field_name(fields, name);
    let name = name.into_owned();
    *room = room.saturating_sub(name.len());
    match value {
        Value::Null | Value::Bool(_) => (name, value.clone()),
        _ if is_secret => (name, HIDDEN.into()),
        _ => (name, clipped(value, room, depth)),
    }
}

fn clipped(value: &Value, room: &mut usize, depth: usize) -> Value {
    // Every value takes some room, which bounds a list of empty ones.
    *room = room.saturating_sub(8);
    let has_room = |room: &usize| *room > 0 && depth < MAX_DEPTH;
    match value {
        Value::String(string) => {
            let shown = text(string, MAX_STRING);
            *room = room.saturating_sub(shown.len());
            shown.into()
        }
        Value::Array(items) => {
            let mut follows_secret_flag = false;
            let next = |item: &Value| {
                let is_secret = std::mem::replace(&mut follows_secret_flag, is_secret_flag(item));
                let item = if is_secret {
                    &Value::from(HIDDEN)
                } else {
                    item
                };
                has_room(room).then(|| clipped(item, room, depth + 1))
            };
            let mut shown = Vec::from_iter(items.iter().map_while(next));
            if shown.len() < items.len() {
                shown.push(format!("…[{} more]", items.len() - shown.len()).into());
            }
            shown.into()
        }
        Value::Object(fields) => {
            let shown = fields.iter().map_while(|it| {
                *room = room.saturating_sub(8);
                has_room(room).then(|| field(fields, it, room, depth + 1))
            });
            let shown = Map::from_iter(shown);
            let left_out = fields.len() - shown.len();
            object(shown, left_out)
        }
        _ => value.clone(),
    }
}

/// Whether the next word of a command line is a secret, as after `--password`.
fn is_secret_flag(word: &Value) -> bool {
    let is_flag = |word: &&str| word.starts_with('-') && !word.contains(['=', ' ']);
    word.as_str()
        .filter(is_flag)
        .is_some_and(|it| read_name(it).1)
}

/// Like [`read_name`], but in `{"name": "Authorization", "value": …}` the name speaks for the value.
fn read_field_name<'a>(fields: &Fields, name: &'a str) -> (Cow<'a, str>, bool) {
    let (shown, is_secret) = read_name(name);
    let is_label = |it: &str| {
        ["name", "key"]
            .iter()
            .any(|label| it.eq_ignore_ascii_case(label))
    };
    let labels = fields.iter().filter(|(name, _)| is_label(name));
    let is_labelled_secret = name.eq_ignore_ascii_case("value")
        && labels
            .filter_map(|(_, it)| it.as_str())
            .any(|it| read_name(it).1);
    (shown, is_secret || is_labelled_secret)
}

/// A field's name as it may be shown, and whether it names a secret. To find that out costs more
/// than the rest of a line, and calls use the same few names.
fn read_name(name: &str) -> (Cow<'_, str>, bool) {
    static PLAIN_NAMES: RwLock<BTreeMap<String, bool>> = RwLock::new(BTreeMap::new());
    if let Some(is_secret) = PLAIN_NAMES.read().get(name) {
        return (redact(name), *is_secret);
    }
    let shown = text(name, MAX_NAME);
    let is_secret = is_secret_name(&shown);
    if shown == name {
        let mut names = PLAIN_NAMES.write();
        if names.len() >= MAX_CACHED_NAMES {
            names.clear();
        }
        names.insert(name.to_owned(), is_secret);
    }
    (shown, is_secret)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_hidden_by_value_name_and_shape() {
        bx_supervisor::secrets::hide("correct horse battery", "${secret:horse}");
        let token = format!("ghp_{}", "a1".repeat(18));
        let sent = json!({
            "path": "报告.txt",
            "max_tokens": 5,
            "command": format!("curl -H 'Authorization: Bearer abc123' https://ann:pw123@example.test/?q={token}"),
            "env": {"DB_PASSWORD": 1234, "LANG": "say correct horse battery"},
            "apiKey": ["x"],
            "own": format!("bxk_{}", "a-".repeat(22)),
            "args": ["--password", "hunter5", "--token=x", "a.txt"],
            "headers": [{"name": "Authorization", "value": "x"}, {"name": "Accept", "value": "y"}],
            "pem": "a\n-----BEGIN RSA PRIVATE KEY-----\nMIIB\n",
        });
        let expected = json!({
            "path": "报告.txt",
            "max_tokens": 5,
            "command": "curl -H 'Authorization: *** ***' https://ann:***@example.test/?q=***",
            "env": {"DB_PASSWORD": "***", "LANG": "say ${secret:horse}"},
            "apiKey": "***",
            "own": "***",
            "args": ["--password", "***", "--token=***", "a.txt"],
            "headers": [{"name": "Authorization", "value": "***"}, {"name": "Accept", "value": "y"}],
            "pem": "a\n***",
        });
        assert_eq!(*arguments(&sent), expected);
        for (name, value) in sent.as_object().unwrap() {
            assert_eq!(arguments(&json!({name: value}))[name], expected[name]);
        }
        assert_eq!(arguments(&json!({"pin": 1234}))["pin"], "***");
        assert_eq!(
            arguments(&json!({"Name": "DB_PASS", "Value": "x"}))["Value"],
            "***"
        );
    }

    #[test]
    fn no_part_of_a_secret_shows_wherever_the_limit_cuts() {
        let known = "zq".repeat(200);
        bx_supervisor::secrets::hide(&known, "${secret:long}");
        for secret in [
            known,
            format!("ghp_{}", "zq".repeat(18)),
            "//u:zqzq@h".into(),
        ] {
            let sent = format!("中文 s:{secret} {}", "文".repeat(200));
            for limit in 0..60 {
                assert!(!text(&sent, limit).contains('z'), "{secret} {limit}");
                assert!(text(&sent, limit).ends_with("more bytes]"));
            }
        }
    }

    #[test]
    fn a_fault_of_an_argument_keeps_its_place_and_loses_its_value() {
        for (line, kept) in [
            (
                r#"- `env.PIN`: expected string, got ["x"]"#,
                "- `env.PIN`: expected string",
            ),
            (
                r#"- `pin`: "x" is shorter than 4 characters"#,
                "- `pin`: it does not fit its schema",
            ),
            (
                r#"- {"a":"`: x"} has too few properties"#,
                "- it does not fit its schema",
            ),
            (
                "- `path` is required (string)",
                "- `path` is required (string)",
            ),
        ] {
            assert_eq!(without_value(line), kept);
        }
    }

    #[test]
    fn a_large_argument_is_clipped_and_leaves_room_for_the_next() {
        let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
        let sent =
            json!({"text": "x".repeat(9000), "list": vec![""; 9000], "deep": deep, "path": "a"});
        let shown = arguments(&sent);
        assert_eq!(
            shown["text"],
            format!("{}…[8488 more bytes]", "x".repeat(512))
        );
        assert_eq!(shown["list"][127], "…[8873 more]");
        assert_eq!(shown["deep"], json!([[[[[[[["…[1 more]"]]]]]]]]));
        assert_eq!(shown["path"], "a");
        let many = Value::from_iter((0..100).map(|it| (it.to_string(), it)));
        assert_eq!(arguments(&many)["…"], "[68 more]");
    }
}
