//! Tells apart the kinds of file that can be installed, and gives each the same shape: a version
//! in a draft's folder, with its needs.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bx_os::{LIBRARY_EXTENSION, library_file_name};
use bx_supervisor::discover::{self, FileKind};
use bx_supervisor::installed::Version;
use bx_supervisor::server::FILE_SUFFIX;
use bx_supervisor::{Limits, ScriptMetadata, Settings};
use serde_json::{Map, Value};

use super::bundle::{self, Bundle};
use super::fetch::Download;
use crate::pack::archive::{Archive, path_inside};
use crate::pack::manifest::{self, PackManifest, check_name};
use crate::store::{self, Draft};

pub struct Package {
    pub name: String,
    pub version: Option<String>,
    format: Format,
}

enum Format {
    Pack(Archive, PackManifest),
    Bundle(Archive, Box<Bundle>),
    Library,
    Python,
}

/// A package in its folder.
pub struct Unpacked {
    pub version: Version,
    /// What else the user should know before agreeing, one line each.
    pub notes: Vec<String>,
    /// What a Python file has fetched or run for it, which its needs do not cover.
    pub requirements: Vec<String>,
    /// A bundle's entry is written only once the user has chosen its settings.
    pub bundle: Option<Box<Bundle>>,
}

impl Package {
    /// Unpacks nothing and runs nothing.
    pub fn open(download: &Download) -> Result<Self> {
        let mut start = Vec::new();
        download.reader()?.take(4).read_to_end(&mut start)?;
        ensure!(!start.is_empty(), "it is empty");
        if start == b"PK\x03\x04" {
            return Self::in_archive(Archive::open(download.reader()?)?);
        }
        let (name, format) = match discover::name_and_kind(Path::new(&download.name)) {
            Some((name, FileKind::Library)) => (name, Format::Library),
            Some((name, FileKind::Python)) => (name, Format::Python),
            _ => bail!(
                "it is not a pack or an .mcpb bundle, and its name does not end in .{LIBRARY_EXTENSION} or .py"
            ),
        };
        check_name(name)?;
        Ok(Self {
            name: name.to_owned(),
            version: None,
            format,
        })
    }

    fn in_archive(mut archive: Archive) -> Result<Self> {
        if let Some(json) = archive.manifest(manifest::FILE_NAME)? {
            let pack = PackManifest::parse(&json)?;
            pack.file()?;
            let (name, version) = (pack.name.clone(), Some(pack.version.clone()));
            return Ok(Self {
                name,
                version,
                format: Format::Pack(archive, pack),
            });
        }
        let json = archive.manifest(bundle::MANIFEST)?.with_context(|| {
            let [pack, bundle] = [manifest::FILE_NAME, bundle::MANIFEST];
            format!("it is a zip archive with neither a pack's {pack} nor a bundle's {bundle} at its top")
        })?;
        let bundle = Bundle::parse(&json)?;
        let (name, version) = (bundle.plugin_name()?, Some(bundle.version.clone()));
        Ok(Self {
            name,
            version,
            format: Format::Bundle(archive, Box::new(bundle)),
        })
    }

    pub fn is_bundle(&self) -> bool {
        matches!(self.format, Format::Bundle(..))
    }

    pub async fn unpack(
        self,
        download: &Download,
        draft: &Draft,
        settings: &Settings,
    ) -> Result<Unpacked> {
        let described = |file: &str| Unpacked {
            version: Version {
                version: self.version.clone(),
                ..draft.version(file)
            },
            notes: Vec::new(),
            requirements: Vec::new(),
            bundle: None,
        };
        let copied = |file: String| {
            io::copy(
                &mut download.reader()?,
                &mut File::create_new(draft.folder().join(&file))?,
            )?;
            io::Result::Ok(described(&file))
        };
        match self.format {
            Format::Pack(mut archive, pack) => {
                archive.unpack_into(draft.folder())?;
                let file = path_inside(pack.file()?)?;
                let mut unpacked = described(&file.to_string_lossy());
                unpacked.version.needs = pack.needs;
                match discover::name_and_kind(&file) {
                    Some((_, FileKind::Library)) => {}
                    Some((_, FileKind::Python)) => drop(unpacked.read_script(draft)?),
                    // Another server's entry could name any secret, and would not be held to the needs.
                    _ => bail!("its file {file:?} is neither a library nor a Python file"),
                }
                Ok(unpacked)
            }
            Format::Bundle(mut archive, bundle) => {
                archive.unpack_into(draft.folder())?;
                let file = format!("{}{FILE_SUFFIX}", self.name);
                Ok(Unpacked {
                    notes: bundle.notes()?,
                    bundle: Some(bundle),
                    ..described(&file)
                })
            }
            Format::Python => {
                let mut unpacked = copied(format!("{}.py", self.name))?;
                let script = unpacked.read_script(draft)?;
                unpacked.version.needs = script.own().needs.clone();
                unpacked.version.version = script.own().version.clone();
                Ok(unpacked)
            }
            Format::Library => {
                let mut unpacked = copied(library_file_name(&self.name))?;
                unpacked.probe_library(draft, settings).await?;
                Ok(unpacked)
            }
        }
    }
}

impl Unpacked {
    fn read_script(&mut self, draft: &Draft) -> Result<ScriptMetadata> {
        let source = fs::read(draft.location.file_of(&self.version));
        let source =
            source.with_context(|| format!("its file {:?} cannot be read", self.version.file))?;
        let script = ScriptMetadata::parse(&source).map_err(|cause| anyhow!(cause))?;
        let dependencies = script.dependencies.as_ref().filter(|it| !it.is_empty());
        self.notes.extend(match &script.own().python {
            Some(python) => Some(format!("interpreter: {python}")),
            None => dependencies
                .map(|it| format!("dependencies, which uv will fetch: {}", it.join(", "))),
        });
        self.requirements = requirements_of(&script);
        Ok(script)
    }

    /// A bare library tells its needs only by running. It is asked in a sandbox that opens nothing,
    /// with no secret and none of its data. Where there is no such sandbox, it is not run.
    async fn probe_library(&mut self, draft: &Draft, settings: &Settings) -> Result<()> {
        let (name, scratch) = (&draft.location.name, tempfile::tempdir()?);
        let mut closed = settings.clone();
        closed.data_dir = scratch.path().to_owned();
        closed.limits.insert(
            name.clone(),
            Limits {
                sandbox: true,
                ..Limits::default()
            },
        );
        let own_settings = closed.plugin_settings.get_mut(name).into_iter();
        own_settings
            .flat_map(Map::values_mut)
            .for_each(withhold_secrets);
        match store::try_version(&draft.location, &self.version, &closed).await {
            Ok(loaded) => {
                let manifest = &loaded.context("it is not a plugin")?.plugin.manifest;
                self.version.needs = manifest.to_json()["needs"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                self.version
                    .needs
                    .retain(|key, _| Limits::KEYS.contains(&key.as_str()));
                self.version.version = manifest.version.clone();
            }
            Err(error) => {
                let cause = error.cause.lines().next().unwrap_or_default();
                self.notes.push(format!(
                    "its needs are unknown, since it did not load in a closed sandbox: {cause}"
                ));
            }
        }
        Ok(())
    }
}

pub fn requirements_of(script: &ScriptMetadata) -> Vec<String> {
    match &script.own().python {
        Some(python) => vec![format!("the interpreter {python}")],
        None => script.dependencies.clone().unwrap_or_default(),
    }
}

fn withhold_secrets(value: &mut Value) {
    match value {
        Value::String(text) if text.contains("${") => *text = "withheld".to_owned(),
        Value::Array(items) => items.iter_mut().for_each(withhold_secrets),
        Value::Object(table) => table.values_mut().for_each(withhold_secrets),
        _ => {}
    }
}
