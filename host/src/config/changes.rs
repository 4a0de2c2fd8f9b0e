//! Follows `bx-mcp.toml`, for every command that runs for long.
//!
//! The file is polled by its path, which also finds a rename, a change behind a symlink, and a file
//! or folder that is made later. It takes no inotify instance, of which a user has few.

use std::collections::BTreeSet;
use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use bx_core::{Event, Registry};
use bx_os::FileStamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use toml::{Table, Value};

use super::file::File;
use super::{Config, Flags, settings_file, variable};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long the file must stay as it is. Half a file can be valid, and lack its limits.
const QUIET: Duration = Duration::from_millis(30);
/// The same, for a file that is missing or empty, as it is in the middle of many a save.
const QUIET_WHEN_EMPTY: Duration = Duration::from_millis(500);
/// The longest that a new client waits for a saved file to be applied.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(5);

/// These keep the values that they had at the start. Those that say who checks a token are among
/// them, so that the token of an open session is never shown to another server.
const NEED_A_RESTART: [&str; 12] = [
    "auth_method",
    "forgejo_server",
    "host",
    "oauth_issuer",
    "plugin_dirs",
    "port",
    "request_state_key_file",
    "shared",
    "shared_env",
    "shared_idle_timeout",
    "work_dir",
    "work_dir_from_client",
];

pub struct Changes {
    flags: Flags,
    path: PathBuf,
    /// The settings in force.
    current: Config,
    /// The file as it was when it was last applied or refused.
    handled: watch::Sender<Option<FileStamp>>,
    need_a_restart: Vec<&'static str>,
    /// The keys for which a flag was given.
    overridden: Vec<&'static str>,
    hangups: Option<Signal>,
}

/// Tells when the file, as it is now, has been applied or refused.
#[derive(Clone)]
pub struct CatchUp(PathBuf, watch::Receiver<Option<FileStamp>>);

impl Config {
    /// `flags` are those that these settings were loaded with.
    pub fn changes(&self, flags: &Flags) -> Result<Changes> {
        Ok(Changes {
            path: settings_file(flags)?,
            flags: flags.clone(),
            current: self.clone(),
            handled: watch::Sender::new(self.file.stamp),
            need_a_restart: NEED_A_RESTART.into(),
            overridden: flags.overridden_keys(),
            hangups: None,
        })
    }
}

impl Changes {
    /// Has SIGHUP read the file again, changed or not.
    pub fn also_on_hangup(mut self) -> Result<Self> {
        self.hangups = Some(signal(SignalKind::hangup())?);
        Ok(self)
    }

    pub fn add_restart_key(&mut self, key: &'static str) {
        self.need_a_restart.push(key);
    }

    pub fn add_overridden_keys(&mut self, keys: Vec<&'static str>) {
        self.overridden.extend(keys);
    }

    pub fn catch_up(&self) -> CatchUp {
        CatchUp(self.path.clone(), self.handled.subscribe())
    }

    /// Waits for the next good save. Dropping the future loses none.
    pub async fn next(&mut self) -> Config {
        self.apply_next(async |_| Ok(())).await
    }

    /// Like [`Self::next`]. A file that `apply` refuses is bad too, so `apply` must then change nothing.
    pub async fn apply_next(&mut self, apply: impl AsyncFn(&Config) -> Result<()>) -> Config {
        loop {
            let is_asked = self.saved_or_asked().await;
            let stamp = FileStamp::of_path(&self.path);
            let read = match stamp.is_none() && !is_asked {
                true => self.refuse_removal(),
                false => self.read(),
            };
            let outcome = match read {
                Ok(read) => apply(&read.0).await.map(|()| read),
                Err(error) => Err(error),
            };
            self.handled.send_replace(stamp);
            match outcome {
                Ok((config, held_back)) => {
                    self.report(&config, &held_back);
                    self.current = config.clone();
                    return config;
                }
                Err(error) => {
                    let cause = format!("{error:#}");
                    tracing::warn!("the old settings stay: {cause}");
                    let (changed, error) = (&[][..], Some(&*cause));
                    Registry::global().emit(Event::Settings { changed, error });
                }
            }
        }
    }

    /// Returns whether a signal has asked for the file to be read.
    async fn saved_or_asked(&mut self) -> bool {
        let (path, handled) = (&self.path, *self.handled.borrow());
        let hangup = async {
            match &mut self.hangups {
                Some(hangups) => hangups.recv().await,
                None => pending().await,
            }
        };
        let saved = async {
            let mut seen = handled;
            loop {
                sleep(match seen {
                    _ if seen == handled => POLL_INTERVAL,
                    Some(stamp) if stamp.size > 0 => QUIET,
                    _ => QUIET_WHEN_EMPTY,
                })
                .await;
                let before = std::mem::replace(&mut seen, FileStamp::of_path(path));
                if seen == before && seen != handled {
                    return;
                }
            }
        };
        tokio::select! {
            Some(()) = hangup => true,
            () = saved => false,
        }
    }

    /// The defaults have no limits and ask for no key, so a file that goes by accident must not bring them.
    fn refuse_removal<T>(&self) -> Result<T> {
        let shown = self.path.display();
        bail!("{shown} is gone; for the defaults, save an empty file")
    }

    /// The new settings, and the keys among them that must wait for a restart.
    fn read(&self) -> Result<(Config, Vec<&'static str>)> {
        let mut file = File::chosen_by(&self.flags)?;
        let (old, mut new) = (table(&self.current.file), table(&file));
        let mut held_back = self.need_a_restart.clone();
        held_back.retain(|key| old.get(*key) != new.get(*key));
        if !held_back.is_empty() {
            new.retain(|key, _| !held_back.contains(&key));
            let kept = old
                .into_iter()
                .filter(|(key, _)| held_back.iter().any(|it| it == key));
            new.extend(kept);
            file = File::from_text(&self.path, toml::to_string(&new)?)?;
        }
        Ok((self.current.with_file(&self.flags, file)?, held_back))
    }

    fn report(&self, config: &Config, held_back: &[&str]) {
        let shown = self.path.display();
        let mut changed = changed_keys(&table(&self.current.file), &table(&config.file));
        let is_overridden = |key: &String| {
            self.overridden.iter().any(|it| it == key) || variable(&variable_for(key)).is_some()
        };
        for key in changed.extract_if(.., |key| is_overridden(key)) {
            tracing::warn!(
                "`{key}` in {shown} has no effect, since a flag or a variable overrides it"
            );
        }
        for key in held_back {
            tracing::warn!("`{key}` has changed in {shown}, and needs a restart");
        }
        match changed.is_empty() {
            true => tracing::info!("read the settings in {shown}, and there was nothing to apply"),
            false => tracing::info!("applied the settings in {shown}: {}", changed.join(", ")),
        }
        let (changed, error) = (&changed[..], None);
        Registry::global().emit(Event::Settings { changed, error });
    }
}

impl CatchUp {
    pub async fn wait(mut self) {
        let is_current = |handled: &_| *handled == FileStamp::of_path(&self.0);
        let _ = timeout(CATCH_UP_LIMIT, self.1.wait_for(is_current)).await;
    }
}

fn table(file: &File) -> Table {
    file.text.parse().unwrap_or_default()
}

/// Each variable that stands for a key has the key's name.
fn variable_for(key: &str) -> String {
    format!("MCP_{}", key.to_uppercase())
}

/// Such as `call_timeout` and `limits.git`. Their values are left out, since they can be secrets.
fn changed_keys(old: &Table, new: &Table) -> Vec<String> {
    let (mut changed, empty) = (Vec::new(), Table::new());
    let differing = |old: &Table, new: &Table| {
        let keys = old.keys().chain(new.keys());
        BTreeSet::from_iter(keys.filter(|it| old.get(*it) != new.get(*it)).cloned())
    };
    for key in differing(old, new) {
        match [old, new].map(|it| it.get(&key).and_then(Value::as_table)) {
            [None, None] => changed.push(key),
            [old, new] => {
                let names = differing(old.unwrap_or(&empty), new.unwrap_or(&empty));
                changed.extend(names.iter().map(|name| format!("{key}.{name}")));
            }
        }
    }
    changed
}
