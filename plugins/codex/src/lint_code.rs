//! `lint_code`: syntax errors, then what the user's language server and linter report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use bx_plugin::{Context, Result, Tool, bail};
use bx_plugin_kit::RootPath;
use bx_plugin_kit::process::Process;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::check::data::Format;
use crate::lines::counted;
use crate::semantic::Servers;
use crate::syntax::search::{MAX_SOURCE_BYTES, Search};
use crate::syntax::{Language, Lines, SUPPORTED};

const MAX_ERRORS_PER_FILE: usize = 10;
const MAX_ERRORS: usize = 50;
/// Shared among the linters of one call, for their stdout and again for their stderr.
const LINTER_BUDGET: usize = 8 << 10;

/// The `linters` setting: for each language, a program and its arguments.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Linters(BTreeMap<Language, Linter>);

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Vec<String>")]
struct Linter {
    program: String,
    arguments: Vec<String>,
}

impl TryFrom<Vec<String>> for Linter {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        let mut words = words.into_iter();
        let program = words
            .next()
            .ok_or(r#"name a program, as in ["ruff", "check", "{path}"]"#)?;
        Ok(Self {
            program,
            arguments: words.collect(),
        })
    }
}

impl Linters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&self, language: Language) -> Option<&Linter> {
        let kin = (language == Language::Tsx).then_some(Language::TypeScript);
        self.0.get(&language).or_else(|| self.0.get(&kin?))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    path: String,
    encoding: Option<String>,
}

/// A linter may write caches and run the project's code, so only without one is the tool read-only.
pub fn tool(linters: &Linters) -> Tool {
    let description = "Lists syntax errors in a file or folder, then any configured linter's or language server's.";
    let tool = Tool::new("lint_code", description, lint_code);
    if linters.is_empty() {
        tool.read_only()
    } else {
        tool
    }
}

fn lint_code(args: Args, context: &Context) -> Result<String> {
    let search = Search::new(args.encoding.as_deref(), context)?;
    let named = crate::start(Some(&args.path), &search.root)?;
    let is_data = Format::of(named.relative()).is_some() && named.exists();
    let scope = if is_data {
        named
    } else {
        search.scope(Some(&args.path))?
    };
    let walked = search.sources(&scope)?;
    let sources = &walked.found;
    let walk = scope.walk().cancel_when(|| context.is_cancelled());
    let data = walk.run(
        || (),
        |(), file| Ok(Format::of(file.path()).map(Grammar::Data)),
    )?;
    let code = sources
        .iter()
        .map(|(path, language)| (path.clone(), Grammar::Code(*language)));
    let files: Vec<_> = code.chain(data.found).collect();
    if files.is_empty() {
        bail!("`{scope}` holds no {SUPPORTED} file, and no JSON, TOML or YAML");
    }

    let results = search.until(&files, MAX_ERRORS, Vec::len, |path, grammar| {
        syntax_errors(&search, path, *grammar)
            .unwrap_or_else(|error| vec![format!("not checked: {}", error.message())])
    })?;
    let checked = results.len();
    let mut lines = results.concat();
    let mut flawed = results
        .iter()
        .zip(sources)
        .filter(|(errors, _)| !errors.is_empty());
    if flawed.any(|(_, (_, language))| matches!(language, Language::C | Language::Cpp)) {
        lines.push(
            "[macros are not expanded, so valid C can show errors; a compiler has the last word]"
                .into(),
        );
    }
    if lines.is_empty() {
        lines.push(format!("No syntax errors in {}.", counted(checked, "file")));
    } else if checked < files.len() {
        lines.push(format!(
            "[stopped after {checked} of {} files; narrow `path`]",
            files.len()
        ));
    }
    lines.extend(walked.note());
    let servers = Servers::new(context, &search.root, search.encoding)?;
    let (types, has_types) = servers
        .map(|servers| servers.lint(sources))
        .unwrap_or_default();
    context.check_cancelled()?;
    lines.extend(types);

    let linters = context.settings::<crate::Settings>()?.linters;
    let chosen: BTreeSet<_> = sources
        .iter()
        .filter_map(|(_, language)| linters.get(*language))
        .collect();
    for linter in &chosen {
        lines.push(run(linter, &scope, LINTER_BUDGET / chosen.len(), context)?);
    }
    if chosen.is_empty() && !has_types && !sources.is_empty() {
        lines.push("[syntax only: the `linters` setting names no linter for this]".into());
    }
    Ok(lines.join("\n"))
}

#[derive(Clone, Copy)]
enum Grammar {
    Code(Language),
    Data(Format),
}

fn syntax_errors(search: &Search<'_>, path: &Path, grammar: Grammar) -> Result<Vec<String>> {
    let (text, flaw) = search.read_lossy(path)?;
    let errors = match grammar {
        Grammar::Code(language) => search.parse(path, language, &text)?.errors(),
        Grammar::Data(_) if text.len() > MAX_SOURCE_BYTES => bail!(
            "{}: is larger than {} MiB, the limit for parsing",
            path.display(),
            MAX_SOURCE_BYTES >> 20
        ),
        Grammar::Data(format) => format.errors(path, &text),
    };
    let (lines, file) = (Lines::new(&text), path.display());
    let mut report = Vec::from_iter(flaw);
    for error in errors.iter().take(MAX_ERRORS_PER_FILE) {
        report.push(format!(
            "{file}:{}: {}",
            lines.position(error.offset),
            error.message
        ));
    }
    if errors.len() > MAX_ERRORS_PER_FILE {
        report.push(format!(
            "[and {} more in {file}]",
            errors.len() - MAX_ERRORS_PER_FILE
        ));
    }
    Ok(report)
}

fn run(linter: &Linter, scope: &RootPath<'_>, budget: usize, context: &Context) -> Result<String> {
    // With `./` in front, no file's name reads as an option.
    let path = Path::new(".").join(scope.relative());
    let folder = path
        .parent()
        .filter(|_| !scope.metadata().is_ok_and(|it| it.is_dir()))
        .unwrap_or(&path);
    let (path, folder) = (path.to_string_lossy(), folder.to_string_lossy());
    let fill = |argument: &String| {
        let parts: Vec<_> = argument
            .split("{path}")
            .map(|part| part.replace("{dir}", &folder))
            .collect();
        parts.join(&path)
    };
    let program = &linter.program;
    let mut command = Command::new(program);
    command
        .args(linter.arguments.iter().map(fill))
        .current_dir(context.work_dir())
        .env("NO_COLOR", "1");
    let output = match Process::spawn(command, b"", || context.is_cancelled()) {
        Ok(process) => process.output(budget)?,
        Err(error) => {
            return Ok(format!(
                "`{program}` did not start: {error}. Check the `linters` setting."
            ));
        }
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = bx_plugin_kit::clip(output.exit.stderr.trim_end(), budget);
    let is_cut = output.omitted > 0 || output.exit.stderr.trim_end().len() > budget;
    let heading = format!("{program} ({}):", output.exit.status);
    let cut = if is_cut {
        "[cut; mend these and lint again, or narrow `path`]"
    } else {
        ""
    };
    let parts = [&heading, stdout.trim_end(), &stderr, cut];
    Ok(parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n"))
}
