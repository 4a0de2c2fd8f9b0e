//! Matches ast-grep patterns against our own trees.

use std::collections::HashSet;
use std::ops::Range;

use ast_grep_core::matcher::PatternBuilder;
use ast_grep_core::meta_var::MetaVariable;
use ast_grep_core::tree_sitter::{LanguageExt, StrDoc};
use ast_grep_core::{AstGrep, Matcher, PatternError};

use super::metavariables::metavariables;
use super::{Language, Source};

pub const MAX_PATTERN_BYTES: usize = 8 << 10;
/// The matcher recurses over a pattern, and over the code that a repeated metavariable matches.
const MAX_PATTERN_DEPTH: usize = 100;
const MAX_COMPARED_DEPTH: usize = 500;
/// Stands for `$` while a pattern is parsed, since most languages allow no `$` in a name.
const SIGN: char = 'µ';

/// A pattern, parsed in one language.
pub struct Pattern {
    inner: ast_grep_core::Pattern,
    /// The names of its metavariables.
    names: Vec<String>,
    repeats_a_name: bool,
    /// Text that every match holds.
    pub literal: String,
}

pub struct Match<'p> {
    pub range: Range<usize>,
    /// What each metavariable matched. One that matched an empty list is left out.
    pub captures: Vec<(&'p str, Range<usize>)>,
}

impl Pattern {
    /// Gives `None` unless `text` is one expression, statement or definition of the language.
    pub fn parse(language: Language, text: &str) -> Option<Self> {
        let text = text.trim().replace("\r\n", "\n");
        let spellings = [false, true].map(|as_statements| spell(language, &text, as_statements));
        let inner = contexts(language, &text)
            .iter()
            .find_map(|[before, after]| {
                (spellings.iter()).find_map(|code| parse_between(language, before, code, after))
            })?;
        let named = metavariables(&text, '$').filter(|it| !it.is_anonymous());
        let all: Vec<_> = named.map(|it| it.name).collect();
        let names: HashSet<_> = all.iter().collect();
        Some(Self {
            repeats_a_name: names.len() < all.len(),
            names: names.into_iter().map(|name| name.to_string()).collect(),
            literal: inner.fixed_string().into_owned(),
            inner,
        })
    }

    /// The matches in order. One comes before those that lie inside it.
    pub fn find(&self, source: &Source<'_>) -> Result<Vec<Match<'_>>, String> {
        if self.repeats_a_name && depth(source) > MAX_COMPARED_DEPTH {
            return Err(format!(
                "is nested over {MAX_COMPARED_DEPTH} deep, the limit for a repeated metavariable"
            ));
        }
        let document = document(source);
        let root = document.root();
        // Some nodes include the line break that ends them.
        let clamp = |range: Range<usize>| {
            let text = source
                .text
                .get(range.start..range.end.min(source.text.len()));
            range.start..range.start + text.unwrap_or_default().trim_end().len()
        };
        let matches = root.find_all(&self.inner).map(|found| {
            let Range { start, end } = found.range();
            // A node may go on past the pattern, as an `if` does with its `else`.
            let length = self.inner.get_match_len(found.get_node().clone());
            let captures = self.names.iter().filter_map(|name| {
                let list = found.get_env().get_multiple_matches(name);
                let range = match found.get_env().get_match(name) {
                    Some(node) => node.range(),
                    None => list.first()?.range().start..list.last()?.range().end,
                };
                Some((name.as_str(), clamp(range)))
            });
            Match {
                range: clamp(start..length.map_or(end, |length| start + length)),
                captures: captures.collect(),
            }
        });
        Ok(matches.filter(|it| !it.range.is_empty()).collect())
    }
}

/// The pattern as code that a grammar accepts. With `as_statements`, a `$$$` that ends a block becomes
/// a call, since a bare name is no statement in C# and its kin.
fn spell(language: Language, pattern: &str, as_statements: bool) -> String {
    let (mut code, mut copied) = (String::new(), 0);
    for variable in metavariables(pattern, '$') {
        code += &pattern[copied..variable.range.start];
        copied = variable.range.end;
        // The name of a Ruby class must start with a capital.
        if language == Language::Ruby && (code.ends_with("class ") || code.ends_with("module ")) {
            code.push('X');
        }
        code.extend(std::iter::repeat_n(SIGN, variable.signs));
        code += variable.name;
        let rest = pattern[copied..].trim_start_matches(' ');
        if as_statements && variable.signs == 3 && rest.starts_with(['}', '\n']) {
            code += "();";
        }
    }
    code + &pattern[copied..]
}

/// The code to put around a pattern, best first. Alone, C's `f(x)` would be a type, and a method
/// would not parse at all.
fn contexts(language: Language, code: &str) -> &'static [[&'static str; 2]] {
    use Language::*;
    const FILE: [&str; 2] = ["", "\n"];
    const MEMBER: [&str; 2] = ["class C {\n", "\n};\n"];
    match language {
        C | Cpp => &[["void f() {\n", "\n;}\n"], FILE, MEMBER],
        Java | CSharp => &[["class C { void f() {\n", "\n;}}\n"], MEMBER, FILE],
        Go => &[["func f() {\n", "\n}\n"], FILE],
        Rust => &[["fn f() {\n", "\n}\n"], ["type T = ", ";\n"]],
        Php => &[["<?php\n", "\n;"], ["<?php class C {\n", "\n}"]],
        JavaScript | TypeScript | Tsx if code.starts_with('{') => &[["x = ", "\n"], FILE],
        JavaScript | TypeScript | Tsx => &[FILE, MEMBER],
        Python | Ruby | Bash => &[FILE],
    }
}

fn parse_between(
    language: Language,
    before: &str,
    code: &str,
    after: &str,
) -> Option<ast_grep_core::Pattern> {
    let text = [before, code, after].concat();
    let source = Source::parse(language, &text, &|| false).ok()?;
    let wanted = before.len()..before.len() + code.len();
    let (mut smallest, mut is_valid) = (None, depth(&source) <= MAX_PATTERN_DEPTH);
    source.visit(|node, _| {
        let variable = parse_metavariable(source.text_of(node));
        let is_variable = variable.is_some();
        // A list may stand where the grammar allows no name, as among the members of a class.
        let may_be_error = matches!(
            variable,
            Some(MetaVariable::Multiple | MetaVariable::MultiCapture(_))
        );
        is_valid &= may_be_error || !(node.is_error() || (node.is_missing() && node.kind() != ";"));
        if node.byte_range() == wanted && node.is_named() {
            // A list of statements would match only at the start of a block.
            let is_list = node.parent().is_none() || node.kind() == "statement_list";
            smallest = (!is_variable && !is_list).then_some(node.id());
        }
        !is_variable
    });
    let id = smallest.filter(|_| is_valid)?;
    let document = document(&source);
    let node = document.root().dfs().find(|node| node.node_id() == id)?;
    Some(node.into())
}

fn depth(source: &Source<'_>) -> usize {
    let mut deepest = 0;
    source.visit(|_, ancestors| {
        deepest = deepest.max(ancestors.len());
        true
    });
    deepest
}

fn document(source: &Source<'_>) -> AstGrep<StrDoc<Language>> {
    AstGrep::doc(StrDoc {
        // The tree may include a final line break that the text lacks.
        src: format!("{}\n", source.text),
        lang: source.language,
        tree: source.tree().clone(),
    })
}

/// The metavariable that is the whole of a node's `text`, as [`spell`] wrote it.
fn parse_metavariable(text: &str) -> Option<MetaVariable> {
    let text = text.strip_prefix('X').unwrap_or(text);
    let text = text.starts_with(SIGN).then_some(text.trim_end())?;
    let variable = metavariables(text, SIGN).next()?;
    let (name, is_named) = (variable.name.to_owned(), variable.signs == 1);
    match (
        variable.range.start,
        &text[variable.range.end..],
        variable.signs,
    ) {
        (0, "" | ";" | "();", 3) if variable.is_anonymous() => Some(MetaVariable::Multiple),
        (0, "" | ";" | "();", 3) => Some(MetaVariable::MultiCapture(name)),
        (0, "", _) if variable.is_anonymous() => Some(MetaVariable::Dropped(is_named)),
        (0, "", _) => Some(MetaVariable::Capture(name, is_named)),
        _ => None,
    }
}

impl ast_grep_core::Language for Language {
    fn extract_meta_var(&self, source: &str) -> Option<MetaVariable> {
        parse_metavariable(source)
    }

    fn kind_to_id(&self, kind: &str) -> u16 {
        self.grammar().id_for_node_kind(kind, true)
    }

    fn field_to_id(&self, field: &str) -> Option<u16> {
        self.grammar().field_id_for_name(field).map(u16::from)
    }

    fn build_pattern(
        &self,
        builder: &PatternBuilder<'_>,
    ) -> Result<ast_grep_core::Pattern, PatternError> {
        builder.build(|text| StrDoc::try_new(text, *self))
    }
}

impl LanguageExt for Language {
    fn get_ts_language(&self) -> tree_sitter::Language {
        self.grammar()
    }
}
