//! Asks a bundled plugin for its manifest, so that the server can list its tools before it starts it.

use std::error::Error;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, mem};

use bx_plugin_abi::{BxCall, BxToolDefinition, kind};
use libloading::Library;
use serde_json::{Value, json};

/// `None` if the manifest can change, or the library is for another machine.
pub fn fixed_manifest(library: &Path, work_dir: &Path) -> Result<Option<String>, Box<dyn Error>> {
    if env::var("HOST")? != env::var("TARGET")? {
        return Ok(None);
    }
    #[allow(unsafe_code, reason = "loading a library runs its code")]
    // SAFETY: this build has just made the library, against this very ABI crate, and it is never unloaded.
    let definition = unsafe {
        let library = mem::ManuallyDrop::new(Library::new(library.as_os_str())?);
        &**library.get::<*const BxToolDefinition>(b"TOOL_DEFINITION")?
    };
    let request = json!({"work_dir": work_dir.to_string_lossy(), "settings": {}}).to_string();
    let reply = OnceLock::new();
    let status = BxCall::enter(definition.check()?, &request, &|kind, json| {
        if kind == kind::RESULT {
            reply.get_or_init(|| String::from_utf8_lossy(json).into_owned());
        }
        0
    });
    let manifest = reply
        .into_inner()
        .filter(|_| status == 0)
        .ok_or("a bundled plugin gave no manifest")?;
    let is_fixed = serde_json::from_str::<Value>(&manifest)?
        .get("refresh_seconds")
        .is_none();
    Ok(is_fixed.then_some(manifest))
}
