mod address;
mod code;
mod download;
mod guard;
mod inline;
mod markdown;
mod proxy;
mod refresh;
mod survey;
mod table;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{ErrorKind, given};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use self::address::AllowedHost;
use self::download::{Client, Content, Download};
pub use self::proxy::ProxySetting;
use self::refresh::Refresh;
use crate::page;
use crate::settings::Settings;

const MAX_LENGTH: usize = 1_000_000;
const ERROR_EXCERPT_CHARS: usize = 1000;
/// Room for the Markdown converter to recurse as deep as a page may nest.
const STACK_BYTES: usize = survey::MAX_DEPTH * 64 * 1024;
const CANCEL_POLL: Duration = Duration::from_millis(50);
/// Time to convert what arrived before the download's time limit.
const CONVERSION_TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    url: String,
    /// Characters to return. Default: as many as fit 32 KiB.
    #[schemars(range(min = 1, max = MAX_LENGTH))]
    max_length: Option<usize>,
    /// The character to start from, to continue a page that was cut.
    start_index: Option<usize>,
    /// Return HTML as it is, not as Markdown.
    raw: Option<bool>,
    /// Overrides the declared charset, e.g. "gbk".
    encoding: Option<String>,
}

/// Fetches a public HTTP(S) URL: HTML as Markdown, JSON and other text as they are. Runs no scripts.
#[tool(read_only, open_world)]
pub fn fetch_url(#[args] args: Args, context: &Context) -> Result<String> {
    let settings: Settings = context.settings()?;
    // A blocked socket cannot see a cancellation, so the work has a thread that can be left to
    // run into its time limit.
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || sender.send(fetch(&args, settings)).is_ok())?;
    loop {
        context.check_cancelled()?;
        match receiver.recv_timeout(CANCEL_POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            result => {
                return result
                    .map_err(|_| "The page could not be converted. Pass raw=true to read it.")?;
            }
        }
    }
}

fn fetch(args: &Args, settings: Settings) -> Result<String> {
    let mut url = Url::parse(&args.url).map_err(|error| {
        format!("`url` is not valid: {error}. Write it like https://example.com/page.")
    })?;
    url.set_fragment(None);
    let encoding = given(args.encoding.as_deref())
        .map(encoding_named)
        .transpose()?;
    let mut client = Client::new(settings);
    let mut next = url.clone();
    let (download, text, notes) = loop {
        let mut download = client.get(next)?;
        let mut notes = Vec::new();
        if download.url != url {
            notes.push(format!(
                "Redirected to {}",
                page::excerpt(download.url.as_str(), 500)
            ));
        }
        let raw = args.raw.unwrap_or(false);
        let read = read_text(&mut download, encoding, raw, &mut notes);
        if let Ok((text, Some(refresh))) = &read {
            if download.status.is_success() && refresh.is_redirect(text) {
                next = refresh.url.clone();
                continue;
            }
            notes.push(format!(
                "A browser would go on to {}",
                page::excerpt(refresh.url.as_str(), 500)
            ));
        }
        break (download, read.map(|(text, _)| text), notes);
    };
    let notes: String = notes.iter().map(|note| format!("[{note}]\n")).collect();
    if !download.status.is_success() {
        let body = page::excerpt(&text.unwrap_or_default(), ERROR_EXCERPT_CHARS);
        bail!("HTTP {}\n{notes}{body}", download.status);
    }
    let text = text?;
    if text.trim().is_empty() {
        return Ok(format!(
            "{notes}[HTTP {}, with no text. If scripts build the page, raw=true shows them.]",
            download.status
        ));
    }
    let length = args.max_length.map(|length| length.clamp(1, MAX_LENGTH));
    Ok(notes + &page::characters(&text, "start_index", args.start_index.unwrap_or(0), length)?)
}

fn encoding_named(label: &str) -> Result<&'static Encoding, ErrorKind> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| ErrorKind::UnknownEncoding(page::excerpt(label, 40)))
}

/// The body as text, and a converted page's refresh.
fn read_text(
    download: &mut Download,
    encoding: Option<&'static Encoding>,
    raw: bool,
    notes: &mut Vec<String>,
) -> Result<(String, Option<Refresh>)> {
    let media_type = download.media_type.clone();
    let size = download
        .declared_bytes()
        .map(|bytes| format!(", {bytes} bytes"))
        .unwrap_or_default();
    let binary = || {
        let name = media_type
            .as_ref()
            .map_or("no declared type", Mime::essence_str);
        format!(
            "The content is binary ({name}{size}), so it is not shown. Download it with a shell command."
        )
    };
    if media_type.as_ref().is_some_and(is_binary) {
        return Err(binary().into());
    }
    let Content { bytes, cut } = download.content()?;
    let is_html = match &media_type {
        Some(media_type) => matches!(media_type.subtype().as_str(), "html" | "xhtml"),
        None => starts_like_html(&bytes),
    };
    let encoding = encoding
        .or_else(|| {
            Encoding::for_label_no_replacement(
                media_type
                    .as_ref()?
                    .get_param(mime::CHARSET)?
                    .as_str()
                    .as_bytes(),
            )
        })
        .or_else(|| {
            if is_html {
                survey::declared_encoding(&bytes)
            } else {
                xml_encoding(&bytes)
            }
        })
        .unwrap_or(UTF_8);
    let (text, encoding, malformed) = encoding.decode(&bytes);
    let declared_text = media_type
        .as_ref()
        .is_some_and(|media_type| media_type.type_() == mime::TEXT);
    if text.contains('\0') && (malformed || !declared_text) {
        return Err(binary().into());
    }
    // A cut may fall inside the last character.
    if malformed && (cut.is_none() || text.trim_end_matches('\u{fffd}').contains('\u{fffd}')) {
        notes.push(format!(
            "Some bytes are not valid {}. Pass `encoding`, e.g. \"gbk\".",
            encoding.name()
        ));
    }
    notes.extend(cut.map(|reason| format!("Incomplete: {reason}.")));
    if is_html && !raw {
        return markdown::convert(&text, &download.url, Instant::now() + CONVERSION_TIME);
    }
    Ok((text.into_owned(), None))
}

/// Types that are never text, and so not worth downloading. Others are judged by their bytes.
fn is_binary(media_type: &Mime) -> bool {
    let family = matches!(
        media_type.type_().as_str(),
        "image" | "audio" | "video" | "font"
    );
    (family && media_type.suffix() != Some(mime::XML))
        || matches!(
            media_type.subtype().as_str(),
            "pdf" | "zip" | "gzip" | "x-tar" | "wasm"
        )
}

fn starts_like_html(bytes: &[u8]) -> bool {
    let start = bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii_start();
    ["<!doctype html", "<html"].iter().any(|tag| {
        start
            .get(..tag.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    })
}

/// The encoding in `<?xml version="1.0" encoding="gb2312"?>`, as feeds declare it.
fn xml_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes
        .strip_prefix(b"<?xml")?
        .split(|&byte| byte == b'>')
        .next()?;
    let (_, value) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    let label = value.split(['"', '\'']).nth(1)?;
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding)
}
