//! The first line in each direction on the shared server's socket.
//!
//! After an upgrade, a relay of one release greets a server of another. So a field may be added
//! here, with a default, and none may change.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use bx_os::socket_folder::check_user;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub const VERSION: u32 = 1;
const MAX_LINE: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
pub struct Hello {
    pub version: u32,
    /// `None` asks only for the server's status.
    #[serde(rename = "workplace")]
    pub client_dir: Option<ClientWorkDir>,
}

/// Where a relay's client works.
#[derive(Clone, Deserialize, Serialize)]
pub struct ClientWorkDir {
    pub work_dir: PathBuf,
    /// Whether the client's first root takes the place of `work_dir`.
    pub follows_roots: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Welcome {
    Serving(Status),
    Refused(String),
}

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub pid: u32,
    pub relays: usize,
    /// The folders that those relays started in.
    pub work_dirs: BTreeSet<PathBuf>,
    pub log: PathBuf,
}

/// A connection to a process of this user.
pub struct Peer {
    pub input: BufReader<OwnedReadHalf>,
    pub output: OwnedWriteHalf,
}

impl Peer {
    /// Both ends check, before anything is read or sent.
    pub fn check(stream: UnixStream) -> io::Result<Self> {
        check_user(stream.peer_cred()?.uid())?;
        let (input, output) = stream.into_split();
        let input = BufReader::new(input);
        Ok(Self { input, output })
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.output.write_all(line.as_bytes()).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let (mut input, mut line) = ((&mut self.input).take(MAX_LINE), Vec::new());
        input.read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_version_1_are_read() {
        let hello = r#"{"version":1,"workplace":{"work_dir":"/a","follows_roots":true}}"#;
        let read: Hello = serde_json::from_str(hello).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), hello);
        for welcome in [
            r#"{"serving":{"pid":7,"relays":1,"work_dirs":["/a"],"log":"/b"}}"#,
            r#"{"refused":"why"}"#,
        ] {
            let read: Welcome = serde_json::from_str(welcome).unwrap();
            assert_eq!(serde_json::to_string(&read).unwrap(), welcome);
        }
    }
}
