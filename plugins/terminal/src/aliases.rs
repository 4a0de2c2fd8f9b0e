//! The argument names that models know from the shell tools of Claude Code, Codex and Gemini CLI.

use bx_plugin::{Alias, Plugin};

use crate::wait::DEFAULT_WAIT;

const RUN: [&str; 1] = ["run_terminal_command"];
const WAITING: [&str; 2] = ["read_process_output", "write_stdin"];

pub fn declare(plugin: &mut Plugin) {
    plugin
        .aliases(timeout("timeout_ms", &RUN))
        .aliases(timeout("wait_ms", &WAITING))
        .aliases([
            Alias::ignored(["description", "explanation", "wait_for_previous"]),
            // These ask for the approval of the client's own sandbox, which has no part in our calls.
            Alias::ignored([
                "justification",
                "sandbox_permissions",
                "prefix_rule",
                "dangerouslyDisableSandbox",
            ]),
            // Output has its own bound, in bytes, and says how to read the rest.
            Alias::ignored(["max_output_tokens"]),
            // Codex sends a program and its arguments as a list.
            Alias::of("command", ["command", "cmd"]).shell_words(),
            Alias::of("cwd", ["workdir", "dir_path", "directory"]),
            Alias::of("wait_ms", ["yield_time_ms", "delay_ms"]),
            Alias::of("wait_ms", ["timeout_ms"]).only_in(WAITING),
            Alias::of("wait_ms", ["run_in_background", "is_background"])
                .when(true)
                .becomes(0)
                .only_in(RUN),
            Alias::ignored(["run_in_background", "is_background", "login"]).when(false),
            Alias::refused(
                ["login"],
                "start a login shell in `command`, as in bash -lc '…'",
            )
            .only_in(RUN),
            Alias::of("session_id", ["task_id", "bash_id", "shell_id"]),
            Alias::refused(["pid"], "pass the `session_id` that list_sessions shows"),
            Alias::of("chars", ["input", "text"]),
            Alias::of("limit", ["max_count"]),
            Alias::refused(["lines"], "pass `offset` and `limit`, which count bytes")
                .only_in(["read_process_output"]),
            // Claude Code sends its `timeout` even with `block: false`, and then does not wait.
            Alias::of("wait_ms", ["block"])
                .when(false)
                .becomes(0)
                .overriding()
                .only_in(["read_process_output"]),
            Alias::of("wait_ms", ["block"])
                .when(true)
                .becomes(DEFAULT_WAIT.as_secs() * 1000)
                .fallback()
                .only_in(["read_process_output"]),
        ]);
}

/// Claude Code's `timeout` is in milliseconds, but models also send seconds under that name. Taking
/// those for milliseconds would kill a command at once, so a value that is usual as seconds is
/// refused.
fn timeout(argument: &str, tools: &[&str]) -> impl Iterator<Item = Alias> {
    const LONG_TIMES_IN_SECONDS: [u32; 4] = [1200, 1800, 3600, 7200];
    let hint = format!("its unit is unclear, so pass `{argument}`, in milliseconds");
    let refused = Alias::refused(["timeout"], &hint);
    let long_times = LONG_TIMES_IN_SECONDS.map(|seconds| refused.clone().when(seconds));
    let accepted = Alias::of(argument, ["timeout"]).when_at_least(1000);
    long_times
        .into_iter()
        .chain([accepted, refused])
        .map(|alias| alias.only_in(tools.iter().copied()))
}
