use bx_plugin::{Context, json, resource};

/// Fixed text.
#[resource(uri = "test://static-text", mime_type = "text/plain")]
pub fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// Fixed bytes.
#[resource(uri = "test://static-binary", mime_type = "image/png")]
pub fn static_binary() -> Vec<u8> {
    crate::PIXEL.to_vec()
}

/// Data for an id.
#[resource(uri = "test://template/{id}/data", mime_type = "application/json", complete = crate::prompts::suggest)]
pub fn template(id: String) -> String {
    json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}).to_string()
}

/// The file `watched` in the work dir.
#[resource(uri = "test://watched-resource", mime_type = "text/plain")]
pub fn watched(context: &Context) -> String {
    std::fs::read_to_string(context.work_dir().join("watched")).unwrap_or_default()
}
