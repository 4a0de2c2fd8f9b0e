use bx_documents::Format;
use bx_plugin::{Context, Output, Result, bail, tool};
use bx_plugin_kit::{RootPath, clip};

use crate::read::turns::{LARGE_TEXT_BYTES, LARGE_TEXTS};
use crate::read::{self, Opened, Request, Start, document};

const MAX_PATHS: usize = 100;

/// Room for a file's header and its closing note.
const FRAME_BYTES: usize = 100;

/// Reads several text files. One that fails does not fail the others.
#[tool(read_only)]
pub fn read_multiple_files(
    paths: Vec<String>,
    /// Lines per file
    limit: Option<u64>,
    encoding: Option<String>,
    context: &Context,
) -> Result<Output> {
    if !(1..=MAX_PATHS).contains(&paths.len()) {
        bail!(
            "`paths` must name 1 to {MAX_PATHS} files, not {}",
            paths.len()
        );
    }
    let limit = limit.filter(|&lines| lines > 0);
    let encoding = crate::encoding(encoding.as_deref(), context)?;
    let root = read::root(context)?;
    let sized = |(index, path): (usize, &String)| {
        let path = root.resolve(path);
        let metadata = path.as_ref().ok().and_then(|path| path.metadata().ok());
        (metadata.map(|metadata| metadata.len()), index, path)
    };
    let mut files: Vec<_> = paths.iter().enumerate().map(sized).collect();
    // Smallest first, so that what they leave of the budget goes to the larger ones.
    files.sort_by_key(|(size, ..)| *size);
    let sizes = files.iter().filter_map(|(size, ..)| *size);
    let total_size = sizes.fold(0, u64::saturating_add);
    if total_size > LARGE_TEXT_BYTES {
        LARGE_TEXTS.take_until_sent(context)?;
    }

    let mut sections = vec![String::new(); paths.len()];
    let (mut room, mut any_read) = (read::budget(limit), false);
    for (done, (_, index, path)) in files.into_iter().enumerate() {
        context.check_cancelled()?;
        let name = clip(&paths[index], 500);
        let request = Request {
            start: Start::At { line: 1, column: 1 },
            limit,
            budget: (room / (paths.len() - done)).saturating_sub(name.len() + FRAME_BYTES),
            encoding,
        };
        let body = path
            .map_err(Into::into)
            .and_then(|path| text_of(&path, &request, context));
        any_read |= body.is_ok();
        let body = body.unwrap_or_else(|error| format!("[error: {}]", error.message()));
        sections[index] = format!("==> {name} <==\n{body}");
        room = room.saturating_sub(sections[index].len() + 1);
    }
    let output = Output::text(sections.join("\n"));
    Ok(if any_read { output } else { output.failed() })
}

fn text_of(path: &RootPath, request: &Request, context: &Context) -> Result<String> {
    let file = Opened::new(path)?;
    match file.format() {
        Some(Format::Image(_)) => bail!("{path} is an image; view it with read_file"),
        Some(Format::Pdf) => document::pdf(path, None, request.budget, context),
        None => file.into_lines(request, context),
    }
}
