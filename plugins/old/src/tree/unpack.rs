//! Writes items below a destination: all of them, or none.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{Root, RootPath, Transaction};

use super::{Exact, Item, Kind, Totals, Visit};
use crate::page::excerpt;

/// Where a new symlink may point.
#[derive(PartialEq)]
pub enum Links {
    Anywhere,
    WithinDestination,
}

pub struct Unpacker<'r> {
    pub root: &'r Root,
    pub destination: &'r RootPath<'r>,
    pub overwrite: bool,
    pub links: Links,
    pub max_bytes: u64,
    pub context: &'r Context<'r>,
}

struct Progress<'r> {
    transaction: Transaction<'r>,
    /// An archive may hold a name twice, and then the later one counts.
    written: HashSet<PathBuf>,
    totals: Totals,
}

impl<'r> Unpacker<'r> {
    /// Reads `source` twice: first to refuse what can be foreseen before a byte is written and to
    /// learn what to lock, then to write. The checks run again there, on the tree as it then is.
    pub fn run(&self, mut source: impl FnMut(Visit) -> Result<()>) -> Result<Totals> {
        let mut to_lock = Vec::new();
        let mut declared = Totals::default();
        source(&mut |item, _| {
            let place = self.place(&item)?;
            self.check_room(&item, &place, false)?;
            self.count(&mut declared, &item.kind)?;
            if !place.relative().as_os_str().is_empty()
                && place.absolute().parent().is_some_and(Path::is_dir)
            {
                to_lock.push(place);
            }
            Ok(())
        })?;
        let transaction = self.root.transaction(&to_lock)?;
        // After a cancellation, the host leaves this process time to roll back.
        let _section = self.context.critical_section()?;
        let mut progress = Progress {
            transaction,
            written: HashSet::new(),
            totals: Totals::default(),
        };
        source(&mut |item, content| self.write(&mut progress, item, content))?;
        progress.transaction.commit()?;
        Ok(progress.totals)
    }

    fn write(&self, progress: &mut Progress<'r>, item: Item, content: &mut dyn Read) -> Result<()> {
        let place = self.place(&item)?;
        self.check_room(&item, &place, progress.written.contains(place.relative()))?;
        let existing = place.metadata().ok();
        if existing
            .as_ref()
            .is_some_and(|it| it.is_symlink() || matches!(item.kind, Kind::Symlink(_)))
        {
            progress.transaction.remove(&place)?;
        }
        match &item.kind {
            Kind::File(size) => self.write_file(progress, &item, &place, *size, content)?,
            Kind::HardLink(first) => {
                let first = self.resolve(first)?;
                if !progress.written.contains(first.relative()) {
                    bail!(
                        "{place} is a hard link to {first}, which is not being extracted before it."
                    );
                }
                let mut file = first.open()?;
                self.write_file(progress, &item, &place, file.metadata()?.len(), &mut file)?;
            }
            Kind::Symlink(target) => {
                progress.transaction.symlink(&place, target)?;
                progress.totals.add(&item.kind);
            }
            Kind::Folder => {
                progress.transaction.create_dir(&place)?;
                if let (None, Some(mode)) = (existing, item.mode) {
                    progress.transaction.set_mode(&place, mode | 0o700)?;
                }
                progress.totals.add(&item.kind);
            }
            Kind::Special => bail!(
                "{place} is a device, a FIFO or of an unknown kind. Leave it out with `files`."
            ),
        }
        progress.written.insert(place.relative().to_owned());
        Ok(())
    }

    fn write_file(
        &self,
        progress: &mut Progress<'r>,
        item: &Item,
        place: &RootPath<'r>,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<()> {
        self.count(&mut progress.totals, &Kind::File(size))?;
        let content = Exact {
            content,
            left: size,
            context: self.context,
        };
        let modified = item.modified.map(TryInto::try_into).transpose()?;
        (progress.transaction).write_dated(place, content, item.mode, modified)?;
        Ok(())
    }

    fn count(&self, totals: &mut Totals, kind: &Kind) -> Result<()> {
        totals.add(kind);
        crate::archive::check_bytes(totals.bytes, self.max_bytes)
    }

    /// Where `item` goes, if it may go there.
    fn place(&self, item: &Item) -> Result<RootPath<'r>> {
        self.context.check_cancelled()?;
        let place = self.resolve(&item.path)?;
        if !(matches!(item.kind, Kind::Folder) && place.relative().as_os_str().is_empty()) {
            place.check_writable()?;
        }
        if let Kind::Symlink(target) = &item.kind
            && self.links == Links::WithinDestination
        {
            let depth = place
                .relative()
                .strip_prefix(self.destination.relative())?
                .iter()
                .count();
            if !stays_inside(target, depth) {
                bail!(
                    "{} is a link to {}, which may lead outside the destination.",
                    shown(&item.path),
                    shown(target)
                );
            }
        }
        Ok(place)
    }

    fn resolve(&self, path: &Path) -> Result<RootPath<'r>> {
        if path.components().all(descends) {
            let place = self.destination.join(path)?;
            if place.relative().starts_with(self.destination.relative()) {
                return Ok(place);
            }
        }
        bail!("{} would land outside the destination.", shown(path))
    }

    fn check_room(&self, item: &Item, place: &RootPath, is_ours: bool) -> Result<()> {
        let Ok(existing) = place.metadata() else {
            return Ok(());
        };
        match (matches!(item.kind, Kind::Folder), existing.is_dir()) {
            (true, true) => Ok(()),
            (false, false) if self.overwrite || is_ours => Ok(()),
            (false, false) => {
                bail!("{place} already exists. Pass overwrite=true, or choose another destination.")
            }
            _ => bail!(
                "{place} is in the way: a folder and a file never replace each other. Move it first."
            ),
        }
    }
}

fn descends(component: Component) -> bool {
    matches!(component, Component::Normal(_) | Component::CurDir)
}

/// Whether a link `depth` names below the destination points within it. `..` may only come first:
/// after a name, which can be another link, there is no telling where it leads.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let mut components = target
        .components()
        .skip_while(|it| *it == Component::CurDir)
        .peekable();
    let climbs = std::iter::from_fn(|| components.next_if_eq(&Component::ParentDir)).count();
    climbs < depth && components.all(descends)
}

fn shown(path: &Path) -> String {
    excerpt(&path.to_string_lossy(), 300)
}
