//! The Rust starter: the template crate and a copy of the SDK, cut loose from this workspace.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

use super::{Files, Name};

/// By path under `plugin-api`.
static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const TEMPLATE_MANIFEST: &str = include_str!("../../../../../plugin-api/template/Cargo.toml");
const WORKSPACE_MANIFEST: &str = include_str!("../../../../../Cargo.toml");
const LICENSE: &str = include_str!("../../../../../LICENSE-MIT");

const SDK_PACKAGE: &str = "bx-plugin";
const SDK_IN_CHECKOUT: &str = "plugin-api";
const SDK_COPY: &str = "sdk";

pub fn files(name: &Name, sdk: Option<&str>) -> Result<Files> {
    let mut files = vec![
        (".gitignore".into(), "target/\n".into()),
        ("Cargo.toml".into(), plugin_manifest(name, sdk)?),
    ];
    for (path, text) in SOURCES {
        if let Some(path) = path.strip_prefix("template/") {
            files.push((path.into(), (*text).into()));
        } else if sdk.is_none() {
            let text = match path.strip_suffix("Cargo.toml") {
                Some(folder) => render(&stand_alone(
                    text,
                    &"../".repeat(folder.matches('/').count()),
                )?)?,
                None => (*text).into(),
            };
            files.push((format!("{SDK_COPY}/{path}"), text));
        }
    }
    if sdk.is_none() {
        files.push((format!("{SDK_COPY}/LICENSE-MIT"), LICENSE.into()));
    }
    Ok(files)
}

fn plugin_manifest(name: &Name, sdk: Option<&str>) -> Result<String> {
    let mut manifest = stand_alone(TEMPLATE_MANIFEST, SDK_COPY)?;
    manifest["package"]["name"] = name.as_str().into();
    manifest["lib"]["name"] = name.identifier().into();
    let mut workspace = String::from(
        "# A workspace of its own, so that it also builds inside another.\n[workspace]\n",
    );
    match sdk {
        Some(place) => manifest["dependencies"][SDK_PACKAGE] = sdk_dependency(place)?.into(),
        None => writeln!(workspace, "exclude = [\"{SDK_COPY}\"]")?,
    }
    Ok(render(&manifest)? + "\n" + &workspace)
}

/// Puts the workspace's values in place of references to them. `to_sdk` leads from the package to
/// the SDK's folder.
fn stand_alone(manifest: &str, to_sdk: &str) -> Result<Table> {
    let root: Table = WORKSPACE_MANIFEST.parse()?;
    let mut manifest: Table = manifest.parse()?;
    manifest.remove("lints");
    for (title, section) in &mut manifest {
        let shared = &root["workspace"][if title == "package" {
            "package"
        } else {
            "dependencies"
        }];
        for (key, value) in section.as_table_mut().into_iter().flatten() {
            if value.get("workspace").is_some() {
                *value = shared[key.as_str()].clone();
            }
            if let Some(Value::String(path)) = value.get_mut("path") {
                let moved = Path::new(to_sdk).join(Path::new(path).strip_prefix(SDK_IN_CHECKOUT)?);
                *path = moved.components().as_path().display().to_string();
            }
        }
    }
    Ok(manifest)
}

/// In the order, and with the inline tables, that people write.
fn render(manifest: &Table) -> Result<String> {
    let mut sections = Vec::new();
    for (title, section) in leading(["package", "lib"], manifest) {
        let mut text = format!("[{title}]\n");
        let section = section
            .as_table()
            .context("a manifest has a key outside any table")?;
        for (key, value) in leading(["name", "version"], section) {
            writeln!(text, "{key} = {value}")?;
        }
        sections.push(text);
    }
    Ok(sections.join("\n"))
}

fn leading<'a>(first: [&str; 2], table: &'a Table) -> Vec<(&'a String, &'a Value)> {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| first.iter().position(|it| it == key).unwrap_or(first.len()));
    entries
}

fn sdk_dependency(place: &str) -> Result<Table> {
    if place.contains("://") {
        return Ok(Table::from_iter([("git".into(), place.into())]));
    }
    let given = Path::new(place);
    ensure!(
        given.exists(),
        "there is no SDK at {place}; give a folder, or a whole git URL such as ssh://git@HOST/PATH"
    );
    let folder = [given.to_owned(), given.join(SDK_IN_CHECKOUT), given.join(SDK_COPY)]
        .into_iter()
        .find(|folder| package_in(folder).is_some_and(|name| name == SDK_PACKAGE))
        .with_context(|| {
            format!("{place} does not hold the package {SDK_PACKAGE}; name a checkout of bx-mcp, or a plugin's sdk folder")
        })?;
    // The new crate is one level down. An absolute path stays as it is.
    let path = Path::new("..").join(folder).display().to_string();
    Ok(Table::from_iter([("path".into(), path.into())]))
}

fn package_in(folder: &Path) -> Option<String> {
    let manifest: Table = fs::read_to_string(folder.join("Cargo.toml"))
        .ok()?
        .parse()
        .ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `stand_alone` knows only plain inheritance, in top-level tables.
    #[test]
    fn no_manifest_inherits_in_a_way_that_would_be_lost() {
        let manifests = SOURCES
            .iter()
            .filter(|(path, _)| path.ends_with("Cargo.toml"));
        for text in manifests.map(|(_, text)| *text).chain([TEMPLATE_MANIFEST]) {
            assert!(
                !text.contains("workspace = true,") && !text.contains("workspace = true }"),
                "{text}"
            );
            let rendered = render(&stand_alone(text, "..").unwrap()).unwrap();
            assert!(!rendered.contains("workspace"), "{rendered}");
        }
    }
}
