//! Reads and writes the zip files that packs and `.mcpb` bundles are.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::contents::{MAX_BYTES, MAX_FILES};

/// Past this size, an archive may unpack to at most [`MAX_RATIO`] times its own.
const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;
const MAX_RATIO: u64 = 100;
const MAX_DEPTH: usize = 64;
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// The files, by their index in `zip`.
    files: Vec<(usize, PathBuf)>,
}

impl Archive {
    /// Checks the list of entries, and unpacks nothing.
    pub fn open(file: File) -> Result<Self> {
        let allowed = (file.metadata()?.len() * MAX_RATIO).clamp(ALWAYS_ALLOWED_BYTES, MAX_BYTES);
        let mut zip = ZipArchive::new(BufReader::new(file))
            .context("it is cut off, or is not a zip archive")?;
        ensure!(zip.len() <= MAX_FILES, "it has over {MAX_FILES} entries");
        let (mut files, mut size) = (Vec::new(), 0_u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).context("it is damaged")?;
            let name = entry.name().context("it is damaged")?;
            let path = path_inside(&name)?;
            ensure!(
                !entry.is_symlink(),
                "its entry {name:?} is a link, which could lead out of its folder"
            );
            size = size.saturating_add(entry.size());
            ensure!(
                size <= allowed,
                "it would unpack to over {} MiB",
                allowed >> 20
            );
            files.extend((!entry.is_dir()).then_some((index, path)));
        }
        Ok(Self { zip, files })
    }

    /// The bytes of a JSON file at the top, without a BOM. `None` if there is no such file.
    pub fn manifest(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let entry = match self.zip.by_name(name) {
            Err(ZipError::FileNotFound) => return Ok(None),
            entry => entry.with_context(|| format!("its {name} cannot be read"))?,
        };
        let mut json = Vec::new();
        let read = entry.take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut json);
        let size = read.with_context(|| format!("its {name} is damaged"))?;
        ensure!(
            size as u64 <= MAX_MANIFEST_BYTES,
            "its {name} is over the limit of 1 MiB"
        );
        Ok(Some(
            json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json).to_vec(),
        ))
    }

    /// `folder` must be empty. Only regular files are made, so no path in it can lead elsewhere.
    pub fn unpack_into(&mut self, folder: &Path) -> Result<()> {
        for (index, name) in &self.files {
            let mut unpack = || {
                let (entry, path) = (self.zip.by_index(*index)?, folder.join(name));
                let is_program = entry.unix_mode().is_some_and(|it| it & 0o111 != 0);
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(mode(is_program));
                let stated = entry.size();
                let size = io::copy(&mut entry.take(stated + 1), &mut options.open(path)?)?;
                ensure!(
                    size == stated,
                    "it is not of the size that the archive states"
                );
                Ok(())
            };
            unpack().with_context(|| format!("its entry {name:?} cannot be unpacked"))?;
        }
        Ok(())
    }
}

/// The path that an entry's name stands for. Archives from Windows may part it with `\`.
pub fn path_inside(name: &str) -> Result<PathBuf> {
    let parts = Vec::from_iter(
        name.split(['/', '\\'])
            .filter(|it| !matches!(*it, "" | ".")),
    );
    let has_drive = parts
        .first()
        .is_some_and(|it| it.len() == 2 && it.ends_with(':'));
    if name.starts_with(['/', '\\']) || has_drive || parts.contains(&"..") {
        bail!("its entry {name:?} leaves its folder");
    }
    ensure!(
        !name.contains(char::is_control),
        "its entry {name:?} has a control character"
    );
    ensure!(
        parts.len() <= MAX_DEPTH,
        "it has an entry over {MAX_DEPTH} folders deep"
    );
    Ok(parts.into_iter().collect())
}

/// The same files always give the same bytes, since the archive holds no times and no owners.
pub fn write<'a>(
    output: &File,
    manifest: (&str, &[u8]),
    folder: &Path,
    names: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let options = |is_program| SimpleFileOptions::DEFAULT.unix_permissions(mode(is_program));
    let mut zip = ZipWriter::new(output);
    zip.start_file(manifest.0, options(false))?;
    zip.write_all(manifest.1)?;
    for name in names {
        let mut file = File::open(folder.join(name))?;
        zip.start_file(
            name,
            options(file.metadata()?.permissions().mode() & 0o111 != 0),
        )?;
        io::copy(&mut file, &mut zip)?;
    }
    zip.finish()?;
    Ok(())
}

pub fn mode(is_program: bool) -> u32 {
    if is_program { 0o755 } else { 0o644 }
}
