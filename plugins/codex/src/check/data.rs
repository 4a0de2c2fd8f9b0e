//! Syntax errors in JSON, TOML and YAML.

use std::collections::HashSet;
use std::path::Path;

use granit_parser::{Event, Marker, Parser};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::IgnoredAny;

use crate::syntax::SyntaxError;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    /// JSON with comments and trailing commas.
    Jsonc,
    Json5,
    JsonLines,
    Toml,
    Yaml,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        if ["cargo.lock", "pipfile", "poetry.lock", "uv.lock"].contains(&name.as_str()) {
            return Some(Self::Toml);
        }
        Some(match name.rsplit_once('.')?.1 {
            "json" if allows_comments(path, &name) => Self::Jsonc,
            "json" | "geojson" | "ipynb" | "webmanifest" => Self::Json,
            "jsonc" | "code-snippets" | "code-workspace" => Self::Jsonc,
            "json5" => Self::Json5,
            "jsonl" | "ndjson" => Self::JsonLines,
            "toml" => Self::Toml,
            "yaml" | "yml" => Self::Yaml,
            _ => return None,
        })
    }

    /// Whether the parser stops at the first error, and so hides the others.
    pub fn stops_at_first(self) -> bool {
        !matches!(self, Self::JsonLines | Self::Toml)
    }

    pub fn errors(self, path: &Path, text: &str) -> Vec<SyntaxError> {
        match self {
            Self::Json => Vec::from_iter(json(text, 0)),
            Self::Jsonc | Self::Json5 => Vec::from_iter(loose_json(text, self == Self::Json5)),
            Self::JsonLines => {
                let mut end = 0;
                let check = |line: &str| {
                    end += line.len();
                    json(line.trim_end(), end - line.len()).filter(|_| !line.trim().is_empty())
                };
                text.split_inclusive('\n').filter_map(check).collect()
            }
            Self::Toml => toml(text),
            // A Helm chart's templates become YAML only once they are filled in.
            Self::Yaml if path.iter().any(|part| part == "templates") && text.contains("{{") => {
                Vec::new()
            }
            Self::Yaml => yaml(text),
        }
    }
}

/// Whether the program that reads this `.json` file accepts comments in it.
fn allows_comments(path: &Path, name: &str) -> bool {
    let folders = [".devcontainer", ".vscode", ".zed"];
    let starts = ["appsettings", "jsconfig", "tsconfig"];
    let ends = [
        ".babelrc.json",
        ".eslintrc.json",
        ".mcp.json",
        ".oxlintrc.json",
        "api-extractor.json",
        "deno.json",
        "devcontainer.json",
        "language-configuration.json",
        "pyrightconfig.json",
        "tslint.json",
        "typedoc.json",
    ];
    path.iter().any(|part| folders.iter().any(|folder| part == *folder))
        || starts.iter().any(|start| name.starts_with(start))
        // A project's `.mcp.json` is read by editors as plain JSON; `NAME.mcp.json` is a plugin.
        || (ends.iter().any(|end| name.ends_with(end)) && name != ".mcp.json")
}

fn error(offset: usize, message: impl ToString) -> SyntaxError {
    SyntaxError {
        offset,
        message: message.to_string(),
    }
}

/// `text` starts at `offset` in its file.
fn json(text: &str, offset: usize) -> Option<SyntaxError> {
    let problem = serde_json::from_str::<IgnoredAny>(text).err()?;
    let lines_above = text
        .split_inclusive('\n')
        .take(problem.line().saturating_sub(1));
    let at = lines_above.map(str::len).sum::<usize>() + problem.column().saturating_sub(1);
    let message = problem.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(&message[..], |(message, _)| message);
    Some(error(offset + text.floor_char_boundary(at), message))
}

fn loose_json(text: &str, is_json5: bool) -> Option<SyntaxError> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_missing_commas: false,
        allow_loose_object_property_names: is_json5,
        allow_single_quoted_strings: is_json5,
        allow_hexadecimal_numbers: is_json5,
        allow_unary_plus_numbers: is_json5,
        allow_bare_decimal_point_numbers: is_json5,
        allow_non_finite_numbers: is_json5,
        allow_extended_string_escapes: is_json5,
    };
    let problem = parse_to_ast(text, &CollectOptions::default(), &options).err()?;
    Some(error(
        text.floor_char_boundary(problem.range().start),
        problem.kind(),
    ))
}

fn toml(text: &str) -> Vec<SyntaxError> {
    let problems = toml::de::DeTable::parse_recoverable(text).1;
    let convert = |problem: &toml::de::Error| {
        let offset = problem.span().map_or(0, |span| span.start);
        error(text.floor_char_boundary(offset), problem.message())
    };
    let mut errors: Vec<_> = problems.iter().map(convert).collect();
    errors.sort_by_key(|error| error.offset);
    errors.dedup_by_key(|error| error.offset);
    errors
}

/// The first syntax error or repeated key. Many programs silently keep only the last of two keys.
fn yaml(text: &str) -> Vec<SyntaxError> {
    /// The keys of an open mapping, and whether its next node is one.
    type Mapping = (HashSet<String>, bool);
    let offset = |marker: &Marker| text.floor_char_boundary(marker.byte_offset().unwrap_or(0));
    let mut open: Vec<Option<Mapping>> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = match event {
            Ok(event) => event,
            Err(problem) => return vec![error(offset(problem.marker()), problem.info())],
        };
        if let Some(Some((keys, is_key))) = open.last_mut().filter(|_| event.is_node()) {
            let key = event.scalar().filter(|(key, _)| *is_key && *key != "<<");
            if let Some((key, _)) = key.filter(|(key, _)| !keys.insert((*key).to_owned())) {
                let key = bx_plugin_kit::clip(key, 60);
                return vec![error(offset(&span.start), format!("duplicate key `{key}`"))];
            }
            *is_key = !*is_key;
        }
        match event {
            Event::MappingStart { .. } => open.push(Some((HashSet::new(), true))),
            Event::SequenceStart { .. } => open.push(None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(open.pop()),
            _ => {}
        }
    }
    Vec::new()
}
