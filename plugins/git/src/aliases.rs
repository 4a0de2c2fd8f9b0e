//! The argument names that models know from the official git server, from git itself, and from our
//! other tools.

use bx_plugin::{Alias, Plugin};

pub fn declare(plugin: &mut Plugin) {
    plugin.aliases([
        // Here `description` may be the body of the message, which must not be lost.
        Alias::refused(["description"], "put the whole text in `message`").only_in(["git_commit"]),
        Alias::ignored(["description", "explanation", "wait_for_previous"]),
        // If this meant the repository and were taken for `files`, every change would be committed.
        Alias::refused(
            ["path"],
            "pass `files` to commit only those, or `repo_path` for the repository",
        )
        .only_in(["git_commit"]),
        Alias::of("files", ["paths", "path", "file_path", "file"]),
        Alias::of("path", ["file_path", "file"]),
        Alias::of("path", ["files", "paths"]).single_item(),
        Alias::of("repo_path", ["path", "cwd", "workdir", "dir_path"]),
        Alias::of("revision", ["target", "ref", "commit", "branch"]),
        Alias::of("target", ["revision", "ref", "commit"]),
        Alias::of("staged", ["cached"]),
        Alias::of("context_lines", ["context"]),
        Alias::of("max_count", ["limit", "head_limit"]),
        Alias::of("limit", ["max_count"]),
        Alias::of("offset", ["start_line"]).only_in(["git_show"]),
        Alias::of("limit", ["end_line"])
            .range_from("offset")
            .only_in(["git_show"]),
        Alias::of("grep", ["query", "pattern"]),
        Alias::of("search", ["-S", "pickaxe"]),
        Alias::of("since", ["start_timestamp"]),
        Alias::of("until", ["end_timestamp"]),
        Alias::of("name", ["branch_name", "branch"]),
        Alias::of("base", ["base_branch"]),
        Alias::of("remote", ["branch_type"])
            .when("local")
            .becomes(false),
        Alias::of("remote", ["branch_type"])
            .when("remote")
            .becomes(true),
        Alias::of("remote", ["branch_type"])
            .when("all")
            .becomes(true),
        Alias::refused(
            ["contains", "not_contains"],
            "branches cannot be filtered by a commit",
        )
        .only_in(["git_branch"]),
    ]);
}
