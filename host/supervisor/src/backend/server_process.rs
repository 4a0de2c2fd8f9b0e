//! Runs another program, an MCP server on stdio, below a keeper and within its limits.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::folders::WorkerFolders;
use super::keeper::{Keeper, cause_of_exit};
use super::output::Output;
use crate::frame::{self, Kind};
use crate::sandbox::{OwnProgram, Sandbox};
use crate::worker::SERVER_FLAG;
use crate::{Confinement, ErrorKind, PluginError, Settings};

/// A command whose placeholders have been replaced.
#[derive(Clone)]
pub struct ServerCommand {
    /// A name to look up in `PATH`, or a path from `cwd`.
    pub program: String,
    pub args: Vec<String>,
    /// These are set whatever the limit `env` says. Only the server's own process gets them.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// Its script and other files, which it may read whatever the limit `reads` says.
    pub own_files: Vec<PathBuf>,
}

/// Dropping it ends the server and all that it started. Drop its stdin too, so that it can exit by itself.
pub struct ServerProcess {
    sandbox: Arc<Sandbox>,
    folders: WorkerFolders,
    output: Output,
    ending: watch::Receiver<Option<PluginError>>,
    socket: UnixStream,
}

impl ServerProcess {
    /// Returns the process, its stdin and its stdout.
    pub async fn spawn(
        settings: &Arc<Settings>,
        plugin: &str,
        command: ServerCommand,
    ) -> Result<(Self, pipe::Sender, pipe::Receiver), PluginError> {
        let cannot_start = |error| ErrorKind::System.because(format!("it cannot start: {error}"));
        let cwd = &command.cwd;
        if !cwd.is_dir() {
            return Err(format!("it runs in {}, which is not a folder", cwd.display()).into());
        }
        let mut own_program = OwnProgram {
            files: command.own_files,
            variables: command.env,
            ..OwnProgram::default()
        };
        let program = own_program.find(command.program.as_ref(), cwd)?;
        own_program.command = Some(program.clone());
        own_program.note_arguments(&command.args, cwd, &settings.work_dir);
        let sandbox = Sandbox::new(settings, plugin, own_program).for_server();

        let start = || -> io::Result<_> {
            let (their_stdin, stdin) = io::pipe()?;
            let (file, kind) = (OwnedFd::from(their_stdin).into(), SERVER_FLAG.as_ref());
            let (keeper, socket, stdout) = Keeper::spawn(&sandbox, file, Some(kind), cwd)?;
            let (output, (ended, ending)) = (keeper.output.clone(), watch::channel(None));
            tokio::spawn(report_end(keeper, sandbox.clone(), ended));
            socket.set_nonblocking(true)?;
            let process = Self {
                sandbox: sandbox.clone(),
                folders: WorkerFolders::default(),
                output,
                ending,
                socket: UnixStream::from_std(socket)?,
            };
            let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
            Ok((
                process,
                stdin,
                pipe::Receiver::from_owned_fd(stdout.into())?,
            ))
        };
        let (mut process, stdin, stdout) = start().map_err(cannot_start)?;
        process
            .confine_and_run(program.into(), command.args)
            .await?;
        let (mut pinned, renewable_temp_dir) = sandbox.folders();
        pinned.push(command.cwd);
        process.folders = WorkerFolders::new(pinned, renewable_temp_dir);
        Ok((process, stdin, stdout))
    }

    async fn confine_and_run(
        &mut self,
        program: OsString,
        args: Vec<String>,
    ) -> Result<(), PluginError> {
        let policy = self.sandbox.policy_of_settings(None)?;
        let command = serde_json::to_vec(&(program, args)).map_err(|it| it.to_string())?;
        let frames = [(Kind::Confine, policy), (Kind::Call, command)];
        let frames = frames.map(|(kind, json)| frame::encode(kind, 0, &json));
        // If the loader has ended, its report or its exit says why.
        let _ = self.socket.write_all(&frames.concat()).await;
        let Ok((header, report)) = frame::read_async(&mut self.socket).await else {
            return Err(self.ended().await);
        };
        if header.kind != Kind::Result {
            return Err(String::from_utf8_lossy(&report).into_owned().into());
        }
        self.sandbox.accept_report(&report)?;
        Ok(())
    }

    pub fn confinement(&self) -> Confinement {
        self.sandbox.confinement()
    }

    /// It is false once the server has ended, or a folder that it runs in or is confined to has been replaced.
    pub fn can_serve(&self) -> bool {
        self.ending.borrow().is_none() && self.folders.are_usable()
    }

    /// Waits for the server to end, and says why it did, with its last output.
    pub fn ended(&self) -> impl Future<Output = PluginError> + Send + use<> {
        let mut ending = self.ending.clone();
        async move {
            let cause = ending.wait_for(Option::is_some).await.ok();
            let cause = cause.and_then(|it| it.clone());
            cause.unwrap_or_else(|| "it was stopped".to_owned().into())
        }
    }

    /// The end of its stderr.
    pub fn last_output(&self) -> String {
        self.output.last_lines()
    }

    /// Adds to a result what its limits denied the server during a call that began at `start`.
    pub fn explain_result(&self, result: Vec<u8>, start: Instant) -> Vec<u8> {
        self.sandbox.explain_result(result, &[], start)
    }

    /// Does the same for the text of an error.
    pub fn explain(&self, cause: String, start: Instant) -> String {
        self.sandbox.explain(cause, start)
    }
}

async fn report_end(
    keeper: Keeper,
    sandbox: Arc<Sandbox>,
    ended: watch::Sender<Option<PluginError>>,
) {
    let (start, mut output) = (Instant::now(), keeper.output.clone());
    let mut error = cause_of_exit(keeper.finish().await);
    output.wait_for_end().await;
    let last_lines = output.last_lines();
    if !last_lines.is_empty() {
        error.cause = format!("{}. Its last output:\n{last_lines}", error.cause);
    }
    error.cause = sandbox.explain_exit(error.cause, start);
    ended.send_replace(Some(sandbox.memory_failure().unwrap_or(error)));
}
