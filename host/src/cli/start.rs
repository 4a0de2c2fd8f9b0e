use std::io::{Write, stdout};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

use crate::auth::Gate;
use crate::catalog::Kind;
use crate::config::{AuthConfig, Config, Flags, HttpConfig, HttpFlags, KeyRule, text_variable};
use crate::dispatch::{Caller, Dispatcher};
use crate::linux;
use crate::supervisor::{START_PATIENCE, Supervisor, process};
use crate::transport::http::{self, Listener};
use crate::transport::stdio;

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

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(&args.flags)?;
    process::adopt_orphans()?;
    if args.stdio {
        // One thread serves one client fastest: no call is handed from thread to thread.
        super::with_workers(
            config,
            Level::INFO,
            Builder::new_current_thread(),
            serve_stdio,
        )?;
    } else {
        let http = HttpConfig::load(&config, &args.flags, &args.http)?;
        linux::raise_descriptor_limit();
        super::with_workers(
            config,
            Level::INFO,
            Builder::new_multi_thread(),
            async |config| serve_http(config, http).await,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn serve_stdio(config: Arc<Config>) -> Result<()> {
    let supervisor = Supervisor::load(config.clone(), [config.sets.clone()], START_PATIENCE).await;
    supervisor.report_start()?;
    let dispatcher = Dispatcher::new(config.clone(), supervisor.catalog(&config.sets));
    tokio::spawn(supervisor.follow());
    let count = dispatcher.list(Kind::Tool, &Caller::LOCAL).len();
    tracing::info!(
        "serving {count} tools ({}) on stdio, in {}",
        config.sets,
        config.work_dir.display()
    );
    Ok(stdio::serve(dispatcher, Termination::catch()?.next()).await?)
}

async fn serve_http(config: Arc<Config>, http: HttpConfig) -> Result<()> {
    let gate = Gate::new(&http.auth, &config.data_dir)?;
    warn_of_open_doors(&http);
    let mut listeners = Vec::new();
    for (sets, port) in &http.ports {
        listeners.push(Listener::bind(&http.host, *port, sets.clone()).await?);
    }
    let views = listeners.iter().map(|listener| listener.sets.clone());
    let supervisor = Supervisor::load(config.clone(), views, START_PATIENCE).await;
    supervisor.report_start()?;

    let mut termination = Termination::catch()?;
    let mut ports = Vec::new();
    for listener in listeners {
        let dispatcher = Dispatcher::new(config.clone(), supervisor.catalog(&listener.sets));
        let count = dispatcher.list(Kind::Tool, &Caller::LOCAL).len();
        // Whoever started the server need not be reading this.
        let _ = writeln!(
            stdout(),
            "serving {count} tools ({}) on http://{}/",
            listener.sets,
            listener.address
        );
        ports.push((listener, dispatcher));
    }
    tokio::spawn(supervisor.follow());
    tracing::info!("ready, in {}", config.work_dir.display());
    notify_systemd(NotifyState::Ready);
    let stop = async || {
        termination.next().await;
        notify_systemd(NotifyState::Stopping);
    };
    http::serve(http, gate, ports, stop).await;
    Ok(())
}

fn warn_of_open_doors(http: &HttpConfig) {
    let AuthConfig::Keys(rule) = http.auth else {
        return;
    };
    if text_variable("MCP_FORGEJO_SERVER").is_some() {
        tracing::warn!("MCP_FORGEJO_SERVER has no effect without MCP_AUTH_METHOD=forgejo");
    }
    if rule == KeyRule::UnlessLocal && http.public_url.is_some() {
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
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
