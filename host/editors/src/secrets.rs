//! Tells secrets from other text, by their name and by their shape.
//!
//! Text from a config file is printed only through `redact`, and a server's output only through
//! `scrub`.

use regex::{Captures, Regex, regex};

use crate::placeholder::{self, MARK};

/// A shorter value is taken for a setting, whatever its name. It is still never shown.
const MIN_SECRET_CHARS: usize = 8;

/// Whether `name` names a secret, as `API_KEY` and `--token` do. `MAX_TOKENS` and `TOKEN_FILE` do not.
pub fn is_secret_name(name: &str) -> bool {
    // `PWD` is the shell's current folder, while `--pwd` is a password.
    if name == "PWD" {
        return false;
    }
    let words = regex!("[A-Z]?[a-z]+|[A-Z]+").find_iter(name);
    let name = Vec::from_iter(words.map(|word| word.as_str().to_lowercase())).join("_");
    let secret = regex!(
        "(token|secret|password|passwd|passphrase|(api|access|private|secret)key|_pwd)(_|$)|(^|_)(keys?|auth|authorization|bearer|cookie|credentials?|pass|pat)(_|$)|(^|_)(otp|passcode|pin|psk|pwd?)$"
    );
    let about_a_secret = regex!(
        "(^|_)(max|no|public)_|_(budget|cmd|command|count|dir|domain|enabled|endpoint|env|expiry|file|format|header|helper|host|id|limit|method|mode|name|path|prefix|provider|scheme|scopes?|sock|timeout|ttl|type|uri|url|user|username|vars?)$"
    );
    secret.is_match(&name) && !about_a_secret.is_match(&name)
}

/// Matches tokens whose issuers give them a known prefix.
pub fn tokens() -> &'static Regex {
    regex!(
        r"(?-u)\b(?:(?:bxk_|gh[opsur]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abprs]-|AIza)[\w-]{16,}|(?:hf|npm)_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]{8,})|-----BEGIN [A-Z ]*PRIVATE KEY"
    )
}

pub fn has_token(text: &str) -> bool {
    tokens().is_match(text)
}

/// Whether a run of letters and digits looks generated rather than written.
pub fn is_random(run: &str) -> bool {
    let count = |test: fn(&u8) -> bool| run.bytes().filter(test).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let mixed_case = capitals * 3 > run.len() && count(u8::is_ascii_lowercase) * 4 > run.len();
    run.len() >= 16 && (digits >= 2 || mixed_case)
}

pub fn has_random_run(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(is_random)
}

/// Whether `text` is a path, a scoped package or a script's name.
pub fn is_path(text: &str) -> bool {
    let shape = regex!(
        r"^(([~.\x{e000}]|\.\.)?[/\\]|[A-Za-z]:[/\\\t]|@[a-z][\w.-]*/)[\w ./\\\t\x08@\x{e000}-]*$|^[~.]$|^[\w./-]+\.([cm]?js|ts|py|sh|jar|json|toml|ya?ml)$"
    );
    shape.is_match(text) && !has_token(text) && !has_random_run(text)
}

/// Whether a value may be shown, given that its name does not mark it as a secret.
pub fn is_harmless(text: &str) -> bool {
    regex!("^([a-z]{1,7}|v?[0-9]{1,5})$").is_match(text) || is_path(text)
}

/// The parts of `value` that are secret whatever it is called: `--token=…`, `Bearer …`, a URL's password.
pub fn embedded(value: &str) -> Vec<&str> {
    let mut found = Vec::from_iter(tokens().find_iter(value).map(|token| token.as_str()));
    let after_scheme = regex!(r#"(?i)\b(?:bearer|authorization: *[a-z]+) +([^\s"']+)"#);
    found.extend(after_scheme.captures_iter(value).map(only_group));
    found.extend(url_passwords(value));
    // The pattern matches only the name, so that the inner pair of `url=…?token=x` is found too.
    let names = regex!(r#"(?:^| )(--[\w-]+) +|([\w-]+)["']?(?:=|: *)["']?"#);
    let mut taken = 0;
    for named in names.captures_iter(value) {
        let start = named.get_match().end();
        if start >= taken && is_secret_name(only_group(named)) {
            let mut rest = value[start..].split([' ', '&', ';', '"', '\'']);
            let secret = rest.next().unwrap_or_default();
            taken = start + secret.len();
            found.push(secret);
        }
    }
    found
}

fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    let password = regex!(r"://[^\s:/@]*:([^\s/]+)@");
    password.captures_iter(value).map(only_group)
}

fn only_group(parts: Captures<'_>) -> &str {
    parts.extract::<1>().1[0]
}

/// Whether `typed`, the value of something called `name`, spells out a secret.
pub fn is_plaintext(name: &str, typed: &str) -> bool {
    let (literal, placeholders) = placeholder::outline(typed);
    let spelled_out = |text: &str| {
        text.chars().count() >= MIN_SECRET_CHARS && !text.contains(MARK) && !is_path(text)
    };
    let in_default = placeholders.iter().any(|found| {
        let named = is_secret_name(name) || is_secret_name(found.name);
        found
            .default
            .is_some_and(|default| has_token(default) || (named && spelled_out(default)))
    });
    in_default
        || (is_secret_name(name) && spelled_out(&literal))
        || embedded(&literal).into_iter().any(spelled_out)
        || url_passwords(&literal).any(|password| !password.contains(MARK))
}
