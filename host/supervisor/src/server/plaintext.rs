//! Hides the secrets that are typed into an entry, which a server may print as it fails.
//!
//! Not every value can be hidden: `NODE_ENV=production` would blank that word in the whole log.

use super::entry::Entry;
use crate::secrets;

const HIDDEN: &str = "[hidden]";
/// The shortest run of mixed letters and digits that is taken for a token wherever it stands.
const MIN_TOKEN_BYTES: usize = 16;
const SECRET_WORDS: [&str; 9] = [
    "auth",
    "bearer",
    "cookie",
    "credential",
    "key",
    "pass",
    "pwd",
    "secret",
    "token",
];

pub fn hide_in_entry(entry: &Entry) {
    for (name, text) in entry.env.iter().chain(&entry.headers) {
        hide(name, &text.value);
    }
    let mut flag = "";
    for text in entry.args.iter().chain(&entry.url) {
        // After a flag such as `--no-auth` comes another flag, and not its value.
        let is_flag = text.value.starts_with('-');
        hide(if is_flag { "" } else { flag }, &text.value);
        flag = if is_flag && !text.value.contains('=') {
            &text.value
        } else {
            ""
        };
    }
}

pub fn hide(name: &str, value: &str) {
    for secret in secrets_in(name, value) {
        secrets::hide(secret, HIDDEN);
    }
}

fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut found = Vec::new();
    if is_secret_name(name) {
        // The last word is the token of `Bearer TOKEN`.
        found.extend([value].into_iter().chain(value.rsplit(' ').next()));
    }
    // These are the parts of `--token=X`, of a query, and of `Authorization: X` as an argument.
    let pairs = value.split(['?', '&', ';']);
    let pairs = pairs.filter_map(|it| it.split_once('=').or_else(|| it.split_once(": ")));
    let named = pairs.filter(|(name, _)| is_secret_name(name));
    found.extend(named.filter_map(|(_, value)| value.rsplit(' ').next()));
    let user_info = (value.split_once("://")).and_then(|(_, rest)| rest.rsplit_once('@'));
    found.extend(user_info.and_then(|(it, _)| Some(it.split_once(':')?.1)));
    if !value.starts_with(['/', '~', '.']) {
        let runs = value.split(|it: char| !it.is_ascii_alphanumeric());
        found.extend(runs.filter(|run| is_token(run)));
    }
    found.retain(|it| {
        let is_setting = ["true", "false", "none"].contains(&&*it.to_ascii_lowercase());
        let is_path = it.starts_with('/') && std::path::Path::new(it).exists();
        !is_setting && !is_path && !it.contains("${")
    });
    found.dedup();
    found
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pat")
}

fn is_token(run: &str) -> bool {
    run.len() >= MIN_TOKEN_BYTES
        && run.contains(|it: char| it.is_ascii_digit())
        && run.contains(|it: char| it.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        let cases: [(&str, &str, &[&str]); 10] = [
            ("API_KEY", "hunter2", &["hunter2"]),
            ("Authorization", "Bearer abcd", &["Bearer abcd", "abcd"]),
            ("", "--token=abcd", &["abcd"]),
            ("", "Authorization: Bearer abcd", &["abcd"]),
            ("DB", "postgres://me:p4ss@db/x", &["p4ss"]),
            ("", "https://a.test/mcp?v=1&api_key=abcd", &["abcd"]),
            (
                "",
                "https://a.test/0123456789abcdef/mcp",
                &["0123456789abcdef"],
            ),
            ("NODE_ENV", "production", &[]),
            ("USE_AUTH", "true", &[]),
            ("TOKEN", "${secret:github}", &[]),
        ];
        for (name, value, expected) in cases {
            assert_eq!(secrets_in(name, value), expected, "{name}={value}");
        }
    }
}
