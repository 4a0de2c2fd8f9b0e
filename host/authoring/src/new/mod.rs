//! `plugin new`: writes a starter project.

mod name;
mod rust;

use std::fs;
use std::io::{self, ErrorKind, Write, stdout};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bx_os::{LIBRARY_EXTENSION, library_file_name};

pub use self::name::PluginName;

const C_SOURCE: &str = include_str!("../../../../plugin-api/template-c/plugin.c");
const C_MAKEFILE: &str = include_str!("../../../../plugin-api/template-c/Makefile");
const C_HEADER: &str = "abi/include/bx_plugin.h";
const PYTHON_SOURCE: &str = include_str!("../../../../plugin-api/template-python/tool.py");

#[derive(Clone, Copy)]
pub enum Language<'a> {
    /// `sdk` is a folder or git URL at which to find the SDK. Without it, the SDK is copied in.
    Rust {
        sdk: Option<&'a str>,
    },
    C,
    Python,
}

/// Each file's relative path, and its text.
type Files = Vec<(String, String)>;

/// Creates the folder `name` in the current folder, and prints what to do next.
/// The paths in `sdk_sources` are relative to `plugin-api`.
pub fn create(name: &PluginName, language: Language, sdk_sources: &Files) -> Result<()> {
    let file = |path: &str, text: &str| (path.to_owned(), text.to_owned());
    let library = library_file_name(&name.identifier());
    let (files, plugin_file, first_call) = match language {
        Language::Rust { sdk } => (
            rust::files(name, sdk, sdk_sources)?,
            library,
            "hello name=Ann",
        ),
        Language::C => {
            let header = sdk_sources.iter().find(|(path, _)| path == C_HEADER);
            let makefile = C_MAKEFILE.replace(&library_file_name("template"), &library);
            let files = vec![
                file(".gitignore", &format!("*.{LIBRARY_EXTENSION}\n")),
                file("Makefile", &makefile),
                file("bx_plugin.h", &header.context("the C header is missing")?.1),
                file("plugin.c", C_SOURCE),
            ];
            (files, library, "unix_time")
        }
        Language::Python => {
            let script = format!("{}.py", name.identifier());
            let files = vec![
                file(".gitignore", "__pycache__/\n"),
                file(&script, PYTHON_SOURCE),
            ];
            (files, script, "count_words text='one two'")
        }
    };
    write_folder(Path::new(name.as_str()), &files)?;
    writeln!(
        stdout(),
        "Created ./{name}, the source of {plugin_file}. Build and serve it on each save:\n\n    \
         bx-mcp plugin dev {name}\n\n\
         Then, in another terminal:\n\n    \
         bx-mcp call {first_call}"
    )?;
    Ok(())
}

/// Writes the whole folder, or leaves nothing behind.
fn write_folder(folder: &Path, files: &Files) -> Result<()> {
    let shown = folder.display();
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("./{shown} exists already; choose another name, or move it away")
        }
        outcome => outcome.with_context(|| format!("cannot create ./{shown}"))?,
    }
    let written = files.iter().try_for_each(|(path, text)| -> io::Result<()> {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    });
    if written.is_err() {
        let _ = fs::remove_dir_all(folder);
    }
    written.with_context(|| format!("cannot write the files of ./{shown}"))
}
