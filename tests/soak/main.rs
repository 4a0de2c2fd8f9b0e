//! 64 clients call over every transport, while one plugin is reloaded, another's worker is killed,
//! and a third is full of calls that never return. The first two come both as a library and as a
//! mounted server.

mod host;
mod ledger;
mod level;
mod load;
mod mounted;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use bx_bench::{Client, Flavour, Sandbox, eventually};

use self::host::{FORMATS, Format, Host, Plugin};
use self::ledger::Ledger;
use self::level::{Holdings, count_entries};
use self::load::{Caller, Tally};

/// Each has a server of its own. The HTTP clients share one.
const STDIO_CLIENTS: usize = 4;
const HTTP_CLIENTS: usize = 60;
/// Twice the sessions in use. Those of vanished clients fill the rest early, and then push each other out.
const MAX_SESSIONS: usize = 60;
const RELOADS_PER_KILL: u64 = 5;

struct Plan {
    calls: u64,
    reloads: u64,
    /// For the allocator's free lists, which a short warm-up leaves further from their level.
    spare_kib: u64,
}

struct Soak<'a> {
    plan: Plan,
    sandbox: &'a Sandbox,
    hosts: &'a [Host],
    tally: &'a Tally,
    library: Vec<u8>,
}

fn main() -> Result<()> {
    let plan = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => Plan {
            calls: 1_000_000,
            reloads: 1_000,
            spare_kib: 4 << 10,
        },
        [flag] if flag == "--short" => Plan {
            calls: 20_000,
            reloads: 50,
            spare_kib: 8 << 10,
        },
        [flag] if flag == "--long" => Plan {
            calls: 5_000_000,
            reloads: 5_000,
            spare_kib: 4 << 10,
        },
        _ => bail!("the options are --short and --long"),
    };
    let sandbox = Sandbox::new()?;
    run(plan, &sandbox).with_context(|| {
        format!(
            "the soak failed; its logs are in {}/logs",
            sandbox.keep().display()
        )
    })
}

fn run(plan: Plan, sandbox: &Sandbox) -> Result<()> {
    let (start, tally, temp_dir) = (Instant::now(), &Tally::default(), &sandbox.path("tmp"));
    let ledger = &Ledger::create(sandbox.path("ledger"))?;
    let install = |plugin: Plugin| -> Result<Vec<u8>> {
        let macros = [
            format!("TOOL={:?}", plugin.name()),
            format!("LEDGER={:?}", ledger.path),
        ];
        let library = sandbox.compile("soak/ledger.c", &macros)?;
        sandbox.install(plugin.name(), &library, 0)?;
        Ok(library)
    };
    install(Plugin::Killed(Format::Library))?;
    let library = install(Plugin::Reloaded(Format::Library))?;
    mounted::install(sandbox, ledger)?;
    let macros = [r#"TOOL="frozen""#.into(), "ON_CALL=for (;;) pause()".into()];
    sandbox.install(
        "frozen",
        &sandbox.compile("fixtures/scripted.c", &macros)?,
        0,
    )?;

    let config_dir = sandbox.path("home/.config/bx-mcp");
    fs::create_dir_all(&config_dir)?;
    fs::write(
        config_dir.join("bx-mcp.toml"),
        format!("max_sessions = {MAX_SESSIONS}\ncall_timeout = 86400\nshutdown_timeout = 1"),
    )?;
    let spawn =
        |flags: &[&str]| sandbox.spawn(sandbox.bx_mcp("todo", &sandbox.path("work")).args(flags));
    let mut http_server = spawn(&["--port", "0"])?;
    let port = http_server.port()?;
    let (mut hosts, mut stdio_clients) = (vec![Host::new(http_server)], Vec::new());
    for _ in 0..STDIO_CLIENTS {
        let mut server = spawn(&["--stdio"])?;
        stdio_clients.push(with_frozen_calls(Client::over_stdio(&mut server)?)?);
        hosts.push(Host::new(server));
    }
    let frozen_clients =
        [(); 4].map(|()| with_frozen_calls(Client::over_http(port, Flavour::LegacySse)?));
    let _frozen_clients = frozen_clients.into_iter().collect::<Result<Vec<_>>>()?;
    let mut stdio_callers: Vec<_> = (hosts[1..].iter().zip(stdio_clients))
        .map(|(host, client)| Caller::new(host, ledger, tally, None, client))
        .collect();
    let http_callers = || -> Result<Vec<Caller>> {
        let flavours = Flavour::ALL.into_iter().cycle().take(HTTP_CLIENTS);
        flavours
            .map(|flavour| {
                Ok(Caller::new(
                    &hosts[0],
                    ledger,
                    tally,
                    Some((port, flavour)),
                    load::connect(port, flavour)?,
                ))
            })
            .collect()
    };

    // The first fifth warms the servers up, and sets the level to which they must return.
    let (warm_up, reloads, spare_kib) = (plan.reloads / 5, plan.reloads, plan.spare_kib);
    let soak = Soak {
        plan,
        sandbox,
        hosts: &hosts,
        tally,
        library,
    };
    soak.run(
        0..warm_up,
        stdio_callers.iter_mut().chain(&mut http_callers()?),
    )?;
    let early = Holdings::at_rest(&hosts, temp_dir, spare_kib)?;
    soak.run(
        warm_up..reloads,
        stdio_callers.iter_mut().chain(&mut http_callers()?),
    )?;
    let late = early.await_return(&hosts, temp_dir, spare_kib)?;
    ledger.check_that_none_ran_twice()?;

    drop(stdio_callers);
    hosts.into_iter().try_for_each(|host| host.server.stop())?;
    eventually("the temp files to go", || {
        Ok((count_entries(temp_dir) == 0).then_some(()))
    })?;

    let [answered, died, cancelled, vanished] = [
        &tally.answered,
        &tally.died,
        &tally.cancelled,
        &tally.vanished,
    ]
    .map(|count| count.load(SeqCst));
    ensure!(
        died > 0 && cancelled > 0 && vanished > 0,
        "no call met a kill, or no client got as far as to cancel and to vanish"
    );
    println!(
        "Passed in {:.0?}: {answered} calls answered, {died} ended by a kill, {cancelled} cancelled, {vanished} abandoned; \
         {reloads} reloads and {} kills on each server (0 is HTTP, the rest stdio).\n{}",
        start.elapsed(),
        reloads / RELOADS_PER_KILL,
        early.compare(&late),
    );
    Ok(())
}

/// Leaves more calls hanging than one session may run. Four such sessions fill the plugin.
fn with_frozen_calls(mut client: Client) -> Result<Client> {
    for _ in 0..300 {
        client.send("tools/call", serde_json::json!({"name": "frozen"}))?;
    }
    Ok(client)
}

impl Soak<'_> {
    /// Has the clients call until these reloads are done, or anything has failed.
    fn run<'c, 'h: 'c>(
        &self,
        mut reloads: Range<u64>,
        callers: impl Iterator<Item = &'c mut Caller<'h>>,
    ) -> Result<()> {
        let (is_over, failure) = (AtomicBool::new(false), OnceLock::new());
        let finish = |result: Result<()>| {
            _ = result.map_err(|error| failure.set(error));
            is_over.store(true, SeqCst);
        };
        let keep_calling = |caller: &mut Caller| {
            while !is_over.load(SeqCst) {
                caller.step()?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            for caller in callers {
                scope.spawn(|| finish(keep_calling(caller)));
            }
            finish(reloads.try_for_each(|done| self.disturb(done + 1, &is_over)));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Reloads, perhaps kills, and waits for the servers to recover and for this edition's share of the calls.
    fn disturb(&self, edition: u64, is_over: &AtomicBool) -> Result<()> {
        let wait = |what, is_done: &dyn Fn() -> bool| {
            eventually(what, || {
                ensure!(!is_over.load(SeqCst), "a client has failed");
                Ok(is_done().then_some(()))
            })
        };
        let library = Plugin::Reloaded(Format::Library).name();
        self.sandbox.install(library, &self.library, edition)?;
        mounted::write_script(self.sandbox, Plugin::Reloaded(Format::Server), edition)?;
        let pairs = || {
            self.hosts
                .iter()
                .flat_map(|host| FORMATS.map(|format| (host, format)))
        };
        if edition.is_multiple_of(RELOADS_PER_KILL) {
            pairs().try_for_each(|(host, format)| host.kill_worker(format))?;
        }
        wait("a new worker", &|| {
            pairs().all(|(host, format)| host.has_worker(format))
        })?;
        wait("the new edition", &|| {
            pairs().all(|(host, format)| host.edition(format) == edition)
        })?;
        let share = self.plan.calls * edition / self.plan.reloads;
        wait("more calls", &|| self.tally.answered.load(SeqCst) >= share)
    }
}
