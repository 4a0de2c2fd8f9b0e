//! `start`: serves on stdio or over HTTP, or relays stdio to a shared server.

mod editor;
mod project_key;
mod projects;
mod reload;
mod signals;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bx_core::{Caller, Kind, Session, Sets};
use bx_serve::http::{self, Listener};
use bx_serve::shared::{self, ClientWorkDir};
use futures::FutureExt;
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tracing::Level;

use super::{with_workers, with_workers_on};
use crate::config::{Changes, Config, Flags, HttpConfig, HttpFlags};
use project_key::ProjectKey;
use projects::Projects;
use reload::HttpPart;
use signals::Termination;

const LOG_LEVEL: Level = Level::INFO;
/// After a burst has freed this much memory, the host gives its free pages back to the system.
const BURST: usize = 4 << 20;
const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Serve one client on stdin and stdout, and open no port
    #[arg(long)]
    stdio: bool,

    /// Relay to one background server, which editors with the same settings share
    #[arg(long, requires = "stdio")]
    shared: bool,

    /// Serve in this process, even if the settings say `shared = true`
    #[arg(long, conflicts_with = "shared")]
    no_shared: bool,

    /// Be the background server. A relay of an earlier release may pass this, so it must stay
    #[arg(long, hide = true, value_name = "SOCKET", conflicts_with = "stdio")]
    shared_server: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten, next_help_heading = "HTTP")]
    http: HttpFlags,
}

pub fn run(args: Args) -> Result<()> {
    let config = match args.stdio {
        true => Config::load_for_stdio(&args.flags)?,
        false => Config::load(&args.flags)?,
    };
    if args.stdio && (args.shared || config.sharing.is_on && !args.no_shared) {
        crate::bundled::build_under_cargo_run(std::slice::from_ref(&config.sets))?;
        let launcher = config.launcher(&args.flags)?;
        let relay = async || shared::relay(launcher, Termination::catch()?.next()).await;
        return with_workers(&config, LOG_LEVEL, relay);
    }
    // A relay adopts no orphans, since the server that it starts must not stay below it.
    bx_supervisor::adopt_orphans()?;
    bx_os::memory::limit_heap_slack();
    let flags = &args.flags;
    if args.stdio {
        // One thread serves one client fastest, since no call is handed from thread to thread.
        return with_workers(&config, LOG_LEVEL, async || {
            serve_stdio(&config, flags).await
        });
    }
    bx_os::raise_descriptor_limit();
    if let Some(socket) = &args.shared_server {
        let serve = async || serve_relays(&config, flags, socket).await;
        return with_workers(&config, LOG_LEVEL, serve);
    }
    let http = HttpConfig::load(&config, &args.http)?;
    let serve = async || serve_http(&config, &args, http).await;
    with_workers_on(Builder::new_multi_thread(), &config, LOG_LEVEL, serve)
}

/// What every server does first. From here on, SIGHUP no longer kills it.
fn begin(config: &Config, flags: &Flags, views: Vec<Sets>) -> Result<(Arc<Projects>, Changes)> {
    let changes = config.changes(flags)?.also_on_hangup()?;
    config.set_request_state_key()?;
    crate::record::apply(&config.record)?;
    tokio::spawn(release_memory_after_bursts());
    Ok((Projects::new(config, views)?, changes))
}

async fn serve_stdio(config: &Config, flags: &Flags) -> Result<()> {
    let (projects, changes) = begin(config, flags, vec![config.sets.clone()])?;
    let (work_dir, follows_roots) = (&config.supervisor.work_dir, config.work_dir_from_roots);
    let (session, options) = editor::session(projects.clone(), work_dir, follows_roots).await?;
    let (count, sets) = (session.list(Kind::Tool).len(), &config.sets);
    tracing::info!(
        "serving {count} tools ({sets}) on stdio, in {}",
        work_dir.display()
    );
    let mut termination = Termination::catch()?;
    let server = bx_serve::stdio::serve(session, options, termination.next());
    Ok(reload::alongside(server, changes, &projects, None).await?)
}

async fn serve_relays(config: &Config, flags: &Flags, socket: &Path) -> Result<()> {
    let (projects, changes) = begin(config, flags, vec![config.sets.clone()])?;
    let catch_up = changes.catch_up();
    let open = |client: ClientWorkDir| {
        let (projects, catch_up) = (projects.clone(), catch_up.clone());
        async move {
            // An editor that starts after a save must not be served under the settings before it.
            catch_up.wait().await;
            let opened = editor::session(projects, &client.work_dir, client.follows_roots).await;
            opened.map_err(|error| format!("{error:#}"))
        }
        .boxed()
    };
    let mut termination = Termination::catch()?;
    let server = shared::serve(
        socket,
        config.sharing.idle_timeout,
        open,
        termination.next(),
    );
    reload::alongside(server, changes, &projects, None).await
}

async fn serve_http(config: &Config, args: &Args, http: HttpConfig) -> Result<()> {
    let (views, work_dir) = (http.settings.sets.clone(), &config.supervisor.work_dir);
    let (host, numbers, follows_type) = (
        http.host.clone(),
        http.ports.clone(),
        http.has_default_ports,
    );
    let part = HttpPart::new(config, &args.http, http)?;
    let mut listeners = Vec::new();
    for port in numbers {
        listeners.push(Listener::bind(&host, port).await?);
    }
    let (projects, mut changes) = begin(config, &args.flags, views.clone())?;
    changes.add_overridden_keys(args.http.overridden_keys());
    if follows_type {
        changes.add_restart_key("type");
    }
    let (key, mut ports) = (ProjectKey::local(work_dir.clone()), Vec::new());
    for (index, listener) in listeners.into_iter().enumerate() {
        ports.push((listener, projects.open(&key, index, None).await?));
    }

    let mut termination = Termination::catch()?;
    for ((listener, dispatcher), sets) in ports.iter().zip(&views) {
        let session = Session::new(
            dispatcher.clone(),
            Caller::LOCAL.into(),
            work_dir.as_path().into(),
        );
        let (count, address) = (session.list(Kind::Tool).len(), listener.address);
        let line = format!("serving {count} tools ({sets}) on http://{address}/");
        // Whoever started the server need not be reading this.
        let _ = writeln!(stdout(), "{line}");
    }
    tracing::info!("ready, in {}", work_dir.display());
    notify_systemd(NotifyState::Ready);
    let stop = async || {
        termination.next().await;
        notify_systemd(NotifyState::Stopping);
    };
    let server = http::serve(part.live.subscribe(), projects.clone(), ports, stop);
    reload::alongside(server, changes, &projects, Some(&part)).await;
    Ok(())
}

async fn release_memory_after_bursts() {
    loop {
        tokio::time::sleep(RELEASE_INTERVAL).await;
        if bx_protocol::memory::take_freed() >= BURST {
            bx_os::release_free_memory();
        }
    }
}

fn notify_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
