//! Each is written once, and serves both the revisions that ask by request and the one that retries.

use bx_plugin::serde_json::Value;
use bx_plugin::{Answer, Ask, Context, NoArguments, Plugin, Result, Tool, json, prompt, tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

pub fn add_to(plugin: &mut Plugin) {
    for name in [
        "test_input_required_result_elicitation",
        "test_input_required_result_tampered_state",
        "test_streaming_elicitation",
    ] {
        plugin.add_tool(Tool::new(name, "Asks for a name.", greet));
    }
    for name in [
        "test_input_required_result_sampling",
        "test_missing_capability",
    ] {
        plugin.add_tool(Tool::new(name, "Asks the model.", ask_capital));
    }
}

pub fn name_form() -> Ask {
    Ask::form::<Person>("What is your name?")
}

fn form(message: &str, properties: Value, required: &[&str]) -> Ask {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Ask::elicitation(json!({"message": message, "requestedSchema": schema}))
}

fn summary(answer: &Answer) -> String {
    format!(
        "action={}, content={}",
        answer.json()["action"].as_str().unwrap_or_default(),
        answer.json()["content"]
    )
}

pub fn greet(_: NoArguments, context: &Context) -> Result<String> {
    let person: Person = context
        .ask("user_name", name_form())?
        .form()?
        .ok_or("No name was given.")?;
    Ok(format!("Hello, {}!", person.name))
}

fn ask_capital(_: NoArguments, context: &Context) -> Result<String> {
    Ok(context
        .ask(
            "capital_question",
            Ask::model("What is the capital of France?", 100),
        )?
        .text())
}

/// Passes a prompt to the model.
#[tool]
pub fn test_sampling(prompt: String, context: &Context) -> Result<String> {
    Ok(format!(
        "LLM response: {}",
        context.ask("reply", Ask::model(&prompt, 100))?.text()
    ))
}

/// Asks for an account.
#[tool]
pub fn test_elicitation(message: String, context: &Context) -> Result<String> {
    let fields = json!({"username": {"type": "string"}, "email": {"type": "string"}});
    Ok(format!(
        "User response: {}",
        summary(&context.ask("account", form(&message, fields, &["username", "email"]))?)
    ))
}

/// Shows a form with defaults.
#[tool]
pub fn test_elicitation_sep1034_defaults(context: &Context) -> Result<String> {
    let fields = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    Ok(format!(
        "Elicitation completed: {}",
        summary(&context.ask("profile", form("Check these.", fields, &[]))?)
    ))
}

/// Shows a form with each kind of choice.
#[tool]
pub fn test_elicitation_sep1330_enums(context: &Context) -> Result<String> {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled = json!(
        [1, 2, 3].map(|n| json!({"const": format!("value{n}"), "title": format!("Choice {n}")}))
    );
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    Ok(format!(
        "Elicitation completed: {}",
        summary(&context.ask("choices", form("Choose.", fields, &[]))?)
    ))
}

/// Lists the client's roots.
#[tool]
pub fn test_input_required_result_list_roots(context: &Context) -> Result<String> {
    Ok(format!(
        "Roots: {}",
        context
            .ask("client_roots", Ask::roots())?
            .roots()
            .join(", ")
    ))
}

/// Says whether its state came back.
#[tool]
pub fn test_input_required_result_request_state(context: &Context) -> Result<&'static str> {
    let mut is_first_round = false;
    context.once("round", || {
        is_first_round = true;
        Ok(())
    })?;
    context.ask(
        "confirm",
        form(
            "Please confirm",
            json!({"ok": {"type": "boolean"}}),
            &["ok"],
        ),
    )?;
    if is_first_round {
        Err("The state was lost.".into())
    } else {
        Ok("state-ok")
    }
}

/// Asks three questions at once.
#[tool]
pub fn test_input_required_result_multiple_inputs(context: &Context) -> Result<String> {
    let [name, greeting, roots] = context.ask_all([
        ("user_name", name_form()),
        ("greeting", Ask::model("Generate a greeting", 50)),
        ("client_roots", Ask::roots()),
    ])?;
    Ok(format!(
        "{}; {}; {}",
        summary(&name),
        greeting.text(),
        roots.roots().join(", ")
    ))
}

/// Asks one question after another.
#[tool]
pub fn test_input_required_result_multi_round(context: &Context) -> Result<String> {
    let name = context.ask("step1", name_form())?;
    let colour = context.ask(
        "step2",
        form(
            "Which colour?",
            json!({"color": {"type": "string"}}),
            &["color"],
        ),
    )?;
    Ok(format!("{}; {}", summary(&name), summary(&colour)))
}

/// Asks only what the client can answer.
#[tool]
pub fn test_input_required_result_capabilities(context: &Context) -> Result<String> {
    let mut questions = [name_form(), Ask::model("Say hello.", 20)].into_iter();
    let question = questions
        .find(|it| context.can_ask(it))
        .ok_or("This client takes no questions.")?;
    Ok(context.ask("question", question)?.json().to_string())
}

/// A prompt that asks what it is about.
#[prompt]
pub fn test_input_required_result_prompt(context: &Context) -> Result<String> {
    let question = form(
        "What context should the prompt use?",
        json!({"context": {"type": "string"}}),
        &["context"],
    );
    Ok(summary(&context.ask("user_context", question)?))
}
