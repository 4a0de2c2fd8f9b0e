//! Builds a plugin's source, whatever its language.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use bx_os::LIBRARY_EXTENSION;
use bx_supervisor::discover::{self, FileKind};
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use crate::contents::{defines_tool, has_extension, is_python_tooling};

pub struct Project {
    /// Canonical, as cargo reports paths.
    pub(crate) folder: PathBuf,
    build_tool: BuildTool,
}

enum BuildTool {
    Cargo { release: bool },
    Make,
    Python,
}

impl Project {
    pub fn open(folder: &Path, release: bool) -> Result<Self> {
        let shown = folder.display();
        ensure!(
            !folder.is_file(),
            "{shown} is a file; name the plugin's folder"
        );
        let opened = folder.read_dir().and_then(|_| folder.canonicalize());
        let folder = opened.with_context(|| format!("cannot open {shown}"))?;
        let scripts = python_files(&folder);
        let build_tool = if folder.join("Cargo.toml").exists() {
            BuildTool::Cargo { release }
        } else if folder.join("Makefile").exists() && !scripts.iter().any(|it| defines_tool(it)) {
            // A Python project may have a Makefile too, and a C project may have a Python script.
            BuildTool::Make
        } else if !scripts.is_empty() {
            BuildTool::Python
        } else {
            bail!(
                "{shown} has no Cargo.toml, Makefile or Python file; `bx-mcp plugin new NAME` starts a plugin"
            )
        };
        Ok(Self { folder, build_tool })
    }

    /// Returns the files for the plugin dir. The compiler's messages go to the terminal.
    pub(crate) async fn build(&self) -> Result<Vec<PathBuf>> {
        let (files, if_empty) = match self.build_tool {
            BuildTool::Cargo { release } => (
                self.cargo(release).await?,
                "cargo built no plugin; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml",
            ),
            BuildTool::Make => {
                self.run("make", &[], Stdio::inherit()).await?;
                let files = files_of_kind(&self.folder, FileKind::Library);
                (files, "make left no shared library beside the Makefile")
            }
            BuildTool::Python => (python_files(&self.folder), "no Python file is left"),
        };
        ensure!(!files.is_empty(), if_empty);
        Ok(files)
    }

    async fn cargo(&self, release: bool) -> Result<Vec<PathBuf>> {
        let mut arguments = vec!["build", "--message-format=json-render-diagnostics"];
        arguments.extend(release.then_some("--release"));
        let messages = self.run("cargo", &arguments, Stdio::piped()).await?;
        let mut files = Vec::new();
        for line in messages.split(|&byte| byte == b'\n') {
            let artifact: Value = serde_json::from_slice(line).unwrap_or_default();
            let manifest = Path::new(artifact["manifest_path"].as_str().unwrap_or_default());
            let crate_types = artifact["target"]["crate_types"].as_array();
            let is_cdylib = crate_types.is_some_and(|types| types.contains(&"cdylib".into()));
            if is_cdylib && manifest.starts_with(&self.folder) {
                files.extend(Vec::<PathBuf>::deserialize(&artifact["filenames"])?);
            }
        }
        files.retain(|path| has_extension(path, &[LIBRARY_EXTENSION]));
        Ok(files)
    }

    /// The build stays in the terminal's foreground, so that it can prompt, and cleans up at Ctrl-C.
    async fn run(&self, program: &str, arguments: &[&str], stdout: Stdio) -> Result<Vec<u8>> {
        let child = Command::new(program)
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(stdout)
            .spawn()
            .with_context(|| format!("cannot run `{program}`; install it, or put it on PATH"))?;
        let Output { status, stdout, .. } = child.wait_with_output().await?;
        ensure!(status.success(), "the build failed ({program}: {status})");
        Ok(stdout)
    }
}

/// Lists the tools and their helper modules, without the project's tests and packaging.
pub fn python_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_of_kind(folder, FileKind::Python);
    files.retain(|path| !is_python_tooling(path));
    files
}

fn files_of_kind(folder: &Path, kind: FileKind) -> Vec<PathBuf> {
    let files = discover::plugin_files(folder, None).into_iter();
    let own = files.filter(|it| it.kind == kind && it.installed.is_none());
    Vec::from_iter(own.map(|it| it.path))
}
