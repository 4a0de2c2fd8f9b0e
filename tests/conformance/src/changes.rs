//! Lists that change on request.

use std::sync::atomic::{AtomicU32, Ordering};

use bx_plugin::{Context, NoArguments, Plugin, Prompt, Tool, tool};

static TOOL_GENERATION: AtomicU32 = AtomicU32::new(0);
static PROMPT_GENERATION: AtomicU32 = AtomicU32::new(0);

pub fn add_to(plugin: &mut Plugin) {
    let name =
        |generation: &AtomicU32| format!("generation_{}", generation.load(Ordering::Relaxed));
    let greet = |_: NoArguments, _: &Context| Ok("Hello.");
    plugin.add_tool(Tool::new(
        name(&TOOL_GENERATION),
        "Is renamed on request.",
        greet,
    ));
    plugin.add_prompt(Prompt::new(
        name(&PROMPT_GENERATION),
        "Is renamed on request.",
        greet,
    ));
}

/// Changes the list of tools.
#[tool]
pub fn test_trigger_tool_change(context: &Context) {
    TOOL_GENERATION.fetch_add(1, Ordering::Relaxed);
    context.refresh();
}

/// Changes the list of prompts.
#[tool]
pub fn test_trigger_prompt_change(context: &Context) {
    PROMPT_GENERATION.fetch_add(1, Ordering::Relaxed);
    context.refresh();
}
