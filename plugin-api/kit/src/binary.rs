//! Tells binary files from text.

use crate::Encoding;

/// The number of bytes at the start of a file that [`is_binary`] examines.
pub const BINARY_PROBE_BYTES: usize = 64 << 10;

/// Whether a file that begins with `start` is binary. A BOM is followed; for UTF-16 that has none,
/// use [`Encoding::is_binary`].
///
/// Like git, this looks for a NUL byte. Unlike git, it allows a few in what is otherwise text,
/// because source code can hold one in a string.
///
/// ```
/// use bx_plugin_kit::is_binary;
///
/// assert!(is_binary(b"\x7fELF\x02\x01\x01\0\0\0"));
/// assert!(!is_binary(b"separator = '\0'\n"));
/// ```
pub fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(BINARY_PROBE_BYTES)];
    if memchr::memchr(0, start).is_none() {
        return false;
    }
    let utf8 = Encoding::default();
    if utf8.or_bom(start) == utf8 {
        !has_only_stray_nuls(start)
    } else {
        !has_only_stray_nuls(utf8.decode_lossy(start).0.as_bytes())
    }
}

impl Encoding {
    /// Like [`is_binary`], for a file that is in this encoding unless it has a BOM.
    pub fn is_binary(self, start: &[u8]) -> bool {
        let start = &start[..start.len().min(BINARY_PROBE_BYTES)];
        if self == Self::default() || memchr::memchr(0, start).is_none() {
            is_binary(start)
        } else {
            is_binary(self.decode_lossy(start).0.as_bytes())
        }
    }
}

fn has_only_stray_nuls(text: &[u8]) -> bool {
    const ESCAPE: u8 = 0x1B;
    let is_control = |byte: u8| matches!(byte, 1..b'\t' | 0x0E..b' ') && byte != ESCAPE;
    let allowed_nuls = (2 + text.len() / 32).min(text.len() / 4);
    // One byte in ten of compressed data is a control character.
    let allowed_controls = text.len() / 64;
    text.first() != Some(&0)
        && text.last() != Some(&0)
        && memchr::memchr_iter(0, text).nth(allowed_nuls).is_none()
        && text
            .iter()
            .filter(|&&byte| is_control(byte))
            .nth(allowed_controls)
            .is_none()
}
