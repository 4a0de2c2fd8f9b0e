//! The entries of a zip or tar file, whose format is told by its content.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::Encoding;
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use tar::EntryType;
use zip::{CompressionMethod, ExtraField, ZipArchive};

use super::{check_bytes, check_entries};
use crate::page::excerpt;
use crate::settings::Settings;
use crate::tree::{Item, Kind, Visit};

/// Linux's limit on a path.
const MAX_NAME_BYTES: usize = 4096;
/// The tar crate reads a header of any length into memory. This much is allowed for one...
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// ...and this much for each on average.
const MEAN_HEADER_BYTES: u64 = 16 << 10;
/// In a zip entry's flags: its name is UTF-8.
const UTF8_FLAG: u16 = 1 << 11;

pub struct Reader<'a> {
    pub file: File,
    /// Of the names.
    pub encoding: Encoding,
    pub settings: &'a Settings,
    pub context: &'a Context<'a>,
}

impl Reader<'_> {
    pub fn each(&mut self, visit: Visit) -> Result<()> {
        let mut start = Vec::new();
        self.file.rewind()?;
        (&self.file).take(512).read_to_end(&mut start)?;
        self.file.rewind()?;
        if is_tar(&start) {
            self.tar(BufReader::new(&self.file), visit)
        } else if start.starts_with(b"\x1f\x8b") {
            self.tar(MultiGzDecoder::new(&self.file), visit)
        } else {
            // A zip is known by its end, and may have anything before it.
            self.zip(visit)
        }
    }

    fn zip(&self, visit: Visit) -> Result<()> {
        let mut archive = ZipArchive::new(BufReader::new(&self.file)).map_err(unreadable)?;
        check_entries(archive.len(), self.settings.archive_max_entries)?;
        for index in 0..archive.len() {
            self.context.check_cancelled()?;
            let entry = archive.by_index_raw(index).map_err(unreadable)?;
            let is_utf8 = entry.flags().as_u16() & UTF8_FLAG != 0
                || entry
                    .extra_data_fields()
                    .any(|field| matches!(field, ExtraField::UnicodePath(_)));
            let encoding = if is_utf8 {
                Encoding::default()
            } else {
                self.encoding
            };
            // Some Windows tools separate folders with backslashes.
            let name = decode(entry.name_raw(), encoding)?.replace('\\', "/");
            let modified = entry.extra_data_fields().find_map(|field| match field {
                ExtraField::ExtendedTimestamp(times) => {
                    Timestamp::from_second(times.mod_time()?.into()).ok()
                }
                _ => None,
            });
            let (size, mode, is_symlink) = (entry.size(), entry.unix_mode(), entry.is_symlink());
            let obstacle = match entry.compression() {
                _ if entry.encrypted() => Some("it needs a password"),
                CompressionMethod::Stored | CompressionMethod::Deflated => None,
                _ => Some("only stored and deflated entries can be read"),
            };
            drop(entry);

            // An entry that cannot be opened can still be listed, so only reading it fails.
            let mut content: Box<dyn Read> = match obstacle {
                Some(obstacle) => Box::new(Failing(obstacle)),
                None => Box::new(archive.by_index(index).map_err(unreadable)?),
            };
            let kind = if name.ends_with('/') {
                Kind::Folder
            } else if is_symlink {
                let mut target = Vec::new();
                (&mut content)
                    .take(MAX_NAME_BYTES as u64 + 1)
                    .read_to_end(&mut target)?;
                Kind::Symlink(decode(&target, encoding)?.into())
            } else {
                Kind::File(size)
            };
            visit(
                Item {
                    path: name.into(),
                    kind,
                    mode: mode.map(tame),
                    modified,
                },
                &mut content,
            )?;
        }
        Ok(())
    }

    fn tar(&self, stream: impl Read, visit: Visit) -> Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Rationed {
            stream,
            allowance: &allowance,
            context: self.context,
        });
        let mut bytes = 0u64;
        for (index, entry) in archive.entries()?.enumerate() {
            let mut entry = entry.map_err(unreadable)?;
            // Even to list or skip an entry is to decompress it, so the limits always apply.
            bytes = bytes.saturating_add(entry.size());
            check_bytes(bytes, self.settings.archive_max_bytes)?;
            check_entries(index + 1, self.settings.archive_max_entries)?;
            let for_headers = MAX_HEADER_BYTES.min(allowance.replace(u64::MAX) + MEAN_HEADER_BYTES);
            if entry.header().entry_type() != EntryType::XGlobalHeader {
                visit(self.tar_item(&mut entry)?, &mut entry)?;
            }
            io::copy(&mut entry, &mut io::sink()).map_err(unreadable)?;
            allowance.set(for_headers);
        }
        // gzip's checksum comes last. Padding after it is harmless, and fails in other words.
        match io::copy(&mut archive.into_inner(), &mut io::sink()) {
            Err(error) if error.to_string().contains("checksum") => Err(unreadable(error).into()),
            _ => Ok(()),
        }
    }

    fn tar_item(&self, entry: &mut tar::Entry<impl Read>) -> Result<Item> {
        // The tar crate would hand out such a file's map of holes as its content.
        let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
        let is_pax_sparse =
            extensions.any(|extension| extension.key_bytes().starts_with(b"GNU.sparse."));
        let name = decode(&entry.path_bytes(), self.encoding)?;
        let target = || {
            decode(&entry.link_name_bytes().unwrap_or_default(), self.encoding).map(PathBuf::from)
        };
        let header = entry.header();
        let kind = match header.entry_type() {
            _ if is_pax_sparse => Kind::Special,
            EntryType::Directory => Kind::Folder,
            EntryType::Regular if name.ends_with('/') => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Kind::File(entry.size())
            }
            EntryType::Symlink => Kind::Symlink(target()?),
            EntryType::Link => Kind::HardLink(target()?),
            _ => Kind::Special,
        };
        Ok(Item {
            path: name.into(),
            kind,
            mode: header.mode().ok().map(tame),
            modified: header
                .mtime()
                .ok()
                .and_then(|time| Timestamp::from_second(time.try_into().ok()?).ok()),
        })
    }
}

/// Old tar headers have no magic number, but all have a checksum. An empty tar is all zeros.
fn is_tar(start: &[u8]) -> bool {
    if start.len() != 512 {
        return false;
    }
    let header = tar::Header::from_byte_slice(start);
    let mut summed = header.clone();
    summed.set_cksum();
    header.cksum().ok() == summed.cksum().ok() || start == [0; 512]
}

/// Usable by the owner, writable by nobody else, and with no set-id bits.
fn tame(mode: u32) -> u32 {
    mode & 0o755 | 0o600
}

fn decode(name: &[u8], encoding: Encoding) -> Result<String> {
    let (text, malformed) = encoding.decode_lossy(name);
    if name.len() > MAX_NAME_BYTES {
        bail!(
            "The name {} is longer than {MAX_NAME_BYTES} bytes.",
            excerpt(&text, 100)
        );
    }
    if malformed {
        bail!(
            "The name {} is not valid {}. Pass `encoding`: \"gbk\" for an archive from Chinese Windows.",
            excerpt(&text, 100),
            encoding.name()
        );
    }
    Ok(text.into_owned())
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!(
        "The file is damaged, or is not a zip, tar or tar.gz archive ({}). Other formats need a shell command.",
        excerpt(&error.to_string(), 200)
    )
}

struct Failing(&'static str);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(format!(
            "{}; use `unzip` or `7z` in a shell",
            self.0
        )))
    }
}

/// A stream that fails on cancellation, and once its allowance is spent.
struct Rationed<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
    context: &'a Context<'a>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.context.is_cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        let count = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("its headers are too large"))?);
        Ok(count)
    }
}
