use bx_documents::Format;
use bx_plugin::{Context, Output, Result, bail, tool};
use bx_plugin_kit::given;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::read::turns::{LARGE_TEXT_BYTES, LARGE_TEXTS};
use crate::read::{self, Opened, Request, Start, document};

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<u64>,
    /// Number of lines
    limit: Option<u64>,
    /// The last N lines
    tail: Option<u64>,
    /// Continues a cut line
    column: Option<u64>,
    /// Of a PDF, e.g. 1-5
    pages: Option<String>,
    /// Of a notebook: all, 1-5; one cell shows its full output
    cells: Option<String>,
    /// If not UTF-8, e.g. gbk
    encoding: Option<String>,
}

/// Reads text as `number<TAB>line`, an image, a PDF or a notebook.
#[tool(read_only)]
pub fn read_file(#[args] arguments: Arguments, context: &Context) -> Result<Output> {
    // Some clients fill every optional number with 0.
    let [offset, limit, tail, column] = [
        arguments.offset,
        arguments.limit,
        arguments.tail,
        arguments.column,
    ]
    .map(|number| number.filter(|&number| number > 0));
    let start = match (tail, offset) {
        (Some(_), Some(2..)) => bail!("pass either `tail` or `offset`, not both"),
        (Some(lines), _) => Start::Tail(lines),
        (None, line) => Start::At {
            line: line.unwrap_or(1),
            column: column.unwrap_or(1),
        },
    };
    let request = Request {
        start,
        limit,
        budget: read::budget(limit.or(tail)),
        encoding: crate::encoding(arguments.encoding.as_deref(), context)?,
    };
    let root = read::root(context)?;
    let path = root.resolve(&arguments.path)?;
    let file = Opened::new(&path)?;
    let [pages, cells] = [&arguments.pages, &arguments.cells]
        .map(|typed| given(typed.as_deref()).filter(|&typed| typed != "0"));
    let is_from_top = start == Start::At { line: 1, column: 1 };
    match (file.format(), pages, cells) {
        (Some(Format::Image(format)), ..) => document::image(&path, format, pages, context),
        (Some(Format::Pdf), ..) if pages.is_some() || is_from_top => {
            document::pdf(&path, pages, request.budget, context).map(Output::text)
        }
        (None, _, Some(cells)) => document::cells(&path, cells, request.budget, context),
        (None, Some(_), _) => {
            bail!("`pages` is for a PDF, which {path} is not; use `offset` and `limit`")
        }
        _ => {
            if file.size() > LARGE_TEXT_BYTES {
                LARGE_TEXTS.take_until_sent(context)?;
            }
            file.into_lines(&request, context).map(Output::text)
        }
    }
}
