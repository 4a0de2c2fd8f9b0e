//! Lines as they are shown to a model.

use std::borrow::Cow;

use bx_plugin_kit::clip;

/// About `max_bytes` of `line`, chosen so that the byte at `focus` is in view.
pub fn excerpt(line: &str, focus: usize, max_bytes: usize) -> Cow<'_, str> {
    if line.len() <= max_bytes || focus < max_bytes / 2 {
        return clip(line, max_bytes);
    }
    let start = line.floor_char_boundary(focus - max_bytes / 4);
    format!("…{}", clip(&line[start..], max_bytes)).into()
}
