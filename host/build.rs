//! Builds the bundled plugins, for a release binary to carry.
//!
//! `cargo install` drops cdylibs and artifact dependencies are unstable, so this runs a cargo of its
//! own. That compiles shared dependencies twice, which is why debug builds skip it.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const BUNDLED: [&str; 5] = ["terminal", "codex", "git", "old", "todo"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let libraries = match env::var("PROFILE")?.as_str() {
        "release" => Some(build_plugins(out_dir.join("plugins"))?),
        _ => None,
    };
    let mut table = String::new();
    for set in BUNDLED {
        match libraries
            .as_ref()
            .map(|folder| folder.join(format!("lib{set}.so")))
        {
            Some(path) => write!(table, "({set:?}, Some(include_bytes!({path:?}))),")?,
            None => write!(table, "({set:?}, None),")?,
        }
    }
    Ok(fs::write(out_dir.join("bundled.rs"), format!("[{table}]"))?)
}

fn build_plugins(target_dir: PathBuf) -> Result<PathBuf, Box<dyn Error>> {
    for input in ["Cargo.toml", "Cargo.lock", "plugin-api"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["build", "--release", "--manifest-path", "../Cargo.toml"])
        .args(["--target", &target, "--target-dir"])
        .arg(&target_dir)
        // The outer cargo holds the lock on its own build dir.
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    for set in BUNDLED {
        println!("cargo::rerun-if-changed=../plugins/{set}/src");
        println!("cargo::rerun-if-changed=../plugins/{set}/Cargo.toml");
        cargo.args(["--package", &format!("bx-{set}")]);
    }
    if !cargo.status()?.success() {
        return Err("the bundled plugins did not build".into());
    }
    Ok(target_dir.join(target).join("release"))
}
