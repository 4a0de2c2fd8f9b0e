mod front_matter;
mod placeholders;
mod scan;

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use bx_plugin::{Context, Plugin, Prompt, Result, bail, tool};
use bx_plugin_kit::{Encoding, MAX_BUDGET, Root, RootPath, clip, given};
use schemars::JsonSchema;
use serde::Deserialize;

use self::scan::{BASES, Skill, scan};
use crate::page;
use crate::settings::Settings;

const RESCAN: Duration = Duration::from_secs(5);
const FILE_LIST_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Omit to list the skills.
    name: Option<String>,
    /// A file in the skill's folder. Default SKILL.md.
    file: Option<String>,
    /// Fills the skill's $ARGUMENTS.
    task: Option<String>,
    /// Continues a result that was cut.
    offset: Option<usize>,
    /// Of a file that is not UTF-8, e.g. "gbk".
    encoding: Option<String>,
}

/// Lists the project's and the user's skills (instructions for particular tasks), or reads one.
#[tool(read_only)]
pub fn read_skill(#[args] args: Args, context: &Context) -> Result<String> {
    let settings: Settings = context.settings()?;
    let found = scan(&crate::root(context)?, &settings.skill_dirs);
    let file_name = given(args.file.as_deref());
    let Some(name) = given(args.name.as_deref()) else {
        if file_name.is_some() {
            bail!("`file` needs the `name` of its skill.");
        }
        let lines: Vec<_> = found
            .skills
            .iter()
            .filter(|skill| !skill.front_matter.is_hidden_from_model)
            .map(|skill| format!("{}: {}", skill.name, skill.description))
            .collect();
        if lines.is_empty() {
            return Ok(format!(
                "No skills. Each is a file skills/NAME/SKILL.md under {}.{}",
                BASES.join(", "),
                found.note()
            ));
        }
        return Ok(page::lines(&lines, args.offset, "skills") + &found.note());
    };
    let skill = find(&found.skills, name.trim())?;
    let root = Root::open(&skill.root)?;
    let folder = root.resolve(&skill.folder)?;
    let main_file = folder.join(skill.file_name)?;
    let file = folder.join(file_name.unwrap_or(skill.file_name).replace('\\', "/"))?;
    // Its other files stay readable, for when a person has started it.
    if skill.front_matter.is_hidden_from_model && file.relative() == main_file.relative() {
        bail!(
            "Only the user can start the skill {}, as a prompt: it has disable-model-invocation.",
            skill.name
        );
    }
    if file_name.is_some() && !file.relative().starts_with(folder.relative()) {
        bail!("{file} is outside the skill's folder, {folder}.");
    }
    let text = file.read_text(Encoding::from_label(args.encoding.as_deref())?)?;
    let page = |text: &str| page::characters(text, "offset", args.offset.unwrap_or(0), None);
    if file_name.is_some() {
        return page(text.as_str());
    }
    let task = given(args.task.as_deref());
    let (text, takes_task) = instructions(skill, text.as_str(), task, context);
    let mut result = page(&text)? + &footer(skill, &folder, context)?;
    if takes_task && task.is_none() {
        result += "\n[The skill takes arguments, which were left blank. Pass them as `task`.]";
    }
    Ok(result)
}

/// A skill's `text` with its placeholders filled, and whether one of them stands for the task.
fn instructions(
    skill: &Skill,
    text: &str,
    task: Option<&str>,
    context: &Context,
) -> (String, bool) {
    let (front_matter, body) = front_matter::split(text);
    let body = body
        .replace("${CLAUDE_SKILL_DIR}", &skill.folder.to_string_lossy())
        .replace(
            "${CLAUDE_PROJECT_DIR}",
            &context.work_dir().to_string_lossy(),
        );
    let names = &skill.front_matter.arguments;
    let (body, takes_task) = placeholders::fill(&body, task.unwrap_or_default(), names);
    (front_matter.to_owned() + &body, takes_task)
}

/// By its name, or else by its folder's.
fn find<'s>(skills: &'s [Skill], name: &str) -> Result<&'s Skill> {
    let lowercase = name.to_lowercase().replace(' ', "-");
    let named = skills
        .iter()
        .find(|skill| skill.name.to_lowercase() == lowercase);
    match named.or_else(|| skills.iter().find(|skill| skill.folder.ends_with(name))) {
        Some(skill) => Ok(skill),
        None => bail!(
            "There is no skill named {}. Omit `name` to list them.",
            page::excerpt(name, 100)
        ),
    }
}

/// Says where the skill is, since its text names scripts and references from there.
fn footer(skill: &Skill, folder: &RootPath, context: &Context) -> Result<String> {
    let walked = folder
        .walk()
        .cancel_when(|| context.is_cancelled())
        .run(|| (), |(), _| Ok(Some(())))?;
    let files = walked
        .found
        .iter()
        .filter_map(|(path, ())| path.strip_prefix(folder.relative()).ok()?.to_str());
    let files: Vec<&str> = files.filter(|file| *file != skill.file_name).collect();
    let mut footer = "\n[Skill folder: ".to_owned();
    if skill.root == skill.folder {
        write!(footer, "{}", skill.folder.display())?;
    } else {
        write!(footer, "{folder}")?;
    }
    if !files.is_empty() {
        write!(
            footer,
            ". Other files, for read_skill's `file`: {}",
            page::excerpt(&files.join(", "), FILE_LIST_CHARS)
        )?;
    }
    Ok(footer + "]")
}

#[derive(Deserialize, JsonSchema)]
struct PromptArgs {
    /// What to use the skill for.
    task: Option<String>,
}

/// Clients show prompts as slash commands, so a person can start a skill by its name.
pub fn offer_as_prompts(plugin: &mut Plugin, user_folders: &[PathBuf]) {
    plugin.refresh_every(RESCAN);
    // The board and the web need no work dir, so a missing one must not stop the plugin.
    let skills = Root::open(plugin.work_dir()).map(|root| scan(&root, user_folders).skills);
    for skill in skills.unwrap_or_default() {
        if skill.front_matter.is_hidden_from_user {
            continue;
        }
        let (name, mut description) = (skill.name.clone(), skill.description.clone());
        if let Some(hint) = &skill.front_matter.argument_hint {
            description += &format!(" (task: {})", page::excerpt(hint, 100));
        }
        plugin.add_prompt(Prompt::new(
            name,
            description,
            move |args: PromptArgs, context: &Context| {
                prompt(&skill, given(args.task.as_deref()), context)
            },
        ));
    }
}

fn prompt(skill: &Skill, task: Option<&str>, context: &Context) -> Result<String> {
    let root = Root::open(&skill.root)?;
    let text = root
        .resolve(skill.folder.join(skill.file_name))?
        .read_text(Encoding::default())?;
    let (text, takes_task) = instructions(skill, text.as_str(), task, context);
    let mut prompt = clip(&text, MAX_BUDGET).into_owned();
    prompt += &footer(skill, &root.resolve(&skill.folder)?, context)?;
    if let Some(task) = task.filter(|_| !takes_task) {
        write!(prompt, "\n\nTask: {task}")?;
    }
    Ok(prompt)
}
