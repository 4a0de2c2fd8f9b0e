use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::SystemTime;

use bx_plugin::{Context, Result, tool};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Info {
    path: String,
    /// file, directory, symlink, fifo, socket or device.
    r#type: &'static str,
    /// In bytes.
    size: u64,
    /// In octal.
    permissions: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accessed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created: Option<String>,
    /// Where a symlink points.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

/// Type, size, permissions and times of a file or folder. A symlink is described, not followed.
#[tool(read_only)]
pub fn get_file_info(path: String, context: &Context) -> Result<Info> {
    let root = crate::root(context)?;
    let mut place = root.resolve_nofollow(&path);
    if place.is_err() {
        // The work dir itself may be named by a link from outside.
        place = root.resolve(&path);
    }
    let place = place?;
    let metadata = place.metadata()?;
    let target = metadata
        .is_symlink()
        .then(|| place.read_link())
        .transpose()?;
    Ok(Info {
        path: place.to_string(),
        r#type: match metadata.file_type() {
            kind if kind.is_file() => "file",
            kind if kind.is_dir() => "directory",
            kind if kind.is_symlink() => "symlink",
            kind if kind.is_fifo() => "fifo",
            kind if kind.is_socket() => "socket",
            _ => "device",
        },
        size: metadata.len(),
        permissions: format!("{:03o}", metadata.mode() & 0o7777),
        modified: utc(metadata.modified()),
        accessed: utc(metadata.accessed()),
        created: utc(metadata.created()),
        target: target.map(|target| target.display().to_string()),
    })
}

fn utc(time: io::Result<SystemTime>) -> Option<String> {
    Some(format!("{:.0}", Timestamp::try_from(time.ok()?).ok()?))
}
