use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};

use bx_documents::Format;
use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{BINARY_PROBE_BYTES, Encoding, Page, RootPath, given};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::grep::{Layout, Options, Printer, Query};
use crate::lines::{one_line, with_notes};
use crate::read::document;
use crate::structural_search::{self, Request};
use crate::syntax::search::Search;
use crate::{glob, hints};

const MAX_CONTEXT_LINES: usize = 50;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    query: String,
    /// A folder or a file
    path: Option<String>,
    /// e.g. *.rs; a leading ! excludes
    glob: Option<String>,
    /// Globs
    exclude: Option<Vec<String>>,
    /// Regex
    exclude_lines: Option<String>,
    literal: Option<bool>,
    /// Query is an ast-grep pattern
    structural: Option<bool>,
    /// For `structural`
    language: Option<String>,
    ignore_case: Option<bool>,
    context_lines: Option<usize>,
    before_lines: Option<usize>,
    after_lines: Option<usize>,
    output_mode: Option<Mode>,
    include_ignored: Option<bool>,
    offset: Option<usize>,
    limit: Option<usize>,
    max_matches_per_file: Option<usize>,
    encoding: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Content,
    Grouped,
    Files,
    Count,
}

/// Searches file contents with a ripgrep regex, giving `path:line:text`; `grouped` names each file once. Honours .gitignore.
#[tool(read_only)]
pub fn grep_search(#[args] arguments: Arguments, context: &Context) -> Result<String> {
    let mode = arguments.output_mode.unwrap_or(Mode::Content);
    let layout = arguments.layout()?;
    let encoding = crate::encoding(arguments.encoding.as_deref(), context)?;
    let root = crate::read::root(context)?;
    let glob = given(arguments.glob.as_deref());
    let start = glob::start(arguments.path.as_deref(), glob, &root)?;
    let is_one_file = !start
        .metadata()
        .map_err(|error| hints::explain(error, &start))?
        .is_dir();
    let pdf_note = if is_one_file {
        check_searchable(&start, encoding)?
    } else {
        None
    };

    let walk = (start.walk())
        .include_ignored(arguments.include_ignored == Some(true))
        .cancel_when(|| context.is_cancelled());
    let walk = glob::narrow(walk, glob, &root, &start)?;
    let walk = glob::exclude(walk, arguments.exclude.as_deref(), &root, &start)?;
    let options = Options {
        literal: arguments.literal == Some(true),
        ignore_case: arguments.ignore_case == Some(true),
        exclude_lines: given(arguments.exclude_lines.as_deref()),
        max_per_file: arguments.max_matches_per_file.filter(|&max| max > 0),
        encoding,
    };
    let mut page = Page::new(arguments.offset, arguments.limit.filter(|&limit| limit > 0));
    if arguments.structural == Some(true) {
        if options.exclude_lines.is_some() || options.max_per_file.is_some() {
            bail!("`exclude_lines` and `max_matches_per_file` do not go with `structural`");
        }
        let search = Search::read_only(arguments.encoding.as_deref(), context)?;
        let request = Request {
            pattern: &arguments.query,
            language: arguments.language.as_deref(),
            mode,
            layout,
            page,
        };
        return structural_search::search(&search, walk, request);
    }
    let query = Query::new(&arguments.query, &options)?;
    // The walk only counts, so memory does not grow with the matches. The few files whose lines
    // are on the page are then searched again.
    let any_searched = AtomicBool::new(false);
    let walked = walk.run(
        || query.counter(mode == Mode::Files),
        |counter, entry| {
            if !any_searched.load(Ordering::Relaxed) {
                any_searched.store(true, Ordering::Relaxed);
            }
            let count = counter.count(entry.open()?, context)?;
            Ok(count.filter(|&count| count > 0))
        },
    )?;

    let files = walked
        .found
        .iter()
        .map(|(path, count)| (one_line(path), count));
    let total = walked.found.iter().map(|(_, count)| count).sum();
    let (text, note) = match mode {
        _ if glob.is_some() && !any_searched.load(Ordering::Relaxed) => {
            let hint = "[no file matches `glob`; write it like *.{c,h} or src/**]";
            (page.finish(0, "matches"), Some(hint.into()))
        }
        _ if !any_searched.load(Ordering::Relaxed) => (page.finish(0, "matches"), None),
        _ if total == 0 => {
            let may_be_encoding = !arguments.query.is_ascii() && encoding == Encoding::default();
            let hint = "[files that are not UTF-8 need `encoding` to match this query]";
            (
                page.finish(0, "matches"),
                may_be_encoding.then(|| hint.into()),
            )
        }
        Mode::Files => {
            page.fill(files.map(|(path, _)| path));
            (page.finish(walked.found.len(), "files"), None)
        }
        Mode::Count => {
            page.fill(files.map(|(path, count)| format!("{path}:{count}")));
            let note = (walked.found.len() > 1).then(|| format!("[{total} matching lines in all]"));
            (page.finish(walked.found.len(), "files"), note)
        }
        Mode::Content | Mode::Grouped => {
            let mut printer = Printer::new(&query, layout, &mut page);
            printer.print(&root, &walked.found, context)?;
            let note = printer.note();
            (page.finish(total, "matches"), note)
        }
    };
    let ignored = hints::ignored(walked.ignored_files + walked.ignored_folders);
    let ignored = ignored.filter(|_| !any_searched.into_inner());
    Ok(with_notes(text, [note, pdf_note, ignored, walked.note()]))
}

/// Fails if the one file that a call names is binary. A PDF can pass for text although its words
/// are encoded, so for such a file this returns a note.
fn check_searchable(path: &RootPath, encoding: Encoding) -> Result<Option<String>> {
    const READ_PDF: &str = "a PDF, whose text cannot be searched; use read_file with `pages`";
    let mut start = Vec::new();
    path.open()?
        .take(BINARY_PROBE_BYTES as u64)
        .read_to_end(&mut start)?;
    match (encoding.is_binary(&start), Format::of(&start)) {
        (true, Some(Format::Pdf)) => bail!("{path}: is binary: {READ_PDF}"),
        (true, _) => Err(document::binary_error(
            path,
            &start,
            "Only text is searched",
        )),
        (false, Some(Format::Pdf)) => Ok(Some(format!("[{path} is {READ_PDF}]"))),
        (false, _) => Ok(None),
    }
}

impl Arguments {
    fn layout(&self) -> Result<Layout> {
        // Some clients fill every optional number with 0.
        let lines = |own: Option<usize>| {
            own.filter(|&lines| lines > 0)
                .or(self.context_lines)
                .unwrap_or(0)
        };
        let (before, after) = (lines(self.before_lines), lines(self.after_lines));
        if before.max(after) > MAX_CONTEXT_LINES {
            bail!(
                "`context_lines` may be at most {MAX_CONTEXT_LINES}, as may the lines before and after; use read_file to see more"
            );
        }
        Ok(Layout {
            before,
            after,
            is_grouped: self.output_mode == Some(Mode::Grouped),
        })
    }
}
