//! An example plugin, which reads and comments on the issues of one repository on GitHub, Forgejo or
//! Gitea. `docs/plugins.md` explains it.

mod api;
#[cfg(test)]
mod mock;
#[cfg(test)]
mod tests;

use bx_plugin::{Context, Needs, Plugin, Result, tool};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use api::{Api, Issue};

#[derive(Deserialize, JsonSchema)]
struct Settings {
    /// An access token that may read and comment on issues.
    token: String,
    /// The repository, as OWNER/NAME.
    repository: String,
    /// The API's address, if it is not https://api.github.com.
    url: Option<String>,
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    let settings: Settings = plugin.declare_settings()?;
    let url = Url::parse(settings.url.as_deref().unwrap_or("https://api.github.com"))?;
    let host = url.host_str().ok_or("the setting `url` names no host")?;
    plugin.needs(Needs::nothing().host(host));
    plugin.state(move |_| Api::new(&url, &settings.repository, &settings.token));
    Ok(())
}

/// Reads an issue.
#[tool(read_only, open_world)]
async fn get_issue(number: u32, #[state] api: &Api, context: &Context) -> Result<Issue> {
    api.issue(number, context).await
}

/// Adds a comment to an issue, and returns the comment's address.
#[tool(open_world)]
async fn add_comment(
    number: u32,
    /// The comment, in Markdown.
    #[schemars(length(min = 1))]
    text: String,
    #[state] api: &Api,
    context: &Context,
) -> Result<String> {
    api.comment(number, &text, context).await
}

bx_plugin::export!(get_issue, add_comment; setup);
