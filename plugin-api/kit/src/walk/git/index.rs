//! The paths in git's index, as laid out in `gitformat-index(5)`.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use crate::open::open_anywhere;
use crate::{ErrorKind, Result};

/// The most bytes of paths that are kept. That is room for several million.
const MAX_NAMES_BYTES: usize = 256 << 20;

/// The times, inode, mode, owner and size that begin each entry.
const STAT_BYTES: usize = 40;
const LONGEST_HASH_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Index {
    /// Every path, one after another.
    names: Vec<u8>,
    /// Where each path lies in `names`.
    entries: Vec<Range<u32>>,
    ignores_case: bool,
}

impl Index {
    pub(super) fn read(git_dir: &Path, hash_bytes: usize, ignores_case: bool) -> Result<Self> {
        let mut index = Self {
            ignores_case,
            ..Self::default()
        };
        let mut file = match open_anywhere(&git_dir.join("index")) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound) => return Ok(index),
            file => BufReader::with_capacity(64 << 10, file?),
        };
        index.read_entries(&mut file, hash_bytes)?;
        let link = read_link_extension(&mut file)?;
        if let Some((hash, bitmaps)) = link.split_at_checked(hash_bytes)
            && hash.iter().any(|&byte| byte != 0)
        {
            index.add_shared(git_dir, hash, bitmaps)?;
        }

        let Self { names, entries, .. } = &mut index;
        if ignores_case {
            names.make_ascii_lowercase();
        }
        if ignores_case || !link.is_empty() {
            entries.sort_by(|a, b| name(names, a).cmp(name(names, b)));
        }
        Ok(index)
    }

    /// Whether `path` is an entry, as a file or a submodule is, or is a folder that holds one.
    pub(super) fn has(&self, path: &[u8], is_folder: bool) -> bool {
        let mut path = path.to_owned();
        if self.ignores_case {
            path.make_ascii_lowercase();
        }
        let first_from = |path: &[u8]| {
            let at = (self.entries).partition_point(|entry| name(&self.names, entry) < path);
            self.entries.get(at).map(|entry| name(&self.names, entry))
        };
        if first_from(&path) == Some(&path) {
            return true;
        }
        path.push(b'/');
        is_folder && first_from(&path).is_some_and(|first| first.starts_with(&path))
    }

    fn read_entries(&mut self, file: &mut impl BufRead, hash_bytes: usize) -> io::Result<()> {
        const HAS_EXTENDED_FLAGS: u8 = 0x40;
        let signature: [u8; 4] = array(file)?;
        let version = u32::from_be_bytes(array(file)?);
        if &signature != b"DIRC" || !(2..=4).contains(&version) {
            return Err(io::Error::other("is not an index of version 2, 3 or 4"));
        }
        let mut fixed = [0; STAT_BYTES + LONGEST_HASH_BYTES + 2];
        let fixed = &mut fixed[..STAT_BYTES + hash_bytes + 2];
        let mut previous = 0..0;
        for _ in 0..u32::from_be_bytes(array(file)?) {
            file.read_exact(fixed)?;
            let mut length = fixed.len();
            if fixed[length - 2] & HAS_EXTENDED_FLAGS != 0 {
                length += array::<2>(file)?.len();
            }
            let start = self.names.len();
            if version == 4 {
                // Version 4 compresses paths. Each one removes some bytes from the end of the
                // previous path, and appends its own.
                let kept = (previous.len().checked_sub(read_varint(file)?)).ok_or_else(damaged)?;
                self.names
                    .extend_from_within(previous.start..previous.start + kept);
            }
            let room = MAX_NAMES_BYTES.saturating_sub(self.names.len());
            let read = file.take(room as u64).read_until(0, &mut self.names)?;
            if read == room {
                return Err(io::Error::other(format!(
                    "holds over {} MiB of paths",
                    MAX_NAMES_BYTES >> 20
                )));
            }
            if read == 0 || self.names.last() != Some(&0) {
                return Err(damaged());
            }
            if version < 4 {
                length += read;
                file.read_exact(&mut [0; 8][..length.next_multiple_of(8) - length])?;
            }
            previous = start..self.names.len() - 1;
            self.entries
                .push(previous.start as u32..previous.end as u32);
        }
        Ok(())
    }

    /// A split index holds only changes. The other entries are in a shared file, and the first of
    /// the `bitmaps` marks those that have been deleted since.
    fn add_shared(&mut self, git_dir: &Path, hash: &[u8], bitmaps: &[u8]) -> Result<()> {
        let mut file_name = "sharedindex.".to_owned();
        for byte in hash {
            _ = write!(file_name, "{byte:02x}");
        }
        let file =
            open_anywhere(&git_dir.join(&file_name)).map_err(|error| error.at(&file_name))?;
        let changes = std::mem::take(&mut self.entries);
        self.read_entries(&mut BufReader::with_capacity(64 << 10, file), hash.len())?;
        let mut deleted = read_bitmap(bitmaps, self.entries.len())?.into_iter();
        self.entries.retain(|_| deleted.next() != Some(true));
        // An entry with an empty path only updates an entry of the shared index.
        self.entries
            .extend(changes.into_iter().filter(|entry| !entry.is_empty()));
        Ok(())
    }
}

fn name<'n>(names: &'n [u8], entry: &Range<u32>) -> &'n [u8] {
    &names[entry.start as usize..entry.end as usize]
}

/// Returns the content of the `link` extension, which marks a split index. It is empty for any
/// other index.
fn read_link_extension(file: &mut BufReader<std::fs::File>) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    // The closing checksum is taken for the header of one more extension, which does no harm.
    while let (Ok(signature), Ok(size)) = (array::<4>(file), array(file)) {
        let size = u32::from_be_bytes(size);
        if &signature == b"link" {
            file.take(u64::from(size).min(crate::MAX_FILE_BYTES))
                .read_to_end(&mut content)?;
            break;
        }
        file.seek_relative(size.into())?;
    }
    Ok(content)
}

/// Up to about `wanted` bits of an EWAH bitmap, where each marker word stands for a run of equal
/// words and says how many literal ones follow it.
fn read_bitmap(mut bytes: &[u8], wanted: usize) -> io::Result<Vec<bool>> {
    let mut bits = Vec::new();
    if bytes.is_empty() {
        return Ok(bits);
    }
    let _bit_count: [u8; 4] = array(&mut bytes)?;
    let mut literals = 0;
    for _ in 0..u32::from_be_bytes(array(&mut bytes)?) {
        if bits.len() >= wanted {
            break;
        }
        let word = u64::from_be_bytes(array(&mut bytes)?);
        if literals > 0 {
            literals -= 1;
            bits.extend((0..u64::BITS).map(|bit| word >> bit & 1 == 1));
        } else {
            let run = ((word >> 1) as u32 as usize).saturating_mul(64);
            bits.resize(bits.len().saturating_add(run).min(wanted), word & 1 == 1);
            literals = word >> 33;
        }
    }
    Ok(bits)
}

/// Reads a variable-length integer, in the encoding that git also uses for offsets in packs.
fn read_varint(file: &mut impl Read) -> io::Result<usize> {
    let mut value = 0;
    for _ in 0..4 {
        let [byte] = array(file)?;
        value = value << 7 | usize::from(byte & 0x7F);
        if byte & 0x80 == 0 {
            return Ok(value);
        }
        value += 1;
    }
    Err(damaged())
}

fn array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn damaged() -> io::Error {
    io::Error::other("is damaged")
}
