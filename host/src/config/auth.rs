//! Reads the settings of authentication. One that cannot be understood stops the server from starting.

use anyhow::{Context, Result, bail};
use bx_serve::auth::{Allowed, AuthConfig, ForgejoConfig, KeyRule};

use super::file::File;
use super::http::base_url;
use super::{text_variable, timeout};

pub fn load(file: &File) -> Result<AuthConfig> {
    let rule = text_variable("MCP_REQUIRE_AUTH").or(file.require_auth.map(|it| it.to_string()));
    let rule = match rule.as_deref().map(str::trim) {
        None | Some("0") => KeyRule::UnlessLocal,
        Some("1") => KeyRule::Always,
        Some("2") => KeyRule::AlwaysAndBySet,
        Some(other) => bail!(
            "MCP_REQUIRE_AUTH is `{other}`; use 0 (local callers need no key), 1 (everyone needs one) or 2 (and each key has its own tool sets)"
        ),
    };
    let method = text_variable("MCP_AUTH_METHOD").or(file.auth_method.clone());
    let method = method.unwrap_or_else(|| "apikey".into());
    match &*method.trim().to_lowercase().replace(['_', '-'], "") {
        "forgejo" => load_forgejo(file).map(AuthConfig::Forgejo),
        "apikey" | "apikeystore" => Ok(AuthConfig::Keys(rule)),
        _ => bail!("MCP_AUTH_METHOD is `{method}`; use apikey or forgejo"),
    }
}

fn load_forgejo(file: &File) -> Result<ForgejoConfig> {
    let server = text_variable("MCP_FORGEJO_SERVER")
        .or(file.forgejo_server.clone())
        .context("MCP_AUTH_METHOD is forgejo, so set MCP_FORGEJO_SERVER to the server's URL")?;
    let allow =
        text_variable("MCP_FORGEJO_ALLOW").or(file.forgejo_allow.as_ref().map(|it| it.join(",")));
    Ok(ForgejoConfig {
        server: base_url("MCP_FORGEJO_SERVER", &server)?,
        allow: allow.as_deref().map(allow_list).transpose()?,
        timeout: timeout("Forgejo", file.forgejo_timeout, 5.0)?,
        recheck: timeout("Forgejo recheck", file.forgejo_recheck, 300.0)?,
    })
}

fn allow_list(list: &str) -> Result<Vec<Allowed>> {
    let (entries, mut allowed) = (list.split([',', '，']).map(str::trim), Vec::new());
    for entry in entries.filter(|it| !it.is_empty()) {
        allowed.push(parse_allowed(entry).with_context(|| {
            format!("MCP_FORGEJO_ALLOW has `{entry}`, which is no login, @org or @org/team")
        })?);
    }
    if allowed.is_empty() {
        bail!("MCP_FORGEJO_ALLOW names nobody; list logins, @org or @org/team");
    }
    Ok(allowed)
}

fn parse_allowed(entry: &str) -> Option<Allowed> {
    let is_allowed = |it: char| it.is_alphanumeric() || "-_.".contains(it);
    let name = |text: &str| (!text.is_empty() && text.chars().all(is_allowed)).then(|| text.into());
    let Some(group) = entry.strip_prefix('@') else {
        return name(entry).map(Allowed::Login);
    };
    let (organization, team) = match group.split_once('/') {
        Some((organization, team)) => (name(organization)?, Some(name(team)?)),
        None => (name(group)?, None),
    };
    Some(Allowed::Members { organization, team })
}
