//! The terminal plugin: shell commands that can outlast the call that started them.
//!
//! It uses only what an outside author can, and must not know the host or another plugin's code.

mod aliases;
mod outcome;
mod output;
mod process;
mod registry;
mod session;
mod shell;
#[cfg(test)]
mod tests;
mod tools;
mod wait;

use bx_plugin::{Plugin, Result};

bx_plugin::export!(
    tools::run_terminal_command::run_terminal_command,
    tools::read_process_output::read_process_output,
    tools::write_stdin::write_stdin,
    tools::kill_process::kill_process,
    tools::list_sessions::list_sessions;
    setup
);

fn setup(plugin: &mut Plugin) -> Result<()> {
    aliases::declare(plugin);
    // When a key is revoked, the host can then end all that its holder has started.
    plugin.per_caller();
    Ok(plugin.settings::<shell::Settings>()?.check()?)
}

/// Clients fill the arguments that they do not mean with `""` or `"null"`. Unlike the kit's
/// `given`, this keeps blanks: a newline is a pattern worth waiting for.
fn given(argument: Option<&str>) -> Option<&str> {
    argument.filter(|text| !matches!(*text, "" | "null"))
}
