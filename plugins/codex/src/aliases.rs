//! The argument names that models know from other tools, and from our own other tools.
//!
//! The sources are Claude Code, Codex, Gemini CLI and the official filesystem server.

use bx_plugin::{Alias, Plugin, json};

/// Claude Code's `type` names one of ripgrep's file types. These are the common types, with their
/// usual extensions.
const FILE_TYPES: [(&str, &str); 13] = [
    ("c", "*.{c,h}"),
    ("cpp", "*.{C,H,cc,cpp,cxx,h,hh,hpp,hxx,inl}"),
    ("go", "*.go"),
    ("java", "*.{java,jsp,jspx,properties}"),
    ("js", "*.{cjs,js,jsx,mjs,vue}"),
    ("json", "*.json"),
    ("markdown", "*.{markdown,md,mdx}"),
    ("md", "*.{markdown,md,mdx}"),
    ("py", "*.{py,pyi}"),
    ("python", "*.{py,pyi}"),
    ("rust", "*.rs"),
    ("ts", "*.{cts,mts,ts,tsx}"),
    ("typescript", "*.{cts,mts,ts,tsx}"),
];

pub fn declare(plugin: &mut Plugin) {
    plugin
        .aliases(common())
        .aliases(reading())
        .aliases(grep())
        .aliases(listing())
        .aliases(file_filtering_options())
        .aliases(editing());
}

fn common() -> impl IntoIterator<Item = Alias> {
    [
        Alias::ignored(["description", "explanation", "wait_for_previous"]),
        Alias::of(
            "path",
            [
                "file_path",
                "filePath",
                "absolute_path",
                "notebook_path",
                "dir_path",
                "file",
            ],
        ),
        Alias::of("path", ["paths", "files"]).single_item(),
        Alias::of("paths", ["files", "path", "file_path", "file_paths"]),
        Alias::of(
            "limit",
            [
                "max_count",
                "head_limit",
                "max_results",
                "total_max_matches",
            ],
        ),
        Alias::of("glob", ["glob", "globs"]).joined("\n"),
        Alias::of("dry_run", ["dryRun"]),
        Alias::of("name", ["symbol", "query", "pattern"]).only_in(["find_symbol"]),
        Alias::of("symbol", ["name"]),
        Alias::of("query", ["pattern"]),
        Alias::of("pattern", ["query"]),
    ]
}

fn reading() -> impl IntoIterator<Item = Alias> {
    [
        Alias::of("offset", ["start_line"]).only_in(["read_file"]),
        Alias::of("limit", ["end_line"])
            .range_from("offset")
            .only_in(["read_file"]),
        Alias::of("limit", ["head"]),
        Alias::ignored(["allow_large"]).only_in(["read_file"]),
        Alias::ignored(["mode"])
            .when("slice")
            .only_in(["read_file"]),
        Alias::refused(
            ["mode", "indentation"],
            "pass `offset` and `limit`, or use find_symbol to read a whole definition",
        )
        .only_in(["read_file"]),
        Alias::refused(
            ["include"],
            "pass file names as `paths`, and use file_glob_search to expand a glob",
        )
        .only_in(["read_multiple_files"]),
        // These two name themselves, so that a number or a list is accepted in place of text.
        Alias::of("pages", ["pages", "page"]).joined(","),
        Alias::of("cells", ["cells", "cell", "cell_id"]).joined(","),
    ]
}

fn grep() -> impl Iterator<Item = Alias> {
    let file_types =
        FILE_TYPES.map(|(name, glob)| Alias::of("glob", ["type"]).when(name).becomes(glob));
    let output_mode = |name| Alias::of("output_mode", [name]);
    let others = [
        Alias::refused(["type"], "pass a `glob`, such as *.py or *.{ts,tsx}"),
        Alias::of("glob", ["include", "include_pattern"]).joined("\n"),
        Alias::of("exclude_lines", ["exclude_pattern"]),
        Alias::of("literal", ["fixed_strings"]),
        Alias::of("ignore_case", ["-i"]),
        Alias::of("ignore_case", ["case_sensitive"])
            .when(true)
            .becomes(false),
        Alias::of("ignore_case", ["case_sensitive"])
            .when(false)
            .becomes(true),
        Alias::of("context_lines", ["context", "-C"]),
        Alias::of("before_lines", ["before", "-B", "before_context"]),
        Alias::of("after_lines", ["after", "-A", "after_context"]),
        output_mode("output_mode")
            .when("files_with_matches")
            .becomes("files"),
        output_mode("files_with_matches")
            .when(true)
            .becomes("files"),
        output_mode("names_only").when(true).becomes("files"),
        output_mode("heading").when(true).becomes("grouped"),
        Alias::ignored([
            "files_with_matches",
            "names_only",
            "heading",
            "multiline",
            "-o",
        ])
        .when(false),
        // Line numbers are always shown.
        Alias::ignored(["-n"]),
        Alias::refused(
            ["multiline"],
            "a match lies within one line; pass `context_lines` to see more",
        ),
    ];
    let aliases = file_types.into_iter().chain(others);
    aliases.map(|alias| alias.only_in(["grep_search"]))
}

fn listing() -> impl IntoIterator<Item = Alias> {
    [
        Alias::of("pattern", ["pattern", "glob"])
            .joined("\n")
            .only_in(["file_glob_search"]),
        Alias::refused(
            ["case_sensitive"],
            "`pattern` ignores case unless it has a capital letter",
        )
        .only_in(["file_glob_search"]),
        Alias::of("exclude", ["excludePatterns", "ignore"]),
        Alias::ignored(["excludePatterns", "ignore"]).when(json!([])),
        Alias::of("include_ignored", ["no_ignore"]),
        Alias::of("include_ignored", ["respect_git_ignore"])
            .when(true)
            .becomes(false),
        Alias::of("include_ignored", ["respect_git_ignore"])
            .when(false)
            .becomes(true),
        // No tool reads .geminiignore, so only a request to skip it can be met.
        Alias::ignored(["respect_gemini_ignore"]).when(false),
        Alias::of("depth", ["max_depth"]),
        Alias::ignored(["sortBy"])
            .when("name")
            .only_in(["list_directory"]),
        Alias::ignored(["recursive"])
            .when(false)
            .only_in(["list_directory"]),
        Alias::refused(["recursive"], "pass `depth`, the number of levels to list")
            .only_in(["list_directory"]),
    ]
}

/// Gemini CLI nests its two `respect_` switches in an object, which is matched as a whole.
fn file_filtering_options() -> impl Iterator<Item = Alias> {
    const NAME: [&str; 1] = ["file_filtering_options"];
    let with_git_switch = [true, false].into_iter().flat_map(|respect| {
        [
            json!({"respect_git_ignore": respect}),
            json!({"respect_git_ignore": respect, "respect_gemini_ignore": false}),
        ]
        .map(|sent| {
            Alias::of("include_ignored", NAME)
                .when(sent)
                .becomes(!respect)
        })
    });
    let others = [
        Alias::ignored(NAME).when(json!({})),
        Alias::ignored(NAME).when(json!({"respect_gemini_ignore": false})),
        Alias::refused(
            NAME,
            "no tool reads .geminiignore; pass `exclude` or `include_ignored`",
        ),
    ];
    with_git_switch
        .chain(others)
        .map(|alias| alias.only_in(["list_directory"]))
}

fn editing() -> impl IntoIterator<Item = Alias> {
    [
        Alias::of(
            "old_string",
            ["oldText", "oldString", "old_text", "old_str"],
        ),
        Alias::of(
            "new_string",
            ["newText", "newString", "new_text", "new_str", "new_source"],
        ),
        Alias::of("replace_all", ["allow_multiple", "replaceAll"]),
        Alias::ignored(["instruction"]).only_in(["edit_file"]),
        // One replacement is the default. Any other count is a check that `replace_all` would skip.
        Alias::ignored(["expected_replacements"])
            .when(1)
            .only_in(["edit_file"]),
        Alias::refused(
            ["expected_replacements"],
            "pass `replace_all` to replace every occurrence",
        )
        .only_in(["edit_file"]),
        Alias::of("cell", ["cell", "cell_id"]),
        Alias::of("input", ["patch", "diff"]),
    ]
}
