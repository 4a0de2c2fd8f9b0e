//! Takes a snapshot to a worker that is ready for calls.

use std::sync::Arc;

use serde_json::{Value, json};

use super::anchors::Anchors;
use super::confinement::{self, Confinement};
use super::link::{Answer, Failure, Link};
use super::process::Keeper;
use super::snapshot::Snapshot;
use crate::config::{Config, Limits};
use crate::worker::confine::Gaps;
use crate::worker::frame::Kind;

/// Why a plugin did not load.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: String,
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blame {
    Plugin,
    /// Stops a server that is starting, as any bad config does.
    Config,
    /// Another try may work.
    System,
    /// The file is a helper module, not a broken plugin.
    Nobody,
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self {
            cause,
            blame: Blame::Plugin,
        }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self {
            cause: failure.cause,
            blame: if failure.was_killed {
                Blame::System
            } else {
                Blame::Plugin
            },
        }
    }
}

/// One version of a plugin, from which any number of workers can start.
pub struct Program {
    pub name: String,
    pub snapshot: Arc<Snapshot>,
    pub config: Arc<Config>,
    /// The keys of every request to this plugin, as a JSON object.
    surroundings: String,
}

pub struct Launched {
    pub link: Link,
    pub manifest: Value,
    pub confinement: Confinement,
}

impl Program {
    pub fn new(name: String, snapshot: Arc<Snapshot>, config: Arc<Config>) -> Self {
        let protected: Vec<_> = config
            .protected_paths
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        let surroundings = json!({
            "work_dir": config.work_dir.to_string_lossy(),
            "data_dir": config.data_dir_of(&name).to_string_lossy(),
            "protected_paths": protected,
            "settings": config.settings.get(&name).cloned().unwrap_or_default(),
        });
        Self {
            name,
            snapshot,
            config,
            surroundings: surroundings.to_string(),
        }
    }

    /// Adds the surroundings to `request`, a JSON object with at least one key.
    pub fn complete_request(&self, mut request: Vec<u8>) -> Vec<u8> {
        request.pop();
        request.push(b',');
        request.extend(self.surroundings.bytes().skip(1));
        request
    }

    pub async fn launch(&self) -> Result<Launched, Fault> {
        let limit = self.config.load_timeout;
        let timed_out = || Err(format!("it hung while loading: timed out after {limit:?}").into());
        tokio::time::timeout(limit, self.handshake())
            .await
            .unwrap_or_else(|_| timed_out())
    }

    async fn handshake(&self) -> Result<Launched, Fault> {
        if !self.config.work_dir.is_dir() {
            return Err(Fault {
                cause: format!("the work dir {} is gone", self.config.work_dir.display()),
                blame: Blame::System,
            });
        }
        let interpreter = self
            .snapshot
            .is_python
            .then_some(self.config.python.as_path());
        let cannot_start = |error| Fault {
            cause: format!("its worker cannot start: {error}"),
            blame: Blame::System,
        };
        let (snapshot, name) = (self.snapshot.clone(), self.name.clone());
        let file = blocking(move || snapshot.file(&name).map_err(cannot_start)).await?;
        let (keeper, requests, replies) =
            Keeper::spawn(&self.name, file, interpreter, &self.config.work_dir)
                .map_err(cannot_start)?;
        let mut link = Link::open(&self.name, keeper, requests, replies);
        let mut confinement = Confinement::default();

        let configured = confinement::configured(&self.config, &self.name);
        let confined = self.confine(&link, &configured)?;
        let described = self.describe(&link);
        confinement.add(&configured, self.gaps(confined.await)?);
        let manifest = read_manifest(described.await)?;

        if let Some(needs) = manifest.get("needs") {
            let needs: Limits = serde_path_to_error::deserialize(needs)
                .map_err(|error| format!("its manifest's `needs` is invalid: {error}"))?;
            confinement.add(&needs, self.gaps(self.confine(&link, &needs)?.await)?);
        }
        let writable = confinement.writable_folders(&self.config, &self.name);
        let current = interpreter.map(|_| self.config.work_dir.clone());
        link.begin_serving(Anchors::of(writable.into_iter().chain(current)));
        Ok(Launched {
            link,
            manifest,
            confinement,
        })
    }

    pub fn describe(&self, link: &Link) -> impl Future<Output = Answer> + use<> {
        link.request(Kind::Describe, self.surroundings.as_bytes(), None)
            .1
    }

    fn confine(
        &self,
        link: &Link,
        limits: &Limits,
    ) -> Result<impl Future<Output = Answer> + use<>, Fault> {
        let policy = serde_json::to_vec(&confinement::policy(limits, &self.config, &self.name))
            .map_err(|error| format!("it cannot be confined: {error}"))?;
        Ok(link.request(Kind::Confine, &policy, None).1)
    }

    fn gaps(&self, answer: Answer) -> Result<Gaps, Fault> {
        let gaps: Gaps = serde_json::from_slice(&answer?)
            .map_err(|error| format!("it was not confined: {error}"))?;
        if gaps.any() && self.config.require_confinement {
            let cause = "this kernel's Landlock cannot enforce its limits, and `require_confinement` is set";
            return Err(Fault {
                cause: cause.into(),
                blame: Blame::Config,
            });
        }
        Ok(gaps)
    }
}

pub fn read_manifest(answer: Answer) -> Result<Value, Fault> {
    let manifest: Value = serde_json::from_slice(&answer?)
        .map_err(|error| format!("its manifest is not JSON: {error}"))?;
    let error = &manifest["error"];
    match error["message"].as_str() {
        Some(cause) if error["settings"] == true => Err(Fault {
            cause: cause.into(),
            blame: Blame::Config,
        }),
        Some(cause) => Err(cause.to_owned().into()),
        None => Ok(manifest),
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| Fault {
        cause: error.to_string(),
        blame: Blame::System,
    })?
}
