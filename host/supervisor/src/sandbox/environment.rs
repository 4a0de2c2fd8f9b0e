//! Decides which variables a policy leaves a worker, and which it sets.

use std::env;
use std::ffi::OsString;

use bx_os::sandbox::Policy;

use super::{Layer, Sandbox, State};

const ALWAYS_INHERITED: [&str; 4] = ["PATH", "HOME", "TMPDIR", bx_os::PORTABLE_SWITCH];
/// These would lead a program from its own home back to the user's.
const FOLDERS_IN_HOME: [&str; 4] = [
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];
/// Where `npx` and `uvx` write, for a server that keeps the user's home and may not write in it.
const CACHES: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("npm_config_cache", ".npm"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
];

impl Sandbox {
    /// A later change to a variable wins over an earlier one.
    pub(super) fn limit_environment(&self, state: &State, layer: &mut Layer, policy: &mut Policy) {
        let (changes, own_variables) = (&mut policy.environment, &self.program.variables);
        if let Some(patterns) = &layer.limits.env {
            let private_files = self.settings.private_files_variable().0;
            for (name, _) in env::vars_os() {
                let text = name.to_string_lossy();
                let is_kept = ALWAYS_INHERITED.contains(&&*text)
                    || text == private_files
                    || own_variables.iter().any(|(own, _)| *own == text)
                    || patterns.iter().any(|pattern| pattern.matches(&text));
                if !is_kept {
                    layer.withheld.push(text.into_owned());
                    changes.push((name, None));
                }
            }
        }
        let set = |name: &str, value: OsString| (OsString::from(name), Some(value));
        if let Some(home) = &state.own_home {
            if layer.readable.is_some() {
                let folders = FOLDERS_IN_HOME.into_iter().chain(CACHES.map(|it| it.0));
                changes.extend(folders.map(|name| (name.into(), None)));
                changes.push(set("HOME", home.into()));
            } else if !layer.is_declared {
                changes.extend(CACHES.map(|(name, folder)| set(name, home.join(folder).into())));
            }
        }
        changes.extend(
            own_variables
                .iter()
                .map(|(name, value)| set(name, value.into())),
        );
        if let Some(proxy) = &state.proxy {
            let variables = proxy.variables();
            layer
                .withheld
                .retain(|name| !variables.iter().any(|(it, _)| it == name.as_str()));
            changes.extend(variables);
        }
    }
}
