//! Picks files by their text, then parses as few of them as will do.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

use bx_plugin::{Context, Result, bail};
use bx_plugin_kit::{Encoding, Entry, ErrorKind, MAX_FILE_BYTES, Root, RootPath, Text, Walked};
use memchr::memmem::Finder;

use super::detect::SHEBANG_BYTES;
use super::mentions::{may_define, mentions};
use super::{Language, SUPPORTED, Source, Symbol};

/// A tree can take over a hundred times the memory of its text.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_THREADS: usize = 8;
const CACHE_LINE: usize = 64;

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

    /// A search that may also look in the folders that are open for reading alone.
    pub fn read_only(encoding: Option<&str>, context: &'a Context<'a>) -> Result<Self> {
        Ok(Self {
            root: crate::read::root(context)?,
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
        if !metadata.is_dir() && self.language(scope.relative(), || scope.open())?.is_none() {
            bail!(
                "{scope}: only {SUPPORTED} files are parsed. Use grep_search, read_file and edit_file"
            );
        }
        Ok(scope)
    }

    /// The files in a supported language.
    pub fn sources(&self, scope: &RootPath<'_>) -> Result<Walked<Language>> {
        let walk = scope.walk().cancel_when(|| self.context.is_cancelled());
        Ok(walk.run(|| (), |(), file| self.language(file.path(), || file.open()))?)
    }

    /// A file's language, by its name or else its `#!` line.
    pub fn language(
        &self,
        path: &Path,
        open: impl FnOnce() -> bx_plugin_kit::Result<File>,
    ) -> bx_plugin_kit::Result<Option<Language>> {
        let known = Language::of(path);
        if known.is_some() || !Language::may_be_script(path) {
            return Ok(known);
        }
        let mut start = Vec::with_capacity(SHEBANG_BYTES as usize);
        open()?.take(SHEBANG_BYTES).read_to_end(&mut start)?;
        let (start, _) = self.encoding.decode_lossy(&start);
        Ok(Language::detect(path, start.as_bytes()))
    }

    /// Reads a name as a caller typed it. The `!` of `save!` is part of the name only in Ruby, and
    /// the `$` of `$count` is no part of it in PHP and Bash, so the files decide.
    pub fn symbol<'t>(&self, scope: &RootPath<'_>, typed: &'t str) -> Result<Symbol<'t>> {
        let mut symbol = Symbol::parse(typed)?;
        let occurs_in = |name, is_meant: fn(Language) -> bool| -> Result<bool> {
            let files = self.candidates(scope, name)?.found;
            Ok(files.iter().any(|(_, file)| is_meant(file.language)))
        };
        if let Some(bare) = symbol.name.strip_suffix('!')
            && !occurs_in(symbol.name, |it| it == Language::Ruby)?
        {
            symbol.name = bare;
        }
        if let Some(bare) = symbol.name.strip_prefix('$').filter(|it| !it.is_empty())
            && !occurs_in(symbol.name, |it| {
                !matches!(it, Language::Php | Language::Bash)
            })?
        {
            symbol.name = bare;
        }
        Ok(symbol)
    }

    /// The files in a supported language that mention `name`.
    pub fn candidates(&self, scope: &RootPath<'_>, name: &str) -> Result<Walked<Candidate>> {
        let finder = Finder::new(name);
        self.candidates_by(scope, name.is_ascii(), |text| {
            let hits = mentions(&finder, text).into_iter();
            hits.map(|hit| hit..hit + name.len()).collect()
        })
    }

    /// The files in a supported language in which `find` finds words.
    pub fn candidates_by(
        &self,
        scope: &RootPath<'_>,
        is_ascii: bool,
        find: impl Fn(&[u8]) -> Vec<Range<usize>> + Sync,
    ) -> Result<Walked<Candidate>> {
        let walk = scope.walk().cancel_when(|| self.context.is_cancelled());
        Ok(walk.run(Vec::new, |buffer, file| {
            self.candidate(file, is_ascii, &find, buffer)
        })?)
    }

    fn candidate(
        &self,
        file: &Entry<'_>,
        is_ascii: bool,
        find: impl Fn(&[u8]) -> Vec<Range<usize>>,
        buffer: &mut Vec<u8>,
    ) -> bx_plugin_kit::Result<Option<Candidate>> {
        let Some(language) = self.language(file.path(), || file.open())? else {
            return Ok(None);
        };
        let bytes = read_aligned(file.open()?, buffer)?;
        let decoded;
        let text = if !is_ascii {
            // In a file that does not decode, such a name would be missed without a word.
            decoded = Text::decode(bytes.to_vec(), self.encoding)?
                .as_str()
                .to_owned();
            decoded.as_bytes()
        } else if self.encoding.or_bom(bytes) == Encoding::default() {
            bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
        } else {
            decoded = self.encoding.decode_lossy(bytes).0.into_owned();
            decoded.as_bytes()
        };
        let hits = find(text);
        if hits.is_empty() || bx_plugin_kit::is_binary(text) {
            return Ok(None);
        }
        let language = language.refine(file.path(), text);
        let may_define = hits
            .iter()
            .any(|hit| may_define(language, text, hit.start, hit.len()));
        Ok(Some(Candidate {
            language,
            may_define,
        }))
    }

    /// Reads a file to show it. The second value says how to mend it if some bytes did not decode.
    pub fn read_lossy(&self, path: &Path) -> Result<(String, Option<String>)> {
        let bytes = self.root.resolve(path)?.read()?;
        let (text, malformed) = self.encoding.decode_lossy(&bytes);
        if self.encoding.is_binary(&bytes) {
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
        let language = language.refine(path, text.as_bytes());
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

    /// The ranges of the string literals in a piece of code that the caller passed as `argument`.
    pub fn strings_in(
        &self,
        argument: &str,
        language: Language,
        code: &str,
    ) -> Result<Vec<Range<usize>>> {
        let prefix = if language == Language::Php {
            "<?php "
        } else {
            ""
        };
        let file = format!("{prefix}{code}");
        let strings = self.parse(argument.as_ref(), language, &file)?.strings();
        let shift = |range: Range<usize>| range.start - prefix.len()..range.end - prefix.len();
        Ok(strings.into_iter().map(shift).collect())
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

/// Reads a whole file into `buffer`, from the start of a cache line. glibc begins a large allocation 16
/// bytes into a page, and on AMD's Zen 3 the kernel copies to such an address ten times more slowly.
fn read_aligned(file: File, buffer: &mut Vec<u8>) -> bx_plugin_kit::Result<&[u8]> {
    let start = buffer.as_ptr().align_offset(CACHE_LINE);
    buffer.resize(start, 0);
    if file.take(MAX_FILE_BYTES + 1).read_to_end(buffer)? as u64 > MAX_FILE_BYTES {
        return Err(ErrorKind::TooLarge.into());
    }
    Ok(&buffer[start..])
}
