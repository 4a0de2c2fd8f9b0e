//! Finds TODO and FIXME markers in comments.
//!
//! It uses only what an outside author can, and must not know the host or another plugin's code.

mod aliases;
mod list_todos;
mod load;
mod markers;
mod note;
mod page;
mod scan;
mod section;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod todo_stats;
mod triage_todos;

use bx_plugin::{Needs, Plugin, Result};

use settings::Settings;

bx_plugin::export!(list_todos::list_todos, todo_stats::todo_stats, triage_todos::triage_todos; setup);

fn setup(plugin: &mut Plugin) -> Result<()> {
    aliases::declare(plugin);
    let kinds = plugin.settings::<Settings>()?.kinds().join(", ");
    plugin.needs(Needs::nothing()).instructions(format!(
        "To find open work ({kinds}), prefer list_todos to a text search: it leaves out code and strings. \
         In a large project, call todo_stats first, then narrow by path_prefix."
    ));
    Ok(())
}
