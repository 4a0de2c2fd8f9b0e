//! Copies a Python tool file together with the helper modules beside it that it may import.
//!
//! So a changed helper reloads just the tools that use it, and a broken one leaves their last good
//! version able to restart. The copy is a line of JSON that lists the modules, then their bytes.

use std::fs::File;
use std::io::{self, Read};

use memchr::memmem;
use serde_json::json;

use super::discover::PluginFile;

const MAX_SIZE: u64 = 16 << 20;

/// `None` if the file cannot be a tool. It is then never run, and needs no Python.
pub fn bundle(tool: &PluginFile) -> io::Result<Option<Vec<u8>>> {
    let mut modules = vec![(tool.name.as_str(), &tool.path, read(&tool.path)?)];
    if !mentions(&modules[0].2, "TOOL_DEFINITION") {
        return Ok(None);
    }
    let mut unmentioned: Vec<_> = tool
        .siblings
        .iter()
        .filter(|it| it.name != tool.name)
        .collect();
    let mut searched = 0;
    while let Some((.., source)) = modules.get(searched) {
        let mentioned: Vec<_> = unmentioned
            .extract_if(.., |it| mentions(source, &it.name))
            .collect();
        for helper in mentioned {
            modules.push((&helper.name, &helper.path, read(&helper.path)?));
        }
        searched += 1;
    }
    let index = modules.iter().map(|(name, path, source)| {
        json!({"name": name, "file": path.file_name().map(|it| it.to_string_lossy()), "size": source.len()})
    });
    let folder = tool.path.parent().map(|it| it.to_string_lossy());
    let mut bundle = format!(
        "{}\n",
        json!({"folder": folder, "modules": Vec::from_iter(index)})
    )
    .into_bytes();
    bundle.extend(modules.into_iter().flat_map(|(.., source)| source));
    Ok(Some(bundle))
}

fn read(path: &std::path::Path) -> io::Result<Vec<u8>> {
    let mut source = Vec::new();
    if File::open(path)?
        .take(MAX_SIZE + 1)
        .read_to_end(&mut source)? as u64
        > MAX_SIZE
    {
        return Err(io::Error::other(format!(
            "{} is over the limit of {} MiB",
            path.display(),
            MAX_SIZE >> 20
        )));
    }
    if source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff") {
        return Err(io::Error::other(format!(
            "{} is in UTF-16, which Python cannot run; save it as UTF-8",
            path.display()
        )));
    }
    Ok(source)
}

fn mentions(source: &[u8], word: &str) -> bool {
    let is_part_of_a_name =
        |byte: Option<&u8>| byte.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    memmem::find_iter(source, word).any(|at| {
        !is_part_of_a_name(source[..at].last()) && !is_part_of_a_name(source.get(at + word.len()))
    })
}
