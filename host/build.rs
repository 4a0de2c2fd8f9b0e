//! For an optimised build, embeds the bundled plugins and the SDK's sources in the binary.
//!
//! `cargo install` drops cdylibs and artifact dependencies are unstable, so this runs a cargo of its
//! own. That compiles shared dependencies twice, which is why a debug build embeds nothing.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[path = "build/contents.rs"]
mod contents;
#[path = "build/describe.rs"]
mod describe;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let (mut plugins, mut sdk) = (String::new(), String::new());
    // Cargo tells a build script its profile only by the path: `PROFILE/build/PACKAGE/out`.
    let build_folder = out_dir.ancestors().find(|folder| folder.ends_with("build"));
    let profile_folder = build_folder.and_then(Path::parent).unwrap_or(&out_dir);
    let is_dist = profile_folder.ends_with("dist");
    if is_dist || env::var("PROFILE")? == "release" {
        let profile = if is_dist { "dist" } else { "release" };
        // `scripts/pack_tarball.py` takes the libraries from this folder too.
        let built = build_plugins(profile, &profile_folder.join("bundled"))?;
        for name in contents::SETS.map(|set| format!("{DLL_PREFIX}{set}{DLL_SUFFIX}")) {
            let library = out_dir.join(&name);
            fs::copy(built.join(name), &library)?;
            let manifest = describe::fixed_manifest(&library, &out_dir)?;
            write!(plugins, "(include_bytes!({library:?}), {manifest:?}),")?;
        }
        let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).with_file_name("plugin-api");
        for file in contents::sdk_files(&folder)? {
            write!(sdk, "({file:?}, include_str!({:?})),", folder.join(&file))?;
        }
    }
    fs::write(out_dir.join("plugins.rs"), format!("&[{plugins}]"))?;
    Ok(fs::write(out_dir.join("sdk.rs"), format!("&[{sdk}]"))?)
}

/// Returns the folder that holds the libraries.
fn build_plugins(profile: &str, target_dir: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args([
            "build",
            "--profile",
            profile,
            "--manifest-path",
            "../Cargo.toml",
        ])
        .args(["--target", &target, "--target-dir"])
        .arg(target_dir)
        // The outer cargo holds the lock on its own build dir.
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if profile == "dist" {
        order_functions(&mut cargo)?;
    }
    for input in ["Cargo.toml", "Cargo.lock", "plugin-api"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    for set in contents::SETS {
        println!("cargo::rerun-if-changed=../plugins/{set}");
        cargo.arg(format!("--package=bx-{set}"));
    }
    if !cargo.status()?.success() {
        return Err("the bundled plugins did not build".into());
    }
    Ok(target_dir.join(target).join(profile))
}

/// Has the linker group the functions that a start runs, in the binary and in the plugins that `cargo`
/// builds. See `build/order_functions.py`. A linker that the user chose may not read such a script.
fn order_functions(cargo: &mut Command) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build/hot-functions.ld");
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    // The packages are linked by Zig, through a wrapper of this name. Its linker reads the script.
    let is_zig = |linker: &Path| {
        let name = linker.file_name().unwrap_or_default();
        name.to_string_lossy().starts_with("zigcc")
    };
    let linker = env::var_os("RUSTC_LINKER");
    let has_chosen_linker =
        linker.is_some_and(|linker| !is_zig(linker.as_ref())) || flags.contains("link");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !has_chosen_linker {
        let option = format!(
            "-T{}/build/hot-functions.ld",
            env::var("CARGO_MANIFEST_DIR")?
        );
        println!("cargo::rustc-link-arg-bins={option}");
        let flags = format!("{flags}\x1f-Clink-arg={option}");
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.trim_start_matches('\x1f'));
    }
    Ok(())
}
