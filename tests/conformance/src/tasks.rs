//! Tools for the tasks extension. The suite expects a task at once, so each declares that it is slow.

use std::thread::sleep;
use std::time::{Duration, Instant};

use bx_plugin::{Ask, Context, NoArguments, Plugin, Result, TaskSupport, Tool, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::questions;

#[derive(Deserialize, JsonSchema)]
struct Job {
    seconds: u64,
    label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Deletion {
    filename: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    confirm: bool,
}

pub fn add_to(plugin: &mut Plugin) {
    for tool in [
        Tool::new("slow_compute", "Takes its time.", slow_compute),
        Tool::new("confirm_delete", "Asks first.", confirm_delete),
        Tool::new("multi_input", "Asks two things at once.", multi_input),
        Tool::new("protocol_error_job", "Crashes.", crash),
    ] {
        plugin.add_tool(tool.task_support(TaskSupport::Optional));
    }
    for tool in [
        Tool::new("failing_job", "Fails.", fail),
        Tool::new("test_tool_with_task", "Asks for a name.", questions::greet),
    ] {
        plugin.add_tool(tool.task_support(TaskSupport::Required));
    }
}

/// Greets at once.
#[tool(read_only)]
pub fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

fn slow_compute(job: Job, context: &Context) -> Result<String> {
    let (started, label) = (Instant::now(), job.label.unwrap_or_default());
    while started.elapsed().as_secs() < job.seconds {
        context.check_cancelled()?;
        let (done, total) = (started.elapsed().as_secs_f64(), job.seconds as f64);
        context.progress(done, Some(total), Some(&format!("Computing {label}")));
        sleep(Duration::from_millis(50));
    }
    Ok(format!("Computed {label}"))
}

fn confirm_delete(Deletion { filename }: Deletion, context: &Context) -> Result<String> {
    let question = Ask::form::<Confirmation>(&format!("Delete {filename}?"));
    Ok(match context.ask("confirm", question)?.form()? {
        Some(Confirmation { confirm: true }) => format!("Deleted {filename}"),
        _ => format!("Kept {filename}"),
    })
}

fn multi_input(_: NoArguments, context: &Context) -> Result<String> {
    let confirm = Ask::form::<Confirmation>("Go on?");
    let answers = context.ask_all([("name", questions::name_form()), ("confirm", confirm)])?;
    Ok(answers.map(|it| it.json()["content"].to_string()).join(" "))
}

fn crash(_: NoArguments, _: &Context) -> Result<()> {
    std::process::abort()
}

fn fail(_: NoArguments, _: &Context) -> Result<()> {
    Err("The job failed.".into())
}
