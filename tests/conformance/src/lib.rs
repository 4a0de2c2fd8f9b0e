//! What the official conformance suite expects a server to offer, written with the public SDK alone.
//! The suite fixes the names and the texts.

mod changes;
mod prompts;
mod questions;
mod resources;
mod schemas;
mod tasks;
mod tools;

const PIXEL: &[u8] = include_bytes!("pixel.png");

bx_plugin::export!(
    changes::test_trigger_prompt_change,
    changes::test_trigger_tool_change,
    prompts::test_prompt_with_arguments,
    prompts::test_prompt_with_embedded_resource,
    prompts::test_prompt_with_image,
    prompts::test_simple_prompt,
    questions::test_elicitation,
    questions::test_elicitation_sep1034_defaults,
    questions::test_elicitation_sep1330_enums,
    questions::test_input_required_result_capabilities,
    questions::test_input_required_result_multi_round,
    questions::test_input_required_result_multiple_inputs,
    questions::test_input_required_result_prompt,
    questions::test_input_required_result_request_state,
    questions::test_input_required_result_list_roots,
    questions::test_sampling,
    resources::static_binary,
    resources::static_text,
    resources::template,
    resources::watched,
    tasks::greet,
    tools::test_audio_content,
    tools::test_embedded_resource,
    tools::test_error_handling,
    tools::test_image_content,
    tools::test_multiple_content_types,
    tools::test_resource_link,
    tools::test_simple_text,
    tools::test_tool_with_progress;
    setup
);

fn setup(plugin: &mut bx_plugin::Plugin) -> bx_plugin::Result<()> {
    changes::add_to(plugin);
    questions::add_to(plugin);
    schemas::add_to(plugin);
    tasks::add_to(plugin);
    tools::add_to(plugin);
    Ok(())
}
