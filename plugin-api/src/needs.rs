//! The permissions that a plugin declares, which the host has the kernel enforce.

use serde_json::{Value, json};

/// A plugin's permissions. Every plugin may also write in its private temp folder.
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
    sandbox: bool,
    work_dir: bool,
    data_dir: bool,
    network: bool,
    writes: Vec<String>,
    reads: Vec<String>,
    hosts: Vec<String>,
    env: Vec<String>,
    memory_mib: Option<u32>,
}

impl Needs {
    /// Allows no other writes, and no TCP. Reading and the environment stay open.
    pub fn nothing() -> Self {
        Self {
            sandbox: false,
            work_dir: false,
            data_dir: false,
            network: false,
            writes: Vec::new(),
            reads: Vec::new(),
            hosts: Vec::new(),
            env: Vec::new(),
            memory_mib: None,
        }
    }

    /// Also closes the user's files, the environment, all sockets and other processes. The plugin
    /// does not start on a kernel that cannot enforce this.
    ///
    /// ```
    /// use bx_plugin::{Needs, Plugin, Result, json};
    ///
    /// fn setup(plugin: &mut Plugin) -> Result<()> {
    ///     let needs = Needs::sandbox().read_work_dir().write("~/reports").memory_mib(256);
    ///     plugin.needs(needs.host("api.github.com").env("GITHUB_TOKEN"));
    ///     Ok(())
    /// }
    ///
    /// bx_plugin::export!(; setup);
    ///
    /// fn main() {
    ///     let expected = json!({
    ///         "sandbox": true, "reads": ["work_dir"], "writes": ["~/reports"],
    ///         "hosts": ["api.github.com"], "env": ["GITHUB_TOKEN"], "memory": "256 MiB",
    ///     });
    ///     assert_eq!(bx_plugin::test_plugin!().manifest().unwrap()["needs"], expected);
    /// }
    /// ```
    pub fn sandbox() -> Self {
        Self {
            sandbox: true,
            ..Self::nothing()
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

    /// Also allows writing at or under `path`, which begins with `/`, `~/`, `work_dir/` or `data_dir/`.
    pub fn write(mut self, path: impl Into<String>) -> Self {
        self.writes.push(path.into());
        self
    }

    /// Allows reading under the work dir, as [`read`](Self::read) does for a path.
    pub fn read_work_dir(self) -> Self {
        self.read("work_dir")
    }

    /// Allows reading at or under `path`, which is given as for [`write`](Self::write). Once one is
    /// named, the plugin reads only those, the system's folders, and what it may write.
    pub fn read(mut self, path: impl Into<String>) -> Self {
        self.reads.push(path.into());
        self
    }

    /// Also allows connecting and listening over TCP.
    pub fn network(self) -> Self {
        Self {
            network: true,
            ..self
        }
    }

    /// Allows a host, such as `api.github.com`, `*.example.com` or `localhost:8080`. Once one is named,
    /// the plugin reaches only those, and only through the proxy in `HTTPS_PROXY` and `HTTP_PROXY`.
    pub fn host(mut self, pattern: impl Into<String>) -> Self {
        self.hosts.push(pattern.into());
        self
    }

    /// Keeps a variable, such as `LANG` or `LC_*`. Once one is named, the plugin keeps only those,
    /// `PATH`, `HOME` and `TMPDIR`.
    pub fn env(mut self, pattern: impl Into<String>) -> Self {
        self.env.push(pattern.into());
        self
    }

    /// Has the plugin stopped if it, with all that it starts, uses more memory than this.
    pub fn memory_mib(self, mebibytes: u32) -> Self {
        Self {
            memory_mib: Some(mebibytes),
            ..self
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let folders = [
            self.work_dir.then_some("work_dir"),
            self.data_dir.then_some("data_dir"),
        ];
        let paths = self.writes.iter().map(String::as_str);
        let writes = Vec::from_iter(folders.into_iter().flatten().chain(paths));
        let mut needs = json!({"writes": writes});
        if self.hosts.is_empty() {
            needs["network"] = self.network.into();
        }
        for (key, list) in [
            ("reads", &self.reads),
            ("hosts", &self.hosts),
            ("env", &self.env),
        ] {
            if !list.is_empty() {
                needs[key] = json!(list);
            }
        }
        if let Some(size) = self.memory_mib {
            needs["memory"] = format!("{size} MiB").into();
        }
        if self.sandbox {
            needs["sandbox"] = true.into();
        }
        needs
    }
}
