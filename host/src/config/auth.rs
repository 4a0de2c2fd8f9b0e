//! Reads the settings of authentication. One that cannot be understood stops the server from starting.

use std::path;

use anyhow::{Context, Result, bail, ensure};
use bx_serve::auth::{
    Allowed, AuthConfig, AuthMethod, ForgejoConfig, KeyRule, OAuthAllowed, OAuthConfig,
    WorkDirTemplate,
};
use url::Url;

use super::file::File;
use super::http::base_url;
use super::{text_variable, timeout};

pub fn load(file: &File, public_url: Option<&Url>) -> Result<AuthConfig> {
    let template = file.work_dir_template.as_ref().map(path::absolute);
    let template = template.transpose()?;
    Ok(AuthConfig {
        method: load_method(file, public_url)?,
        work_dir_template: template
            .as_deref()
            .map(WorkDirTemplate::parse)
            .transpose()?,
    })
}

fn load_method(file: &File, public_url: Option<&Url>) -> Result<AuthMethod> {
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
    let is_default = method.is_none();
    let method = method.unwrap_or_else(|| "apikey".into());
    match &*method.trim().to_lowercase().replace(['_', '-'], "") {
        "forgejo" => load_forgejo(file).map(AuthMethod::Forgejo),
        "oauth" => Ok(AuthMethod::OAuth(load_oauth(file, public_url)?.into())),
        // Whoever set an issuer believes that the server is guarded by it.
        "apikey" | "apikeystore" if issuer(file).is_some() && is_default => {
            bail!("`oauth_issuer` has no effect without `auth_method = \"oauth\"`")
        }
        "apikey" | "apikeystore" => Ok(AuthMethod::Keys(rule)),
        _ => bail!("MCP_AUTH_METHOD is `{method}`; use apikey, forgejo or oauth"),
    }
}

fn issuer(file: &File) -> Option<String> {
    let issuer = text_variable("MCP_OAUTH_ISSUER").or(file.oauth_issuer.clone());
    issuer.map(|it| it.trim().to_owned())
}

fn load_oauth(file: &File, public_url: Option<&Url>) -> Result<OAuthConfig> {
    let issuer = issuer(file)
        .context("`auth_method` is oauth, so set `oauth_issuer` to your provider's URL")?;
    let url = base_url("`oauth_issuer`", &issuer)?;
    ensure!(
        url.scheme() == "https" || bx_client::is_loopback(&url),
        "`oauth_issuer` must start with https://, unless it is on this machine"
    );

    let public = public_url.map(|it| it.as_str().trim_end_matches('/').to_owned());
    let audience = text_variable("MCP_OAUTH_AUDIENCE").or(file.oauth_audience.clone());
    let audience = audience.map(|it| it.trim().to_owned()).or(public.clone());
    let no_url = "`auth_method` is oauth, so set `public_url` to the URL that clients use";
    let audience = audience.context(no_url)?;
    ensure!(!audience.is_empty(), "`oauth_audience` is empty");
    let audience_url = base_url("`oauth_audience`", &audience).ok();
    let base_url = match (public_url, &audience_url) {
        (Some(url), _) => url.clone(),
        (None, url) => url.as_ref().context(no_url)?.join("/")?,
    };
    // Clients refuse a resource that is not the URL they call, or a part of it.
    let is_own_url = audience_url.is_some_and(|it| it.as_str().starts_with(base_url.as_str()));
    let resource = public.filter(|_| !is_own_url).unwrap_or(audience.clone());

    let scopes = file
        .oauth_scopes
        .iter()
        .flat_map(|it| it.split_whitespace());
    let scopes = Vec::from_iter(scopes.map(String::from));
    let is_allowed = |it: char| it.is_ascii_graphic() && !"\"\\".contains(it);
    if let Some(scope) = scopes.iter().find(|it| !it.chars().all(is_allowed)) {
        bail!("`oauth_scopes` has {scope:?}; a scope is ASCII, with no quote or backslash");
    }
    let listed = |list: String| list.split([',', '，']).map(String::from).collect();
    let allow = text_variable("MCP_OAUTH_ALLOW").map(listed);
    let allow: Option<Vec<_>> = allow.or(file.oauth_allow.clone());
    Ok(OAuthConfig {
        issuer,
        audience,
        resource,
        base_url,
        scopes,
        allow: allow.as_deref().map(oauth_allow_list).transpose()?,
        recheck: timeout("OAuth recheck", file.oauth_recheck, 300.0)?,
        grace: timeout("OAuth grace", file.oauth_grace, 3600.0)?,
    })
}

fn oauth_allow_list(entries: &[String]) -> Result<Vec<OAuthAllowed>> {
    let mut allowed = Vec::new();
    for entry in entries
        .iter()
        .map(|it| it.trim())
        .filter(|it| !it.is_empty())
    {
        let (kind, name): (fn(_) -> _, _) = match entry.split_once('@') {
            Some(("", group)) => (OAuthAllowed::Group, group),
            Some(("*", domain)) => (OAuthAllowed::Domain, domain),
            _ => (OAuthAllowed::Person, entry),
        };
        ensure!(
            !name.is_empty() && !name.contains('*'),
            "`oauth_allow` has `{entry}`, which is not a subject, an email address, *@domain or @group"
        );
        allowed.push(kind(name.to_owned()));
    }
    ensure!(
        !allowed.is_empty(),
        "`oauth_allow` names nobody; list subjects, email addresses, *@domain or @group"
    );
    Ok(allowed)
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
            format!("MCP_FORGEJO_ALLOW has `{entry}`, which is not a login, @org or @org/team")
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
