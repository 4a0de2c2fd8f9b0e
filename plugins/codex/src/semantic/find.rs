//! `find_symbol` with a language server: a symbol's definition, type and references.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bx_lsp::{Error, Location, Session};
use bx_plugin::{Result, bail};
use bx_plugin_kit::{RootPath, clip};

use super::{Document, MAX_OPEN_FILES, Servers, by_syntax, explain, open_all};
use crate::syntax::search::Search;
use crate::syntax::show::{body, signature};
use crate::syntax::{Kind, Language, Lines, Symbol};

/// A name with more definitions than this is answered by syntax.
const MAX_DEFINITIONS: usize = 8;

pub struct Query<'a> {
    pub symbol: &'a Symbol<'a>,
    pub scope: &'a RootPath<'a>,
    /// With this, `scope` is a file that uses the name on that line, and narrows nothing.
    pub line: Option<usize>,
    pub references: bool,
    pub include_body: bool,
}

#[derive(Default)]
pub struct Answer {
    /// The results, or none if syntax must give them.
    pub items: Option<Vec<String>>,
    /// Which of the two was used.
    pub note: Option<String>,
}

impl Answer {
    fn by_syntax(reason: &str) -> Result<Self> {
        Ok(Self {
            items: None,
            note: Some(by_syntax(reason)),
        })
    }
}

/// A place at which to ask the server.
struct Anchor {
    path: PathBuf,
    language: Language,
    text: Arc<str>,
    offset: usize,
}

/// What the server said of one symbol.
struct Found {
    definitions: Vec<Location>,
    type_text: Option<String>,
    references: Vec<Location>,
}

pub fn find(search: &Search<'_>, query: &Query<'_>) -> Result<Answer> {
    // Syntax finds a definition by its name exactly, and at once.
    if query.line.is_none() && !query.references {
        return Ok(Answer::default());
    }
    let at_line = query
        .line
        .map(|line| at_line(search, query, line))
        .transpose()?;
    let Some(servers) = Servers::new(search.context, &search.root, search.encoding)? else {
        return match at_line {
            Some(_) => Answer::by_syntax(
                "`language_servers` is off: these match the name, whatever it means on that line",
            ),
            None => Ok(Answer::default()),
        };
    };
    if !query.scope.absolute().starts_with(search.root.path()) {
        return Answer::by_syntax("language servers see only the work dir");
    }
    let anchors = at_line.map_or_else(|| definitions(search, query), |anchor| Ok(vec![anchor]))?;
    let Some(first) = anchors.first() else {
        return Answer::by_syntax(
            "the name has no definition here. To ask the language server, pass the `path` and `line` of a use",
        );
    };
    let config = match servers.config(first.language) {
        Ok(config) => config,
        Err(reason) => return Answer::by_syntax(&reason),
    };
    let mut served = HashMap::new();
    let mut is_served = |language: Language| {
        let ask = || {
            servers
                .config(language)
                .is_ok_and(|it| it.command == config.command)
        };
        *served.entry(language as usize).or_insert_with(ask)
    };
    if anchors.len() > MAX_DEFINITIONS || !anchors.iter().all(|anchor| is_served(anchor.language)) {
        return Answer::by_syntax(
            "the name has many definitions. To ask the language server, qualify it or pass `path` and `line`",
        );
    }
    let mut mentioning = Vec::new();
    if query.references {
        mentioning = search
            .candidates(&search.root.resolve(".")?, query.symbol.name)?
            .found;
        mentioning.retain(|(_, file)| is_served(file.language));
    }
    let read = mentioning.iter().take(MAX_OPEN_FILES);
    let texts: Vec<_> = read
        .filter_map(|(path, file)| Some((path, file.language, servers.read(path)?)))
        .collect();
    let documents: Vec<_> = (texts.iter())
        .map(|(path, language, text)| Document {
            path,
            language: *language,
            text,
        })
        .collect();
    let found = servers.ask(&config, |session| {
        open_all(session, &documents)?;
        anchors
            .iter()
            .map(|anchor| ask(session, anchor, query))
            .collect::<Result<Vec<_>, _>>()
    });
    search.context.check_cancelled()?;
    let found = match found {
        Ok(found)
            if found.iter().any(|it| {
                it.definitions.is_empty() || (query.references && it.references.is_empty())
            }) =>
        {
            return Answer::by_syntax(&format!("{} does not know the symbol", config.name()));
        }
        Ok(found) => found,
        Err(error) => return Answer::by_syntax(&explain(&config, &error)),
    };
    let unopened = (mentioning.len() > MAX_OPEN_FILES).then(|| {
        format!(
            ", which was shown {MAX_OPEN_FILES} of the {} files that hold the name",
            mentioning.len()
        )
    });
    Ok(Answer {
        items: Some(
            found
                .into_iter()
                .flat_map(|found| show(search, query, found))
                .collect(),
        ),
        note: Some(format!(
            "[By the language server {}{}]",
            config.name(),
            unopened.unwrap_or_default()
        )),
    })
}

fn ask(session: &mut Session<'_>, anchor: &Anchor, query: &Query<'_>) -> Result<Found, Error> {
    let Anchor {
        path,
        language,
        text,
        offset,
    } = anchor;
    Document {
        path,
        language: *language,
        text,
    }
    .open(session)?;
    let itself = || Location {
        path: path.clone(),
        line: Lines::new(text).number(*offset),
        text: Some((text.clone(), *offset..*offset)),
    };
    let mut definitions = match query.line {
        Some(_) => session.definitions(path, *offset)?,
        None => vec![itself()],
    };
    let type_text = session.type_of(path, *offset)?;
    let references = query.references.then(|| session.references(path, *offset));
    let references = references.transpose()?.unwrap_or_default();
    definitions.truncate(MAX_DEFINITIONS);
    Ok(Found {
        definitions,
        type_text,
        references,
    })
}

/// The identifier on `line`. If there are several, the one after the symbol's qualifier is
/// preferred, so that `door.exit` tells it from `sys.exit`.
fn at_line(search: &Search<'_>, query: &Query<'_>, line: usize) -> Result<Anchor> {
    let (scope, name) = (query.scope, query.symbol.name);
    let sources = if scope.metadata()?.is_dir() {
        Vec::new()
    } else {
        search.sources(scope)?.found
    };
    let Some((path, language)) = sources.into_iter().next() else {
        bail!("with `line`, pass the file as `path`");
    };
    let (text, _) = search.read_lossy(&path)?;
    let (source, lines) = (search.parse(&path, language, &text)?, Lines::new(&text));
    let mut hits = source.identifiers(&source.mentions(name), name.len());
    hits.retain(|&hit| lines.number(hit) == line);
    let Some(offset) = hits
        .into_iter()
        .min_by_key(|&hit| !follows_qualifier(&text, hit, query.symbol))
    else {
        bail!("no identifier `{name}` at {scope}:{line}");
    };
    Ok(Anchor {
        path,
        language,
        text: text.as_str().into(),
        offset,
    })
}

/// Whether the text before `offset` is the symbol's last qualifier and a selector.
pub fn follows_qualifier(text: &str, offset: usize, symbol: &Symbol<'_>) -> bool {
    let before = text[..offset].trim_end_matches(['.', ':', '-', '>', '?']);
    let word = before
        .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
        .next();
    before.len() < offset && symbol.qualifiers.last().copied() == word
}

/// The definitions of the symbol under `path`, or enough of them to be too many.
fn definitions(search: &Search<'_>, query: &Query<'_>) -> Result<Vec<Anchor>> {
    let mut files = search.candidates(query.scope, query.symbol.name)?.found;
    files.retain(|(_, file)| file.may_define);
    let read = |path: &Path, language| -> Option<Vec<(Kind, Anchor)>> {
        let text: Arc<str> = search.read_lossy(path).ok()?.0.into();
        let source = search.parse(path, language, &text).ok()?;
        let found = source
            .definitions(Some(&source.mentions(query.symbol.name)))
            .found;
        let named = found.iter().filter(|it| query.symbol.matches(it, path));
        let anchor = |offset| Anchor {
            path: path.to_owned(),
            language,
            text: text.clone(),
            offset,
        };
        Some(named.map(|it| (it.kind, anchor(it.name_start))).collect())
    };
    let found = search.until(&files, MAX_DEFINITIONS + 1, Vec::len, |path, file| {
        read(path, file.language).unwrap_or_default()
    })?;
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    // A prototype is among the references of its function.
    if found.len() <= MAX_DEFINITIONS && found.iter().any(|(kind, _)| *kind != Kind::Declaration) {
        found.retain(|(kind, _)| *kind != Kind::Declaration);
    }
    Ok(found.into_iter().map(|(_, anchor)| anchor).collect())
}

/// The definitions of one symbol, its type, and then its references.
fn show(search: &Search<'_>, query: &Query<'_>, mut found: Found) -> Vec<String> {
    let mut items: Vec<_> = found
        .definitions
        .iter()
        .map(|it| describe(search, query, it))
        .collect();
    if let (Some(last), Some(type_text)) = (items.last_mut(), &found.type_text) {
        *last += &format!("\ntype: {}", clip(type_text, 400));
    }
    let place = |it: &Location| {
        (
            it.path.clone(),
            it.text.as_ref().map_or(it.line, |(_, span)| span.start),
        )
    };
    let defined: Vec<_> = found.definitions.iter().map(place).collect();
    let is_narrowed = query.line.is_none() && query.scope.relative().file_name().is_some();
    found.references.retain(|it| {
        !defined.contains(&place(it))
            && (!is_narrowed || it.path.starts_with(query.scope.relative()))
    });
    found.references.sort_by_key(place);
    found
        .references
        .dedup_by(|next, first| next.path == first.path && next.line == first.line);
    for file in found.references.chunk_by(|a, b| a.path == b.path) {
        let lines = file[0].text.as_ref().map(|(text, _)| Lines::new(text));
        items.extend(file.iter().map(|it| match (&lines, &it.text) {
            (Some(lines), Some((_, span))) => lines.quote(&it.path, span.start),
            _ => unread(it),
        }));
    }
    items
}

/// As syntax shows a definition or, for a parameter or a local variable, its line.
fn describe(search: &Search<'_>, query: &Query<'_>, location: &Location) -> String {
    let (path, Some((text, span))) = (&location.path, &location.text) else {
        return unread(location);
    };
    let lines = Lines::new(text);
    let language = Language::detect(path, text.as_bytes());
    let source = language.and_then(|language| search.parse(path, language, text).ok());
    let around = source
        .iter()
        .flat_map(|source| source.definitions(Some(&[span.start])).found);
    let Some(definition) = { around }.find(|it| it.name_start == span.start) else {
        return format!(
            "{}:{} definition: {}",
            path.display(),
            location.line,
            lines.excerpt(span.start)
        );
    };
    let extent = lines.span(definition.start..definition.code.end);
    let heading = format!(
        "{}:{extent} {} {}",
        path.display(),
        definition.kind,
        definition.qualified_name()
    );
    match query.include_body {
        true => format!("{heading}\n{}", body(text, &lines, &definition)),
        false => format!("{heading}: {}", signature(&lines, &definition)),
    }
}

fn unread(location: &Location) -> String {
    format!(
        "{}:{} (outside the work dir)",
        crate::lines::one_line(&location.path),
        location.line
    )
}
