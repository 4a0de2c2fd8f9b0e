//! The background server: accepts relays, and serves each as a stdio client.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;
use std::{fs, io, process};

use anyhow::{Context, Result};
use bx_core::Session;
use bx_os::background::ProgramId;
use bx_os::socket_folder::SocketFolder;
use bx_protocol::Options;
use futures::future::{BoxFuture, pending};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use super::greeting::{ClientWorkDir, Hello, Peer, Status, VERSION, Welcome};
use super::launch::{log_name, old_log_name, socket_name};
use crate::stdio;
use crate::stdio::streams::{Input, Output};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a failed `accept`, which would otherwise fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const BACKLOG: i32 = 1024;
/// A log of this size takes the place of the one before it. Its folder is usually in memory.
const MAX_LOG: u64 = 2 << 20;
const LOG_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Readies a relay's session, or says why it cannot be served.
type Opening = BoxFuture<'static, Result<(Session, Options), String>>;

/// Serves the listener on stdin, which a relay has bound at `socket`, until `stop` resolves or no
/// relay has been connected for `idle_timeout`.
pub async fn serve(
    socket: &Path,
    idle_timeout: Duration,
    open: impl Fn(ClientWorkDir) -> Opening,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let listener = take_listener().context("stdin is not a socket from a relay")?;
    let files = Files::open(socket).with_context(|| format!("cannot use {}", socket.display()))?;
    tracing::info!(
        "serving relays on {}, as process {}",
        socket.display(),
        process::id()
    );
    let (mut greetings, mut relays) = (JoinSet::<Greeted>::new(), JoinSet::new());
    let mut work_dirs = HashMap::new();
    let mut idle = pin!(sleep(HELLO_TIMEOUT));
    let (mut stop, mut log_check) = (pin!(stop), interval(LOG_CHECK_INTERVAL));
    loop {
        tokio::select! {
            biased;
            () = &mut stop => break,
            Some(ended) = relays.join_next_with_id() => {
                let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                let work_dir: PathBuf = work_dirs.remove(&id).unwrap_or_default();
                tracing::info!("a relay in {} has left", work_dir.display());
                // No relay will look for the server of a program that has been replaced.
                let program = bx_os::installed_program();
                let is_installed = program.is_ok_and(|it| ProgramId::of(&it) == ProgramId::own());
                idle.set(sleep(if is_installed { idle_timeout } else { Duration::ZERO }));
            }
            Some(Ok(greeted)) = greetings.join_next() => match greeted {
                Ok(Some((peer, Some(client_dir)))) => {
                    let ClientWorkDir { work_dir, .. } = &client_dir;
                    tracing::info!("a relay in {} has connected", work_dir.display());
                    let status = files.status(work_dirs.values().chain([work_dir]));
                    let work_dir = work_dir.clone();
                    let task = relays.spawn(serve_relay(peer, status, open(client_dir)));
                    work_dirs.insert(task.id(), work_dir);
                }
                Ok(Some((peer, None))) => {
                    greetings.spawn(answer(peer, Welcome::Serving(files.status(work_dirs.values()))));
                }
                Ok(None) => {}
                Err(error) => tracing::warn!("a connection is refused: {error}"),
            },
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(greetings.spawn(read_hello(stream))),
                Err(error) => {
                    tracing::warn!("cannot accept a relay: {error}");
                    sleep(ACCEPT_BACKOFF).await;
                }
            },
            _ = log_check.tick() => drop(files.rotate_log()),
            () = &mut idle, if relays.is_empty() => break,
        }
    }
    // While this listens no relay replaces the socket, so the order matters.
    files.remove_socket();
    drop(listener);
    tracing::info!("stopping");
    Ok(())
}

fn take_listener() -> io::Result<UnixListener> {
    let listener = io::stdin().as_fd().try_clone_to_owned()?;
    // Listening again makes this process, and not the relay, the peer that the kernel reports.
    rustix::net::listen(&listener, BACKLOG)?;
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    let listener = std::os::unix::net::UnixListener::from(listener);
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// A peer, and where its client works if it is a relay. `None` if there is nothing more to do for it.
type Greeted = io::Result<Option<(Peer, Option<ClientWorkDir>)>>;

async fn read_hello(stream: UnixStream) -> Greeted {
    let mut peer = Peer::check(stream)?;
    match timeout(HELLO_TIMEOUT, peer.receive::<Hello>()).await? {
        Ok(hello) if hello.version == VERSION => Ok(Some((peer, hello.client_dir))),
        Ok(Hello { version, .. }) => {
            let cause =
                format!("the shared server speaks version {VERSION}, and this relay {version}");
            answer(peer, Welcome::Refused(cause)).await
        }
        // A relay that removes old files only checks that someone listens.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(error) => Err(error),
    }
}

async fn answer(mut peer: Peer, welcome: Welcome) -> Greeted {
    timeout(HELLO_TIMEOUT, peer.send(&welcome)).await??;
    Ok(None)
}

async fn serve_relay(mut peer: Peer, status: Status, opening: Opening) {
    let serve = async {
        let (session, options) = match opening.await {
            Ok(opened) => opened,
            Err(cause) => return peer.send(&Welcome::Refused(cause)).await,
        };
        peer.send(&Welcome::Serving(status)).await?;
        let socket = peer.output.as_ref().as_fd().try_clone_to_owned()?;
        let streams: (Input, Output) = (Box::new(peer.input), Box::new(peer.output));
        tokio::select! {
            served = stdio::serve_streams(streams, session, options, pending()) => served,
            closed = hang_up(socket) => closed,
        }
    };
    if let Err(error) = serve.await {
        tracing::info!("a relay's connection has failed: {error}");
    }
}

/// Returns when the relay has gone. One that has only ended its input still waits for its answers.
async fn hang_up(socket: OwnedFd) -> io::Result<()> {
    let socket = UnixStream::from_std(socket.into())?;
    while !socket.ready(Interest::WRITABLE).await?.is_write_closed() {
        // This clears the readiness, so that the next wait lasts until the socket's state changes.
        let would_block = || Err::<(), _>(io::ErrorKind::WouldBlock.into());
        let _ = socket.try_io(Interest::WRITABLE, would_block);
    }
    Ok(())
}

/// The server's socket and log.
struct Files {
    folder: SocketFolder,
    name: String,
    socket_inode: u64,
}

impl Files {
    fn open(socket: &Path) -> Result<Self> {
        let folder = SocketFolder::open(socket.parent().context("it has no folder")?)?;
        let name = socket.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self {
            socket_inode: folder.metadata(&socket_name(&name))?.ino(),
            name: name.into_owned(),
            folder,
        })
    }

    fn status<'a>(&self, work_dirs: impl Iterator<Item = &'a PathBuf> + Clone) -> Status {
        let log = self.folder.display_path(&log_name(&self.name));
        Status {
            pid: process::id(),
            relays: work_dirs.clone().count(),
            work_dirs: work_dirs.cloned().collect(),
            // JSON cannot hold a path that is not UTF-8.
            log: log.to_string_lossy().into_owned().into(),
        }
    }

    fn rotate_log(&self) -> io::Result<()> {
        if (rustix::fs::fstat(io::stderr())?.st_size as u64) < MAX_LOG {
            return Ok(());
        }
        let (log, old) = (log_name(&self.name), old_log_name(&self.name));
        let _ = fs::rename(self.folder.entry(&log), self.folder.entry(&old));
        // If the folder is gone, nobody can read the log any more.
        match self.folder.append_to(&log) {
            Ok(log) => Ok(rustix::stdio::dup2_stderr(log)?),
            Err(_) => Ok(rustix::fs::ftruncate(io::stderr(), 0)?),
        }
    }

    /// If the user has deleted the socket, the name may be another server's by now.
    fn remove_socket(&self) {
        let socket = socket_name(&self.name);
        if (self.folder.metadata(&socket)).is_ok_and(|it| it.ino() == self.socket_inode) {
            let _ = fs::remove_file(self.folder.entry(&socket));
        }
    }
}
