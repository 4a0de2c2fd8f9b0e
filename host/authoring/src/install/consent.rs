//! Shows what is about to be installed, and asks the user.

use std::fs;
use std::io::{BufRead, Read, Write, stderr, stdin, stdout};

use anyhow::{Context, Result, ensure};
use bx_supervisor::installed::{Location, Version};
use bx_supervisor::{ScriptMetadata, Settings, table_header};

use super::package::{Unpacked, requirements_of};
use crate::needs::{describe_needs, limits};
use crate::pack::signature::TrustedKey;

const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// Prints the offer, and returns whether the user must be asked. `approved` is the version that
/// they last agreed to.
pub fn present(
    location: &Location,
    new: &Unpacked,
    approved: Option<&Version>,
    settings: &Settings,
) -> Result<bool> {
    let (name, version) = (&location.name, &new.version);
    let mut lines = Vec::from_iter(approved.map(|it| format!("replaces: {}", title(name, it))));
    lines.push(format!("sha256: {}", version.sha256));
    lines.push(match &version.key {
        Some(key) => format!(
            "signature: good, by the key {}",
            TrustedKey::parse(key)?.id()
        ),
        None => "signature: not checked, since no --key was given".to_owned(),
    });
    lines.push(format!(
        "needs: {}",
        describe_needs(name, &version.needs, settings)?
    ));
    lines.extend(new.notes.iter().cloned());
    if settings.limits.contains_key(name) {
        lines.push(format!("your {} applies too", table_header("limits", name)));
    }
    if settings.plugin_settings.contains_key(name) && new.bundle.is_none() {
        lines.push(format!(
            "it gets your {}, with any secrets there",
            table_header("plugins", name)
        ));
    }
    let mut warnings = Vec::new();
    if let Some(approved) = approved {
        let mut excess = limits(&version.needs)?.excess_over(&limits(&approved.needs)?);
        // uv fetches these from outside the sandbox, and a requirement can name any URL.
        if !approved.needs.is_empty() && !new.requirements.is_empty() {
            let source = fs::read(location.file_of(approved)).unwrap_or_default();
            let earlier = requirements_of(&ScriptMetadata::parse(&source).unwrap_or_default());
            excess.extend(
                new.requirements
                    .iter()
                    .filter(|it| !earlier.contains(it))
                    .cloned(),
            );
        }
        if !excess.is_empty() {
            warnings.push(format!("It wants more than before: {}.", excess.join("; ")));
        }
        if let Some(earlier) = approved
            .key
            .as_ref()
            .filter(|_| approved.key != version.key)
        {
            let earlier = TrustedKey::parse(earlier)?.id();
            warnings.push(format!(
                "It is signed with another key than before, which was {earlier}."
            ));
        }
    }
    writeln!(
        stdout(),
        "{}, from {}",
        title(name, version),
        printable(&version.origin)
    )?;
    for line in lines.iter().chain(&warnings) {
        writeln!(stdout(), "  {}", printable(line))?;
    }
    Ok(approved.is_none() || !warnings.is_empty())
}

pub fn confirm() -> Result<()> {
    let answer = ask("Install it? [y/N] ")?.context("there was no answer; pass --yes to agree")?;
    ensure!(
        matches!(&*answer.to_lowercase(), "y" | "yes"),
        "you did not agree"
    );
    Ok(())
}

/// `None` at the end of the input.
pub fn ask(prompt: &str) -> Result<Option<String>> {
    write!(stderr(), "{}", printable(prompt))?;
    let mut line = Vec::new();
    if stdin()
        .lock()
        .take(MAX_ANSWER_BYTES)
        .read_until(b'\n', &mut line)?
        == 0
    {
        writeln!(stderr())?;
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(&line).trim().to_owned()))
}

pub fn title(name: &str, version: &Version) -> String {
    match &version.version {
        Some(number) => format!("{name} {}", printable(number)),
        None => name.to_owned(),
    }
}

/// Escapes what could steer the terminal, and so hide or forge a line of the offer.
pub fn printable(text: &str) -> String {
    let escape = |it: char| match it {
        '"' | '\'' | '\\' => it.to_string(),
        _ => it.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}
