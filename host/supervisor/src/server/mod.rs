//! Plugins that are other MCP servers, each named in a `NAME.mcp.json` file.
//!
//! `file` finds the servers in such a file, and `entry` reads the keys of one. `definition` fills in
//! its placeholders. `backend` then starts and stops it, and `link` is one running process or one
//! session with a remote server. All that is spoken on a link is the business of `bx_client`.

mod backend;
mod definition;
mod entry;
mod file;
mod link;
mod listing;
mod load;
mod login;
mod misplaced_limits;
mod offered;
mod plaintext;
mod watched;

use std::path::Path;
use std::sync::Arc;

use bx_core::Kind;

pub(crate) use backend::ServerBackend;
pub use bx_client::oauth::Logins;
pub(crate) use file::ServerFiles;
pub use file::{Declaration, FILE_SUFFIX, check_name};
pub(crate) use load::load;
pub use login::credentials_of;
pub(crate) use misplaced_limits::is_near;
pub(crate) use offered::NameRecord;
pub(crate) use plaintext::TypedSecrets;
pub(crate) use watched::Watched;

use crate::load::Load;
use crate::{ErrorKind, PluginError, Settings, Source};

/// Checks the text of a file that is to be written to `path`, without starting anything.
pub fn check_entry(path: &Path, text: &str) -> Result<(), PluginError> {
    for declaration in file::parse(path, text)? {
        match declaration.entry {
            Err(error) if error.kind != ErrorKind::Disabled => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Starts the servers of a file that is to be written to `path`, and returns the names of their
/// tools. Their lists are cached, so that the next start of bx-mcp has them at once.
pub async fn try_entry(
    path: &Path,
    text: &str,
    settings: &Arc<Settings>,
) -> Result<Vec<String>, PluginError> {
    let mut tools = Vec::new();
    for declaration in file::parse(path, text)? {
        let load = Load::first(Source::Server(declaration), settings.clone());
        let loaded = load.run().await.into_result()?;
        loaded.ensure_started().await?;
        let manifest = loaded.latest_manifest();
        let items = manifest.items.iter().filter(|it| it.kind == Kind::Tool);
        tools.extend(items.map(|item| item.key.clone()));
    }
    Ok(tools)
}
