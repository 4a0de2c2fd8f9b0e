//! The plugins and the SDK sources that come with bx-mcp.
//!
//! An optimised build carries them inside the binary; see `build.rs`. A debug build finds them in
//! the checkout, so that an edit to a plugin or to the kit does not rebuild the host.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use bx_core::Sets;
use bx_supervisor::{Bundled, BundledLibrary};

#[path = "../build/contents.rs"]
mod contents;

/// Each plugin's library and build-time manifest, in the order of `contents::SETS`. Empty in a debug build.
static EMBEDDED_PLUGINS: &[(&[u8], Option<&str>)] =
    include!(concat!(env!("OUT_DIR"), "/plugins.rs"));
/// Each file's path under `plugin-api`, and its text. Empty in a debug build.
static EMBEDDED_SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

const HOST_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

pub fn sets() -> impl Iterator<Item = &'static str> {
    contents::SETS.into_iter()
}

pub fn plugins() -> io::Result<Vec<Bundled>> {
    let program = bx_os::installed_program()?;
    let plugins = sets().enumerate().map(|(index, set)| {
        let library = match EMBEDDED_PLUGINS.get(index) {
            Some(&(bytes, manifest)) => BundledLibrary::Embedded { bytes, manifest },
            None => BundledLibrary::Built(program.with_file_name(bx_os::library_file_name(set))),
        };
        Bundled { set, library }
    });
    Ok(plugins.collect())
}

pub fn sdk_sources() -> io::Result<Vec<(String, String)>> {
    if !EMBEDDED_SDK.is_empty() {
        let owned = |&(path, text): &(&str, &str)| (path.into(), text.into());
        return Ok(EMBEDDED_SDK.iter().map(owned).collect());
    }
    let sdk = Path::new(HOST_FOLDER).with_file_name("plugin-api");
    let read = |path: String| fs::read_to_string(sdk.join(&path)).map(|text| (path, text));
    contents::sdk_files(&sdk)?.into_iter().map(read).collect()
}

/// Under `cargo run`, builds the bundled plugins that `views` serve. Cargo has built only the
/// binary, so a library beside it could be missing or older than its source.
pub fn build_under_cargo_run(views: &[Sets]) -> Result<()> {
    let is_ours = env::var_os("CARGO_MANIFEST_DIR").is_some_and(|folder| folder == HOST_FOLDER);
    let wanted = sets().filter(|set| views.iter().any(|view| view.include(Some(set))));
    let packages: Vec<_> = wanted.map(|set| format!("--package=bx-{set}")).collect();
    let needs_build = is_ours && EMBEDDED_PLUGINS.is_empty() && !packages.is_empty();
    let Some(cargo) = env::var_os("CARGO").filter(|_| needs_build) else {
        return Ok(());
    };
    let program = bx_os::installed_program()?;
    let target_dir = program.ancestors().nth(2);
    let target_dir = target_dir.context("this program is not in cargo's target folder")?;
    let mut build = Command::new(cargo);
    // Naming the host too gives shared dependencies the host's features, so they are not built again.
    build.args(["build", "--lib", "--package=bx-mcp", "--target-dir"]);
    build.arg(target_dir).args(packages);
    build.current_dir(HOST_FOLDER);
    // Some build scripts run again if they see the variables that `cargo run` has set.
    for (name, _) in env::vars_os() {
        let is_cargos = |prefix| name.to_str().is_some_and(|name| name.starts_with(prefix));
        if is_cargos("CARGO_PKG_") || is_cargos("CARGO_MANIFEST_") || is_cargos("OUT_DIR") {
            build.env_remove(name);
        }
    }
    let status = build.stdin(Stdio::null()).stdout(io::stderr()).status();
    let status = status.context("cannot run cargo")?;
    ensure!(status.success(), "the bundled plugins did not build");
    Ok(())
}
