use bx_plugin::{Completion, Content, Context, Message, Result, prompt};

use crate::PIXEL;

/// A prompt of plain text.
#[prompt]
pub fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A prompt with two arguments.
#[prompt(complete = suggest)]
pub fn test_prompt_with_arguments(arg1: String, arg2: String) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

pub fn suggest(typed: &Completion, _: &Context) -> Result<Vec<String>> {
    let words = ["paris", "park"]
        .map(String::from)
        .into_iter()
        .chain((0..150).map(|number| format!("n{number}")));
    Ok(words
        .filter(|word| word.starts_with(&typed.value))
        .collect())
}

/// A prompt that embeds a resource.
#[prompt]
pub fn test_prompt_with_embedded_resource(
    #[serde(rename = "resourceUri")] uri: String,
) -> Vec<Message> {
    let resource = Content::resource(&uri, "text/plain", "Embedded resource content for testing.");
    vec![
        Message::user(resource),
        Message::user("Please process the embedded resource above."),
    ]
}

/// A prompt with an image.
#[prompt]
pub fn test_prompt_with_image() -> Vec<Message> {
    vec![
        Message::user(Content::image(PIXEL, "image/png")),
        Message::user("Please analyze the image above."),
    ]
}
