//! A private copy of a plugin's file, which no `cp` can change under a running worker.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::discover::Stamp;
use crate::linux;

/// A snapshot lives in memory.
const MAX_SIZE: u64 = 1 << 30;
const CHUNK: usize = 64 << 10;

pub struct Snapshot {
    content: Content,
    pub is_python: bool,
}

enum Content {
    Copied(File),
    /// Part of this program, so it need not be copied until a worker starts.
    Embedded(&'static [u8]),
}

impl Snapshot {
    /// `None` if the file is not, or did not stay, as `stamp` saw it: the copy could be torn.
    /// A file with just the bytes of the embedded library `twin` is not copied.
    pub fn of_file(
        path: &Path,
        stamp: Stamp,
        twin: Option<&'static [u8]>,
    ) -> io::Result<Option<Self>> {
        // Had the file just become a FIFO, opening it would wait for a writer.
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        if Stamp::of(&file.metadata()?) != stamp {
            return Ok(None);
        }
        if stamp.size > MAX_SIZE {
            return Err(io::Error::other(format!(
                "it is over the limit of {} GiB",
                MAX_SIZE >> 30
            )));
        }
        let snapshot = match twin.filter(|twin| twin.len() as u64 == stamp.size) {
            Some(twin) if begins_with(&file, twin)? => Self::embedded(twin),
            _ => Self::of_reader(
                &path.file_name().unwrap_or_default().to_string_lossy(),
                &mut file,
            )?,
        };
        Ok((Stamp::of(&file.metadata()?) == stamp).then_some(snapshot))
    }

    pub fn of_python(name: &str, bundle: &[u8]) -> io::Result<Self> {
        Ok(Self {
            is_python: true,
            ..Self::of_reader(name, &mut &*bundle)?
        })
    }

    pub fn of_reader(name: &str, source: &mut impl Read) -> io::Result<Self> {
        Ok(Self {
            content: Content::Copied(copy(name, source)?),
            is_python: false,
        })
    }

    pub fn embedded(library: &'static [u8]) -> Self {
        Self {
            content: Content::Embedded(library),
            is_python: false,
        }
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self.content, Content::Embedded(_))
    }

    pub fn file(&self, name: &str) -> io::Result<File> {
        match self.content {
            Content::Copied(ref file) => file.try_clone(),
            Content::Embedded(library) => {
                let file = copy(name, &mut &*library);
                release(library);
                file
            }
        }
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        let (this, other) = match (&self.content, &other.content) {
            (Content::Copied(this), Content::Copied(other)) => (this, other),
            (Content::Embedded(this), Content::Embedded(other)) => {
                return Ok(std::ptr::eq(*this, *other));
            }
            _ => return Ok(false),
        };
        let size = this.metadata()?.len();
        if size != other.metadata()?.len() {
            return Ok(false);
        }
        let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
        for offset in (0..size).step_by(CHUNK) {
            for (chunk, file) in [(&mut ours, this), (&mut theirs, other)] {
                chunk.resize(CHUNK.min((size - offset) as usize), 0);
                file.read_exact_at(chunk, offset)?;
            }
            if ours != theirs {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn begins_with(file: &File, library: &'static [u8]) -> io::Result<bool> {
    let mut buffer = vec![0; CHUNK];
    let is_same = |(expected, offset): (&[u8], u64)| {
        let found = &mut buffer[..expected.len()];
        file.read_exact_at(found, offset)
            .map(|()| found == expected)
    };
    let mut chunks = library.chunks(CHUNK).zip((0..).step_by(CHUNK)).map(is_same);
    let outcome = chunks.find(|it| !matches!(it, Ok(true)));
    release(library);
    outcome.unwrap_or(Ok(true))
}

fn release(library: &'static [u8]) {
    #[allow(unsafe_code, reason = "madvise")]
    // SAFETY: `bundled` embeds its libraries with `include_bytes!`.
    unsafe {
        linux::release_pages(library)
    };
}

fn copy(name: &str, source: &mut impl Read) -> io::Result<File> {
    let mut copy = linux::memory_file(name)?;
    io::copy(source, &mut copy)?;
    linux::make_immutable(&copy)?;
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_same_bytes_pass_for_an_embedded_library() {
        let twin: &[u8] = include_bytes!("../../../Cargo.lock");
        assert!(twin.len() > CHUNK);
        let altered = [&twin[..twin.len() - 1], b"?"].concat();
        let longer = [twin, b"?"].concat();
        for content in [twin, &altered, &longer, &twin[..CHUNK]] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, content).unwrap();
            let stamp = Stamp::of(&file.path().metadata().unwrap());
            let snapshot = Snapshot::of_file(file.path(), stamp, Some(twin));
            let snapshot = snapshot.unwrap().unwrap();
            assert_eq!(snapshot.is_embedded(), content == twin);
            let copy = snapshot.file("copy").unwrap();
            assert!(std::fs::read(linux::path_of(&copy)).unwrap() == content);
        }
    }
}
