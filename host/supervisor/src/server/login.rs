//! Which sign-in belongs to a remote server.

use std::sync::Arc;

use bx_client::oauth::{Credentials, Logins};

use super::definition::{Definition, Endpoint};
use crate::discover::{self, Folder};
use crate::secrets::{self, Substitutions};
use crate::{PluginError, Settings, Source};

impl Definition {
    /// `None` for a local server, and for one whose entry has an `Authorization` header.
    pub fn credentials(&self, settings: &Settings) -> Option<Arc<Credentials>> {
        let Endpoint::Remote { url, headers, .. } = &self.endpoint else {
            return None;
        };
        let has_own = (headers.iter()).any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let store = Logins::in_dir(&settings.data_dir);
        (!has_own).then(|| Credentials::new(store, &self.name, url, hide_tokens))
    }
}

fn hide_tokens(plugin: &str, tokens: &[&str]) {
    secrets::hide_only(tokens, &format!("[token of {plugin}]"));
}

/// Finds the remote server `name` in the plugin dirs, and checks that its limits let it be reached.
pub async fn credentials_of(
    name: &str,
    settings: &Settings,
) -> Result<Arc<Credentials>, PluginError> {
    let folders = discover::folders(&settings.plugin_dirs);
    let files = folders.iter().flat_map(Folder::plugin_files);
    let sources = Vec::from_iter(files.flat_map(Source::all_in));
    let mut servers = sources.iter().filter_map(Source::server);
    let unknown = "no server has that name; see `bx-mcp plugin list`, or add it with `bx-mcp plugin add NAME --url URL`";
    let declaration = (servers.find(|it| it.name == name)).ok_or(unknown.to_owned())?;
    let (entry, substitutions) = (
        declaration.entry.clone()?,
        Substitutions::new(&settings.data_dir),
    );
    let definition = Definition::new(declaration, &entry, settings, &substitutions)?;
    let Endpoint::Remote { url, .. } = &definition.endpoint else {
        let cause = "it has a `command`, and only a server with a `url` has a sign-in";
        return Err(cause.to_owned().into());
    };
    if let Some(allowed) = settings.allow_list_of(name) {
        (allowed.check_url(url).await).map_err(|refusal| refusal.to_string())?;
    }
    let cause = "its entry has an `Authorization` header, which is sent in place of a sign-in; remove that first";
    Ok(definition.credentials(settings).ok_or(cause.to_owned())?)
}
