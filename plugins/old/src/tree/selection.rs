//! Files and folders on the disk, as items.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{ErrorKind, RootPath};
use jiff::Timestamp;

use super::{Item, Kind, Visit};
use crate::page::excerpt;

/// Items named from the root, each folder before what is in it.
pub struct Selection<'r> {
    items: BTreeMap<PathBuf, (Item, RootPath<'r>)>,
    left_out: BTreeSet<String>,
}

impl<'r> Selection<'r> {
    /// All that is at and below `starts`, ignored files too, but for `except`.
    pub fn gather(
        starts: &[RootPath<'r>],
        except: Option<&RootPath>,
        context: &Context,
    ) -> Result<Self> {
        let mut selection = Self {
            items: BTreeMap::new(),
            left_out: BTreeSet::new(),
        };
        // Closing a descriptor of the database would drop the locks that other calls hold on it.
        let database = context
            .data_dir()
            .join(crate::store::FILE_NAME)
            .canonicalize()
            .ok();
        for start in starts {
            let mut places = vec![start.clone()];
            if start.is_private() {
                bail!("{start}: {}", ErrorKind::Private);
            } else if start.metadata()?.is_dir() {
                let walk = start.walk().all_kinds(true).include_ignored(true);
                let walked = walk
                    .cancel_when(|| context.is_cancelled())
                    .run(|| (), |(), _| Ok(Some(())))?;
                if let Some(error) = walked.first_error {
                    bail!("Part of {start} cannot be read, so nothing was done. {error}");
                }
                for (path, ()) in &walked.found {
                    places.push(start.join(path.strip_prefix(start.relative())?)?);
                }
            }
            for place in places {
                context.check_cancelled()?;
                if database.as_ref() == Some(&place.absolute()) {
                    selection.left_out.insert(place.to_string());
                } else if except.is_none_or(|except| except.relative() != place.relative()) {
                    selection.add(place)?;
                }
            }
        }
        Ok(selection)
    }

    fn add(&mut self, place: RootPath<'r>) -> Result<()> {
        let metadata = place.metadata()?;
        let kind = if metadata.is_file() {
            if place.is_private() {
                self.left_out.insert(format!("{place} (private)"));
                return Ok(());
            }
            Kind::File(metadata.len())
        } else if metadata.is_symlink() {
            Kind::Symlink(place.read_link()?)
        } else if metadata.is_dir() {
            self.left_out.extend(
                place
                    .join(".git")
                    .ok()
                    .filter(RootPath::exists)
                    .map(|git| git.to_string()),
            );
            Kind::Folder
        } else {
            self.left_out.insert(place.to_string());
            return Ok(());
        };
        let item = Item {
            path: place.relative().to_owned(),
            kind,
            mode: Some(metadata.mode() & 0o777),
            modified: Timestamp::from_second(metadata.mtime()).ok(),
        };
        self.items.insert(item.path.clone(), (item, place));
        Ok(())
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values().map(|(item, _)| item)
    }

    pub fn each(&self, visit: Visit) -> Result<()> {
        for (item, place) in self.items.values() {
            match item.kind {
                Kind::File(_) => visit(item.clone(), &mut place.open()?)?,
                _ => visit(item.clone(), &mut io::empty())?,
            }
        }
        Ok(())
    }

    /// A line for the end of a result, if anything was left out.
    pub fn note(&self) -> String {
        if self.left_out.is_empty() {
            return String::new();
        }
        let names: Vec<&str> = self.left_out.iter().map(String::as_str).collect();
        format!(
            "\n[{} left out (git data, special or in use): {}]",
            names.len(),
            excerpt(&names.join(", "), 500)
        )
    }
}
