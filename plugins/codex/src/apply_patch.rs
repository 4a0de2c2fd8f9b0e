//! `apply_patch`: works out every file's new content in memory, and only then writes.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::{DEFAULT_BUDGET, Encoding, Root, RootPath, Text};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::change::Change;
use crate::patch::{self, Action, BOM, FilePatch};
use crate::{edit, report};

/// A short patch could otherwise copy, or go through, one large file without end.
const MAX_LOADED_BYTES: usize = 512 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    input: String,
    #[serde(default)]
    dry_run: bool,
    encoding: Option<String>,
}

/// Applies a unified diff or a `*** Begin Patch` block: adds, changes, moves and deletes files, all or none. Hunks are found by their context; line numbers may be off.
#[tool(destructive)]
pub fn apply_patch(#[args] args: Args, context: &Context) -> Result<String> {
    let root = crate::root(context)?;
    let encoding = crate::encoding(args.encoding.as_deref(), context)?;
    let unchanged = |error: bx_plugin::Error| format!("{}\nNo file was changed.", error.message());

    let input = patch::normalize(&args.input);
    let files = patch::parse(&input)?;
    let sides = files.iter().map(|file| Sides::resolve(&root, &file.action));
    let sides = sides.collect::<Result<Vec<_>>>().map_err(unchanged)?;
    let paths = sides
        .iter()
        .flat_map(|sides| [&sides.old, &sides.new])
        .flatten();
    let change = (!args.dry_run)
        .then(|| Change::begin(context, &root, "apply_patch", paths))
        .transpose()?;

    let mut plan = Plan {
        encoding,
        loaded: 0,
        files: BTreeMap::new(),
    };
    let mut lines = Vec::new();
    for (file, sides) in files.iter().zip(&sides) {
        context.check_cancelled()?;
        lines.push(plan.add(file, sides).map_err(unchanged)?);
    }
    let lines = report::list(lines, DEFAULT_BUDGET - (8 << 10), "files");
    let Some(mut change) = change else {
        return Ok(format!("Dry run; the patch applies:{lines}"));
    };
    plan.queue(&mut change);
    change.encoding(encoding).commit(format!("Applied:{lines}"))
}

/// Where a file is before and after.
struct Sides<'r> {
    old: Option<RootPath<'r>>,
    new: Option<RootPath<'r>>,
}

impl<'r> Sides<'r> {
    fn resolve(root: &'r Root, action: &Action) -> Result<Self> {
        let (old, new) = match action {
            Action::Add(path) => (None, Some(root.resolve(path)?)),
            Action::Update(path) => (Some(root.resolve(path)?), Some(root.resolve(path)?)),
            Action::Delete(path) => (Some(root.resolve_nofollow(path)?), None),
            Action::Move { from, to } | Action::Copy { from, to } => {
                (Some(root.resolve_nofollow(from)?), Some(root.resolve(to)?))
            }
        };
        for path in old.iter().chain(&new) {
            path.check_writable()?;
        }
        Ok(Self { old, new })
    }
}

#[derive(Default)]
struct Content<'r> {
    bytes: Vec<u8>,
    /// The file that it was read from.
    origin: Option<RootPath<'r>>,
    /// `None` for a new file, which gets the usual mode.
    mode: Option<u32>,
}

impl<'r> Content<'r> {
    fn read(path: &RootPath<'r>) -> Result<Self> {
        let metadata = path
            .metadata()
            .map_err(|error| crate::hints::explain(error, path))?;
        if metadata.is_symlink() {
            bail!("{path}: is a link. Use move_file or delete_file");
        }
        Ok(Self {
            bytes: path.read()?,
            origin: Some(path.clone()),
            mode: Some(metadata.permissions().mode() & 0o7777),
        })
    }

    fn set_executable(&mut self, executable: bool) {
        self.mode = match (self.mode, executable) {
            (Some(mode), true) => Some(mode | (mode & 0o444) >> 2),
            (Some(mode), false) => Some(mode & !0o111),
            (None, executable) => executable.then_some(0o755),
        };
    }
}

/// The files that the patch has touched so far, with their content unless they are deleted.
struct Plan<'r> {
    encoding: Encoding,
    loaded: usize,
    files: BTreeMap<PathBuf, (RootPath<'r>, Option<Content<'r>>)>,
}

impl<'r> Plan<'r> {
    /// Takes in one file's patch, and describes it in a line.
    fn add(&mut self, file: &FilePatch<'_>, sides: &Sides<'r>) -> Result<String> {
        let mut content = match (&sides.old, &file.action) {
            (None, _) => Content::default(),
            // Git's copies are of the file as it was before the whole patch.
            (Some(old), Action::Copy { .. }) => Content::read(old)?,
            (Some(old), _) => self.take(old)?,
        };
        self.loaded += content.bytes.len();
        if self.loaded > MAX_LOADED_BYTES {
            bail!(
                "the patch goes through more than {} MiB of files. Split it",
                MAX_LOADED_BYTES >> 20
            );
        }
        let Some(path) = sides.old.as_ref().or(sides.new.as_ref()) else {
            bail!("the patch names no file");
        };
        let mut line = match (&file.action, &sides.new) {
            (Action::Move { .. }, Some(new)) => format!("moved {path} -> {new}"),
            (Action::Copy { .. }, Some(new)) => format!("copied {path} -> {new}"),
            (Action::Add(_), _) => format!("added {path}"),
            (Action::Delete(_), _) => format!("deleted {path}"),
            _ => format!("changed {path}"),
        };
        if !file.hunks.is_empty() {
            line += &self
                .patch(&mut content, file)
                .map_err(|problem| format!("{path}: {}", problem.message()))?;
        }
        if let Some(executable) = file.executable {
            content.set_executable(executable);
        }
        match &sides.new {
            Some(new) if self.exists(new) => {
                bail!(
                    "{new}: already exists. Change it with hunks, or delete it earlier in the patch"
                )
            }
            Some(new) => {
                _ = self
                    .files
                    .insert(new.relative().to_owned(), (new.clone(), Some(content)))
            }
            None if file.hunks.is_empty() || content.bytes.is_empty() => {}
            None => {
                bail!("{path}: holds more than the lines that the patch deletes. Read it again")
            }
        }
        Ok(line)
    }

    fn patch(&self, content: &mut Content, file: &FilePatch<'_>) -> Result<String> {
        let text = Text::decode(std::mem::take(&mut content.bytes), self.encoding)?;
        // This also refuses a file that would not come out byte for byte.
        let has_bom = !text.encode("")?.is_empty();
        let mut old = String::from_iter(has_bom.then_some(BOM));
        old += text.as_str();
        let patched = patch::apply(&old, &file.hunks)?;
        content.bytes = text.encoding().encode(&patched.text)?.into_owned();
        edit::check_size(&content.bytes)?;

        let lines = || file.hunks.iter().flat_map(|hunk| &hunk.lines);
        let count = |change| lines().filter(|line| line.change == change).count();
        let mut summary = format!(
            " +{} -{}",
            count(patch::Change::Add),
            count(patch::Change::Remove)
        );
        for (hunk, line) in patched.displaced.iter().take(10) {
            summary += &format!(", hunk {hunk} found at line {line}");
        }
        Ok(summary)
    }

    /// Takes a file's content away, which leaves it deleted.
    fn take(&mut self, path: &RootPath<'r>) -> Result<Content<'r>> {
        match self
            .files
            .insert(path.relative().to_owned(), (path.clone(), None))
        {
            Some((_, Some(content))) => Ok(content),
            Some((_, None)) => bail!("{path}: the patch has already deleted or moved it"),
            None => Content::read(path),
        }
    }

    fn exists(&self, path: &RootPath<'_>) -> bool {
        let planned = self.files.get(path.relative());
        planned.map_or_else(|| path.exists(), |(_, content)| content.is_some())
    }

    fn queue(self, change: &mut Change<'r>) {
        for (path, content) in self.files.into_values() {
            match content {
                Some(content) => {
                    let origin = content.origin.as_ref().unwrap_or(&path);
                    change.write_derived(&path, content.bytes, content.mode, origin);
                }
                None if path.exists() => change.remove(&path),
                None => {}
            }
        }
    }
}
