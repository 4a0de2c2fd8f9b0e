//! Opens a plugin library, and finds its two symbols.
#![allow(unsafe_code, reason = "loading a library runs its code")]

use std::error::Error;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::unix::fs::FileExt;

use bx_plugin_abi::{BxToolDefinition, Entry};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::linux;

#[derive(Clone, Copy)]
pub struct Exports {
    pub describe: Entry,
    pub handle: Entry,
}

pub fn load(snapshot: &File) -> Result<Exports, String> {
    check_complete(snapshot)?;
    let path = linux::path_of(snapshot);
    // SAFETY: a plugin is trusted code, and a fault in its initialisers ends only this process.
    let library = unsafe { Library::open(Some(path.as_os_str()), RTLD_NOW | RTLD_LOCAL) }.map_err(
        |error| {
            let reason = error
                .source()
                .map_or_else(|| error.to_string(), ToString::to_string);
            format!(
                "it cannot be loaded: {}",
                reason.replace(&format!("{}: ", path.display()), "")
            )
        },
    )?;
    // Never unloaded: the entry points are used until the process ends.
    let library = ManuallyDrop::new(library);
    let missing =
        |symbol| format!("it is no bx-mcp plugin: it does not export the symbol `{symbol}`");
    // SAFETY: the ABI gives the symbol this type, and `check` reads the magic before it follows a pointer.
    let definition = unsafe {
        library
            .get::<*const BxToolDefinition>("TOOL_DEFINITION")
            .ok()
            .and_then(|it| it.as_ref())
    };
    let describe = definition
        .ok_or_else(|| missing("TOOL_DEFINITION"))?
        .check()?;
    // SAFETY: the check passed, so `handle` has the signature of this ABI version.
    let handle = unsafe { library.get::<Entry>("handle") }.map_err(|_| missing("handle"))?;
    Ok(Exports {
        describe,
        handle: *handle,
    })
}

/// `dlopen` meets a cut-off library with SIGBUS, or loads it with zeros in place of its end.
fn check_complete(file: &File) -> Result<(), String> {
    const ELF_64: &[u8] = b"\x7fELF\x02";
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    let mut header = [0; 64];
    if size == 0 {
        return Err("the file is empty".into());
    }
    if file.read_at(&mut header, 0).is_err() || !header.starts_with(ELF_64) {
        return Err("it is not a shared library for this machine (64-bit ELF)".into());
    }
    let field = |at: usize, width: usize| {
        header[at..at + width]
            .iter()
            .rev()
            .fold(0_u64, |value, &byte| value << 8 | u64::from(byte))
    };
    // Linkers write the table of sections last: `e_shoff + e_shentsize * e_shnum`.
    let end = field(0x28, 8)
        .saturating_add(field(0x3a, 2) * field(0x3c, 2))
        .max(header.len() as u64);
    if size < end {
        return Err(format!(
            "the file is truncated: it has {size} of {end} bytes"
        ));
    }
    Ok(())
}
