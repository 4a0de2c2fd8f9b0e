//! The Rust starter: the template crate and a copy of the SDK, made independent of this workspace.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

use super::{Files, PluginName};

const TEMPLATE_MANIFEST: &str = include_str!("../../../../plugin-api/template/Cargo.toml");
const WORKSPACE_MANIFEST: &str = include_str!("../../../../Cargo.toml");
const LICENSE: &str = include_str!("../../../../LICENSE-MIT");

const SDK_PACKAGE: &str = "bx-plugin";
const SDK_IN_CHECKOUT: &str = "plugin-api";
const SDK_COPY: &str = "sdk";

pub fn files(name: &PluginName, sdk: Option<&str>, sdk_sources: &Files) -> Result<Files> {
    let mut files = vec![
        (".gitignore".into(), "target/\n".into()),
        ("Cargo.toml".into(), plugin_manifest(name, sdk)?),
    ];
    for (path, text) in sdk_sources {
        if let Some(file) = path.strip_prefix("template/src/") {
            files.push((format!("src/{file}"), text.clone()));
        } else if sdk.is_none() && !path.starts_with("template/") {
            let to_sdk = "../".repeat(path.matches('/').count());
            let text = match path.ends_with("Cargo.toml") {
                true => copied_manifest(text, &to_sdk)?,
                false => text.clone(),
            };
            files.push((format!("{SDK_COPY}/{path}"), text));
        }
    }
    if sdk.is_none() {
        files.push((format!("{SDK_COPY}/LICENSE-MIT"), LICENSE.into()));
    }
    Ok(files)
}

fn copied_manifest(manifest: &str, to_sdk: &str) -> Result<String> {
    let mut manifest = sections_of(manifest)?;
    // The SDK's own tests are not copied, and some of what they use lies outside the SDK.
    manifest.retain(|title, _| !title.ends_with("dev-dependencies"));
    render(&inline_workspace(manifest, to_sdk)?)
}

fn plugin_manifest(name: &PluginName, sdk: Option<&str>) -> Result<String> {
    let mut manifest = inline_workspace(sections_of(TEMPLATE_MANIFEST)?, SDK_COPY)?;
    manifest["package"]["name"] = name.as_str().into();
    manifest["lib"]["name"] = name.identifier().into();
    let mut workspace = String::from(
        "# A workspace of its own, so that it also builds inside another.\n[workspace]\n",
    );
    match sdk {
        Some(location) => {
            let source = sdk_dependency(location)?;
            let uses = manifest
                .iter_mut()
                .filter_map(|(_, it)| it.get_mut(SDK_PACKAGE));
            for dependency in uses.filter_map(Value::as_table_mut) {
                dependency.remove("path");
                dependency.extend(source.clone());
            }
        }
        None => writeln!(workspace, "exclude = [\"{SDK_COPY}\"]")?,
    }
    Ok(render(&manifest)? + "\n" + &workspace)
}

/// Returns a manifest's tables but for `[lints]`, each under its header, such as `target.'cfg(unix)'.dependencies`.
fn sections_of(manifest: &str) -> Result<Table> {
    let mut sections: Table = manifest.parse()?;
    sections.remove("lints");
    let targets = sections.remove("target");
    for (target, tables) in targets.iter().filter_map(Value::as_table).flatten() {
        for (kind, table) in tables.as_table().into_iter().flatten() {
            sections.insert(format!("target.'{target}'.{kind}"), table.clone());
        }
    }
    Ok(sections)
}

/// Replaces each `workspace = true` with the workspace's value. `to_sdk` is the path from the package
/// to the SDK's folder.
fn inline_workspace(mut manifest: Table, to_sdk: &str) -> Result<Table> {
    let root: Table = WORKSPACE_MANIFEST.parse()?;
    for (title, section) in &mut manifest {
        let shared = match title.as_str() {
            "package" => &root["workspace"]["package"],
            _ => &root["workspace"]["dependencies"],
        };
        for (key, value) in section.as_table_mut().into_iter().flatten() {
            let Some(own) = value.as_table().filter(|it| it.contains_key("workspace")) else {
                continue;
            };
            let missing = || format!("the workspace has no `{key}`");
            *value = inherit(shared.get(key).with_context(missing)?, own);
            if let Some(Value::String(path)) = value.get_mut("path") {
                let moved = Path::new(to_sdk).join(Path::new(path).strip_prefix(SDK_IN_CHECKOUT)?);
                *path = moved.components().as_path().display().to_string();
            }
        }
    }
    Ok(manifest)
}

/// Adds a package's own keys for a dependency, such as `features` and `optional`, to the workspace's.
fn inherit(shared: &Value, own: &Table) -> Value {
    let mut merged = match shared {
        _ if own.len() == 1 => return shared.clone(),
        Value::Table(table) => table.clone(),
        version => Table::from_iter([("version".into(), version.clone())]),
    };
    for (key, value) in own.iter().filter(|(key, _)| *key != "workspace") {
        match (merged.get_mut(key), value) {
            (Some(Value::Array(features)), Value::Array(more)) => features.extend_from_slice(more),
            _ => drop(merged.insert(key.clone(), value.clone())),
        }
    }
    merged.into()
}

/// Writes a manifest as people do: `[package]` first, and dependencies as inline tables.
fn render(manifest: &Table) -> Result<String> {
    let mut sections = Vec::new();
    for (title, section) in sorted_with_first(["package", "lib"], manifest) {
        let mut text = format!("[{title}]\n");
        let section = section.as_table().context("a key is outside any table")?;
        for (key, value) in sorted_with_first(["name", "version"], section) {
            writeln!(text, "{key} = {value}")?;
        }
        sections.push(text);
    }
    Ok(sections.join("\n"))
}

fn sorted_with_first<'a>(first: [&str; 2], table: &'a Table) -> Vec<(&'a String, &'a Value)> {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| first.iter().position(|it| it == key).unwrap_or(first.len()));
    entries
}

fn sdk_dependency(location: &str) -> Result<Table> {
    if location.contains("://") {
        return Ok(Table::from_iter([("git".into(), location.into())]));
    }
    let given = Path::new(location);
    ensure!(
        given.exists(),
        "there is no SDK at {location}; give a folder, or a whole git URL such as ssh://git@HOST/PATH"
    );
    let folders = [
        given.into(),
        given.join(SDK_IN_CHECKOUT),
        given.join(SDK_COPY),
    ];
    let holds_sdk = |folder: &PathBuf| package_in(folder).is_some_and(|it| it == SDK_PACKAGE);
    let folder = folders.into_iter().find(holds_sdk).with_context(|| {
        format!("{location} does not hold the package {SDK_PACKAGE}; name a checkout of bx-mcp, or a plugin's sdk folder")
    })?;
    // The new crate is one level down. An absolute path stays as it is.
    let path = Path::new("..").join(folder).display().to_string();
    Ok(Table::from_iter([("path".into(), path.into())]))
}

fn package_in(folder: &Path) -> Option<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
    let manifest: Table = manifest.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_manifest_keeps_its_own_keys_and_needs_nothing_outside_the_sdk() {
        let manifest = r#"
            [dependencies]
            bx-plugin.workspace = true
            serde = { workspace = true, features = ["alloc"] }
            url = { workspace = true, optional = true }
            [dev-dependencies]
            bx-test-support.workspace = true
            [target.'cfg(target_os = "linux")'.dependencies]
            landlock.workspace = true
            [target.'cfg(unix)'.dev-dependencies]
            bx-test-support.workspace = true"#;
        let copied = copied_manifest(manifest, "../").unwrap();
        let targets = &copied.parse::<Table>().unwrap()["target"];
        assert!(targets[r#"cfg(target_os = "linux")"#]["dependencies"]["landlock"].is_str());
        assert!(!copied.contains("workspace") && !copied.contains("tests/"));
        let dependencies = &copied.parse::<Table>().unwrap()["dependencies"];
        assert_eq!(dependencies["bx-plugin"]["path"], "..".into());
        let features = dependencies["serde"]["features"].as_array().unwrap();
        assert!(features.contains(&"derive".into()) && features.contains(&"alloc".into()));
        assert_eq!(dependencies["url"]["optional"], true.into());
        assert!(dependencies["url"]["version"].is_str());
    }
}
