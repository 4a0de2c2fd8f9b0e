//! Fills in an entry's placeholders and paths, for one work dir.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use bx_client::{HttpTransport, Url};

use super::entry::{Entry, Text};
use super::listing::Selection;
use super::watched::Roots;
use super::{Declaration, TypedSecrets};
use crate::secrets::Substitutions;
use crate::{PluginError, Settings};

/// Names the servers that a process runs below, one on each line.
const ANCESTORS: &str = "BX_MCP_MOUNTED_AS";

/// All that decides how a server runs. Equal definitions can be served by one instance. It has no
/// `Debug`, since it holds secrets.
#[derive(PartialEq)]
pub struct Definition {
    pub name: String,
    pub origin: String,
    pub endpoint: Endpoint,
    pub selection: Selection,
    pub idle_limit: Option<Duration>,
    pub watched: Roots,
    /// `None` for a server that is the same in every work dir.
    pub work_dir: Option<PathBuf>,
    pub names_work_dir: bool,
    pub secrets: TypedSecrets,
}

#[derive(PartialEq)]
pub enum Endpoint {
    Local {
        program: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
        cwd: PathBuf,
    },
    Remote {
        url: Url,
        headers: Vec<(String, String)>,
        transport: HttpTransport,
    },
}

struct Expander<'a> {
    substitutions: &'a Substitutions,
    work_dir: &'a Path,
    /// The folder of the entry's file.
    folder: &'a Path,
}

impl Definition {
    pub fn new(
        declaration: &Declaration,
        entry: &Entry,
        settings: &Settings,
        substitutions: &Substitutions,
    ) -> Result<Self, PluginError> {
        let mut secrets = TypedSecrets::hide_in(entry);
        let expander = Expander {
            substitutions,
            work_dir: &settings.work_dir,
            folder: declaration.path.parent().unwrap_or(&declaration.path),
        };
        let origin = declaration.to_string();
        let mut watched = Roots::default();
        for text in &entry.watch {
            watched.listed.push(expander.path(text, expander.folder)?);
        }
        let endpoint = match (&entry.command, &entry.url) {
            (Some(command), _) => {
                expander.local(entry, command, &origin, &mut watched, &mut secrets)?
            }
            (None, Some(url)) => expander.remote(entry, url)?,
            (None, None) => return Err(String::from("it needs a `command` or a `url`").into()),
        };
        watched.is_off = entry.is_unwatched;
        let names_work_dir = entry.typed.contains("${workspace");
        let has_own_place = entry.url.is_some() || entry.cwd.is_some();
        let is_shared = has_own_place
            && !names_work_dir
            && (entry.url.is_some() || !settings.limits_of(&declaration.name).names_work_dir());
        Ok(Self {
            name: declaration.name.clone(),
            origin,
            endpoint,
            selection: entry.selection.clone(),
            idle_limit: (entry.idle_limit)
                .or((settings.stops_when_idle && !is_shared).then_some(settings.idle_timeout)),
            watched,
            work_dir: (!is_shared).then(|| settings.work_dir.clone()),
            names_work_dir,
            secrets,
        })
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.endpoint, Endpoint::Remote { .. })
    }
}

impl Expander<'_> {
    fn local(
        &self,
        entry: &Entry,
        command: &Text,
        origin: &str,
        watched: &mut Roots,
        secrets: &mut TypedSecrets,
    ) -> Result<Endpoint, PluginError> {
        let ancestors = env::var(ANCESTORS).unwrap_or_default();
        if ancestors.lines().any(|it| it == origin) {
            let cause =
                "it starts bx-mcp on this same plugin dir, which would start it again without end";
            return Err(command.locate(cause.to_owned()));
        }
        let cwd = match &entry.cwd {
            Some(cwd) => self.path(cwd, self.work_dir)?,
            None => self.work_dir.to_owned(),
        };
        let mut words = Vec::new();
        for text in [command].into_iter().chain(&entry.args) {
            let mut word = expand(text, |part| {
                (self.substitutions).expand_argument(part, |it| self.placeholder(it))
            })?;
            // A program's name with no slash is looked up in PATH, and is not a file here.
            if words.is_empty() && !word.contains('/') {
                if word.contains(' ') && entry.args.is_empty() {
                    let cause = "`command` names only the program; put what follows it in `args`";
                    return Err(text.locate(cause.to_owned()));
                }
                words.push(word);
                continue;
            }
            // A script that is kept beside the entry must be found from every work dir.
            let beside = self.folder.join(&word);
            if entry.cwd.is_none() && word.contains(['.', '/']) && beside.is_file() {
                word = beside.to_string_lossy().into_owned();
            } else if words.is_empty() || word.starts_with("~/") {
                word = resolve(&word, &cwd).to_string_lossy().into_owned();
            }
            let flag_value = word.split_once('=').filter(|_| word.starts_with('-'));
            let file = flag_value.map_or(&*word, |(_, value)| value);
            if !file.starts_with('-') {
                watched.named.push(cwd.join(file));
            }
            words.push(word);
        }
        let mut env = Vec::new();
        if let Some(text) = &entry.env_file {
            let path = watched.env_file.insert(self.path(text, self.work_dir)?);
            let unreadable = |error| format!("cannot read {}: {error}", path.display());
            let content = fs::read_to_string(&*path).map_err(|it| text.locate(unreadable(it)))?;
            env = variables_in(&content);
            (env.iter()).for_each(|(name, value)| secrets.hide(name, value));
        }
        env.extend(self.table(&entry.env)?);
        env.push((ANCESTORS.to_owned(), format!("{ancestors}{origin}\n")));
        Ok(Endpoint::Local {
            program: words.remove(0),
            args: words,
            env,
            cwd,
        })
    }

    fn remote(&self, entry: &Entry, text: &Text) -> Result<Endpoint, PluginError> {
        let url = Url::parse(&self.text(text)?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let cause = "`url` must be a whole address that begins with http:// or https://";
        Ok(Endpoint::Remote {
            url: url.ok_or_else(|| text.locate(cause.to_owned()))?,
            headers: self.table(&entry.headers)?,
            transport: entry.transport.unwrap_or(HttpTransport::Either),
        })
    }

    fn table(&self, table: &[(String, Text)]) -> Result<Vec<(String, String)>, PluginError> {
        let expand = |(name, text): &(String, Text)| Ok((name.clone(), self.text(text)?));
        table.iter().map(expand).collect()
    }

    fn path(&self, text: &Text, base: &Path) -> Result<PathBuf, PluginError> {
        Ok(resolve(&self.text(text)?, base))
    }

    fn text(&self, text: &Text) -> Result<String, PluginError> {
        expand(text, |part| {
            self.substitutions
                .expand_with(part, |it| self.placeholder(it))
        })
    }

    /// `None` for a body that is not a placeholder, such as that of a shell's `${1}`.
    fn placeholder(&self, body: &str) -> Option<Result<String, PluginError>> {
        let shown = |path: &Path| Ok(path.to_string_lossy().into_owned());
        Some(match body {
            "workspaceFolder" => shown(self.work_dir),
            "workspaceFolderBasename" => {
                shown(self.work_dir.file_name().unwrap_or_default().as_ref())
            }
            "userHome" => match env::home_dir() {
                Some(home) => shown(&home),
                None => Err(String::from("it needs the home folder, and HOME is not set").into()),
            },
            "pathSeparator" | "/" => Ok("/".to_owned()),
            _ if body.starts_with("input:") => {
                let cause = "only an editor can ask for `${input:…}`; use `${secret:NAME}`, and `bx-mcp secret set NAME`";
                Err(cause.to_owned().into())
            }
            _ => return self.substitutions.variable_with_default(body),
        })
    }
}

/// `$${` stands for a plain `${`, as in an argument that the server itself is to expand.
fn expand(
    text: &Text,
    expand_part: impl Fn(&str) -> Result<String, PluginError>,
) -> Result<String, PluginError> {
    let parts: Result<Vec<_>, _> = text.value.split("$${").map(expand_part).collect();
    Ok(parts.map_err(|error| text.locate(error))?.join("${"))
}

/// Collecting the components drops each `.`, so that one folder has one spelling.
fn resolve(path: &str, base: &Path) -> PathBuf {
    let in_home = Path::new(path).strip_prefix("~").ok();
    let in_home = in_home.and_then(|rest| Some(env::home_dir()?.join(rest)));
    (in_home.unwrap_or_else(|| base.join(path)).components()).collect()
}

/// Reads the `NAME=value` lines of an `envFile`.
fn variables_in(content: &str) -> Vec<(String, String)> {
    let variable = |line: &str| {
        let (name, value) = line.trim_start_matches("export ").split_once('=')?;
        let value = value.trim();
        let quoted = |quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0);
        let bare = value.split(" #").next().unwrap_or_default().trim_end();
        let value = quoted('"').or_else(|| quoted('\'')).unwrap_or(bare);
        Some((name.trim().to_owned(), value.to_owned()))
    };
    let lines = content
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim);
    Vec::from_iter(lines.filter(|it| !it.starts_with('#')).filter_map(variable))
}
