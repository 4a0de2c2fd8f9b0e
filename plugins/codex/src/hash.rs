//! A short name for a file's content, by which a write notices that the file has changed.

use bx_plugin::{Result, bail};
use bx_plugin_kit::{RootPath, given};
use sha2::{Digest, Sha256};

const DIGITS: usize = 12;

/// The first 12 hex digits of the SHA-256 of `bytes`.
pub fn of(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    let start =
        (digest[..DIGITS / 2].iter()).fold(0, |number, &byte| number << 8 | u64::from(byte));
    format!("{start:0DIGITS$x}")
}

/// Fails unless `bytes` have the `expected` hash, if there is one. A full SHA-256 will do too.
pub fn check(path: &RootPath, bytes: &[u8], expected: Option<&str>) -> Result<()> {
    let Some(expected) = given(expected).map(str::trim) else {
        return Ok(());
    };
    if expected.len() < DIGITS || !expected.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        bail!("`expected_hash` must be the {DIGITS} hex digits that a whole read or a write gave");
    }
    if !expected.to_ascii_lowercase().starts_with(&of(bytes)) {
        bail!(
            "{path} has changed since `expected_hash` was taken; nothing was written. Read it again"
        );
    }
    Ok(())
}
