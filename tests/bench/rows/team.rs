//! A load test: many callers, each with a key to one of many projects, while the settings change.
//!
//! It fails if a call is lost or fails, if an answer names another caller, project or call, if a
//! setting goes back, or if the audit file does not have each caller's calls under their own project.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bx_bench::{Client, Flavour, Sandbox, Server, eventually, in_parallel};
use serde_json::json;

use crate::audit;
use crate::memory::megabytes;
use crate::peers::{Peers, run};
use crate::table::{Row, Target, Unit};

const CALLERS: usize = 200;
const PROJECTS: usize = 50;
const CHANGES: usize = 10;
/// One call in so many goes to a bundled plugin, which the changes do not reload.
const READ_EVERY: u64 = 16;

pub fn load(peers: &Peers) -> Result<Row> {
    let mut team = Team::start(&peers.sandbox)?;
    let steady = team.call_for(Duration::from_secs(5))?;
    let changing = team.call_through_changes()?;
    team.finish()?;
    Ok(Row {
        work: format!(
            "{CALLERS} callers in {PROJECTS} projects, while {CHANGES} changes of settings each reload {PROJECTS} workers"
        ),
        unit: Unit::CallsASecond,
        ours: changing,
        peers: vec![("with no change", steady)],
        target: Target::EveryAnswerRight,
    })
}

pub fn memory(peers: &Peers) -> Result<Row> {
    let mut team = Team::start(&peers.sandbox)?;
    team.call_through_changes()?;
    let busy = team.server.usage();
    configure(&peers.sandbox, CHANGES, "project_idle_timeout = 1")?;
    let idle = eventually("the idle projects' workers to stop", || {
        Ok(Some(team.server.usage()).filter(|usage| usage.processes <= team.processes_at_start))
    })?;
    // Each project must come back, with the newest settings.
    in_parallel(&mut team.callers, Caller::call)?;
    team.finish()?;
    Ok(Row {
        work: format!("Memory (PSS) once those {CALLERS} callers are idle, and still connected"),
        unit: Unit::Megabytes,
        ours: megabytes(idle.proportional_kib),
        peers: vec![("while all are active", megabytes(busy.proportional_kib))],
        target: Target::RatioAtMost(0.25),
    })
}

/// A new `edition` reloads the plugin in every project, and changes a setting of the core too.
fn configure(sandbox: &Sandbox, edition: usize, more: &str) -> Result<()> {
    let (audit, timeout) = (audit::setting(sandbox), 100 + edition);
    sandbox.configure(&format!(
        "{audit}{more}\nrequire_auth = 1\ncall_timeout = {timeout}\n\
         [plugins.identity]\nedition = \"{edition}\"\n"
    ))
}

struct Team<'a> {
    sandbox: &'a Sandbox,
    server: Server,
    processes_at_start: u64,
    callers: Vec<Caller>,
}

struct Caller {
    client: Client,
    name: String,
    project: String,
    work_dir: PathBuf,
    calls: u64,
    /// The newest that this caller has seen.
    edition: usize,
}

impl<'a> Team<'a> {
    fn start(sandbox: &'a Sandbox) -> Result<Self> {
        sandbox.install("identity", &sandbox.compile("bench/identity.c", &[])?, 0)?;
        configure(sandbox, 0, "")?;
        let mut command = sandbox.bx_mcp("codex", &sandbox.path("work"));
        let mut server = sandbox.spawn(command.args(["--port", "0"]))?;
        let port = server.port()?;
        let processes_at_start = server.usage().processes;
        let keys = (0..CALLERS).map(|number| {
            let name = format!("caller-{number:03}");
            let project = format!("project-{:02}", number % PROJECTS);
            fs::create_dir_all(sandbox.path(&project))?;
            let work_dir = sandbox.path(&project).canonicalize()?;
            fs::write(work_dir.join("project.txt"), &project)?;
            let mut add = sandbox.bx_mcp_command(&["key", "add", &name, "--work-dir"]);
            let (key, _) = run(add.arg(&work_dir))?;
            // Each project has a client of each kind.
            let flavour = Flavour::ALL[number / PROJECTS % Flavour::ALL.len()];
            Ok((name, project, work_dir, key, flavour))
        });
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let callers = in_parallel(keys, |(name, project, work_dir, key, flavour)| {
            let mut caller = Caller {
                client: Client::with_key(port, flavour, key.trim())?,
                name,
                project,
                work_dir,
                calls: 0,
                edition: 0,
            };
            // This starts both plugins' workers, before anything is timed.
            (0..2).try_for_each(|_| caller.call())?;
            Ok(caller)
        })?;
        Ok(Self {
            sandbox,
            server,
            processes_at_start,
            callers,
        })
    }

    fn call_for(&mut self, time: Duration) -> Result<f64> {
        self.call_while(|_| {
            std::thread::sleep(time);
            Ok(())
        })
    }

    /// Saves the next settings as soon as every caller has seen the last.
    fn call_through_changes(&mut self) -> Result<f64> {
        let sandbox = self.sandbox;
        self.call_while(|progress| {
            (1..=CHANGES).try_for_each(|edition| {
                configure(sandbox, edition, "")?;
                eventually("every caller to see the new settings", || {
                    let is_seen = progress.editions_seen.load(Relaxed) >= edition * CALLERS;
                    Ok((is_seen || progress.is_over.load(Relaxed)).then_some(()))
                })
            })
        })
    }

    /// Has every caller call until `meanwhile` returns, and gives the calls a second.
    fn call_while(&mut self, meanwhile: impl Fn(&Progress) -> Result<()> + Sync) -> Result<f64> {
        let (progress, before, start) = (Progress::default(), self.calls(), Instant::now());
        in_parallel(self.callers.iter_mut().map(Some).chain([None]), |caller| {
            let outcome = match caller {
                Some(caller) => caller.keep_calling(&progress),
                None => meanwhile(&progress),
            };
            progress.is_over.store(true, Relaxed);
            outcome
        })?;
        Ok((self.calls() - before) as f64 / start.elapsed().as_secs_f64())
    }

    fn calls(&self) -> u64 {
        self.callers.iter().map(|caller| caller.calls).sum()
    }

    fn finish(self) -> Result<()> {
        self.server.stop()?;
        let mut recorded = audit::successes(self.sandbox)?;
        for caller in self.callers {
            let (name, calls) = (caller.name, caller.calls);
            let lines = recorded.remove(&(name.clone(), caller.work_dir));
            ensure!(
                lines == Some(calls),
                "{name} made {calls} calls, but the audit file has {lines:?} in their project"
            );
        }
        ensure!(
            recorded.is_empty(),
            "the audit file has calls that nobody made: {recorded:?}"
        );
        Ok(())
    }
}

#[derive(Default)]
struct Progress {
    /// The sum of the callers' editions.
    editions_seen: AtomicUsize,
    is_over: AtomicBool,
}

impl Caller {
    fn keep_calling(&mut self, progress: &Progress) -> Result<()> {
        while !progress.is_over.load(Relaxed) {
            let before = self.edition;
            self.call()?;
            (progress.editions_seen).fetch_add(self.edition - before, Relaxed);
        }
        Ok(())
    }

    fn call(&mut self) -> Result<()> {
        let outcome = if self.calls.is_multiple_of(READ_EVERY) {
            self.read()
        } else {
            self.identify()
        };
        self.calls += 1;
        outcome.with_context(|| format!("call {} of {} in {}", self.calls, self.name, self.project))
    }

    fn read(&mut self) -> Result<()> {
        let arguments = json!({"path": "project.txt"});
        let (answer, _) = self.client.call("read_file", &arguments)?;
        let text = answer.text()?;
        ensure!(text.contains(&self.project), "read_file gave {text}");
        Ok(())
    }

    fn identify(&mut self) -> Result<()> {
        let serial = self.calls.to_string();
        let (answer, _) = self.client.call("identity", &json!({"serial": serial}))?;
        let text = answer.text()?;
        let edition = text.strip_prefix(&format!("{} {} {serial} ", self.name, self.project));
        let edition = edition.with_context(|| format!("the answer was {text}"))?;
        let (last, edition) = (self.edition, edition.parse()?);
        ensure!(edition >= last, "settings {edition} came after {last}");
        self.edition = edition;
        Ok(())
    }
}
