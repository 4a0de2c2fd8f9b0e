//! The kit's error type. Its messages are written for the model that made the call. Most are shown
//! after a path, as in `a.txt: is read-only; make it writable first`.

use std::{fmt, io};

/// The result of the kit's file and text functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and with which path.
#[derive(Debug)]
pub struct Error {
    path: Option<String>,
    kind: ErrorKind,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The path, or a link on the way, leads out of the root, which is named.
    #[error("leads outside the work dir; use a path inside {0}")]
    Outside(String),
    /// A URL or a path with a drive letter was passed as a path.
    #[error("is a URL or a Windows path; use a path relative to the work dir")]
    ForeignPath,
    /// The change would touch `.git`, a protected path or the root itself.
    #[error("is protected: file tools never change {0}")]
    Protected(&'static str),
    /// The file may hold the server's secrets or keys. See [`RootPath::is_private`](crate::RootPath::is_private).
    #[error("is private: file tools never read the server's secrets or keys")]
    Private,
    /// Nothing is at the path.
    #[error("no such file or folder")]
    NotFound,
    /// Something is already at the path.
    #[error("already exists")]
    Exists,
    /// A file was expected.
    #[error("is a folder; name a file")]
    IsFolder,
    /// The path is a FIFO, a socket, a device or a link that was not followed.
    #[error("is not a regular file (a FIFO, socket, device or link); name a regular file")]
    NotRegular,
    /// The file's mode does not let this user write it.
    #[error("is read-only; make it writable first")]
    ReadOnly,
    /// The file is larger than [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    #[error("is larger than {} MiB, the limit for loading a whole file", crate::MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// The content is [binary](crate::is_binary).
    #[error("is binary (it holds NUL bytes)")]
    Binary,
    /// The content is not valid in the encoding.
    #[error(
        "line {line} is not valid {encoding}; pass the file's `encoding`, such as gbk, shift_jis or windows-1252"
    )]
    Undecodable {
        /// The encoding that was tried.
        encoding: &'static str,
        /// The first line that does not decode.
        line: u64,
    },
    /// The encoding has no bytes for a character.
    #[error("{character:?} cannot be written in {encoding}; use another character or an escape")]
    Unencodable {
        /// The file's encoding.
        encoding: &'static str,
        /// The first such character.
        character: char,
    },
    /// The file uses a byte sequence that the encoder would not write for the same character.
    #[error(
        "rewriting it as {0} would change bytes outside the edit; check `encoding`, or convert the file to UTF-8 first"
    )]
    Irreversible(&'static str),
    /// No encoding has this label.
    #[error(
        "unknown encoding {0:?}; use a label such as utf-8, utf-16le, gbk, gb18030, big5, shift_jis, euc-kr or windows-1252"
    )]
    UnknownEncoding(String),
    /// The call was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// Any other I/O error.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// Names the path that the error is about, unless it already names one.
    #[must_use]
    pub fn at(mut self, path: impl fmt::Display) -> Self {
        self.path
            .get_or_insert_with(|| crate::clip(&path.to_string(), 500).into_owned());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{path}: {}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { path: None, kind }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from(match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            io::ErrorKind::IsADirectory => ErrorKind::IsFolder,
            _ => ErrorKind::Io(error),
        })
    }
}

/// Adds a path to the error of a result, as [`Error::at`] does.
pub(crate) trait At<T> {
    fn at(self, path: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, path: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().at(path))
    }
}
