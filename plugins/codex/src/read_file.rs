use bx_plugin::{Content, Context, Output, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::read::{self, Opened, Request, Start};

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
    /// If not UTF-8, e.g. gbk
    encoding: Option<String>,
}

/// Reads a text file as `number<TAB>line`, or an image.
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
    Ok(match file.image_type() {
        Some(mime_type) => Content::image(&file.into_image()?, mime_type).into(),
        None => Output::text(file.into_lines(&request, context)?),
    })
}
