//! Words the notes on a denial: which limit was in the way, and the setting that would lift it.

use std::env;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use rustix::fs::Access;
use serde_json::json;

use super::clues::{Action, Denial};
use super::paths::{is_within, real};
use super::{Layer, Sandbox, State, temp};
use crate::Place;
use crate::limits::users_home;

const ISOLATION: &str = "`sandbox` and `hosts` close other processes' Unix sockets and signals to them, and no setting opens those.";

impl State {
    fn is_isolated(&self) -> bool {
        (self.layers.iter()).any(|it| it.limits.is_isolated())
    }
}

impl Sandbox {
    /// It is `None` if the rules allow the path, or the user could not use it either.
    pub(super) fn note_on_path(&self, state: &State, denial: &Denial) -> Option<String> {
        let (plugin, path) = (&self.plugin, &real(&denial.path));
        if path.starts_with(real(&state.temp_dir)) || path.starts_with("/proc") {
            return None;
        }
        let shown = path.display();
        if state.is_isolated() && path.metadata().is_ok_and(|it| it.file_type().is_socket()) {
            return Some(format!(
                "The plugin {plugin} may not connect to {shown}. {ISOLATION}"
            ));
        }
        let existing = path.ancestors().find(|it| it.exists())?;
        let refusing = |access, rules: fn(&Layer) -> &Option<Vec<PathBuf>>| {
            let refuses = |it: &&Layer| rules(it).as_ref().is_some_and(|it| !is_within(path, it));
            // The manifest's rules come first, since a setting is of no use against them.
            let layer = state.layers.iter().rfind(refuses);
            layer.filter(|_| rustix::fs::access(existing, access).is_ok())
        };
        // A device such as /dev/ptmx is opened for both.
        let may_be_read = denial.action == Action::Unknown && (path.is_file() || path.is_dir());
        let unreadable = refusing(Access::READ_OK, |it| &it.readable).filter(|_| may_be_read);
        let (layer, verb, key, present) = match unreadable {
            Some(layer) => (layer, "read", "reads", &layer.limits.reads),
            None => {
                let layer = refusing(Access::WRITE_OK, |it| &it.writable)?;
                (layer, "write", "writes", &layer.limits.writes)
            }
        };
        // A new file needs its folder. A folder in `writes` is made if it is missing.
        let needed = match existing == path || denial.action == Action::MakeFolder {
            true => path,
            false => path.parent()?,
        };
        let closed = self.closed();
        let inner = closed
            .below(needed)
            .filter(|_| layer.readable.is_some() && needed != path);
        let remedy = if layer.readable.is_some() && closed.is_private(path) {
            "It holds bx-mcp's secrets or keys, and no setting opens it.".to_owned()
        } else if key == "writes" && self.settings.tool_filter.read_only {
            "The server runs with `read_only`.".to_owned()
        } else if needed.parent().is_none() {
            "Allowing the root folder would open every file, so name a narrower path.".to_owned()
        } else if temp::shared_folders().iter().any(|it| it == needed) && !layer.is_declared {
            format!(
                "{} holds other programs' temp files, so have it use its own $TMPDIR, or give it a folder in there in `{key}`.",
                needed.display()
            )
        } else if let Some(inner) = inner {
            let (folder, inner) = (needed.display(), inner.display());
            format!(
                "No new file can be allowed directly in {folder}, which holds bx-mcp's own {inner}. Create the file and add it to `writes`, or give it another folder."
            )
        } else {
            // A dotfile is often a link, and programs look for it by the name that it has in the home folder.
            let is_plain = needed == path && users_home().as_deref() == denial.path.parent();
            let entry =
                self.entry_for(layer, if is_plain { &denial.path } else { needed }, present);
            self.remedy(
                layer,
                key,
                present.iter().flatten().map(Place::as_str),
                &entry,
            )
        };
        Some(format!(
            "The plugin {plugin} may not {verb} {shown}. {remedy}"
        ))
    }

    pub(super) fn note_on_variable(&self, layer: &Layer, name: &str) -> String {
        let present = layer.limits.env.iter().flatten().map(|it| &*it.0);
        let (plugin, remedy) = (&self.plugin, self.remedy(layer, "env", present, name));
        format!("The plugin {plugin} is not given the variable {name}. {remedy}")
    }

    pub(super) fn note_on_module(&self, state: &State) -> Option<String> {
        let (plugin, place) = (&self.plugin, self.in_settings());
        let layer = state.layers.iter().rfind(|it| it.readable.is_some())?;
        (!layer.is_declared).then(|| format!(
            "If the module is installed, the plugin {plugin} may not read it. To allow it, add its folder to `reads` {place}."
        ))
    }

    pub(super) fn note_on_current_dir(&self, state: &State) -> Option<String> {
        let layer = state.layers.first().filter(|_| state.starts_at_home)?;
        let (plugin, folder) = (&self.plugin, &real(&self.settings.work_dir));
        let entry = json!(self.entry_for(layer, folder, &layer.limits.reads));
        Some(format!(
            "The plugin {plugin} started in its own home, since it may not read {}. If it needs that folder, add {entry} to `reads` {}.",
            folder.display(),
            self.in_settings()
        ))
    }

    /// For "Operation not permitted", which no limit on files or hosts causes.
    pub(super) fn note_on_operation(&self, state: &State) -> String {
        match state.is_isolated() {
            true => format!(
                "The cause may be the limits of the plugin {}. {ISOLATION}",
                self.plugin
            ),
            false => self.general_note(state),
        }
    }

    /// It suggests no host, since the proxy names each one that it refuses.
    pub(super) fn general_note(&self, state: &State) -> String {
        let given = state.layers.first().map(|it| &it.limits);
        let lines = given.into_iter().flat_map(|limits| {
            let lines = [
                (limits.reads.is_some(), "add a path to `reads`"),
                (limits.writes.is_some(), "add a path to `writes`"),
                (limits.network == Some(false), "set network = true"),
                (limits.hosts.is_some(), "for UDP or a program that ignores its proxy, set network = true and no `hosts`"),
            ];
            lines.into_iter().filter(|it| it.0).map(|it| it.1)
        });
        let remedy = match Vec::from_iter(lines).join(", or ") {
            _ if !self.settings.limits.contains_key(&self.plugin)
                && self.settings.tool_filter.read_only =>
            {
                "The server runs with `read_only`".to_owned()
            }
            lines if lines.is_empty() => "Its manifest declares them in `needs`".to_owned(),
            lines => format!("To lift one, {lines} {}", self.in_settings()),
        };
        let (plugin, limits) = (&self.plugin, self.confinement_of(state));
        let note =
            format!("The cause may be the limits of the plugin {plugin}: {limits}. {remedy}.");
        match state.is_isolated() {
            true => format!("{note} {ISOLATION}"),
            false => note,
        }
    }

    /// The entry to add to `present` for `path`. A program that needs one file of a project needs
    /// more of them, so this names the whole of the work dir, or of a folder in a server's arguments.
    fn entry_for(&self, layer: &Layer, path: &Path, present: &Option<Vec<Place>>) -> String {
        let homes = Vec::from_iter(users_home().into_iter().flat_map(|it| [real(&it), it]));
        let is_project = |folder: &PathBuf| {
            let is_too_wide =
                homes.iter().any(|it| it.starts_with(folder)) || temp::opened_by(folder).is_some();
            path == folder || path.starts_with(folder) && !is_too_wide
        };
        if path.starts_with(real(&self.settings.data_dir_of(&self.plugin))) {
            return "data_dir".to_owned();
        }
        let work_dir = real(&self.settings.work_dir);
        let has_work_dir = present.iter().flatten().any(|it| *it == Place::WorkDir);
        let work_dir = Some(work_dir).filter(|it| is_project(it) && !has_work_dir);
        if work_dir
            .as_ref()
            .is_some_and(|it| self.is_users_work_dir(layer, it))
        {
            return "work_dir".to_owned();
        }
        let named = self.program.named_folders.iter().map(|it| real(it));
        let folder = named.chain(work_dir).find(is_project);
        let path = folder.as_deref().unwrap_or(path);
        match homes.iter().find_map(|home| path.strip_prefix(home).ok()) {
            Some(rest) => format!("~/{}", rest.display()),
            None => path.display().to_string(),
        }
    }

    /// A server with a `cwd` has that in place of the work dir, until its limits name the real one.
    fn is_users_work_dir(&self, layer: &Layer, folder: &Path) -> bool {
        !self.is_server.load(Ordering::Relaxed)
            || layer.limits.names_work_dir()
            || env::current_dir().is_ok_and(|it| it == folder)
    }

    fn remedy<'a>(
        &self,
        layer: &Layer,
        key: &str,
        present: impl Iterator<Item = &'a str>,
        entry: &'a str,
    ) -> String {
        if layer.is_declared {
            return format!(
                "That is not among the `{key}` that its manifest declares, and no setting can add to those."
            );
        }
        // A JSON string is also a TOML string.
        let entries = Vec::from_iter(present.chain([entry]).map(|it| json!(it).to_string()));
        format!(
            "To allow it, set {key} = [{}] {}.",
            entries.join(", "),
            self.in_settings()
        )
    }
}
