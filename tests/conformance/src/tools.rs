use bx_plugin::{Content, Context, Level, NoArguments, Output, Plugin, Result, Tool, tool};

use crate::PIXEL;

/// The header of a sound with no samples.
const SILENCE: &[u8] =
    b"RIFF$\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0@\x1f\0\0@\x1f\0\0\x01\0\x08\0data\0\0\0\0";

pub fn add_to(plugin: &mut Plugin) {
    for name in ["test_tool_with_logging", "test_logging_tool"] {
        plugin.add_tool(Tool::new(name, "Logs three messages.", log_three_messages).read_only());
    }
}

fn log_three_messages(_: NoArguments, context: &Context) -> Result<()> {
    for message in [
        "Tool execution started",
        "Tool processing data",
        "Tool execution completed",
    ] {
        context.log(Level::Info, message);
    }
    Ok(())
}

/// Returns text.
#[tool(read_only)]
pub fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image.
#[tool(read_only)]
pub fn test_image_content() -> Content {
    Content::image(PIXEL, "image/png")
}

/// Returns a sound.
#[tool(read_only)]
pub fn test_audio_content() -> Content {
    Content::audio(SILENCE, "audio/wav")
}

/// Returns a resource.
#[tool(read_only)]
pub fn test_embedded_resource() -> Content {
    Content::resource(
        "test://embedded-resource",
        "text/plain",
        "This is an embedded resource content.",
    )
}

/// Returns a link.
#[tool(read_only)]
pub fn test_resource_link() -> Content {
    Content::link("test://static-text", "static_text")
}

/// Returns text, an image and a resource.
#[tool(read_only)]
pub fn test_multiple_content_types() -> Output {
    let resource = Content::resource(
        "test://mixed-content-resource",
        "application/json",
        r#"{"test":"data","value":123}"#,
    );
    Output::text("Multiple content types test:")
        .with(test_image_content())
        .with(resource)
}

/// Fails.
#[tool(read_only)]
pub fn test_error_handling() -> Result<(), &'static str> {
    Err("This tool intentionally returns an error for testing")
}

/// Reports progress three times.
#[tool(read_only)]
pub fn test_tool_with_progress(context: &Context) {
    for done in [0.0, 50.0, 100.0] {
        context.progress(done, Some(100.0), None);
        // The suite's client drops a report that it reads together with the result.
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}
