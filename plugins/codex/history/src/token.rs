//! The text form of logs and manifests: lines of tokens, each followed by a space.
//!
//! In a token, `%`, space and newline are written `%25`, `%20` and `%0a`. A line ends with `.`, so
//! one that a full disk cut short is known for what it is.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::{Digest, State};

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        for &byte in text.as_ref() {
            match byte {
                b'%' | b' ' | b'\n' => _ = write!(self.0, "%{byte:02x}"),
                _ => self.0.push(byte),
            }
        }
        self.0.push(b' ');
        self
    }

    pub fn path(&mut self, path: &Path) -> &mut Self {
        self.text(path.as_os_str().as_encoded_bytes())
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        _ = write!(self.0, "{number} ");
        self
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        _ = write!(self.0, "{digest} ");
        self
    }

    pub fn state(&mut self, state: &State) -> &mut Self {
        match state {
            State::Absent => self.text("absent"),
            State::File { digest, size, mode } => {
                (self.text("file").number((*mode).into()).number(*size)).digest(*digest)
            }
            State::Link(target) => self.text("link").path(target),
            State::Folder { mode } => self.text("folder").number((*mode).into()),
            State::Opaque => self.text("opaque"),
            State::Ignored => self.text("ignored"),
        }
    }

    pub fn end_line(&mut self) {
        self.0.extend(b".\n");
    }
}

/// The rest of one line.
pub struct Reader<'b>(&'b [u8]);

/// The whole lines of `bytes`.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Reader<'_>> {
    (bytes.split_inclusive(|&byte| byte == b'\n'))
        .filter(|line| line.ends_with(b" .\n"))
        .map(|line| Reader(&line[..line.len() - 2]))
}

impl<'b> Reader<'b> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next token as it is written.
    pub fn word(&mut self) -> Option<&'b [u8]> {
        let (word, rest) = self.0.split_at(self.0.iter().position(|&it| it == b' ')?);
        self.0 = &rest[1..];
        Some(word)
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let mut parts = self.word()?.split(|&byte| byte == b'%');
        let mut bytes = parts.next()?.to_vec();
        for part in parts {
            let (hex, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?);
            bytes.extend(rest);
        }
        Some(bytes)
    }

    pub fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    pub fn path(&mut self) -> Option<PathBuf> {
        Some(OsString::from_vec(self.bytes()?).into())
    }

    pub fn number<N: std::str::FromStr>(&mut self) -> Option<N> {
        str::from_utf8(self.word()?).ok()?.parse().ok()
    }

    pub fn digest(&mut self) -> Option<Digest> {
        Digest::parse(self.word()?)
    }

    pub fn state(&mut self) -> Option<State> {
        Some(match self.word()? {
            b"absent" => State::Absent,
            b"file" => State::File {
                mode: self.number()?,
                size: self.number()?,
                digest: self.digest()?,
            },
            b"link" => State::Link(self.path()?),
            b"folder" => State::Folder {
                mode: self.number()?,
            },
            b"opaque" => State::Opaque,
            b"ignored" => State::Ignored,
            _ => return None,
        })
    }

    /// Reads items until the line ends.
    pub fn rest<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.is_empty()).then(|| item(self))).collect()
    }
}
