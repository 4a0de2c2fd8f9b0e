//! Hides the preprocessor's conditionals from the parser.
//!
//! The grammars accept `#if` only around whole statements, but real code also puts it around an
//! `extern "C" {` or half an expression. So the directives are blanked, and the parser sees the
//! branches one after another. Offsets stay as they are.

use std::ops::Range;

use memchr::memmem;

use super::Language;
use super::literals::{literals, logical_line};

/// What was hidden from the parser.
#[derive(Default)]
pub struct Hidden {
    /// Code that is not in the tree, sorted and disjoint.
    pub ranges: Vec<Range<usize>>,
    /// Where each directive of a conditional starts, with the extent of that conditional. Sorted.
    pub directives: Vec<(usize, Range<usize>)>,
}

/// One branch of a conditional.
struct Branch {
    /// The `#if`, `#elif` or `#else` line.
    directive: Range<usize>,
    /// Whether that line is `#if 0`.
    is_dead: bool,
    /// The brackets that the branch opens, less those that it closes.
    depth: isize,
    /// Whether it holds a `;` or a brace.
    has_statement: bool,
    last_byte: Option<u8>,
    /// The bytes of its lines, less the white space around each.
    length: usize,
}

impl Branch {
    fn new(directive: Range<usize>, is_dead: bool) -> Self {
        Self {
            directive,
            is_dead,
            depth: 0,
            has_statement: false,
            last_byte: None,
            length: 0,
        }
    }

    fn add_line(&mut self, line: &[u8]) {
        for byte in line {
            self.depth += isize::from(b"([{".contains(byte)) - isize::from(b")]}".contains(byte));
            self.has_statement |= b";{}".contains(byte);
        }
        self.length += line.len();
        self.last_byte = line.last().copied().or(self.last_byte);
    }

    fn add_branch(&mut self, inner: &Self) {
        self.depth += inner.depth;
        self.length += inner.length;
        self.has_statement |= inner.has_statement;
        self.last_byte = inner.last_byte.or(self.last_byte);
    }

    /// Whether the branches are alternatives for one part of a statement, such as its opening
    /// brace or an operand, and so cannot follow each other.
    fn excludes(&self, other: &Self) -> bool {
        let is_part = |it: &Self| !it.has_statement && it.last_byte.is_some_and(|b| b != b',');
        // One branch gives a function a body, and the other only ends its declaration.
        let is_bare = |it: &Self| it.length == 1 && it.last_byte == Some(b';');
        (self.depth != 0 && self.depth == other.depth)
            || (is_part(self) && is_part(other))
            || is_bare(other)
    }
}

/// The text for the parser, which is as long as `text`, and what is missing from it.
pub fn preprocess(language: Language, text: &str) -> (Vec<u8>, Hidden) {
    let mut input = text.as_bytes().to_vec();
    let code = without_literals(language, text.as_bytes());
    let mut hidden = Hidden::default();
    let mut open: Vec<Vec<Branch>> = Vec::new();
    let mut start = 0;
    while let Some(rest) = code.get(start..) {
        let range = start..start + logical_line(rest).len();
        start = range.end + 1;
        let line = code[range.clone()].trim_ascii();
        let Some(directive) = line.strip_prefix(b"#").map(<[u8]>::trim_ascii_start) else {
            if let Some(branch) = open.last_mut().and_then(|branches| branches.last_mut()) {
                branch.add_line(line);
            }
            let name = decorating_macro(language, &code[range.clone()]);
            let shift = |name: Range<usize>| range.start + name.start..range.start + name.end;
            hidden.ranges.extend(name.map(shift));
            continue;
        };
        let length = directive.iter().take_while(|b| b.is_ascii_lowercase());
        let (name, argument) = directive.split_at(length.count());
        match name {
            b"if" | b"ifdef" | b"ifndef" => {
                open.push(vec![Branch::new(range, argument.trim_ascii() == b"0")]);
            }
            b"else" | b"elif" | b"elifdef" | b"elifndef" => {
                if let Some(branches) = open.last_mut() {
                    branches.push(Branch::new(range, false));
                }
            }
            b"endif" => {
                // A directive with no partner stays, for the parser to report.
                if let Some(branches) = open.pop() {
                    let outer = open.last_mut().and_then(|branches| branches.last_mut());
                    hidden.close(&branches, range, outer);
                }
            }
            b"define" => {
                // The grammar ends a macro's body at `/*`, although more of it may follow.
                let code_end = range.start + code[range.clone()].trim_ascii_end().len();
                for at in memmem::find_iter(&text.as_bytes()[range.start..code_end], b"/*") {
                    input[range.start + at + 1] = b' ';
                }
            }
            _ => {}
        }
    }

    hidden.directives.sort_by_key(|(start, _)| *start);
    hidden.ranges.sort_by_key(|range| range.start);
    hidden
        .ranges
        .dedup_by(|inner, outer| inner.end <= outer.end);
    for offset in hidden.ranges.iter().cloned().flatten() {
        // Comments are spaces in `code`. They stay, since one may run on past the range.
        if !code[offset].is_ascii_whitespace() {
            input[offset] = b' ';
        }
    }
    (input, hidden)
}

impl Hidden {
    /// Hides a whole conditional's directives, and those of its branches that cannot be parsed.
    fn close(&mut self, branches: &[Branch], endif: Range<usize>, mut outer: Option<&mut Branch>) {
        let starts = || branches.iter().map(|branch| branch.directive.start);
        let whole = starts().next().unwrap_or(endif.start)..endif.start + 1;
        let all = starts().chain([endif.start]);
        self.directives.extend(all.map(|at| (at, whole.clone())));

        let mut first: Option<&Branch> = None;
        for (branch, end) in branches.iter().zip(starts().skip(1).chain([endif.start])) {
            if branch.is_dead || first.is_some_and(|first| first.excludes(branch)) {
                self.ranges.push(branch.directive.start..end);
                continue;
            }
            self.ranges.push(branch.directive.clone());
            first.get_or_insert(branch);
            if let Some(outer) = &mut outer {
                outer.add_branch(branch);
            }
        }
        self.ranges.push(endif);
    }
}

/// The text with spaces for its comments and `"` for each byte of its strings.
fn without_literals(language: Language, text: &[u8]) -> Vec<u8> {
    let mut code = text.to_vec();
    for literal in literals(language, text) {
        let filler = match text[literal.start] {
            b'/' => b' ',
            _ => b'"',
        };
        let mut rest = &mut code[literal];
        while let [byte, after @ ..] = rest {
            let continues_line = *byte == b'\\' && matches!(after, [b'\r' | b'\n', ..]);
            if !continues_line && !matches!(byte, b'\r' | b'\n') {
                *byte = filler;
            }
            rest = after;
        }
    }
    code
}

/// Where the line has a macro that by convention expands to no code of its own: a `__BEGIN_DECLS`
/// or `Q_OBJECT` that stands alone, or the `API` of `class API Name {`.
fn decorating_macro(language: Language, line: &[u8]) -> Option<Range<usize>> {
    let line = str::from_utf8(line).ok()?;
    let is_macro = |word: &str| {
        let allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
        word.len() > 2 && word.bytes().all(allowed)
    };
    let mut words = line.split_ascii_whitespace();
    let name = match [words.next()?, words.next().unwrap_or_default()] {
        _ if language == Language::CSharp => return None,
        [word, ""] if is_macro(word) => {
            let marks = ["_DECLS", "_NAMESPACE", "EXTERN_C"];
            let is_bracket = (word.contains("BEGIN") || word.contains("END"))
                && marks.iter().any(|mark| word.contains(mark));
            (is_bracket || word == "Q_OBJECT").then_some(word)?
        }
        ["class" | "struct", word] if language == Language::Cpp && is_macro(word) => {
            let (name, next) = (words.next()?, words.next().unwrap_or("{"));
            let is_name = name.starts_with(char::is_alphabetic) && name != "final";
            let has_body = name.ends_with(':') || next.starts_with(['{', ':']) || next == "final";
            (is_name && has_body && !name.contains([';', '(', '=', ','])).then_some(word)?
        }
        _ => return None,
    };
    let start = line.find(name)?;
    Some(start..start + name.len())
}
