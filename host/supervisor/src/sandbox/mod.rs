//! Turns a plugin's limits into the policies that its worker enforces on itself, and holds the
//! host's side of them: the proxy for `hosts`, and the watch on `memory`.
//!
//! A worker gets up to three policies. The user's, and the needs that a pack or a Python file states,
//! apply before any of its code runs. Those of a library's manifest follow.
//! `files` decides what each lets it read and write, with the help of `runtime`, `python`, `temp` and
//! `paths`, and `environment` which variables it has. `denial` explains what they refused, from the
//! `clues` in the plugin's output and in the words of `advice`.

mod advice;
mod check;
mod clues;
mod denial;
mod environment;
mod files;
mod memory;
mod paths;
mod python;
mod runtime;
mod temp;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bx_os::isolation::Internet;
use bx_os::sandbox::{Policy, Unenforced};
use bx_proxy::{AllowList, HostPattern, Proxy};
use parking_lot::Mutex;

use crate::{Confinement, ErrorKind, Limits, PluginError, Settings};
pub use check::{LimitSupport, kernel_support};
use memory::MemoryWatch;
pub use runtime::OwnProgram;

/// The limits of one worker.
pub struct Sandbox {
    pub settings: Arc<Settings>,
    pub plugin: String,
    program: OwnProgram,
    is_server: AtomicBool,
    explains_denials: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    keeper: u32,
    temp_dir: PathBuf,
    layers: Vec<Layer>,
    unenforced: Unenforced,
    /// The folder that the worker may always write, for its home or its caches.
    own_home: Option<PathBuf>,
    /// Whether it starts in that folder, since it may not read the work dir.
    starts_at_home: bool,
    proxy: Option<Proxy>,
    memory: Option<MemoryWatch>,
    logged_denials: Vec<String>,
}

/// One policy that has been given to the worker.
#[derive(Default)]
struct Layer {
    limits: Limits,
    /// Whether the manifest set it, and not the user.
    is_declared: bool,
    readable: Option<Vec<PathBuf>>,
    writable: Option<Vec<PathBuf>>,
    /// What was given and lies in no other folder that was.
    pinned: Vec<PathBuf>,
    /// The names of the host's variables that the worker does not get.
    withheld: Vec<String>,
}

impl Sandbox {
    pub fn new(settings: &Arc<Settings>, plugin: &str, program: OwnProgram) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            plugin: plugin.to_owned(),
            program,
            is_server: AtomicBool::new(false),
            explains_denials: AtomicBool::new(false),
            state: Mutex::default(),
        })
    }

    /// Marks the worker as another server, whose launcher, such as `npx`, cannot run without a cache.
    pub fn for_server(self: Arc<Self>) -> Arc<Self> {
        self.is_server.store(true, Ordering::Relaxed);
        self
    }

    /// Names the worker. Call it before asking for a policy.
    pub fn attach(&self, keeper: u32, temp_dir: &Path) {
        let mut state = self.state.lock();
        (state.keeper, state.temp_dir) = (keeper, temp_dir.to_owned());
    }

    /// The user's policy, as JSON. `known_hosts` are for a start after [`Self::must_restart_for`].
    pub fn policy_of_settings(
        &self,
        known_hosts: Option<Vec<HostPattern>>,
    ) -> Result<Vec<u8>, PluginError> {
        let limits = self.settings.limits_of(&self.plugin);
        if let Some(cause) = limits.contradiction() {
            return Err(ErrorKind::Config.because(format!("{}, {cause}", self.in_settings())));
        }
        let mut state = self.state.lock();
        if known_hosts.is_some() {
            state.proxy = Some(self.start_proxy(None, known_hosts)?);
        }
        self.add_layer(&mut state, limits, false, false)
    }

    /// The policy of the plugin's needs, as JSON. `has_run` says whether any of its code has.
    pub fn policy_of_needs(&self, needs: Limits, has_run: bool) -> Result<Vec<u8>, PluginError> {
        self.add_layer(&mut self.state.lock(), needs, true, has_run)
    }

    /// A worker that has been isolated with an open network can no longer be given a proxy.
    pub fn must_restart_for(&self, needs: &Limits) -> bool {
        let state = self.state.lock();
        let is_open = |it: &Layer| it.limits.sandbox && it.limits.network == Some(true);
        needs.hosts.as_ref().is_some_and(|it| !it.is_empty())
            && state.proxy.is_none()
            && state.layers.iter().any(is_open)
    }

    fn add_layer(
        &self,
        state: &mut State,
        limits: Limits,
        is_declared: bool,
        has_run: bool,
    ) -> Result<Vec<u8>, PluginError> {
        self.accept(state, &limits, limits.unenforceable())?;
        let mut policy = Policy {
            required: limits.sandbox || self.settings.require_confinement,
            closes_inherited: limits.sandbox && !has_run,
            hides_environment: limits.env.is_some(),
            ..Policy::default()
        };
        let mut layer = Layer {
            limits,
            is_declared,
            ..Layer::default()
        };
        self.limit_files(state, &mut layer, &mut policy);
        self.limit_network(state, &layer, &mut policy)?;
        self.limit_environment(state, &mut layer, &mut policy);
        if let Some(size) = layer.limits.memory {
            MemoryWatch::lower(&mut state.memory, state.keeper, size).map_err(|error| {
                ErrorKind::System.because(format!("its memory cannot be watched: {error}"))
            })?;
        }
        // The bundled plugins keep to their own needs, so what is denied to them has another cause.
        let is_own_doing = is_declared && self.settings.bundled_library(&self.plugin).is_some();
        if layer.limits != Limits::default() && !is_own_doing {
            self.explains_denials.store(true, Ordering::Relaxed);
        }
        state.layers.push(layer);
        Ok(serde_json::to_vec(&policy).map_err(|it| format!("it cannot be confined: {it}"))?)
    }

    fn limit_network(
        &self,
        state: &mut State,
        layer: &Layer,
        policy: &mut Policy,
    ) -> Result<(), PluginError> {
        let limits = &layer.limits;
        let is_closed = |it: &Layer| it.limits.network == Some(false);
        if let (Some(proxy), true) = (&state.proxy, layer.is_declared) {
            // The kernel's denial of TCP would not stop the sockets that the proxy hands out.
            let hosts = limits.hosts.clone().or(is_closed(layer).then(Vec::new));
            hosts.into_iter().for_each(|hosts| proxy.narrow(hosts));
            return Ok(());
        }
        policy.deny_tcp = is_closed(layer);
        if !limits.sandbox && limits.hosts.is_none() {
            return Ok(());
        }
        // No proxy can follow an earlier isolation, and none may undo an earlier `network = false`.
        let admits_no_proxy = state
            .layers
            .iter()
            .any(|it| it.limits.sandbox || is_closed(it));
        policy.isolation = Some(match (&limits.hosts, &state.proxy) {
            _ if is_closed(layer) => Internet::Closed,
            (_, Some(proxy)) => proxy.internet(),
            (None, None) => Internet::Open,
            (Some(_), None) if admits_no_proxy => Internet::Closed,
            (hosts, None) => {
                let proxy = match layer.is_declared {
                    true => self.start_proxy(None, hosts.clone())?,
                    false => self.start_proxy(hosts.clone(), None)?,
                };
                state.proxy.insert(proxy).internet()
            }
        });
        Ok(())
    }

    fn start_proxy(
        &self,
        given: Option<Vec<HostPattern>>,
        declared: Option<Vec<HostPattern>>,
    ) -> Result<Proxy, PluginError> {
        Proxy::start(AllowList::new(&self.plugin, given, declared))
            .map_err(|error| ErrorKind::System.because(format!("its proxy cannot start: {error}")))
    }

    /// Takes the worker's answer to the last policy, and fails if the plugin may not run like this.
    pub fn accept_report(&self, report: &[u8]) -> Result<(), PluginError> {
        let unenforced = serde_json::from_slice(report)
            .map_err(|error| format!("it was not confined: {error}"))?;
        let mut state = self.state.lock();
        let limits = state.layers.last().map(|it| it.limits.clone());
        self.accept(&mut state, &limits.unwrap_or_default(), unenforced)
    }

    fn accept(
        &self,
        state: &mut State,
        limits: &Limits,
        unenforced: Unenforced,
    ) -> Result<(), PluginError> {
        if unenforced.any() && self.settings.require_confinement {
            let lack = check::describe_lack(&unenforced);
            return Err(
                ErrorKind::Config.because(format!("{lack}, and `require_confinement` is set"))
            );
        }
        if unenforced.any() && limits.sandbox {
            let lack = check::describe_lack(&unenforced);
            return Err(
                format!("it may only run in a sandbox (`sandbox = true`), and {lack}").into(),
            );
        }
        state.unenforced.0.extend(unenforced.0);
        Ok(())
    }

    pub fn confinement(&self) -> Confinement {
        self.confinement_of(&self.state.lock())
    }

    fn confinement_of(&self, state: &State) -> Confinement {
        let mut confinement = Confinement::default();
        for layer in &state.layers {
            confinement.add(&self.settings, &self.plugin, &layer.limits);
        }
        confinement.unenforced = state.unenforced.clone();
        confinement
    }

    /// The paths to which the kernel's rules are tied, and the temp folder if it is not among them.
    pub fn folders(&self) -> (Vec<PathBuf>, Option<PathBuf>) {
        let state = self.state.lock();
        let mut pinned = Vec::from_iter(state.layers.iter().flat_map(|it| it.pinned.clone()));
        let mut temp_dir = Some(state.temp_dir.clone());
        if (state.layers.iter()).any(|it| it.readable.is_some() || it.writable.is_some()) {
            pinned.extend(temp_dir.take());
        }
        pinned.sort();
        pinned.dedup();
        (pinned, temp_dir)
    }

    /// Says where the plugin's limits are set.
    fn in_settings(&self) -> String {
        check::in_settings(&self.plugin)
    }
}
