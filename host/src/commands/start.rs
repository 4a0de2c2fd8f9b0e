//! `start`: serves on stdio or over HTTP.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use bx_core::{Kind, Sets};
use bx_protocol::Options;
use bx_serve::auth::{AuthConfig, Authenticator, KeyRule};
use bx_serve::http::{self, Listener};
use bx_supervisor::{START_PATIENCE, Supervisor};
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

use super::{load_plugins, report_start, with_workers, with_workers_on};
use crate::config::{Config, Flags, HttpConfig, HttpFlags, text_variable};

/// After a burst has freed this much memory, the host gives its free pages back to the system.
const BURST: usize = 4 << 20;
const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Serve one client on stdin and stdout, and open no port
    #[arg(long)]
    stdio: bool,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten, next_help_heading = "HTTP")]
    http: HttpFlags,
}

pub fn run(args: Args) -> Result<()> {
    bx_supervisor::adopt_orphans()?;
    bx_os::memory::limit_heap_slack();
    if args.stdio {
        let config = Config::load_for_stdio(&args.flags)?;
        // One thread serves one client fastest, since no call is handed from thread to thread.
        with_workers(&config, Level::INFO, async || serve_stdio(&config).await)
    } else {
        let config = Config::load(&args.flags)?;
        let http = HttpConfig::load(&config, &args.flags, &args.http)?;
        bx_os::raise_descriptor_limit();
        let serve = async || serve_http(&config, http).await;
        with_workers_on(Builder::new_multi_thread(), &config, Level::INFO, serve)
    }
}

async fn serve_stdio(config: &Config) -> Result<()> {
    let supervisor = start_plugins(config, std::slice::from_ref(&config.sets)).await?;
    let session = config.local_session(&supervisor, &config.sets);
    tokio::spawn(supervisor.follow());
    let (count, sets) = (session.list(Kind::Tool).len(), &config.sets);
    let work_dir = config.supervisor.work_dir.display();
    tracing::info!("serving {count} tools ({sets}) on stdio, in {work_dir}");
    let options = Options {
        work_dir_from_roots: config.work_dir_from_roots,
        ..Options::default()
    };
    Ok(bx_serve::stdio::serve(session, options, Termination::catch()?.next()).await?)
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
    let supervisor = start_plugins(config, &views).await?;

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

async fn start_plugins(config: &Config, views: &[Sets]) -> Result<Supervisor> {
    let supervisor = load_plugins(config, views, START_PATIENCE).await?;
    report_start(&supervisor)?;
    tokio::spawn(release_memory_after_bursts());
    Ok(supervisor)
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
