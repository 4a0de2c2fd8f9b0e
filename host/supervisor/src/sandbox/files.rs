//! Decides which files and folders a policy lets a worker read and write.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use bx_os::sandbox::{Home, Policy, SYSTEM_FOLDERS, TERMINAL_DEVICES};

use super::paths::{Closed, is_within, real, resolve};
use super::{Layer, Sandbox, State, runtime, temp};
use crate::Place;
use crate::limits::users_home;

impl Sandbox {
    pub(super) fn limit_files(&self, state: &mut State, layer: &mut Layer, policy: &mut Policy) {
        let limits = &layer.limits;
        if limits.reads.is_none() && limits.writes.is_none() {
            return;
        }
        let is_server = self.is_server.load(Ordering::Relaxed);
        if state.own_home.is_none() && (limits.reads.is_some() || is_server) {
            // An earlier limit on writes cannot be widened, and leaves only the temp folder.
            let home = match state.layers.iter().any(|it| it.writable.is_some()) {
                true => state.temp_dir.join("home"),
                false => self.settings.home_of(&self.plugin),
            };
            state.own_home = Some(real(&home));
        }
        let own_home = Vec::from_iter(state.own_home.clone());
        // What `read_only` or a manifest takes from the user's `writes`, another run may have had.
        let configured = self.settings.limits.get(&self.plugin).into_iter();
        let writes = configured
            .chain([limits])
            .flat_map(|it| it.writes.iter().flatten());
        let writes = writes.filter_map(|it| self.path_of(it));
        let may_be_changed = Vec::from_iter(writes.map(|it| real(&it)).chain(own_home.clone()));
        let writable = self.resolve_all(&limits.writes, &may_be_changed);
        let readable = self.resolve_all(&limits.reads, &may_be_changed);
        if !layer.is_declared {
            self.warn_of_shared_temp(readable.iter().chain(&writable));
        }

        // The user's own terminals come with the new ones, so a sandbox has them only by name.
        let is_terminal = |path: &PathBuf| TERMINAL_DEVICES.iter().any(|it| path.starts_with(it));
        policy.terminals = writable.iter().any(is_terminal)
            || !limits.sandbox && limits.writes.as_ref().is_none_or(|it| !it.is_empty());
        policy.folders = [writable.clone(), own_home.clone()].concat();
        layer.pinned = self.outermost(&limits.writes, &writable);
        if limits.reads.is_none() {
            policy.writable = Some(policy.folders.clone());
        } else {
            let given = [readable, writable.clone()].concat();
            layer.pinned.extend(self.outermost(&limits.reads, &given));
            let mut closed = self.closed();
            if limits.writes.is_some() {
                policy.writable =
                    Some([self.grant_writes(&writable, &closed), own_home.clone()].concat());
            }
            // A plugin dir is protected only from writes.
            let plugin_dirs = Vec::from_iter(self.settings.plugin_dirs.iter().map(|it| real(it)));
            closed.protected.retain(|it| !plugin_dirs.contains(it));
            policy.listable = Vec::from_iter(
                given
                    .iter()
                    .filter(|it| closed.below(it).is_some())
                    .cloned(),
            );
            let mut granted = own_home;
            given
                .iter()
                .for_each(|it| closed.grant_around(it, &mut granted));
            self.grant_programs(closed, &may_be_changed, &mut granted, &mut policy.listable);
            // Libraries look for settings such as `.env` in the current folder, and fail on a file
            // that is there and closed.
            state.starts_at_home = self.program.may_leave_work_dir
                && !limits.names_work_dir()
                && !is_within(&real(&self.settings.work_dir), &given);
            policy.home = self.home(state, layer);
            policy.readable = Some(granted);
        }
        (layer.readable, layer.writable) = (policy.readable.clone(), policy.writable.clone());
    }

    fn warn_of_shared_temp<'a>(&self, mut given: impl Iterator<Item = &'a PathBuf>) {
        if let Some(folder) = given.find_map(|it| temp::opened_by(it)) {
            tracing::warn!(
                "the plugin {} is given {}, and with it the temp files of your other programs; \
                 give it a folder in there instead, or let it use its own $TMPDIR",
                self.plugin,
                folder.display()
            );
        }
    }

    fn path_of(&self, place: &Place) -> Option<PathBuf> {
        place.path(&self.settings, &self.plugin)
    }

    fn resolve_all(&self, places: &Option<Vec<Place>>, may_be_changed: &[PathBuf]) -> Vec<PathBuf> {
        let resolve = |place: &Place| {
            let path = self.path_of(place)?;
            let Place::Path(text) = place else {
                return Some(real(&path));
            };
            let resolved = resolve(&path, may_be_changed);
            if resolved.is_none() {
                tracing::warn!(
                    "the plugin {} is not given {text}, which is a link that it could change; \
                     name the link's target instead",
                    self.plugin
                );
            }
            resolved
        };
        places.iter().flatten().filter_map(resolve).collect()
    }

    /// The paths of those `places` that lie below none of `given`.
    fn outermost(&self, places: &Option<Vec<Place>>, given: &[PathBuf]) -> Vec<PathBuf> {
        let paths = places.iter().flatten().filter_map(|it| self.path_of(it));
        let is_inner = |path: &PathBuf| real(path).parent().is_some_and(|it| is_within(it, given));
        paths.filter(|path| !is_inner(path)).collect()
    }

    /// bx-mcp's own files: its settings, secrets and keys, and the code that it runs.
    pub(super) fn closed(&self) -> Closed {
        let both_names = |file: PathBuf| {
            let folder = real(file.parent().unwrap_or(&file));
            [
                folder.join(file.file_name().unwrap_or_default()),
                real(&file),
            ]
        };
        Closed {
            protected: self
                .settings
                .protected_paths
                .iter()
                .map(|it| real(it))
                .collect(),
            private: self.settings.private_files().map(both_names).concat(),
        }
    }

    fn grant_writes(&self, writable: &[PathBuf], closed: &Closed) -> Vec<PathBuf> {
        let mut granted = Vec::new();
        for folder in writable {
            if let Some(inner) = closed.below(folder) {
                let (plugin, folder, inner) = (&self.plugin, folder.display(), inner.display());
                tracing::warn!(
                    "{folder} holds {inner}, which is closed to the plugin {plugin}. It can change \
                     what else is there now, but cannot add or remove files directly in {folder}"
                );
            }
            closed.grant_around(folder, &mut granted);
        }
        granted
    }

    /// Adds what needs no mention in the settings: the system, the plugin's program and its runtime.
    fn grant_programs(
        &self,
        mut closed: Closed,
        may_be_changed: &[PathBuf],
        granted: &mut Vec<PathBuf>,
        listable: &mut Vec<PathBuf>,
    ) {
        let personal = users_home()
            .into_iter()
            .chain([self.settings.work_dir.clone()]);
        let personal = Vec::from_iter(personal.map(|it| real(&it)));
        let holds_personal = |path: &Path| personal.iter().any(|it| it.starts_with(path));
        for file in self
            .program
            .files
            .iter()
            .filter_map(|it| resolve(it, may_be_changed))
        {
            closed.grant_around(&file, granted);
            // Python lists a script's folder to find the modules beside it.
            if file.extension().is_some_and(|it| it == "py") {
                listable.extend(
                    file.parent()
                        .filter(|it| !holds_personal(it))
                        .map(Path::to_owned),
                );
            }
        }
        // In a container, the home folder and the work dir often lie in a system folder, such as /usr.
        closed.protected.extend(personal.clone());
        let system = SYSTEM_FOLDERS.map(|it| real(it.as_ref()));
        system
            .iter()
            .for_each(|it| closed.grant_around(it, granted));
        let runtime = runtime::paths_of(&self.program, may_be_changed, &holds_personal);
        listable.extend(
            runtime
                .listable
                .iter()
                .filter_map(|it| resolve(it, may_be_changed)),
        );
        for path in runtime.readable {
            if let Some(path) = resolve(&path, may_be_changed)
                && !holds_personal(&path)
                && !is_within(&path, granted)
            {
                closed.grant_around(&path, granted);
            }
        }
    }

    fn home(&self, state: &State, layer: &Layer) -> Option<Home> {
        let (folder, users_folder) = (state.own_home.clone()?, users_home()?);
        let places = [&layer.limits.reads, &layer.limits.writes]
            .into_iter()
            .flatten()
            .flatten();
        let named = places.filter(|it| matches!(it, Place::Path(_)));
        let paths = named
            .filter_map(|it| self.path_of(it))
            .chain(runtime::found_through_home(&users_folder));
        let relative = |path: PathBuf| Some(path.strip_prefix(&users_folder).ok()?.to_owned());
        let mut names = Vec::from_iter(paths.filter_map(relative));
        names.retain(|name| *name != Path::new("") && name.iter().all(|part| part != ".."));
        names.sort();
        names.dedup_by(|inner, outer| inner.starts_with(outer));
        let links = names
            .iter()
            .filter_map(|it| it.to_str())
            .map(String::from)
            .collect();
        Some(Home {
            folder,
            users_folder,
            links,
            is_current: state.starts_at_home,
        })
    }
}
