use serde_json::json;

use super::{SECRET, check_entry, entry};

#[test]
fn a_secret_is_found_wherever_it_is_written() {
    for server in [
        r#"{"url": "https://me:SECRET@example.com/mcp"}"#,
        r#"{"url": "https://example.com/mcp?a=b&api_key=SECRET"}"#,
        r#"{"url": "https://example.com/s/SECRET1234/mcp"}"#,
        r#"{"url": "https://example.com", "headers": {"X-Custom": "Bearer SECRET"}}"#,
        r#"{"command": "x", "args": ["--token=SECRET"]}"#,
        r#"{"command": "x", "args": ["--api-key", "SECRET"]}"#,
        r#"{"command": "x", "args": ["-e", "DB_PASSWORD=SECRET"]}"#,
        r#"{"command": "x", "args": ["--header", "Authorization: token SECRET"]}"#,
        r#"{"command": "x", "args": ["--config", "{\"apiKey\": \"SECRET\"}"]}"#,
        r#"{"command": "x", "args": ["ghp_SECRET"]}"#,
        r#"{"command": "x", "env": {"DATABASE_URL": "postgres://me:SECRET@db/app"}}"#,
        r#"{"command": "x", "oauth": {"clientSecret": "SECRET"}}"#,
    ] {
        entry(serde_json::from_str(&server.replace("SECRET", SECRET)).unwrap())
            .has(&[], &["plaintext secret"]);
    }
    let with_default = json!({"command": "x", "args": [format!("${{TOKEN:-{SECRET}}}")]});
    check_entry(".mcp.json", with_default, &[])
        .has(&[], &["plaintext secret"])
        .shows("${TOKEN:-***}");
    entry(json!({"command": format!("x --token {SECRET}")}))
        .has(&[], &["plaintext secret", "holds arguments"]);
}

#[test]
fn a_short_secret_is_hidden_after_a_flag_that_names_it() {
    let args = [
        "--pin",
        "1234",
        "--pwd",
        "hunter",
        "--db-pw=tiger",
        "--port",
        "8080",
    ];
    entry(json!({"command": "x", "args": args}))
        .shows("x --pin *** --pwd *** --db-pw=*** --port 8080");
}

#[test]
fn settings_and_placeholders_are_not_secrets() {
    let env = json!({
        "MAX_TOKENS": "100000000", "TOKEN_FILE": "token-file.txt", "KEYBOARD_LAYOUT": "us-international",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/google/app.json", "DATABASE_URL": "postgres://me:${env:HELD}@db/app",
    });
    entry(json!({"command": "x", "args": ["--token=${env:HELD}"], "env": env}))
        .has(&[], &[])
        .shows("x --token=${env:HELD}");
    entry(json!({"url": "https://example.com/${env:HELD}?key=${env:HELD}"}))
        .has(&[], &[])
        .shows("example.com/${env:HELD}?key=${env:HELD}");
}

#[test]
fn a_secret_that_nothing_marks_is_still_not_printed() {
    entry(json!({"command": "x", "args": [SECRET, "-p", SECRET], "env": {"A": SECRET, format!("B={SECRET}"): ""}})).shows("x *** -p *** (env: A, B=***)");
    entry(json!({"url": format!("https://example.com/{SECRET}?k={SECRET}")}))
        .shows("https://example.com/***?k=***");
    entry(json!({"command": "x", "args": [format!("${{env:{SECRET}42}}")]})).shows("x ${***}");
    check_entry(
        ".gemini/settings.json",
        json!({"command": "x", "args": [format!("a${SECRET}")]}),
        &[],
    )
    .has(&[], &[]);
}
