//! Lists the SDK's sources for `plugin new`, and builds the plugins that a release binary carries.
//!
//! `cargo install` drops cdylibs and artifact dependencies are unstable, so this runs a cargo of its
//! own. That compiles shared dependencies twice, which is why debug builds skip it.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[path = "build/describe.rs"]
mod describe;

const BUNDLED: [&str; 5] = ["terminal", "codex", "git", "old", "todo"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    write_sdk_table(&out_dir)?;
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
            Some(path) => {
                let manifest = describe::fixed_manifest(&path, &out_dir)?;
                let fields = format!("library: include_bytes!({path:?}), manifest: {manifest:?}");
                write!(table, "({set:?}, Some(Embedded {{ {fields} }})),")?;
            }
            None => write!(table, "({set:?}, None),")?,
        }
    }
    Ok(fs::write(out_dir.join("bundled.rs"), format!("[{table}]"))?)
}

/// Writes a list of each file's path under `plugin-api`, and its text.
fn write_sdk_table(out_dir: &Path) -> Result<(), Box<dyn Error>> {
    let sdk = Path::new(&env::var("CARGO_MANIFEST_DIR")?).with_file_name("plugin-api");
    let mut pending = vec![PathBuf::from("abi/include"), "template/src".into()];
    for package in ["", "abi", "kit", "macros"] {
        pending.extend(["Cargo.toml", "src"].map(|part| Path::new(package).join(part)));
    }
    for path in &pending {
        println!("cargo::rerun-if-changed=../plugin-api/{}", path.display());
    }
    let mut rows = Vec::new();
    while let Some(relative) = pending.pop() {
        let path = sdk.join(&relative);
        let extension = path.extension().and_then(|it| it.to_str());
        if path.is_dir() {
            for entry in path.read_dir()? {
                pending.push(relative.join(entry?.file_name()));
            }
        } else if path.is_file() && matches!(extension, Some("rs" | "toml" | "h")) {
            rows.push(format!("({relative:?}, include_str!({path:?})),"));
        }
    }
    rows.sort();
    Ok(fs::write(
        out_dir.join("sdk.rs"),
        format!("&[{}]", rows.concat()),
    )?)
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
