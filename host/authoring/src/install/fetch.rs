//! Gets what is to be installed into a private temp file, so that what is checked is what is used.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bx_client::{Url, http_client_builder, is_loopback};
use indicatif::{ProgressBar, ProgressStyle};
use percent_encoding::percent_decode_str;
use reqwest::header::TRANSFER_ENCODING;
use reqwest::{Response, StatusCode, Version};

use crate::contents::{MAX_BYTES, file_name};
use crate::pack::signature;

/// How long a server may send nothing.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Origin {
    File(PathBuf),
    Url(Url),
}

pub struct Download {
    file: File,
    pub name: String,
    /// Why it may differ from what its author published, unless a hash or a signature says otherwise.
    pub doubt: Option<&'static str>,
}

impl Origin {
    pub fn parse(typed: &str) -> Result<Self> {
        if !typed.contains("://") {
            return Ok(Self::File(
                path::absolute(typed).context("name a file or a URL")?,
            ));
        }
        let url = Url::parse(typed).context("its URL is invalid")?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Url(url)),
            "file" if let Ok(path) = url.to_file_path() => Ok(Self::File(path)),
            _ => bail!("a URL must begin with https:// or http://"),
        }
    }

    /// It leaves out a URL's password and query, which may be secrets.
    pub fn shown(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Url(url) => url.origin().ascii_serialization() + url.path(),
        }
    }

    pub async fn download(&self) -> Result<Download> {
        let mut file = tempfile::tempfile().context("cannot make a temp file")?;
        let (name, doubt) = match self {
            Self::File(path) => {
                let metadata = path.metadata().context("it cannot be read")?;
                ensure!(
                    !metadata.is_dir(),
                    "it is a folder; `bx-mcp plugin pack` makes a file of one"
                );
                ensure!(metadata.is_file(), "it is not a regular file");
                check_size(metadata.len())?;
                let source = File::open(path).context("it cannot be read")?;
                io::copy(&mut source.take(MAX_BYTES), &mut file).context("it cannot be copied")?;
                (file_name(path)?.to_owned(), None)
            }
            Self::Url(url) => {
                let response = get(url).await?;
                ensure!(
                    response.status().is_success(),
                    "the server answered {}",
                    response.status()
                );
                let doubt = doubt_about(url, &response);
                save(response, &mut file).await?;
                let name = percent_decode_str(url.path().rsplit('/').next().unwrap_or_default());
                (name.decode_utf8_lossy().into_owned(), doubt)
            }
        };
        Ok(Download { file, name, doubt })
    }

    /// The text of the signature that lies beside it.
    pub async fn signature(&self) -> Result<String> {
        let unsigned = format!(
            "it has no signature: there is no {}{}",
            self.shown(),
            signature::SUFFIX
        );
        match self {
            Self::File(path) => {
                let path = path.with_added_extension(&signature::SUFFIX[1..]);
                ensure!(path.is_file(), unsigned);
                signature::read_text(&path)
            }
            Self::Url(url) => {
                let mut url = url.clone();
                url.set_path(&format!("{}{}", url.path(), signature::SUFFIX));
                let mut response = get(&url).await.context("its signature cannot be fetched")?;
                let (status, mut text) = (response.status(), Vec::new());
                ensure!(status != StatusCode::NOT_FOUND, unsigned);
                ensure!(
                    status.is_success(),
                    "the server answered {status} for its signature"
                );
                while text.len() as u64 <= signature::MAX_BYTES
                    && let Some(chunk) = response
                        .chunk()
                        .await
                        .map_err(reqwest::Error::without_url)?
                {
                    text.extend(chunk);
                }
                Ok(String::from_utf8_lossy(&text).into_owned())
            }
        }
    }
}

impl Download {
    /// All readers share one position, so use them one after another.
    pub fn reader(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }
}

async fn get(url: &Url) -> Result<Response> {
    let builder = http_client_builder()
        .connect_timeout(PATIENCE)
        .read_timeout(PATIENCE);
    let builder = if is_loopback(url) {
        builder.no_proxy()
    } else {
        builder
    };
    let response = builder.build()?.get(url.clone()).send().await;
    (response.map_err(reqwest::Error::without_url)).context("it cannot be downloaded")
}

fn doubt_about(url: &Url, response: &Response) -> Option<&'static str> {
    let is_plain = |url: &Url| url.scheme() == "http" && !is_loopback(url);
    let marks_its_end = response.content_length().is_some()
        || response.headers().contains_key(TRANSFER_ENCODING)
        || response.version() > Version::HTTP_11;
    if is_plain(url) || is_plain(response.url()) {
        Some("it came over plain HTTP, where anyone on the way can change it")
    } else if !marks_its_end {
        Some("the server did not say how long it is, so it may be cut off")
    } else {
        None
    }
}

/// The bar is drawn only if stderr is a terminal.
async fn save(mut response: Response, file: &mut File) -> Result<()> {
    let length = response.content_length();
    check_size(length.unwrap_or_default())?;
    let (bar, template) = match length {
        Some(length) => (
            ProgressBar::new(length),
            "Downloading [{bar:30}] {bytes} of {total_bytes}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "Downloading {bytes}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?.progress_chars("=> "));
    loop {
        let chunk = response.chunk().await.map_err(reqwest::Error::without_url);
        let cut = || format!("its download was cut off after {} bytes", bar.position());
        let Some(chunk) = chunk.with_context(cut)? else {
            return Ok(());
        };
        bar.inc(chunk.len() as u64);
        check_size(bar.position())?;
        file.write_all(&chunk)
            .context("it cannot be saved to a temp file")?;
    }
}

fn check_size(size: u64) -> Result<()> {
    ensure!(
        size <= MAX_BYTES,
        "it is over the limit of {} GiB",
        MAX_BYTES >> 30
    );
    Ok(())
}
