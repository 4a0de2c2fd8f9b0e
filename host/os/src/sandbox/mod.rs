//! Confines this process, and all that it starts.

mod environment;
mod home;
#[cfg_attr(not(target_os = "linux"), path = "no_rules.rs")]
mod rules;
mod support;

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::isolation::{self, Internet};
pub use home::Home;
pub use support::{Limit, Unenforced, is_fully_supported};

/// The folders that hold the system's programs, libraries and settings, and no user's files.
pub const SYSTEM_FOLDERS: [&str; 19] = [
    "/bin",
    "/etc",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    // A confined process can list the others here, and cannot read their memory or environment.
    "/proc",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
    // These two are often links into `/run`.
    "/etc/localtime",
    "/etc/resolv.conf",
];

/// What a program opens to make a pseudo-terminal, and to use one.
pub const TERMINAL_DEVICES: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/tty"];

/// What a process may do. Every path is canonical: one that leads through a link grants nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Folders to make first, since a rule needs its folder to exist.
    pub folders: Vec<PathBuf>,
    /// The only files and folders to read, besides the temp folder. `None` sets no limit.
    pub readable: Option<Vec<PathBuf>>,
    /// Folders in which only the names may be read.
    pub listable: Vec<PathBuf>,
    /// The only files and folders to write in, besides the temp folder. `None` sets no limit.
    pub writable: Option<Vec<PathBuf>>,
    /// Whether pseudo-terminals stay open. The kernel cannot tell new ones from the user's own.
    pub terminals: bool,
    pub deny_tcp: bool,
    /// Closes the ways to other processes and to the network, but for the one that is named.
    pub isolation: Option<Internet>,
    /// Whether the environment of other processes must be closed.
    pub hides_environment: bool,
    /// Whether to close the files and sockets that the host was started with. No rule covers those.
    pub closes_inherited: bool,
    /// Variables to set or, with `None`, to remove.
    pub environment: Vec<(OsString, Option<OsString>)>,
    pub home: Option<Home>,
    /// Whether to end, and run no more plugin code, if the kernel cannot enforce all of it.
    pub required: bool,
}

impl Policy {
    /// Applies the policy for good. Policies stack, so that an action must be allowed by all of them.
    /// The process may still read `own_files`, which may be links. After an error, it must run no
    /// more of a plugin's code.
    ///
    /// Call it on the main thread, while no other thread uses the environment.
    pub fn enforce(&self, own_files: &[PathBuf]) -> io::Result<Unenforced> {
        let mut unenforced = Vec::new();
        let mut note = |limit: Limit, was_applied: bool| {
            if !(was_applied && limit.is_enforceable()) {
                unenforced.push(limit);
            }
        };
        // The temp folder is noted first, since the new environment may name another.
        let mut own_places = vec![std::env::temp_dir(), "/dev/null".into()];
        if self.terminals {
            own_places.extend(TERMINAL_DEVICES.map(PathBuf::from));
        }
        self.folders.iter().for_each(|it| create_folder(it));
        if self.closes_inherited {
            crate::descriptors::close_inherited()?;
        }
        environment::change(&self.environment)?;
        if self.readable.is_some() || self.isolation.is_some() || self.hides_environment {
            // With no Landlock these limits are reported as not enforced, whatever the outcome here.
            rules::drop_capabilities().or_else(|error| match isolation::landlock_abi() {
                0 => Ok(()),
                _ => Err(error),
            })?;
        }
        if let Some(internet) = &self.isolation {
            note(Limit::Isolation, isolation::enforce(internet)?);
        }
        if let Some(readable) = &self.readable {
            let own = [own_files, &own_places].concat();
            let was_applied = rules::limit_reads(&own, readable, &self.listable);
            note(Limit::Reads, was_applied);
            if self.hides_environment {
                note(Limit::Env, was_applied);
            }
        } else if self.hides_environment {
            note(Limit::Env, rules::hide_other_processes());
        }
        if let Some(writable) = &self.writable {
            note(Limit::Writes, rules::limit_writes(&own_places, writable));
        }
        if self.deny_tcp {
            note(Limit::Tcp, rules::deny_tcp());
        }
        // This comes last, since an earlier process may have left links in the home folder.
        if let Some(home) = &self.home {
            home.update_links();
            if home.is_current {
                // Most programs also run in a folder that they may not read.
                let _ = std::env::set_current_dir(&home.folder);
            }
        }
        Ok(Unenforced(unenforced))
    }
}

/// A folder that cannot be made stays closed.
fn create_folder(folder: &Path) {
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
}
