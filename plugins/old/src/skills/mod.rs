mod scan;

use std::fmt::Write;
use std::time::Duration;

use bx_plugin::{Context, Plugin, Prompt, Result, bail, tool};
use bx_plugin_kit::{Encoding, MAX_BUDGET, Root, RootPath, given};
use schemars::JsonSchema;
use serde::Deserialize;

use self::scan::{BASES, Skill, scan};
use crate::page;

const RESCAN: Duration = Duration::from_secs(5);
const FILE_LIST_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Omit to list the skills.
    name: Option<String>,
    /// A file in the skill's folder. Default SKILL.md.
    file: Option<String>,
    /// Continues a result that was cut.
    offset: Option<usize>,
    /// Of a file that is not UTF-8, e.g. "gbk".
    encoding: Option<String>,
}

/// Lists this project's skills (instructions for particular tasks), or reads one.
#[tool(read_only)]
pub fn read_skill(#[args] args: Args, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let found = scan(&root);
    let Some(name) = given(args.name.as_deref()) else {
        if given(args.file.as_deref()).is_some() {
            bail!("`file` needs the `name` of its skill.");
        }
        let lines: Vec<_> = found
            .skills
            .iter()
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
    let folder = root.resolve(&skill.folder)?;
    let file = root.resolve(
        skill.folder.join(
            given(args.file.as_deref())
                .unwrap_or(skill.file_name)
                .replace('\\', "/"),
        ),
    )?;
    if given(args.file.as_deref()).is_some() && !file.relative().starts_with(folder.relative()) {
        bail!("{file} is outside the skill's folder, {folder}.");
    }
    let text = file.read_text(Encoding::from_label(given(args.encoding.as_deref()))?)?;
    let page = page::characters(text.as_str(), "offset", args.offset.unwrap_or(0), None)?;
    Ok(if given(args.file.as_deref()).is_some() {
        page
    } else {
        page + &footer(skill, &folder, context)?
    })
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
    let mut footer = format!("\n[Skill folder: {folder}");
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
pub fn offer_as_prompts(plugin: &mut Plugin) {
    plugin.refresh_every(RESCAN);
    // The board and the web need no work dir, so a missing one must not stop the plugin.
    let skills = Root::open(plugin.work_dir()).map(|root| scan(&root).skills);
    for skill in skills.unwrap_or_default() {
        let (name, description) = (skill.name.clone(), skill.description.clone());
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
    let root = crate::root(context)?;
    let text = root
        .resolve(skill.folder.join(skill.file_name))?
        .read_text(Encoding::default())?;
    let mut prompt = bx_plugin_kit::clip(text.as_str(), MAX_BUDGET).into_owned();
    prompt += &footer(skill, &root.resolve(&skill.folder)?, context)?;
    if let Some(task) = task {
        write!(prompt, "\n\nTask: {task}")?;
    }
    Ok(prompt)
}
