//! A running server, and what `/proc` says of it and its descendants.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// Dropping it ends the server.
pub struct Server {
    child: Child,
    log: PathBuf,
}

/// Sums over a server and its descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub processes: u64,
    pub threads: u64,
    pub descriptors: u64,
    /// A page that several processes share is split among them (PSS).
    pub proportional_kib: u64,
    /// The most that each process ever held, with shared pages counted in full.
    pub peak_kib: u64,
}

impl Usage {
    pub fn of(server: u32) -> Self {
        let mut usage = Self::default();
        for pid in family(server) {
            usage.processes += 1;
            usage.threads += field(pid, "status", "Threads:");
            usage.descriptors +=
                fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count) as u64;
            usage.proportional_kib += field(pid, "smaps_rollup", "Pss:");
            usage.peak_kib += field(pid, "status", "VmHWM:");
        }
        usage
    }
}

impl Server {
    /// Its stderr goes to `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()))
            .stderr(File::create(&log)?)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, log })
    }

    pub(crate) fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout)> {
        self.child.stdin.take().zip(self.child.stdout.take())
    }

    /// Waits for the server to print its URL.
    pub fn port(&mut self) -> Result<u16> {
        let mut line = String::new();
        BufReader::new(self.child.stdout.as_mut().context("stdout is taken")?)
            .read_line(&mut line)?;
        let Some((_, port)) = line.split_once("http://127.0.0.1:") else {
            bail!(
                "the server printed no URL: {}",
                fs::read_to_string(&self.log)?
            );
        };
        Ok(port.trim_end_matches(['/', '\n']).parse()?)
    }

    pub fn usage(&self) -> Usage {
        Usage::of(self.child.id())
    }

    /// Refuses any process that is not below this server.
    pub fn kill_worker(&self, pid: u32) -> Result<()> {
        let mut ancestors = std::iter::successors(Some(u64::from(pid)), |&pid| {
            Some(field(pid, "status", "PPid:")).filter(|&parent| parent > 0)
        });
        ensure!(
            ancestors.any(|ancestor| ancestor == u64::from(self.child.id())),
            "process {pid} is no worker of this server"
        );
        let pid = Pid::from_raw(pid.cast_signed()).context("process 0")?;
        Ok(kill_process(pid, Signal::KILL)?)
    }

    /// Asks the server to end, and checks that it does so cleanly and takes its workers along.
    pub fn stop(mut self) -> Result<()> {
        let family = family(self.child.id());
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let status = eventually("the server to end", || Ok(self.child.try_wait()?))?;
        ensure!(status.success(), "the server ended with {status}");
        eventually("its workers to end", || {
            // A zombie has no memory.
            Ok(family
                .iter()
                .all(|&pid| field(pid, "status", "VmHWM:") == 0)
                .then_some(()))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A process and its descendants.
fn family(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = children
        .split_whitespace()
        .filter_map(|child| child.parse().ok());
    [pid].into_iter().chain(children.flat_map(family)).collect()
}

/// The number after `name` in one of a process's files, or 0 if the process has gone.
fn field(pid: impl Into<u64>, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", pid.into())).unwrap_or_default();
    let rest = text.lines().find_map(|line| line.strip_prefix(name));
    rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}
