//! Loads one file as a server would, with no cache, for the commands that check a plugin.

use std::path::{self, Path};
use std::sync::Arc;

use bx_os::LIBRARY_EXTENSION;

use crate::discover::{self, PluginFile};
use crate::load::Load;
use crate::server::FILE_SUFFIX;
use crate::{ErrorKind, LoadedPlugin, PluginError, Settings, Source};

/// Loads the first plugin in a file. A Python helper module gives no plugin.
pub async fn load_file(
    path: &Path,
    settings: &Settings,
) -> Result<(PluginFile, Option<LoadedPlugin>), PluginError> {
    let file = find(path)?;
    let Some(source) = Source::all_in(file.clone()).into_iter().next() else {
        return Ok((file, None));
    };
    Ok((file, load_source(source, settings).await?))
}

/// The plugins in a file. A `NAME.mcp.json` may hold several.
pub fn sources_in(path: &Path) -> Result<Vec<Source>, PluginError> {
    find(path).map(Source::all_in)
}

/// A Python helper module gives no plugin.
pub async fn load_source(
    source: Source,
    settings: &Settings,
) -> Result<Option<LoadedPlugin>, PluginError> {
    let settings = Arc::new(Settings {
        cache_dir: None,
        ..settings.clone()
    });
    match Load::first(source, settings).run().await.into_result() {
        Err(error) if error.kind == ErrorKind::NotAPlugin => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn find(path: &Path) -> Result<PluginFile, PluginError> {
    let path = path::absolute(path).map_err(PluginError::unreadable)?;
    if path.metadata().map_err(PluginError::unreadable)?.is_dir() {
        let example = bx_os::library_file_name("NAME");
        let cause = format!("it is a folder; name the built file, such as target/debug/{example}");
        return Err(cause.into());
    }
    // This goes through discovery, so that a file which a server would pass over is reported too.
    let files = discover::plugin_files(path.parent().unwrap_or(&path), None);
    let file = files.into_iter().find(|file| file.is_named_by(&path));
    // An installed plugin may hide the file, which can be checked all the same.
    let file = file.or_else(|| PluginFile::plain(path, None));
    file.ok_or_else(|| {
        format!("a plugin is a regular file whose name ends in .{LIBRARY_EXTENSION} or .py or {FILE_SUFFIX}, and does not begin with a dot").into()
    })
}
