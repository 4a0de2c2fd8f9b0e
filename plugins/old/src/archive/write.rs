//! Packs items as zip or tar.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use bx_plugin::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tar::{EntryType, Header};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::is_top;
use crate::tree::{Exact, Item, Kind, Selection};

#[derive(Clone, Copy)]
pub enum Format {
    Zip,
    Tar,
    TarGz,
}

impl Format {
    /// The path without its extension, and the format that the extension stands for.
    pub fn of(path: &Path) -> Option<(&str, Self)> {
        let path = path.to_str()?;
        let formats = [
            (".zip", Self::Zip),
            (".tar", Self::Tar),
            (".tar.gz", Self::TarGz),
            (".tgz", Self::TarGz),
        ];
        formats.into_iter().find_map(|(extension, format)| {
            let (stem, end) = path.split_at_checked(path.len().checked_sub(extension.len())?)?;
            end.eq_ignore_ascii_case(extension)
                .then_some((stem, format))
        })
    }

    pub fn write(self, selection: &Selection, file: &File, context: &Context) -> Result<()> {
        let file = BufWriter::new(file);
        let mut file = match self {
            Self::Zip => zip(selection, file, context)?,
            Self::Tar => tar(selection, file, context)?,
            Self::TarGz => tar(
                selection,
                GzEncoder::new(file, Compression::default()),
                context,
            )?
            .finish()?,
        };
        Ok(file.flush()?)
    }
}

fn zip<W: Write + io::Seek>(selection: &Selection, file: W, context: &Context) -> Result<W> {
    let mut archive = ZipWriter::new(file);
    selection.each(&mut |item, content| {
        if is_top(&item) {
            return Ok(());
        }
        let name = unicode(&item.path)?;
        let options = SimpleFileOptions::default()
            .unix_permissions(item.mode.unwrap_or(0o644))
            .large_file(item.kind.size() > u64::from(u32::MAX / 2))
            .last_modified_time(item.modified.and_then(dos_time).unwrap_or_default())
            .with_extended_timestamp(unix_time(&item).try_into().ok(), None, None)?;
        match &item.kind {
            Kind::Folder => archive.add_directory(name, options)?,
            Kind::Symlink(target) => archive.add_symlink(name, unicode(target)?, options)?,
            kind => {
                archive.start_file(name, options)?;
                io::copy(
                    &mut Exact {
                        content,
                        left: kind.size(),
                        context,
                    },
                    &mut archive,
                )
                .map_err(|error| format!("{name}: {error}"))?;
            }
        }
        Ok(())
    })?;
    Ok(archive.finish()?)
}

fn tar<W: Write>(selection: &Selection, file: W, context: &Context) -> Result<W> {
    let mut archive = tar::Builder::new(file);
    selection.each(&mut |item, content| {
        if is_top(&item) {
            return Ok(());
        }
        let mut header = Header::new_gnu();
        header.set_mode(item.mode.unwrap_or(0o644));
        header.set_mtime(unix_time(&item));
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(item.kind.size());
        header.set_entry_type(match item.kind {
            Kind::Folder => EntryType::Directory,
            Kind::Symlink(_) => EntryType::Symlink,
            _ => EntryType::Regular,
        });
        let appended = match &item.kind {
            Kind::Symlink(target) => archive.append_link(&mut header, &item.path, target),
            kind => archive.append_data(
                &mut header,
                &item.path,
                Exact {
                    content,
                    left: kind.size(),
                    context,
                },
            ),
        };
        Ok(appended.map_err(|error| format!("{}: {error}", item.path.display()))?)
    })?;
    Ok(archive.into_inner()?)
}

fn unicode(path: &Path) -> Result<&str, String> {
    path.to_str().ok_or_else(|| {
        format!(
            "{} is not a UTF-8 name, which zip needs. Rename it, or use .tar.gz.",
            path.display()
        )
    })
}

fn unix_time(item: &Item) -> u64 {
    item.modified
        .and_then(|time| time.as_second().try_into().ok())
        .unwrap_or(0)
}

fn dos_time(time: Timestamp) -> Option<zip::DateTime> {
    let time = TimeZone::UTC.to_datetime(time);
    let [month, day, hour, minute, second] = [
        time.month(),
        time.day(),
        time.hour(),
        time.minute(),
        time.second(),
    ]
    .map(i8::cast_unsigned);
    zip::DateTime::from_date_and_time(
        time.year().try_into().ok()?,
        month,
        day,
        hour,
        minute,
        second,
    )
    .ok()
}
