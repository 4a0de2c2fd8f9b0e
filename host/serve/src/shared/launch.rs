//! Finds the shared server for a relay's settings, and starts it if there is none.
//!
//! The socket's name is a hash of all that the server depends on, its program included. A relay
//! that finds no server takes the folder's lock, binds the socket itself, and hands it to the new
//! server as stdin. Other relays can connect from that moment, so nobody polls for readiness.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bx_os::background::{self, ProgramId};
use bx_os::socket_folder::SocketFolder;
use futures::future::join_all;
use sha2::{Digest, Sha256};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use super::greeting::{ClientWorkDir, Hello, Peer, Status, VERSION, Welcome};

/// How long a server may take to welcome a relay. It first loads the plugins of the relay's work dir.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);
/// A server can end just as a relay connects, and the relay then starts another.
const ATTEMPTS: usize = 3;
const LOCK_INTERVAL: Duration = Duration::from_millis(2);
/// How long the files of a server that has ended are kept.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// How much of a failed server's log goes into the error.
const LOG_TAIL: u64 = 1000;

pub struct Launcher {
    /// The folder of the sockets and logs.
    pub folder: PathBuf,
    /// Where bx-mcp is installed. An upgrade puts another file there.
    pub program: PathBuf,
    /// The arguments that start a server. The path of its socket is added as the last.
    pub arguments: Vec<String>,
    /// It is asked at each connection, since a new server reads its files anew too.
    pub settings: Box<dyn Fn() -> ServerSettings>,
    pub client_dir: ClientWorkDir,
}

pub struct ServerSettings {
    /// Relays share a server if they have the same program, arguments and key.
    pub key: String,
    /// All the variables of a server that this relay starts.
    pub environment: Vec<(OsString, OsString)>,
}

pub fn socket_name(name: &str) -> String {
    format!("{name}.sock")
}

pub fn log_name(name: &str) -> String {
    format!("{name}.log")
}

pub fn old_log_name(name: &str) -> String {
    format!("{name}.old")
}

impl Launcher {
    /// Connects to a server of the installed program. If an upgrade has left none that works, it
    /// falls back to the program that this relay runs.
    pub(super) async fn connect(&self) -> Result<(Peer, Status)> {
        match self.connect_to(&self.program).await {
            Err(error) if ProgramId::of(&self.program) != ProgramId::own() => {
                let shown = self.program.display();
                tracing::warn!(
                    "{shown} has changed and cannot serve, so the old one does: {error:#}"
                );
                self.connect_to(&bx_os::own_executable()?).await
            }
            outcome => outcome,
        }
    }

    async fn connect_to(&self, program: &Path) -> Result<(Peer, Status)> {
        let folder = SocketFolder::create(&self.folder);
        let folder = folder.with_context(|| format!("cannot use {}", self.folder.display()))?;
        let ServerSettings { key, environment } = (self.settings)();
        let name = self.server_name(program, &key);
        let socket = folder.display_path(&socket_name(&name));
        let unusable = || format!("cannot use the shared server at {}", socket.display());
        let attempts = async {
            for _ in 0..ATTEMPTS {
                let mut peer = self
                    .find_or_start(&folder, &name, program, &environment)
                    .await?;
                match greet(&mut peer, Some(self.client_dir.clone())).await {
                    Ok(welcome) => return Ok((peer, welcome)),
                    Err(error) => tracing::debug!("the shared server gave no welcome: {error}"),
                }
            }
            bail!(
                "it ended at once; its log says: {}",
                log_tail(&folder, &name)
            )
        };
        let answer = timeout(CONNECT_TIMEOUT, attempts).await.ok();
        let answer = answer.with_context(|| format!("it did not answer in {CONNECT_TIMEOUT:?}"));
        match answer.flatten().with_context(unusable)? {
            (peer, Welcome::Serving(status)) => Ok((peer, status)),
            (_, Welcome::Refused(cause)) => bail!(cause),
        }
    }

    fn server_name(&self, program: &Path, key: &str) -> String {
        let build = (&self.program, ProgramId::of(program), &self.arguments);
        let hash = Sha256::new()
            .chain_update(format!("{build:?} {}", background::namespace_id()))
            .chain_update(key)
            .finalize();
        hash[..12].iter().map(|it| format!("{it:02x}")).collect()
    }

    async fn find_or_start(
        &self,
        folder: &SocketFolder,
        name: &str,
        program: &Path,
        environment: &[(OsString, OsString)],
    ) -> Result<Peer> {
        let lock = loop {
            if let Some(peer) = find(folder, name).await? {
                return Ok(peer);
            }
            match folder.try_lock()? {
                Some(lock) => break lock,
                None => sleep(LOCK_INTERVAL).await,
            }
        };
        if let Some(peer) = find(folder, name).await? {
            return Ok(peer);
        }
        remove_old_files(folder).await;
        let listener = folder.bind(&socket_name(name))?;
        let peer = find(folder, name).await?.context("it was removed")?;
        drop(lock);
        let mut command = Command::new(program);
        command
            .arg0("bx-mcp")
            .args(&self.arguments)
            .arg(folder.display_path(&socket_name(name)))
            .env_clear()
            .envs(environment.iter().cloned())
            .current_dir("/")
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(folder.append_to(&log_name(name))?);
        background::spawn(command).with_context(|| format!("cannot run {}", program.display()))?;
        Ok(peer)
    }
}

/// `None` if there is no socket, or only one that a dead server has left.
async fn find(folder: &SocketFolder, name: &str) -> io::Result<Option<Peer>> {
    let socket = socket_name(name);
    let connect = async {
        folder.metadata(&socket)?;
        Peer::check(UnixStream::connect(folder.entry(&socket)).await?)
    };
    match connect.await {
        Ok(peer) => Ok(Some(peer)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
                Ok(None)
            }
            _ => Err(error),
        },
    }
}

async fn greet(peer: &mut Peer, client_dir: Option<ClientWorkDir>) -> io::Result<Welcome> {
    let version = VERSION;
    peer.send(&Hello {
        version,
        client_dir,
    })
    .await?;
    peer.receive().await
}

/// The names of the servers that have a file with this extension in the folder.
fn names(folder: &SocketFolder, extension: &str) -> Vec<String> {
    let entries = fs::read_dir(folder.entry(".")).into_iter().flatten();
    let name =
        |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(extension)?.into());
    entries.flatten().filter_map(name).collect()
}

/// Each upgrade and each change of settings gives a new name, so old files would pile up.
async fn remove_old_files(folder: &SocketFolder) {
    for name in names(folder, &log_name("")) {
        let written = folder
            .metadata(&log_name(&name))
            .and_then(|it| it.modified());
        let is_old = written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR));
        if is_old && matches!(find(folder, &name).await, Ok(None)) {
            for file in [socket_name, old_log_name, log_name].map(|file| file(&name)) {
                let _ = fs::remove_file(folder.entry(&file));
            }
        }
    }
}

fn log_tail(folder: &SocketFolder, name: &str) -> String {
    let read = || {
        let log = File::open(folder.entry(&log_name(name)))?;
        let mut tail = vec![0; LOG_TAIL as usize];
        let size = log.read_at(&mut tail, log.metadata()?.len().saturating_sub(LOG_TAIL))?;
        io::Result::Ok(String::from_utf8_lossy(&tail[..size]).into_owned())
    };
    let tail = read().unwrap_or_default();
    tail.lines().last().unwrap_or("nothing").to_owned()
}

/// Asks each server that has a socket in `folder` how it is.
pub async fn running_servers(folder: &Path) -> Vec<Status> {
    let Ok(folder) = SocketFolder::open(folder) else {
        return Vec::new();
    };
    let ask = async |name: String| {
        let mut peer = find(&folder, &name).await.ok()??;
        match timeout(STATUS_TIMEOUT, greet(&mut peer, None)).await {
            Ok(Ok(Welcome::Serving(status))) => Some(status),
            _ => None,
        }
    };
    let answers = join_all(names(&folder, &socket_name("")).into_iter().map(ask)).await;
    let mut servers = Vec::from_iter(answers.into_iter().flatten());
    servers.sort_by_key(|server| server.pid);
    servers
}
