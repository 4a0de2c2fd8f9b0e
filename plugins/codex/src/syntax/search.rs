//! Picks files by their text, then parses as few of them as will do.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{Encoding, Entry, ErrorKind, MAX_FILE_BYTES, Root, RootPath, Text, Walked};
use memchr::memmem::Finder;

use super::mentions::{may_define, mentions};
use super::{Language, SUPPORTED, Source};

/// A tree can take over a hundred times the memory of its text.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_THREADS: usize = 8;

/// What every step of one call needs.
pub struct Search<'a> {
    pub root: Root,
    pub encoding: Encoding,
    pub context: &'a Context<'a>,
}

/// A source file that holds a name as a whole word.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub language: Language,
    pub may_define: bool,
}

impl<'a> Search<'a> {
    pub fn new(encoding: Option<&str>, context: &'a Context<'a>) -> Result<Self> {
        Ok(Self {
            root: crate::root(context)?,
            encoding: crate::encoding(encoding, context)?,
            context,
        })
    }

    /// Resolves a tool's `path`, which is a folder or a file in a supported language.
    pub fn scope(&self, path: Option<&str>) -> Result<RootPath<'_>> {
        let scope = crate::start(path, &self.root)?;
        let metadata = scope
            .metadata()
            .map_err(|error| crate::hints::explain(error, &scope))?;
        if !metadata.is_dir() && Language::of(scope.relative()).is_none() {
            bail!(
                "{scope}: only {SUPPORTED} files are parsed. Use grep_search, read_file and edit_file"
            );
        }
        Ok(scope)
    }

    /// The files in a supported language.
    pub fn sources(&self, scope: &RootPath<'_>) -> Result<Walked<Language>> {
        let walk = scope.walk().cancel_when(|| self.context.is_cancelled());
        Ok(walk.run(|| (), |(), file| Ok(Language::of(file.path())))?)
    }

    /// The files in a supported language that mention `name`.
    pub fn candidates(&self, scope: &RootPath<'_>, name: &str) -> Result<Walked<Candidate>> {
        let finder = Finder::new(name);
        let walk = scope.walk().cancel_when(|| self.context.is_cancelled());
        Ok(walk.run(Vec::new, |buffer, file| {
            self.candidate(file, &finder, buffer)
        })?)
    }

    fn candidate(
        &self,
        file: &Entry<'_>,
        finder: &Finder<'_>,
        buffer: &mut Vec<u8>,
    ) -> bx_plugin_kit::Result<Option<Candidate>> {
        let Some(language) = Language::of(file.path()) else {
            return Ok(None);
        };
        buffer.clear();
        if file.open()?.take(MAX_FILE_BYTES + 1).read_to_end(buffer)? as u64 > MAX_FILE_BYTES {
            return Err(ErrorKind::TooLarge.into());
        }
        let decoded;
        let text = if !finder.needle().is_ascii() {
            // In a file that does not decode, such a name would be missed without a word.
            decoded = Text::decode(std::mem::take(buffer), self.encoding)?
                .as_str()
                .to_owned();
            decoded.as_bytes()
        } else if self.encoding.or_bom(buffer) == Encoding::default() {
            buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(buffer)
        } else {
            decoded = self.encoding.decode_lossy(buffer).0.into_owned();
            decoded.as_bytes()
        };
        let hits = mentions(finder, text);
        if hits.is_empty() || memchr::memchr(0, text).is_some() {
            return Ok(None);
        }
        let length = finder.needle().len();
        let may_define = hits
            .iter()
            .any(|&hit| may_define(language, text, hit, length));
        Ok(Some(Candidate {
            language,
            may_define,
        }))
    }

    /// Reads a file to show it. The second value says how to mend it if some bytes did not decode.
    pub fn read_lossy(&self, path: &Path) -> Result<(String, Option<String>)> {
        let bytes = self.root.resolve(path)?.read()?;
        let (text, malformed) = self.encoding.decode_lossy(&bytes);
        if text.contains('\0') {
            return Err(bx_plugin_kit::Error::from(ErrorKind::Binary)
                .at(path.display())
                .into());
        }
        let text = text.into_owned();
        let flaw = malformed
            .then(|| Text::decode(bytes, self.encoding).err())
            .flatten();
        Ok((text, flaw.map(|error| error.at(path.display()).to_string())))
    }

    pub fn parse<'t>(&self, path: &Path, language: Language, text: &'t str) -> Result<Source<'t>> {
        let path = path.display();
        if text.len() > MAX_SOURCE_BYTES {
            bail!(
                "{path}: is larger than {} MiB, the limit for parsing",
                MAX_SOURCE_BYTES >> 20
            );
        }
        let source = Source::parse(language, text, &|| self.context.is_cancelled());
        Ok(source.map_err(|problem| format!("{path}: {problem}"))?)
    }

    /// Runs `work` on the files in parallel, and gives the results for the shortest run of first
    /// files whose `count`s reach `wanted`. Which thread was quicker never shows.
    pub fn until<F: Sync, T: Send>(
        &self,
        files: &[(PathBuf, F)],
        wanted: usize,
        count: impl Fn(&T) -> usize + Sync,
        work: impl Fn(&Path, &F) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (next, reached) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let share = || {
            let mut done = Vec::new();
            while reached.load(Relaxed) < wanted && !self.context.is_cancelled() {
                let index = next.fetch_add(1, Relaxed);
                let Some((path, file)) = files.get(index) else {
                    break;
                };
                let result = work(path, file);
                reached.fetch_add(count(&result), Relaxed);
                done.push((index, result));
            }
            done
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut done = thread::scope(|scope| {
            let helpers: Vec<_> = (1..cores.min(MAX_THREADS).min(files.len()))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, share).ok())
                .collect();
            let mut done = share();
            for helper in helpers {
                done.extend(
                    helper
                        .join()
                        .unwrap_or_else(|cause| panic::resume_unwind(cause)),
                );
            }
            done
        });
        self.context.check_cancelled()?;
        done.sort_by_key(|(index, _)| *index);
        let mut total = 0;
        let results = done.into_iter().map(|(_, result)| result);
        Ok(results
            .take_while(|result| {
                let needed = total < wanted;
                total += count(result);
                needed
            })
            .collect())
    }
}
