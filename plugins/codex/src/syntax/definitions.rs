//! Finds definitions in a tree: their names, kinds, scopes and extents.

use std::ops::Range;
use std::path::Path;

use tree_sitter::Node;

use super::shapes::{is_function, outermost, signature_end};
use super::source::within;
use super::{Kind, Language, Source};

/// Definitions nested deeper than this are not listed.
const MAX_NESTING: usize = 32;
/// Each macro around an item costs another parse of it.
const MAX_MACRO_NESTING: usize = 3;

#[derive(Debug, Clone)]
pub struct Definition<'a> {
    pub name: &'a str,
    pub name_start: usize,
    pub kind: Kind,
    /// The names of the enclosing definitions, outermost first, or a Go method's receiver.
    pub scope: Vec<&'a str>,
    /// How many definitions enclose this one.
    pub depth: usize,
    /// The code, with its attributes, decorators and `export`.
    pub code: Range<usize>,
    /// Where the comment that documents it starts, or else the code.
    pub start: usize,
    /// Where a function's body starts or, if it has none, where it ends.
    pub signature_end: usize,
}

impl Definition<'_> {
    pub fn qualified_name(&self) -> String {
        [&self.scope[..], &[self.name]].concat().join(".")
    }
}

#[derive(Default)]
pub struct Definitions<'a> {
    pub found: Vec<Definition<'a>>,
    /// Whether some code was nested too deeply to be looked into.
    is_cut: bool,
}

impl Definitions<'_> {
    /// What to say if some may be missing.
    pub fn problem(&self, path: &Path) -> Option<String> {
        self.is_cut.then(|| {
            format!(
                "{}: code inside {MAX_NESTING} definitions or over {MAX_MACRO_NESTING} macros \
                 is not searched for definitions; use grep_search",
                path.display()
            )
        })
    }
}

/// The comments and attributes that run, with no empty line, up to `end`.
#[derive(Clone, Copy)]
struct Lead {
    start: usize,
    first_attribute: Option<usize>,
    end: usize,
}

/// What a node inherits from those above it.
#[derive(Clone, Copy, Default)]
struct Frame {
    lead: Option<Lead>,
    /// The innermost enclosing definition, as an index into those found.
    owner: Option<usize>,
    in_function: bool,
}

impl<'a> Source<'a> {
    /// The definitions in order: all of them, or those around the sorted offsets in `near`.
    pub fn definitions(&self, near: Option<&[usize]>) -> Definitions<'a> {
        self.definitions_within(near, MAX_MACRO_NESTING)
    }

    fn definitions_within(&self, near: Option<&[usize]>, macro_levels: usize) -> Definitions<'a> {
        let mut found: Vec<Definition<'a>> = Vec::new();
        let mut frames: Vec<Frame> = Vec::new();
        let (mut run, mut is_cut) = (None, false);
        // PHP's `namespace A;` applies to what follows it, without enclosing it.
        let mut namespace = Vec::new();
        self.visit(|node, ancestors| {
            if !node.is_named() || self.extend_lead(&mut run, node) {
                return false;
            }
            let is_namespace =
                self.language == Language::Php && node.kind() == "namespace_definition";
            if is_namespace {
                namespace = (self.names(node, ancestors).into_iter())
                    .flat_map(|name| [name.qualifiers, vec![name.text]].concat())
                    .collect();
            }
            if near.is_some_and(|offsets| within(offsets, node.byte_range()).is_empty()) {
                return false;
            }
            frames.truncate(ancestors.len());
            let above = frames.last().copied().unwrap_or_default();
            let lead = run.filter(|lead| self.adjoins(lead, node));
            let mut frame = Frame { lead, ..above };
            frame.in_function |= is_function(node.kind());

            let owner = above.owner.map(|index| &found[index]);
            let (owner_kind, depth) = (owner.map(|o| o.kind), owner.map_or(0, |o| o.depth + 1));
            let scope = || match owner {
                Some(owner) => [&owner.scope[..], &[owner.name]].concat(),
                None if is_namespace => Vec::new(),
                None => namespace.clone(),
            };
            if node.kind() == "macro_invocation" && !above.in_function {
                let scope = scope();
                let items = self
                    .items_in_macro(node, near, macro_levels)
                    .unwrap_or_default();
                is_cut |= items.is_cut;
                for inner in items.found {
                    let scope = [&scope[..], &inner.scope].concat();
                    found.push(Definition {
                        scope,
                        depth: depth + inner.depth,
                        ..inner
                    });
                }
                return false;
            }
            let names = self.names(node, ancestors);
            let scope = if names.is_empty() {
                Vec::new()
            } else {
                scope()
            };
            for name in names {
                let scope = [&scope[..], &name.qualifiers].concat();
                let is_cpp = self.language == Language::Cpp;
                let kind = match (name.kind, owner_kind) {
                    _ if node.kind() == "property_promotion_parameter" => name.kind,
                    (Kind::Variable | Kind::Constant | Kind::Field | Kind::Declaration, _)
                        if above.in_function =>
                    {
                        continue;
                    }
                    // That is how the grammar reads `for_each(item) { … }`.
                    (Kind::Function, _) if above.in_function && self.language.is_c() => {
                        continue;
                    }
                    (Kind::Function, _) if is_cpp && scope.last() == Some(&name.text) => {
                        Kind::Constructor
                    }
                    (
                        Kind::Function,
                        Some(Kind::Class | Kind::Struct | Kind::Impl | Kind::Trait),
                    ) => Kind::Method,
                    (Kind::Function, Some(Kind::Module)) if self.language == Language::Ruby => {
                        Kind::Method
                    }
                    // Only the declaration would tell a class from a namespace, so go by convention.
                    (Kind::Function, _)
                        if (name.qualifiers.last())
                            .is_some_and(|it| it.starts_with(char::is_uppercase)) =>
                    {
                        Kind::Method
                    }
                    (Kind::Variable, Some(Kind::Class)) => Kind::Field,
                    _ => name.kind,
                };
                let (outer, level) = outermost(node, ancestors);
                let lead = frames.get(level).map_or(lead, |frame| frame.lead);
                let code_start = lead
                    .and_then(|l| l.first_attribute)
                    .unwrap_or(outer.start_byte());
                // In Python's `a = b = 1`, `b` is no member of `a`.
                if !matches!(node.kind(), "assignment" | "variable_assignment") {
                    frame.owner = Some(found.len());
                }
                frame.in_function &= !matches!(kind, Kind::Class | Kind::Struct | Kind::Interface);
                found.push(Definition {
                    name: name.text,
                    name_start: name.start,
                    kind,
                    scope,
                    depth,
                    code: code_start..outer.start_byte() + self.text_of(outer).trim_end().len(),
                    start: lead.map_or(code_start, |lead| lead.start),
                    signature_end: signature_end(node).min(self.text.len()),
                });
            }
            frames.push(frame);
            is_cut |= depth >= MAX_NESTING && node.named_child_count() > 0;
            depth < MAX_NESTING
        });
        Definitions { found, is_cut }
    }

    /// Rust's grammar leaves the body of `cfg_unix! { … }` as tokens, but it is usually items.
    fn items_in_macro(
        &self,
        call: Node<'_>,
        near: Option<&[usize]>,
        levels: usize,
    ) -> Option<Definitions<'a>> {
        let tokens = call.child(call.child_count().checked_sub(1)?)?;
        let text = self.text_of(tokens).strip_prefix('{')?.strip_suffix('}')?;
        let Some(levels) = levels.checked_sub(1) else {
            return Some(Definitions {
                found: Vec::new(),
                is_cut: true,
            });
        };
        let shift = tokens.start_byte() + 1;
        let near: Option<Vec<_>> = near.map(|offsets| {
            within(offsets, shift..shift + text.len())
                .iter()
                .map(|offset| offset - shift)
                .collect()
        });
        let body = Source::parse(self.language, text, &|| false).ok()?;
        let mut items = body.definitions_within(near.as_deref(), levels);
        for item in &mut items.found {
            for offset in [
                &mut item.name_start,
                &mut item.start,
                &mut item.signature_end,
                &mut item.code.start,
                &mut item.code.end,
            ] {
                *offset += shift;
            }
        }
        Some(items)
    }

    /// If `node` is a comment or an attribute, adds it to the run and says so.
    fn extend_lead(&self, run: &mut Option<Lead>, node: Node<'_>) -> bool {
        let is_attribute = matches!(node.kind(), "attribute_item" | "decorator");
        if !is_attribute && !node.kind().ends_with("comment") {
            return false;
        }
        let (text, start) = (self.text_of(node), node.start_byte());
        let end = start + text.trim_end().len();
        let before = self
            .text
            .get(..start)
            .unwrap_or_default()
            .trim_end_matches([' ', '\t']);
        let opens_line = before.is_empty() || before.ends_with('\n');
        let about_the_file = ["//!", "/*!", "#!"]
            .iter()
            .any(|mark| text.starts_with(mark));
        let attribute = is_attribute.then_some(start);
        *run = match run.filter(|lead| self.adjoins(lead, node)) {
            _ if about_the_file => None,
            Some(lead) => Some(Lead {
                first_attribute: lead.first_attribute.or(attribute),
                end,
                ..lead
            }),
            None if opens_line || is_attribute => Some(Lead {
                start,
                first_attribute: attribute,
                end,
            }),
            None => None,
        };
        true
    }

    fn adjoins(&self, lead: &Lead, node: Node<'_>) -> bool {
        let Some(gap) = self.text.get(lead.end..node.start_byte()) else {
            return false;
        };
        // Looked at from its end, where a long gap shows at once that it holds code.
        gap.trim_end().is_empty()
            && (lead.first_attribute.is_some() || gap.matches('\n').count() < 2)
    }
}
