//! One running process of a local server, or one session with a remote one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bx_client::oauth::Credentials;
use bx_client::{Relay, RelayError, Target};
use bx_core::Invocation;
use bx_core::report::Running;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{sleep, timeout};

use super::definition::{Definition, Endpoint};
use crate::backend::{ServerCommand, ServerProcess};
use crate::{Confinement, ErrorKind, PluginError, Settings};

/// A first `npx` or `uvx` downloads the server, so it gets this many times `load_timeout`.
const START_TIMEOUT_FACTOR: u32 = 6;
/// How long the exit status may lag behind the end of a server's output.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it ends the process or the session.
pub struct Link {
    pub relay: Relay,
    process: Option<ServerProcess>,
    name: String,
    settings: Arc<Settings>,
    /// Shows a remote server as running. A process has its own.
    _running: Option<Running>,
    usage: Mutex<Usage>,
    /// Signalled when a call is dropped before its answer has come.
    pub call_cancelled: Notify,
    end: OnceCell<PluginError>,
}

struct Usage {
    calls: usize,
    last_call: Instant,
}

pub enum CallError {
    /// The server never had the request, so it is safe to send it again.
    Unsent(PluginError),
    Failed(PluginError),
}

pub fn start_timeout(settings: &Settings) -> Duration {
    settings.load_timeout.saturating_mul(START_TIMEOUT_FACTOR)
}

impl Link {
    /// Starts or reaches the server, and returns its manifest too.
    pub async fn open(
        definition: &Definition,
        settings: &Arc<Settings>,
        credentials: Option<Arc<Credentials>>,
    ) -> Result<(Self, Value), PluginError> {
        let (name, limit) = (&definition.name, start_timeout(settings));
        let (target, process) = reach(definition, settings, credentials).await?;
        let handshake = async {
            let relay = Relay::connect(name, target, crate::secrets::redact).await?;
            let manifest = relay.manifest().await?;
            Ok::<_, RelayError>((relay, manifest))
        };
        // The handshake outlives its timeout, so that the server's pipes stay open while we ask why.
        let mut handshake = Box::pin(handshake);
        let silence = format!(
            "it did not answer in {limit:?}, which is {START_TIMEOUT_FACTOR} times `load_timeout`"
        );
        let (relay, manifest) = match (timeout(limit, &mut handshake).await, &process) {
            (Ok(Ok(opened)), _) => opened,
            (Ok(Err(error)), None) if error.needs_sign_in => {
                return Err(ErrorKind::SignIn.because(error.cause));
            }
            (Ok(Err(error)), None) => return Err(ErrorKind::Unreachable.because(error.cause)),
            (Err(_), None) => return Err(ErrorKind::Unreachable.because(silence)),
            (Ok(Err(error)), Some(process)) => {
                return Err(match timeout(EXIT_PATIENCE, process.ended()).await {
                    Ok(end) => end.kind.because(format!("{error}, and {end}")),
                    Err(_) => with_last_output(error.cause, process),
                });
            }
            (Err(_), Some(process)) => return Err(with_last_output(silence, process)),
        };
        let link = Self {
            relay,
            settings: settings.clone(),
            _running: (process.is_none()).then(|| settings.activity_of(name).begin_running()),
            process,
            name: name.clone(),
            usage: Mutex::new(Usage {
                calls: 0,
                last_call: Instant::now(),
            }),
            call_cancelled: Notify::new(),
            end: OnceCell::new(),
        };
        Ok((link, manifest))
    }

    pub fn confinement(&self) -> Option<Confinement> {
        self.process.as_ref().map(ServerProcess::confinement)
    }

    pub fn can_serve(&self) -> bool {
        !self.relay.is_closed() && self.process.as_ref().is_none_or(ServerProcess::can_serve)
    }

    /// Dropping the future cancels the call.
    pub async fn call(&self, invocation: &Invocation<'_>) -> Result<Vec<u8>, CallError> {
        let started = Instant::now();
        self.usage.lock().calls += 1;
        let mut running = RunningCall {
            link: self,
            is_answered: false,
        };
        let answer = self.relay.call(invocation).await;
        running.is_answered = true;
        let error = match (answer, &self.process) {
            (Ok(result), Some(process)) => return Ok(process.explain_result(result, started)),
            (Ok(result), None) => return Ok(result),
            (Err(error), _) => error,
        };
        let cause = match &self.process {
            Some(_) if self.relay.is_closed() => self.why_it_ended().await,
            Some(process) => process.explain(error.cause, started).into(),
            None => error.cause.into(),
        };
        Err(match error.is_unsent {
            true => CallError::Unsent(cause),
            false => CallError::Failed(cause),
        })
    }

    /// Waits for the server to end or hang up. The first caller to learn of it reports the crash.
    pub async fn why_it_ended(&self) -> PluginError {
        let name = &self.name;
        let find_cause = async || {
            let closed = self.relay.closed().await;
            let Some(process) = &self.process else {
                tracing::warn!("the server {name} was disconnected: {closed}");
                let end = ErrorKind::Unreachable.because(closed.cause);
                (self.settings.activity_of(name)).log_crash(&format!("Disconnected: {end}"));
                return end;
            };
            let end = match timeout(EXIT_PATIENCE, process.ended()).await {
                Ok(end) if !closed.is_too_large => end,
                _ => with_last_output(closed.cause, process),
            };
            self.settings.report_crash(name, &end.cause);
            end
        };
        self.end.get_or_init(find_cause).await.clone()
    }

    /// Returns once there has been no call and no subscription for `limit`.
    pub async fn idle_for(&self, limit: Duration) {
        loop {
            let idle_time = {
                let usage = self.usage.lock();
                let is_in_use = usage.calls > 0 || self.relay.has_subscriptions();
                if is_in_use {
                    Duration::ZERO
                } else {
                    usage.last_call.elapsed()
                }
            };
            if idle_time >= limit {
                return;
            }
            sleep(limit - idle_time).await;
        }
    }
}

async fn reach(
    definition: &Definition,
    settings: &Arc<Settings>,
    credentials: Option<Arc<Credentials>>,
) -> Result<(Target, Option<ServerProcess>), PluginError> {
    match &definition.endpoint {
        Endpoint::Local {
            program,
            args,
            env,
            cwd,
        } => {
            let command = ServerCommand {
                program: program.clone(),
                args: args.clone(),
                env: env.clone(),
                cwd: cwd.clone(),
                own_files: definition.watched.own_files(),
            };
            let (process, stdin, stdout) =
                ServerProcess::spawn(settings, &definition.name, command).await?;
            let unusable = |it| ErrorKind::System.because(format!("its pipes are unusable: {it}"));
            let target = Target::Stdio {
                stdin: stdin.into_nonblocking_fd().map_err(unusable)?,
                stdout: stdout.into_nonblocking_fd().map_err(unusable)?,
            };
            Ok((target, Some(process)))
        }
        Endpoint::Remote {
            url,
            headers,
            transport,
        } => {
            let addresses = match settings.allow_list_of(&definition.name) {
                Some(allowed) => Some(allowed.check_url(url).await.map_err(|refusal| {
                    let kind = if refusal.is_denied() {
                        ErrorKind::Plugin
                    } else {
                        ErrorKind::Unreachable
                    };
                    kind.because(refusal.to_string())
                })?),
                None => None,
            };
            let target = Target::Http {
                url: url.clone(),
                headers: headers.clone(),
                transport: *transport,
                addresses,
                credentials,
            };
            Ok((target, None))
        }
    }
}

fn with_last_output(cause: String, process: &ServerProcess) -> PluginError {
    match process.last_output().trim() {
        "" => cause.into(),
        output => format!("{cause}. Its last output:\n{output}").into(),
    }
}

struct RunningCall<'a> {
    link: &'a Link,
    is_answered: bool,
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        let mut usage = self.link.usage.lock();
        (usage.calls, usage.last_call) = (usage.calls - 1, Instant::now());
        if !self.is_answered {
            self.link.call_cancelled.notify_one();
        }
    }
}
