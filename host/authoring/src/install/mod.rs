//! `plugin install`, `rollback` and `remove`.
//!
//! An install goes through these steps, and only the last changes what a server sees: `fetch` the
//! file, check its hash and signature, unpack the `package` into a draft, get the user's `consent`,
//! try the plugin, and commit the draft.

mod bundle;
mod consent;
mod fetch;
mod package;
mod undo;

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bx_supervisor::discover::{FileKind, PluginFile};
use bx_supervisor::installed::{Location, Version};
use bx_supervisor::{ErrorKind, LoadedPlugin, Settings};

use self::consent::{printable, title};
use self::fetch::{Download, Origin};
use self::package::Package;
pub use self::undo::{remove, rollback};
use crate::contents::sha256;
use crate::dev::Destination;
use crate::pack::signature::TrustedKey;
use crate::store::{self, Draft};

pub struct Request {
    /// A file or a URL.
    pub source: String,
    pub destination: Destination,
    pub sha256: Option<String>,
    /// A minisign public key, or its file.
    pub key: Option<String>,
    /// Values for a bundle's `user_config`, each as `KEY=VALUE`.
    pub values: Vec<String>,
    pub has_agreed: bool,
}

pub async fn install(request: &Request, settings: &Settings) -> Result<()> {
    let origin = Origin::parse(&request.source)?;
    let installed = install_from(&origin, request, settings).await;
    installed.with_context(|| format!("{} was not installed", origin.shown()))
}

async fn install_from(origin: &Origin, request: &Request, settings: &Settings) -> Result<()> {
    let given_key = request.key.as_deref().map(TrustedKey::parse).transpose()?;
    let expected_hash = request.sha256.as_deref().map(parse_hash).transpose()?;
    let download = origin.download().await?;
    let hash = sha256(download.reader()?)?;
    if let Some(expected) = &expected_hash {
        ensure!(
            hash == *expected,
            "its SHA-256 is {hash}, and not {expected}"
        );
    }
    if let Some(key) = &given_key {
        verify(origin, &download, key).await?;
    }

    let package = Package::open(&download)?;
    ensure!(
        package.is_bundle() || request.values.is_empty(),
        "--set is for an .mcpb bundle; other plugins take their settings from bx-mcp.toml"
    );
    let (location, hidden) = choose_location(&package.name, &request.destination, settings)?;
    let (name, versions) = (package.name.clone(), store::versions(&location)?);
    let (current, approved) = (versions.first(), versions.iter().find(|it| !it.dev));
    let key = match (given_key, approved.and_then(|it| it.key.as_ref())) {
        (None, Some(earlier)) => {
            let key = TrustedKey::parse(earlier)?;
            verify(origin, &download, &key).await.with_context(|| format!(
                "it must be signed like the installed `{name}` (give --key to trust another key, or remove `{name}` first to take an unsigned one)"
            ))?;
            Some(key.text())
        }
        (given, _) => given.map(|it| it.text()),
    };
    if let (Some(doubt), None, None) = (download.doubt, &expected_hash, &key) {
        bail!("{doubt}; give --sha256 or --key");
    }
    let is_same =
        |it: &&Version| it.sha256 == hash && it.key == key && location.file_of(it).exists();
    if let Some(same) = current
        .filter(is_same)
        .filter(|_| request.values.is_empty())
    {
        return Ok(writeln!(
            stdout(),
            "{} is installed already",
            title(&name, same)
        )?);
    }

    let draft = Draft::new(
        location.clone(),
        package.version.as_deref().unwrap_or("file"),
    )?;
    let mut new = package.unpack(&download, &draft, settings).await?;
    (new.version.origin, new.version.sha256, new.version.key) = (origin.shown(), hash, key);
    let is_first = current.is_none() && hidden.is_none();
    (new.notes).extend(hidden.map(|it| format!("hides: {}, until it is removed", it.display())));
    if consent::present(&location, &new, approved, settings)? && !request.has_agreed {
        consent::confirm()?;
    }
    let mut version = new.version;
    let mut new_secrets = None;
    if let Some(bundle) = &new.bundle {
        new_secrets = Some(bundle.configure(&draft, &mut version, approved, request, settings)?);
    }
    let outcome = match store::try_version(&location, &version, settings).await {
        Ok(loaded) => Ok(offers(loaded)?),
        // Nobody can know a plugin's settings before they have it. An upgrade, though, must work.
        Err(error) if error.kind == ErrorKind::MissingSettings && is_first => Err(error),
        Err(error) => bail!("it does not load: {error}"),
    };
    let title = title(&name, &version);
    draft.commit(version, current)?;
    new_secrets.into_iter().for_each(bundle::NewSecrets::keep);

    let record = location.record();
    match outcome {
        Ok(offers) => writeln!(
            stdout(),
            "Installed {title} as {}: {offers}",
            record.display()
        )?,
        Err(error) => writeln!(
            stdout(),
            "Installed {title} as {}. It is not served yet: {error}",
            record.display()
        )?,
    }
    Ok(())
}

fn parse_hash(typed: &str) -> Result<String> {
    let hash = typed.trim().to_ascii_lowercase();
    let hash = hash.trim_start_matches("sha256:");
    ensure!(
        hash.len() == 64 && hash.chars().all(|it| it.is_ascii_hexdigit()),
        "--sha256 takes 64 hexadecimal digits, as `sha256sum` prints them"
    );
    Ok(hash.to_owned())
}

async fn verify(origin: &Origin, download: &Download, key: &TrustedKey) -> Result<()> {
    let signature = origin.signature().await?;
    key.verify(download.reader()?, &signature)
}

/// An upgrade stays where the plugin is. Two plugins of one name would share settings and data.
/// This also returns the plain file of that name that is served today, if there is one.
fn choose_location(
    name: &str,
    destination: &Destination,
    settings: &Settings,
) -> Result<(Location, Option<PathBuf>)> {
    ensure!(
        !settings
            .bundled
            .iter()
            .any(|it| it.set.eq_ignore_ascii_case(name)),
        "its name, `{name}`, is that of a bundled plugin"
    );
    // Some file systems ignore letter case, and would give two such plugins one data folder.
    let namesakes = store::files_defining(&settings.plugin_dirs, |it| {
        it.to_lowercase() == name.to_lowercase()
    });
    let folder_of = |file: &PluginFile| Some(file.entry_path().parent()?.to_owned());
    let present = namesakes
        .first()
        .filter(|_| !destination.names_set())
        .and_then(folder_of);
    let folder = present.unwrap_or_else(|| destination.folder().to_owned());
    for other in &namesakes {
        let can_be_replaced =
            other.name == name && (other.installed.is_some() || other.kind != FileKind::Servers);
        ensure!(
            can_be_replaced && folder_of(other).as_ref() == Some(&folder),
            "the plugin {} has its name; remove that first",
            other.entry_path().display()
        );
    }
    let (name, plain) = (
        name.to_owned(),
        namesakes.into_iter().find(|it| it.installed.is_none()),
    );
    Ok((Location { folder, name }, plain.map(|it| it.path)))
}

/// The names of what a plugin offers.
fn offers(loaded: Option<LoadedPlugin>) -> Result<String> {
    let loaded = loaded.context("it is not a tool: it has no TOOL_DEFINITION")?;
    let names = Vec::from_iter(
        loaded
            .plugin
            .manifest
            .items
            .iter()
            .map(|it| it.key.as_str()),
    );
    Ok(match names.join(", ") {
        names if names.is_empty() => "it offers nothing yet".to_owned(),
        names => printable(&loaded.redact(&names)),
    })
}
