//! `plugin pack`: makes one file of a plugin, to hand over.
//!
//! A pack is a zip `archive` of the plugin's folder with a `manifest`, and may have a `signature`.

pub(crate) mod archive;
pub(crate) mod manifest;
pub(crate) mod signature;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{Write, stderr, stdout};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_supervisor::discover::{self, FileKind, PluginFile};
use bx_supervisor::installed::Location;
use bx_supervisor::{LoadedPlugin, ScriptMetadata, Settings};

use self::manifest::{ANY_PLATFORM, PackManifest, this_platform};
use self::signature::SigningKey;
use crate::contents::{Contents, file_name, sha256};
use crate::dev::Project;
use crate::needs::describe_needs;
use crate::store::{self, Draft};
use crate::{compatibility, load};

/// More files than this are only counted.
const MAX_LISTED_FILES: usize = 20;
const PROJECT_MARKS: [&str; 3] = [".git", ".gitignore", "pyproject.toml"];

pub struct Request {
    /// A project's folder, a built library, or one tool file of a Python project.
    pub source: PathBuf,
    pub output: Option<PathBuf>,
    pub secret_key: Option<PathBuf>,
    /// The same library for other platforms, each as `PLATFORM=FILE`.
    pub other_builds: Vec<String>,
}

pub async fn pack(request: &Request, settings: &Settings) -> Result<()> {
    let key = request
        .secret_key
        .as_deref()
        .map(SigningKey::open)
        .transpose()?;
    let (file, loaded) = build(&request.source, settings).await?;
    let (mut contents, platforms) = match file.kind {
        FileKind::Library => libraries(&file.path, &request.other_builds)?,
        FileKind::Python if request.other_builds.is_empty() => {
            python_project(&file, &request.source, settings)?
        }
        FileKind::Python => bail!("a Python plugin runs on any platform; leave out --platform"),
        FileKind::Servers => bail!("a server's entry is one file already; hand that over"),
    };
    let described = &loaded.plugin.manifest;
    let manifest = PackManifest {
        format: manifest::FORMAT,
        version: described.version.clone().context(match file.kind {
            FileKind::Python => "a pack needs a version; set `version` under [tool.bx-mcp] in the file's `# /// script` block",
            _ => "a pack needs a version; set `version` in the plugin's manifest",
        })?,
        name: file.name,
        platforms,
        needs: described.to_json()["needs"].as_object().cloned().unwrap_or_default(),
    };
    manifest.check()?;
    let (name, version) = (&manifest.name, &manifest.version);
    let output = request.output.clone();
    let output = output.unwrap_or_else(|| format!("{name}-{version}.bxpack").into());
    let earlier_pack = output.canonicalize().ok();
    (contents.0).retain(|_, path| Some(&*path) != earlier_pack.as_ref());
    write(&manifest, &contents, &output, settings).await?;

    writeln!(stdout(), "Packed {name} {version} as {}", output.display())?;
    report(&manifest, &contents, settings)?;
    writeln!(stdout(), "  sha256: {}", sha256(File::open(&output)?)?)?;
    let signature = output.with_added_extension(&signature::SUFFIX[1..]);
    if let Some(key) = key {
        let text = key.sign(File::open(&output)?, &format!("{name} {version}"))?;
        fs::write(&signature, text)
            .with_context(|| format!("cannot write {}", signature.display()))?;
        let (shown, public) = (signature.display(), key.public()?.text());
        writeln!(
            stdout(),
            "  signature: {shown}; hand it over too, and install with --key {public}"
        )?;
    } else if signature.exists() {
        writeln!(
            stderr(),
            "warning: {} is of an earlier pack; sign again, or delete it",
            signature.display()
        )?;
    }
    for finding in compatibility::findings(described) {
        writeln!(stderr(), "{finding}")?;
    }
    Ok(())
}

/// Builds the source if it must be, and loads its one plugin.
async fn build(source: &Path, settings: &Settings) -> Result<(PluginFile, LoadedPlugin)> {
    let paths = match source.is_file() {
        true => vec![source.to_owned()],
        false => Project::open(source, true)?.build().await?,
    };
    let mut plugins = Vec::new();
    for path in paths {
        let (file, loaded) = load(&path, settings).await?;
        let is_plugin =
            |it: &LoadedPlugin| !file.is_python() || !it.plugin.manifest.items.is_empty();
        plugins.extend(loaded.filter(is_plugin).map(|loaded| (file, loaded)));
    }
    if plugins.len() > 1 {
        let paths = Vec::from_iter(plugins.iter().map(|(it, _)| it.path.display().to_string()));
        bail!(
            "a pack holds one plugin; name one of these: {}",
            paths.join(", ")
        );
    }
    (plugins.pop()).with_context(|| format!("{} has no TOOL_DEFINITION", source.display()))
}

type Platforms = BTreeMap<String, String>;

fn libraries(own: &Path, other_builds: &[String]) -> Result<(Contents, Platforms)> {
    let mut builds = vec![(this_platform(), own)];
    for typed in other_builds {
        let is_platform = |it: &str| {
            let is_word = |it: &str| {
                !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            };
            it.split_once('-')
                .is_some_and(|(system, processor)| is_word(system) && is_word(processor))
        };
        let parts = typed
            .split_once('=')
            .filter(|(platform, _)| is_platform(platform));
        let (platform, file) = parts.context(
            "--platform takes PLATFORM=FILE, where PLATFORM is like linux-aarch64 or macos-aarch64",
        )?;
        builds.push((platform.to_ascii_lowercase(), file.as_ref()));
    }
    let (mut contents, mut platforms) = (Contents::default(), Platforms::new());
    for (platform, file) in builds {
        let name = format!("{platform}/{}", file_name(file)?);
        ensure!(
            !platforms.contains_key(&platform),
            "there are two libraries for {platform}"
        );
        contents.0.insert(name.clone(), file.to_owned());
        platforms.insert(platform, name);
    }
    Ok((contents, platforms))
}

fn python_project(
    tool: &PluginFile,
    source: &Path,
    settings: &Settings,
) -> Result<(Contents, Platforms)> {
    let script = ScriptMetadata::parse(&fs::read(&tool.path)?).map_err(|cause| anyhow!(cause))?;
    if let Some(python) = script.own().python.as_ref().filter(|it| it.contains('/')) {
        bail!(
            "its `python`, {python}, is only on this machine; list its packages in `dependencies` instead"
        );
    }
    let folder = tool.path.parent().unwrap_or(&tool.path).canonicalize()?;
    let mut contents = Contents::default();
    if is_own_folder(&folder, source, settings) {
        contents = Contents::of_python_project(&folder, &settings.plugin_dirs, true)?;
    } else {
        for helper in bx_supervisor::python_modules(tool)?.into_iter().skip(1) {
            contents.0.extend(Contents::of_file(&helper.path)?.0);
        }
    }
    for (name, path) in &contents.0 {
        ensure!(
            name != manifest::FILE_NAME,
            "a pack has its own {name}; rename that file"
        );
        ensure!(
            path.canonicalize()?.starts_with(&folder),
            "{} is a link that leads out of the project; copy its target in, or add it to .gitignore",
            path.display()
        );
    }
    let name = file_name(&tool.path)?.to_owned();
    contents.0.insert(name.clone(), tool.path.clone());
    Ok((contents, [(ANY_PLATFORM.to_owned(), name)].into()))
}

/// A tool file may lie among files that are none of its own, as in a plugin dir or in `~/Downloads`.
fn is_own_folder(folder: &Path, source: &Path, settings: &Settings) -> bool {
    let plugin_folders = discover::folders(&settings.plugin_dirs).into_iter();
    let mut shared = plugin_folders.map(|it| it.path).chain(std::env::home_dir());
    let is_project = PROJECT_MARKS.iter().any(|it| folder.join(it).exists());
    (source.is_dir() || is_project)
        && !shared.any(|it| it.canonicalize().is_ok_and(|it| it == folder))
}

/// The files are first tried as they will be once installed: apart from the project, and held to
/// their needs from the start.
async fn write(
    manifest: &PackManifest,
    contents: &Contents,
    output: &Path,
    settings: &Settings,
) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temp folder")?;
    let location = Location {
        folder: scratch.path().to_owned(),
        name: manifest.name.clone(),
    };
    let draft = Draft::new(location, &manifest.version)?;
    contents.copy_into(draft.folder())?;
    let mut version = draft.version(manifest.file()?);
    version.needs = manifest.needs.clone();
    let tried = store::try_version(&draft.location, &version, settings).await;
    tried.context("it would not load once it is installed")?;

    let write = || {
        let output = path::absolute(output)?;
        let partial = tempfile::Builder::new()
            .permissions(Permissions::from_mode(archive::mode(false)))
            .tempfile_in(output.parent().unwrap_or(&output))?;
        let json = serde_json::to_string_pretty(manifest)? + "\n";
        let first = (manifest::FILE_NAME, json.as_bytes());
        archive::write(partial.as_file(), first, draft.folder(), contents.0.keys())?;
        // What `install` would refuse is better found out by the author.
        archive::Archive::open(partial.reopen()?)?;
        anyhow::Ok(partial.persist(output)?)
    };
    write().with_context(|| format!("cannot write {}", output.display()))?;
    Ok(())
}

fn report(manifest: &PackManifest, contents: &Contents, settings: &Settings) -> Result<()> {
    let names = contents.0.keys().take(MAX_LISTED_FILES);
    let mut files = Vec::from_iter(names.map(String::as_str)).join(", ");
    if contents.0.len() > MAX_LISTED_FILES {
        files += &format!(" and {} more", contents.0.len() - MAX_LISTED_FILES);
    }
    let platforms = Vec::from_iter(manifest.platforms.keys().map(String::as_str)).join(", ");
    let needs = describe_needs(&manifest.name, &manifest.needs, settings)?;
    Ok(writeln!(
        stdout(),
        "  files: {files}\n  platforms: {platforms}\n  needs: {needs}"
    )?)
}
