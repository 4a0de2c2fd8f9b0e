//! The argument names that models know from Claude Code and Gemini CLI, and from our other tools.

use bx_plugin::{Alias, Plugin};

pub fn declare(plugin: &mut Plugin) {
    plugin.aliases([
        // Here `description` may be text that the caller wants stored, which must not be lost.
        Alias::refused(["description"], "put the whole note in `content`").only_in(["memory"]),
        Alias::ignored(["description", "explanation", "wait_for_previous"]),
        Alias::of("path", ["file_path", "filePath", "dir_path"]),
        Alias::of("files", ["paths"]),
        Alias::of("path", ["paths", "files"]).single_item(),
        Alias::of("query", ["pattern"]),
        Alias::of("name", ["skill"]).only_in(["read_skill"]),
        Alias::of("task", ["args", "arguments"]).only_in(["read_skill"]),
        Alias::of("file", ["path", "file_path"]),
        // Claude Code's `offset` also counts characters. Its `prompt` asks for a summary of the page,
        // and the caller gets the page itself instead.
        Alias::of("start_index", ["offset"]),
        Alias::ignored(["prompt"]).only_in(["fetch_url"]),
        Alias::refused(["limit", "max_count"], "pass `max_length`, in characters")
            .only_in(["fetch_url"]),
        Alias::of("wait_ms", ["timeout_ms"]),
        Alias::refused(
            ["timeout"],
            "its unit is unclear, so pass `wait_ms`, in milliseconds",
        )
        .only_in(["bixiu_talk"]),
    ]);
}
