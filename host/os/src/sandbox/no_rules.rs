//! Stands in for `rules` on a system without Landlock, where no limit can be applied.

use std::io;
use std::path::PathBuf;

pub fn limit_reads(_own: &[PathBuf], _readable: &[PathBuf], _listable: &[PathBuf]) -> bool {
    false
}

pub fn limit_writes(_own: &[PathBuf], _writable: &[PathBuf]) -> bool {
    false
}

pub fn deny_tcp() -> bool {
    false
}

pub fn hide_other_processes() -> bool {
    false
}

pub fn drop_capabilities() -> io::Result<()> {
    Ok(())
}
