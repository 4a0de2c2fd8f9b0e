//! The permissions that a plugin declares, which the host has the kernel enforce.

use serde_json::{Value, json};

/// A plugin's permissions. Every plugin may also read files, and write in its private temp folder.
///
/// The kernel enforces them from the first call on, for child processes too. A plugin that declares
/// no needs is unconfined.
///
/// ```
/// use bx_plugin::{Needs, Plugin, Result};
///
/// fn setup(plugin: &mut Plugin) -> Result<()> {
///     plugin.needs(Needs::nothing().write_work_dir());
///     Ok(())
/// }
///
/// bx_plugin::export!(; setup);
///
/// fn main() {
///     let manifest = bx_plugin::test_plugin!().manifest().unwrap();
///     assert_eq!(manifest["needs"], bx_plugin::json!({"writes": ["work_dir"], "network": false}));
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Needs {
    work_dir: bool,
    data_dir: bool,
    network: bool,
}

impl Needs {
    /// Allows no other writes, and no TCP.
    pub fn nothing() -> Self {
        Self {
            work_dir: false,
            data_dir: false,
            network: false,
        }
    }

    /// Also allows writing under the work dir.
    pub fn write_work_dir(self) -> Self {
        Self {
            work_dir: true,
            ..self
        }
    }

    /// Also allows writing under [`Context::data_dir`](crate::Context::data_dir).
    pub fn write_data_dir(self) -> Self {
        Self {
            data_dir: true,
            ..self
        }
    }

    /// Also allows connecting and listening over TCP.
    pub fn network(self) -> Self {
        Self {
            network: true,
            ..self
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let writes = [
            self.work_dir.then_some("work_dir"),
            self.data_dir.then_some("data_dir"),
        ];
        json!({"writes": writes.iter().flatten().collect::<Vec<_>>(), "network": self.network})
    }
}
