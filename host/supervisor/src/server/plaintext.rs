//! Hides the secrets that are typed into an entry, which a server may print as it fails.
//!
//! Not every value can be hidden: `NODE_ENV=production` would blank that word in the whole log.
//! This runs for every entry at every start, so it compiles no regular expression.

use super::entry::Entry;
use crate::secrets::{self, MIN_REDACTED_BYTES};

const HIDDEN: &str = "[hidden]";
/// The shortest run of mixed letters and digits that is taken for a token wherever it stands.
const MIN_TOKEN_BYTES: usize = 16;
/// A shorter word or number, such as `file` or `4096`, is a setting unless it is called a password.
const MIN_PLAIN_SECRET_BYTES: usize = 8;
/// No name of a variable, flag or header is looked at beyond this length.
const MAX_NAME_BYTES: usize = 128;
const TOKEN_PREFIXES: &str = "AIza ghp_ gho_ ghs_ ghu_ github_pat_ glpat- hf_ ntn_ rk_live_ sk- sk_live_ sk_test_ xapp- xoxa- xoxb- xoxc- xoxp- xoxr- xoxs-";
const SCHEMES: &str = "basic bearer token";
/// A word of a name counts if it ends in one of these, as `PGPASSWORD` does.
const PASSWORD_ENDINGS: &str = "passcode passphrase passwd password pwd";
const SECRET_ENDINGS: &str = "accesskey apikey authorization privatekey secret secretkey token";
const PASSWORD_WORDS: &str = "pass pin pw";
const SECRET_WORDS: &str =
    "auth bearer cookie cookies credential credentials key keys pat secrets tokens";
/// A name that ends in one of these, as `AUTH_MODE` does, only says something about a secret.
const SETTING_WORDS: &str = "budget cmd command count dir domain enabled endpoint env expiry file format helper host limit method mode name path port prefix provider region scheme scope scopes sock timeout ttl type uri url user username var";

/// The values that were taken for secrets in one entry.
#[derive(PartialEq)]
pub struct TypedSecrets(Vec<String>);

impl TypedSecrets {
    pub const NONE: Self = Self(Vec::new());

    pub(super) fn hide_in(entry: &Entry) -> Self {
        let mut found = Self::NONE;
        for (name, text) in entry.env.iter().chain(&entry.headers) {
            found.hide(name, &text.value);
        }
        let mut flag = "";
        for text in entry.command.iter().chain(&entry.args).chain(&entry.url) {
            let word = &*text.value;
            // After a flag such as `--auth` may come another flag, and not its value.
            let is_flag = word.starts_with("--") || word.starts_with('-') && word.len() == 2;
            let name = match flag {
                _ if is_flag => "",
                // `-p` may as well be a port or a package.
                "-p" if looks_like_password(word) => "password",
                flag => flag,
            };
            found.hide(name, word);
            flag = if word.starts_with('-') && !word.contains('=') {
                word
            } else {
                ""
            };
        }
        found
    }

    pub(super) fn hide(&mut self, name: &str, typed: &str) {
        let (value, defaults) = with_defaults(typed);
        for (name, value) in [(name, &*value)].into_iter().chain(defaults) {
            for secret in secrets_in(name, value) {
                // A value that is stored too keeps the placeholder that says so.
                if !has_stored_secret(secret) {
                    secrets::hide(secret, HIDDEN);
                }
                self.0.push(secret.to_owned());
            }
        }
    }

    /// Whether `text`, which may be JSON, holds one of these, a stored secret or a variable's value.
    /// Other entries' values do not count: a password such as `test` is in many a tool's description.
    pub fn are_quoted_in(&self, text: &str) -> bool {
        if secrets::redact(text) == text {
            return false;
        }
        // Something in it is hidden. However a value is quoted, its letters and digits stay.
        let is_quoted = |line: &str| {
            let runs = line.split(|it: char| !it.is_ascii_alphanumeric());
            text.contains(runs.max_by_key(|run| run.len()).unwrap_or_default())
        };
        has_stored_secret(text) || self.0.iter().flat_map(|it| it.lines()).any(is_quoted)
    }
}

/// A stored secret or a variable is redacted to its `${…}`, and a typed value to [`HIDDEN`].
fn has_stored_secret(text: &str) -> bool {
    secrets::redact(text).matches("${").count() > text.matches("${").count()
}

/// Replaces each `${X:-default}` with its default, and returns those names and defaults too.
fn with_defaults(typed: &str) -> (String, Vec<(&str, &str)>) {
    let (mut value, mut defaults) = (String::new(), Vec::new());
    for piece in typed.split_inclusive('}') {
        let placeholder = piece.strip_suffix('}').and_then(|it| it.rsplit_once("${"));
        match placeholder.and_then(|(before, body)| Some((before, body.split_once(":-")?))) {
            Some((before, (name, default))) => {
                value.extend([before, default]);
                defaults.push((name, default));
            }
            None => value += piece,
        }
    }
    (value, defaults)
}

fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut found = Vec::new();
    for (name, value) in [(name, value)].into_iter().chain(pairs_in(value)) {
        let kind = NameKind::of(name);
        if kind == NameKind::Password || kind == NameKind::Secret && !is_plain(value) {
            found.push(value);
            // A server may print the token of `Bearer TOKEN` alone.
            let token = value.split_once(' ').map(|(_, token)| token.trim());
            found.extend(token.filter(|it| !it.contains([' ', '"']) && !is_plain(it)));
        }
    }
    let words = Vec::from_iter(value.split([' ', '"', '\'']).filter(|it| !it.is_empty()));
    for (before, word) in words.iter().zip(words.iter().skip(1)) {
        let is_flag = before.starts_with("--") && !before.contains('=') && !word.starts_with("--");
        let is_named = is_flag && NameKind::of(before) != NameKind::Setting;
        if (is_named || before.eq_ignore_ascii_case("bearer")) && !is_plain(word) {
            found.push(word);
        }
    }
    for address in value.split("://").skip(1) {
        let user_info = address.split(' ').next().and_then(|it| it.rsplit_once('@'));
        found.extend(user_info.and_then(|(it, _)| Some(it.split_once(':')?.1)));
    }
    if !value.starts_with(['/', '~', '.']) {
        let words = value.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
        let is_url = value.contains("://");
        found.extend(words.filter(|it| has_token_prefix(it) || is_url && is_uuid(it)));
        let runs = value.split(|it: char| !it.is_ascii_alphanumeric());
        found.extend(runs.filter(|run| run.len() >= MIN_TOKEN_BYTES && is_mixed(run)));
    }
    found.retain(|it| {
        let is_setting = is_among(it, "true false none null") || is_among(it, SCHEMES);
        let is_path = it.starts_with('/') && std::path::Path::new(it).exists();
        it.len() >= MIN_REDACTED_BYTES && !is_setting && !is_path && !it.contains("${")
    });
    found.sort_unstable();
    found.dedup();
    found
}

/// The secret names and their values inside a text, as in `--token=X`, `Authorization: Bearer X`, a
/// query, a connection string or JSON.
fn pairs_in(text: &str) -> Vec<(&str, &str)> {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
    let (mut pairs, mut start, mut taken) = (Vec::new(), 0, 0);
    for (at, _) in text.match_indices(['=', ':']) {
        let before = text[start..at].trim_end_matches(['"', '\'', '\\', ' ']);
        let name = &before[before.trim_end_matches(is_in_name).len()..];
        let lead = text[..at].trim_end_matches(is_in_name);
        start = at + 1;
        let rest = text[start..].trim_start_matches(' ');
        // A colon is also in a placeholder, and after a URL's scheme, user or host.
        let is_no_pair = at < taken
            || ["${", "://"].iter().any(|it| lead.ends_with(it))
            || rest.starts_with("//");
        if is_no_pair || NameKind::of(name) == NameKind::Setting {
            continue;
        }
        let value = quoted(rest).unwrap_or_else(|| {
            let scheme = rest.split_once(' ').filter(|(it, _)| is_among(it, SCHEMES));
            let skipped = scheme.map_or(0, |(it, _)| it.len() + 1);
            let end = rest[skipped..].find([' ', '&', ';', '"', '\'', '\n']);
            &rest[..end.map_or(rest.len(), |end| skipped + end)]
        });
        // What is under a name such as `auth` in JSON has names of its own.
        if !value.starts_with(['{', '[']) {
            taken = start + value.len();
            pairs.push((name, value.trim_end_matches(',')));
        }
    }
    pairs
}

/// The string in quotes that `text` begins with.
fn quoted(text: &str) -> Option<&str> {
    let quote = ["\\\"", "\"", "'"]
        .into_iter()
        .find(|it| text.starts_with(it))?;
    let inner = &text[quote.len()..];
    let mut ends = inner.match_indices(quote).map(|(end, _)| &inner[..end]);
    Some(ends.find(|it| !it.ends_with('\\')).unwrap_or(inner))
}

#[derive(PartialEq)]
enum NameKind {
    Password,
    Secret,
    Setting,
}

impl NameKind {
    fn of(name: &str) -> Self {
        let mut spaced = String::new();
        let mut follows_lower_case = false;
        for it in name.chars().take(MAX_NAME_BYTES) {
            if follows_lower_case && it.is_ascii_uppercase() {
                spaced.push(' ');
            }
            follows_lower_case = it.is_ascii_lowercase();
            spaced.push(if it.is_ascii_alphabetic() {
                it.to_ascii_lowercase()
            } else {
                ' '
            });
        }
        let words = || spaced.split_whitespace();
        let has = |whole: &str, endings: &str| {
            words().any(|word| {
                is_among(word, whole) || endings.split(' ').any(|it| word.ends_with(it))
            })
        };
        let is_setting = name == "PWD"
            || words().next().is_some_and(|it| is_among(it, "max min no"))
            || words()
                .next_back()
                .is_some_and(|it| is_among(it, SETTING_WORDS));
        match is_setting {
            false if has(PASSWORD_WORDS, PASSWORD_ENDINGS) => Self::Password,
            false if has(SECRET_WORDS, SECRET_ENDINGS) => Self::Secret,
            _ => Self::Setting,
        }
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

fn is_plain(value: &str) -> bool {
    let is_all = |test: fn(&u8) -> bool| value.as_bytes().iter().all(test);
    value.len() < MIN_PLAIN_SECRET_BYTES
        && (is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit))
}

fn is_mixed(text: &str) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
        && text.contains(|it: char| it.is_ascii_alphabetic())
}

fn looks_like_password(word: &str) -> bool {
    is_mixed(word) && word.contains(|it: char| it.is_ascii_uppercase()) && !word.contains('/')
}

fn has_token_prefix(word: &str) -> bool {
    let mut rests = TOKEN_PREFIXES
        .split(' ')
        .filter_map(|it| word.strip_prefix(it));
    rests.any(|rest| {
        rest.len() >= MIN_PLAIN_SECRET_BYTES && rest.contains(|it: char| it.is_ascii_digit())
    })
}

fn is_uuid(word: &str) -> bool {
    word.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && word.chars().all(|it| it == '-' || it.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        const UUID: &str = "123e4567-e89b-12d3-a456-426614174000";
        let json = r#"{"Authorization": "Bearer ab-12", "Notion-Version": "2022-06-28"}"#;
        let cases: &[(&str, &str, &[&str])] = &[
            ("API_KEY", "hunter2", &["hunter2"]),
            ("PGPASSWORD", "admin", &["admin"]),
            ("Authorization", "Bearer ab12", &["Bearer ab12", "ab12"]),
            ("", "--token=ab12", &["ab12"]),
            ("", "run --apiKey ab12 --fast", &["ab12"]),
            ("", "Authorization:Basic ab12", &["Basic ab12", "ab12"]),
            ("HEADERS", json, &["Bearer ab-12", "ab-12"]),
            ("", r#"{"auth":{"password":"a \"b"}}"#, &[r#"a \"b"#]),
            ("DSN", "host=h user=u password=pw12 db=x", &["pw12"]),
            ("DB", "postgres://me:p4ss@db/x", &["p4ss"]),
            ("", "https://a.test/mcp?v=1&api_key=ab12", &["ab12"]),
            ("", "http://a/0123456789abcdef/", &["0123456789abcdef"]),
            ("", &format!("https://a.test/mcp/{UUID}"), &[UUID]),
            ("SLACK", "xoxb-1234-5678-ab", &["xoxb-1234-5678-ab"]),
            ("API_KEY", "${NOPE:-pw77}", &["pw77"]),
            ("X-Id", "${MY_TOKEN:-pw77}", &["pw77"]),
            ("NODE_ENV", "${MODE:-production}", &[]),
            ("USE_AUTH", "true", &[]),
            ("AUTH_MODE", "delegated", &[]),
            ("AUTH", "file", &[]),
            ("MAX_TOKENS", "4096", &[]),
            ("GIT_AUTHOR", "Ada Lovelace", &[]),
            ("", "https://auth:8080/mcp", &[]),
            ("TOKEN", "Bearer ${secret:github}", &[]),
            ("", "a=${secret:github}&b=${env:API_KEY}", &[]),
        ];
        for (name, typed, expected) in cases {
            let (value, defaults) = with_defaults(typed);
            let mut found = secrets_in(name, &value);
            found.extend(defaults.iter().flat_map(|it| secrets_in(it.0, it.1)));
            assert_eq!(found, *expected, "{name}={typed}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_causes_a_panic(text in r#"(token|Bearer |://|\$\{|:-|[ =:"'\\}@中a1-]){0,24}"#) {
            secrets_in("key", &with_defaults(&text).0);
        }
    }
}
