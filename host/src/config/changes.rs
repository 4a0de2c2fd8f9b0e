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

/// These keep the values that they had at the start.
const NEED_A_RESTART: [&str; 9] = [
    "host",
    "plugin_dirs",
    "port",
    "request_state_key_file",
    "shared",
    "shared_env",
    "shared_idle_timeout",
    "work_dir",
    "work_dir_from_client",
];
/// These say who checks a token. They need a restart too, so that the token of an open session is never
/// shown to another server. Until then, no other key of authentication changes: each was written for
/// the new provider, and could leave the old one with no rules.
const PROVIDER_KEYS: [&str; 3] = ["auth_method", "forgejo_server", "oauth_issuer"];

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
    /// Whether a signal has asked for a reading that has not ended.
    is_asked: bool,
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
            is_asked: false,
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
            let stamp = self.settled_file().await;
            let read = self.read();
            if FileStamp::of_path(&self.path) != stamp {
                continue;
            }
            let outcome = match read {
                Ok(read) => apply(&read.0).await.map(|()| read),
                Err(error) => Err(error),
            };
            self.handled.send_replace(stamp);
            self.is_asked = false;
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

    /// Waits until the file has changed or a signal has asked for it, and then until it is left alone.
    /// Returns how it is then.
    async fn settled_file(&mut self) -> Option<FileStamp> {
        loop {
            let seen = FileStamp::of_path(&self.path);
            if !self.is_asked && seen == *self.handled.borrow() {
                let hangup = async {
                    match &mut self.hangups {
                        Some(hangups) => hangups.recv().await,
                        None => pending().await,
                    }
                };
                self.is_asked = matches!(timeout(POLL_INTERVAL, hangup).await, Ok(Some(())));
                continue;
            }
            let is_empty = seen.is_none_or(|it| it.size == 0);
            sleep(if is_empty { QUIET_WHEN_EMPTY } else { QUIET }).await;
            if FileStamp::of_path(&self.path) == seen {
                return seen;
            }
        }
    }

    /// The new settings, and the keys among them that must wait for a restart.
    fn read(&self) -> Result<(Config, Vec<String>)> {
        // The defaults have no limits and ask for no key, so a file that goes must not bring them.
        if self.current.file.stamp.is_some() && FileStamp::of_path(&self.path).is_none() {
            let shown = self.path.display();
            bail!("{shown} is gone; for the defaults, save an empty file");
        }
        let mut file = File::chosen_by(&self.flags)?;
        let (old, mut new) = (table(&self.current.file), table(&file));
        let differing = differing_keys(&old, &new);
        let changes_provider = PROVIDER_KEYS.iter().any(|it| differing.contains(*it));
        let must_wait = |key: &String| {
            self.need_a_restart.contains(&key.as_str()) || changes_provider && is_of_auth(key)
        };
        let held_back = Vec::from_iter(differing.into_iter().filter(must_wait));
        if !held_back.is_empty() {
            for key in &held_back {
                match old.get(key) {
                    Some(value) => new.insert(key.clone(), value.clone()),
                    None => new.remove(key),
                };
            }
            let stamp = file.stamp;
            file = File::from_text(&self.path, toml::to_string(&new)?)?;
            file.stamp = stamp;
        }
        Ok((self.current.with_file(&self.flags, file)?, held_back))
    }

    fn report(&self, config: &Config, held_back: &[String]) {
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

fn is_of_auth(key: &str) -> bool {
    let others = [
        "auth_method",
        "require_auth",
        "strict_auth",
        "public_url",
        "work_dir_template",
    ];
    key.starts_with("oauth_") || key.starts_with("forgejo_") || others.contains(&key)
}

fn differing_keys(old: &Table, new: &Table) -> BTreeSet<String> {
    let keys = old.keys().chain(new.keys());
    BTreeSet::from_iter(keys.filter(|it| old.get(*it) != new.get(*it)).cloned())
}

/// Each variable that stands for a key has the key's name.
fn variable_for(key: &str) -> String {
    format!("MCP_{}", key.to_uppercase())
}

/// Such as `call_timeout` and `limits.git`. Their values are left out, since they can be secrets.
fn changed_keys(old: &Table, new: &Table) -> Vec<String> {
    let (mut changed, empty) = (Vec::new(), Table::new());
    for key in differing_keys(old, new) {
        match [old, new].map(|it| it.get(&key).and_then(Value::as_table)) {
            [None, None] => changed.push(key),
            [old, new] => {
                let names = differing_keys(old.unwrap_or(&empty), new.unwrap_or(&empty));
                changed.extend(names.iter().map(|name| format!("{key}.{name}")));
            }
        }
    }
    changed
}
