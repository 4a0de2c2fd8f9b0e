//! `start`: serves on stdio or over HTTP, or relays stdio to a shared server.

mod projects;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bx_core::Kind;
use bx_serve::auth::{AuthConfig, Authenticator, KeyRule};
use bx_serve::http::{self, Listener};
use bx_serve::shared::{self, Workplace};
use bx_supervisor::START_PATIENCE;
use futures::FutureExt;
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

use super::{load_plugins, report_start, with_workers, with_workers_on};
use crate::config::{Config, Flags, HttpConfig, HttpFlags, text_variable};
use projects::Projects;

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
        return with_workers(&config, Level::INFO, relay);
    }
    // A relay adopts no orphans, since the server that it starts must not stay below it.
    bx_supervisor::adopt_orphans()?;
    bx_os::memory::limit_heap_slack();
    if args.stdio {
        // One thread serves one client fastest, since no call is handed from thread to thread.
        return with_workers(&config, Level::INFO, async || serve_stdio(&config).await);
    }
    bx_os::raise_descriptor_limit();
    if let Some(socket) = &args.shared_server {
        return with_workers(&config, Level::INFO, async || {
            serve_relays(&config, socket).await
        });
    }
    let http = HttpConfig::load(&config, &args.flags, &args.http)?;
    let serve = async || serve_http(&config, http).await;
    with_workers_on(Builder::new_multi_thread(), &config, Level::INFO, serve)
}

async fn serve_stdio(config: &Config) -> Result<()> {
    let projects = Projects::new(config.clone());
    let work_dir = &config.supervisor.work_dir;
    let (session, options) = projects
        .session(work_dir, config.work_dir_from_roots)
        .await?;
    tokio::spawn(release_memory_after_bursts());
    let (count, sets) = (session.list(Kind::Tool).len(), &config.sets);
    tracing::info!(
        "serving {count} tools ({sets}) on stdio, in {}",
        work_dir.display()
    );
    Ok(bx_serve::stdio::serve(session, options, Termination::catch()?.next()).await?)
}

async fn serve_relays(config: &Config, socket: &Path) -> Result<()> {
    let idle_timeout = config.sharing.idle_timeout;
    let projects = Projects::new(config.clone());
    let open = |place: Workplace| {
        let projects = projects.clone();
        let session = async move { projects.session(&place.work_dir, place.follows_roots).await };
        session
            .map(|it| it.map_err(|error| format!("{error:#}")))
            .boxed()
    };
    tokio::spawn(release_memory_after_bursts());
    shared::serve(socket, idle_timeout, open, Termination::catch()?.next()).await
}

async fn serve_http(config: &Config, http: HttpConfig) -> Result<()> {
    let data_dir = &config.supervisor.data_dir;
    let authenticator = Authenticator::new(&http.auth, data_dir, bx_client::http_client_builder)?;
    warn_of_weak_auth(&http);
    let mut listeners = Vec::new();
    for (sets, port) in &http.ports {
        listeners.push(Listener::bind(&http.host, *port, sets.clone()).await?);
    }
    let views: Vec<_> = listeners.iter().map(|it| it.sets.clone()).collect();
    let supervisor = load_plugins(config, &views, START_PATIENCE).await?;
    report_start(&supervisor)?;
    tokio::spawn(release_memory_after_bursts());

    let mut termination = Termination::catch()?;
    let mut ports = Vec::new();
    for listener in listeners {
        let Listener { address, sets, .. } = &listener;
        let session = config.local_session(&supervisor, sets);
        let count = session.list(Kind::Tool).len();
        let line = format!("serving {count} tools ({sets}) on http://{address}/");
        // Whoever started the server need not be reading this.
        let _ = writeln!(stdout(), "{line}");
        ports.push((listener, session.dispatcher));
    }
    tokio::spawn(supervisor.follow());
    tracing::info!("ready, in {}", config.supervisor.work_dir.display());
    notify_systemd(NotifyState::Ready);
    let stop = async || {
        termination.next().await;
        notify_systemd(NotifyState::Stopping);
    };
    http::serve(http.settings, authenticator, ports, stop).await;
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

fn warn_of_weak_auth(http: &HttpConfig) {
    let AuthConfig::Keys(rule) = http.auth else {
        return;
    };
    if text_variable("MCP_FORGEJO_SERVER").is_some() {
        tracing::warn!("MCP_FORGEJO_SERVER has no effect without MCP_AUTH_METHOD=forgejo");
    }
    if rule == KeyRule::UnlessLocal && http.settings.public_url.is_some() {
        tracing::warn!(
            "a proxy on this machine that adds no forwarding header lets everyone in as local; set MCP_REQUIRE_AUTH=1"
        );
    }
}

fn notify_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// SIGTERM and SIGINT.
struct Termination([Signal; 2]);

impl Termination {
    fn catch() -> Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self([terminate, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
