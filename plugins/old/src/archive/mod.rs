mod read;
mod write;

use std::collections::BTreeMap;
use std::io::Seek;
use std::path::{Component, Path, PathBuf};

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{Encoding, Page, Root, RootPath, given};
use schemars::JsonSchema;
use serde::Deserialize;

use self::read::Reader;
use self::write::Format;
use crate::settings::Settings;
use crate::tree::{Item, Kind, Links, Selection, Totals, Unpacker, Visit};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    List,
    Extract,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    action: Action,
    /// The archive: .zip, .tar.gz, .tgz or .tar.
    path: String,
    /// create: the files and folders to pack. list, extract: only these entries.
    files: Option<Vec<String>>,
    /// The folder to extract into. Default: one beside the archive, named after it.
    destination: Option<String>,
    /// Replace files that exist.
    overwrite: Option<bool>,
    /// Of entry names that are not UTF-8, e.g. "gbk".
    encoding: Option<String>,
    /// Continues a list that was cut.
    offset: Option<usize>,
}

/// Creates, lists or extracts a zip or tar archive. On an error nothing changes.
#[tool(destructive)]
pub fn archive(#[args] args: Args, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let call = Call {
        root: &root,
        archive: root.resolve(&args.path)?,
        files: args.files.as_deref().unwrap_or_default(),
        overwrite: args.overwrite.unwrap_or(false),
        encoding: Encoding::from_label(given(args.encoding.as_deref()))?,
        settings: context.settings()?,
        context,
    };
    match args.action {
        Action::Create => call.create(),
        Action::List => call.list(args.offset),
        Action::Extract => call
            .extract(given(args.destination.as_deref()))
            .map_err(|error| {
                format!("Cannot extract {}: {}", call.archive, error.message()).into()
            }),
    }
}

struct Call<'r> {
    root: &'r Root,
    archive: RootPath<'r>,
    files: &'r [String],
    overwrite: bool,
    encoding: Encoding,
    settings: Settings,
    context: &'r Context<'r>,
}

impl Call<'_> {
    fn create(&self) -> Result<String> {
        let archive = &self.archive;
        let Some((_, format)) = Format::of(archive.relative()) else {
            bail!("End `path` with .zip, .tar.gz, .tgz or .tar, to choose the format.");
        };
        if self.files.is_empty() {
            bail!("Name what to pack in `files`; [\".\"] is the whole work dir.");
        }
        let check_room = || -> Result<()> {
            if archive.exists() && !self.overwrite {
                bail!("{archive} already exists. Pass overwrite=true, or choose another path.");
            }
            Ok(archive.check_writable()?)
        };
        check_room()?;
        let starts: Vec<_> = self
            .files
            .iter()
            .map(|path| self.root.resolve(path))
            .collect::<Result<_, _>>()?;
        let selection = Selection::gather(&starts, Some(archive), self.context)?;
        let mut totals = Totals::default();
        selection
            .items()
            .filter(|item| !is_top(item))
            .for_each(|item| totals.add(&item.kind));
        check_entries(selection.items().count(), self.settings.archive_max_entries)?;
        check_bytes(totals.bytes, self.settings.archive_max_bytes)?;

        // Packing is slow and zip must seek, so it happens aside, before the folder is locked.
        let mut packed = tempfile::tempfile()?;
        format.write(&selection, &packed, self.context)?;
        packed.rewind()?;
        let lock = archive.lock()?;
        check_room()?;
        let size = lock.write_from(packed, None)?.bytes;
        Ok(format!(
            "Packed {totals} into {archive} ({size} bytes).{}",
            selection.note()
        ))
    }

    fn list(&self, offset: Option<usize>) -> Result<String> {
        // Only the page is kept: a small archive can hold hundreds of megabytes of names.
        let (mut page, mut total) = (Page::new(offset, None), 0);
        self.each_chosen(&mut self.reader()?, &mut |item, _| {
            if total == page.next_offset() {
                page.push(&describe(&item));
            }
            total += 1;
            Ok(())
        })?;
        Ok(page.finish(total, "entries"))
    }

    fn extract(&self, destination: Option<&str>) -> Result<String> {
        let mut reader = self.reader()?;
        let destination = match (destination, Format::of(self.archive.relative())) {
            (Some(path), _) => self.root.resolve(path)?,
            (None, Some((stem, _))) => self.root.resolve(stem)?,
            (None, None) => {
                // A destination would not help with a format that cannot be read.
                reader.each(&mut |_, _| Ok(()))?;
                bail!("its name suggests no folder. Pass `destination`.")
            }
        };
        if destination
            .metadata()
            .is_ok_and(|existing| !existing.is_dir())
        {
            bail!("{destination} is not a folder. Pass another `destination`.");
        }
        let unpacker = Unpacker {
            root: self.root,
            destination: &destination,
            overwrite: self.overwrite,
            links: Links::WithinDestination,
            max_bytes: self.settings.archive_max_bytes,
            context: self.context,
        };
        let totals = unpacker.run(|visit| self.each_chosen(&mut reader, visit))?;
        if destination.relative().as_os_str().is_empty() {
            return Ok(format!("Extracted {totals} to the work dir."));
        }
        Ok(format!("Extracted {totals} to {destination}."))
    }

    fn reader(&self) -> Result<Reader<'_>> {
        Ok(Reader {
            file: self.archive.open()?,
            encoding: self.encoding,
            settings: &self.settings,
            context: self.context,
        })
    }

    /// Visits the entries at and below `files`, or all of them.
    fn each_chosen(&self, reader: &mut Reader, visit: Visit) -> Result<()> {
        let mut found: BTreeMap<PathBuf, bool> = self
            .files
            .iter()
            .map(|path| (plain(path.as_ref()), false))
            .collect();
        reader.each(&mut |item, content| {
            let mut chosen = found.is_empty();
            for ancestor in plain(&item.path).ancestors() {
                if let Some(found) = found.get_mut(ancestor) {
                    (*found, chosen) = (true, true);
                }
            }
            if chosen { visit(item, content) } else { Ok(()) }
        })?;
        match found.iter().find(|(_, found)| !**found) {
            Some((path, _)) => bail!(
                "The archive has no entry {}. See action=list.",
                printable(path)
            ),
            None => Ok(()),
        }
    }
}

fn describe(item: &Item) -> String {
    let name = printable(&item.path);
    match &item.kind {
        Kind::File(size) => format!("{name} ({size} bytes)"),
        Kind::Folder => format!("{}/", name.trim_end_matches('/')),
        Kind::Symlink(target) | Kind::HardLink(target) => {
            format!("{name} -> {}", printable(target))
        }
        Kind::Special => format!("{name} (special)"),
    }
}

/// The work dir itself, which has no name in an archive.
fn is_top(item: &Item) -> bool {
    item.path.as_os_str().is_empty()
}

/// Without the `./` that `tar` puts before names.
fn plain(path: &Path) -> PathBuf {
    path.components()
        .filter(|component| *component != Component::CurDir)
        .collect()
}

fn printable(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

pub fn check_bytes(bytes: u64, limit: u64) -> Result<()> {
    if bytes > limit {
        bail!(
            "The content passes the limit of {limit} bytes. The user can raise the setting archive_max_bytes."
        );
    }
    Ok(())
}

fn check_entries(entries: usize, limit: usize) -> Result<()> {
    if entries > limit {
        bail!(
            "There are more than {limit} entries. The user can raise the setting archive_max_entries."
        );
    }
    Ok(())
}
