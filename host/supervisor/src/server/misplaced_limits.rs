//! Refuses a server whose limits are written where they have no effect. Serving it would run it
//! unconfined for a user who believes otherwise.

use super::entry::Entry;
use super::{Declaration, FILE_SUFFIX};
use crate::{ErrorKind, Limits, PluginError, Settings, table_header};

/// `env` does not count, since an entry has that key in another sense.
pub fn is_limit_key(key: &str) -> bool {
    key != "env" && Limits::KEYS.contains(&key)
}

/// Whether `typed` differs from a plugin's `name` only in case, punctuation or a file's suffix.
pub fn is_near(typed: &str, name: &str) -> bool {
    let letters = |text: &str| {
        let text = text.to_lowercase();
        let stem = text.trim_end_matches(FILE_SUFFIX).trim_end_matches(".mcp");
        String::from_iter(stem.chars().filter(|it| it.is_alphanumeric()))
    };
    letters(typed) == letters(name)
}

pub fn check(
    declaration: &Declaration,
    entry: &Entry,
    settings: &Settings,
) -> Result<(), PluginError> {
    let name = &declaration.name;
    let own = settings.limits.get(name);
    let refuse = |fault: String| {
        let header = table_header("limits", name);
        let cause =
            format!("{fault}; put the limits under {header} in bx-mcp.toml, and restart bx-mcp");
        Err(ErrorKind::MisplacedLimits.because(cause))
    };
    let is_missing = |key: &str| match key {
        "sandbox" | "sandboxenabled" => own.is_none_or(|it| !it.sandbox),
        _ => own.is_none(),
    };
    if let Some(key) = entry.limit_keys.iter().find(|it| is_missing(&it.value)) {
        return refuse(format!(
            "line {}: a key of the entry cannot confine it",
            key.line
        ));
    }
    let file_name = Declaration::name_of(&declaration.path).unwrap_or(name);
    let is_meant = |typed: &str| {
        let is_close = typed == "*" || is_near(typed, name) || is_near(typed, file_name);
        typed == name || is_close && !settings.has_plugin(typed)
    };
    for (typed, table) in &settings.plugin_settings {
        let mut keys = table.iter().filter(|(key, value)| {
            let key = key.to_ascii_lowercase();
            let is_limit = is_limit_key(&key) || key == "limits";
            is_limit && is_missing(&key) && value.as_bool() != Some(key == "network")
        });
        if let Some((key, _)) = keys.next().filter(|_| is_meant(typed)) {
            return refuse(format!(
                "`{key}` under [plugins.{typed}] does not confine it"
            ));
        }
    }
    if let Some(typed) = (settings.limits.keys()).find(|it| own.is_none() && is_meant(it)) {
        return refuse(format!(
            "[limits.{typed}] does not confine it, since its name is `{name}`"
        ));
    }
    if settings.plugin_settings.contains_key(name) {
        tracing::warn!(
            "[plugins.{name}] is ignored, since {declaration} takes its settings from its entry"
        );
    }
    Ok(())
}
