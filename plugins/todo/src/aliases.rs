//! The argument names that models know from search tools, ours included.

use bx_plugin::{Alias, Plugin};

pub fn declare(plugin: &mut Plugin) {
    plugin.aliases([
        Alias::ignored(["description", "explanation", "wait_for_previous"]),
        Alias::of("path_prefix", ["path", "file_path", "dir_path"]),
        Alias::of("path_prefix", ["paths", "files"]).single_item(),
        Alias::of("limit", ["max_count", "head_limit", "max_results"]),
    ]);
}
