//! The text search that decides which files are worth parsing.

use memchr::memmem::Finder;

use super::Language;

/// How far to look along a line. Past this, as in minified code, anything is possible.
const REACH: usize = 400;

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The offsets at which the finder's name stands as a whole word.
pub fn mentions(finder: &Finder<'_>, text: &[u8]) -> Vec<usize> {
    let length = finder.needle().len();
    let is_word_at = |offset: usize| text.get(offset).is_some_and(|&byte| is_word(byte));
    let stands_alone = |&start: &usize| {
        !start.checked_sub(1).is_some_and(is_word_at) && !is_word_at(start + length)
    };
    finder.find_iter(text).filter(stands_alone).collect()
}

/// False where the text around a mention shows that it is no definition, which spares parsing
/// the thousands of files that only use a name. When in doubt it is true, and the tree decides.
pub fn may_define(language: Language, text: &[u8], start: usize, length: usize) -> bool {
    let window = &text[start.saturating_sub(REACH)..start];
    let line = match memchr::memrchr(b'\n', window) {
        Some(newline) => &window[newline + 1..],
        None if start <= REACH => window,
        None => return true,
    };
    let rest = &text[start + length..];
    let around = Around {
        indented: line.first().is_some_and(u8::is_ascii_whitespace),
        line: line.trim_ascii(),
        above: window.trim_ascii_end(),
        after: rest[..rest.len().min(REACH)].trim_ascii_start(),
    };
    let previous = around.line.last().copied().unwrap_or(b'\n');
    let follows_operator = match previous {
        b'=' => language != Language::Python,
        // As in `int &name()` and `int? Name`.
        b'&' | b'?' if matches!(language, Language::Cpp | Language::CSharp | Language::Php) => {
            false
        }
        b'!' => !around.line.ends_with(b"macro_rules!"),
        _ => b"+-|&?[<\"'%^~@".contains(&previous),
    };
    if follows_operator || around.follows(&["return"]) || around.is_comment() {
        return false;
    }
    match language {
        Language::Rust => around.rust(previous),
        Language::Python => around.python(),
        Language::Go => around.go(previous),
        Language::C => around.c(previous),
        Language::Cpp => {
            previous != b'.' && !around.line.ends_with(b"->") && !around.precedes(&[".", "->"])
        }
        Language::Ruby => {
            let keywords = [
                "def",
                "class",
                "module",
                "alias",
                "attr_accessor",
                "attr_reader",
                "attr_writer",
            ];
            around.line_has(&keywords) || around.precedes(&["="]) || around.line == b":"
        }
        Language::Php => {
            let keywords = [
                "function",
                "class",
                "interface",
                "trait",
                "enum",
                "case",
                "const",
                "namespace",
                "public",
                "protected",
                "private",
                "static",
                "readonly",
                "var",
            ];
            around.line_has(&keywords) || around.precedes(&["="]) || around.above.ends_with(b"$")
        }
        Language::Bash => around.line_has(&["function"]) || around.precedes(&["(", "=", "+="]),
        Language::CSharp => {
            previous != b'(' && !around.precedes(&["."]) && !around.follows(&["new"])
        }
        Language::Java => {
            !b".(".contains(&previous) && !around.precedes(&["."]) && !around.follows(&["new"])
        }
        Language::JavaScript | Language::TypeScript | Language::Tsx => match previous {
            b'.' => around.precedes(&["=", "{"]),
            _ => previous != b'(' && !around.precedes(&["."]) && !around.follows(&["new", "await"]),
        },
    }
}

/// The text around a mention, less white space.
struct Around<'a> {
    /// What precedes it on its line.
    line: &'a [u8],
    indented: bool,
    /// What precedes it, on any line.
    above: &'a [u8],
    after: &'a [u8],
}

impl Around<'_> {
    fn follows(&self, words: &[&str]) -> bool {
        let last = self.line.rsplit(|&byte| !is_word(byte)).next();
        words.iter().any(|word| last == Some(word.as_bytes()))
    }

    fn precedes(&self, texts: &[&str]) -> bool {
        texts
            .iter()
            .any(|text| self.after.starts_with(text.as_bytes()))
    }

    fn is_comment(&self) -> bool {
        let opens = [&b"/*"[..], b"* ", b"*\t"]
            .iter()
            .any(|mark| self.line.starts_with(mark));
        self.line.starts_with(b"//") || (opens && memchr::memmem::find(self.line, b"*/").is_none())
    }

    fn line_has(&self, words: &[&str]) -> bool {
        let mut found = self.line.split(|&byte| !is_word(byte));
        found.any(|found| words.iter().any(|word| found == word.as_bytes()))
    }

    /// Whether only a list of names, as in `a, b, `, precedes it on its line.
    fn ends_list(&self) -> bool {
        let in_list = |&byte: &u8| is_word(byte) || !byte.is_ascii() || b", \t".contains(&byte);
        self.line.iter().all(in_list)
    }

    fn rust(&self, previous: u8) -> bool {
        let keywords = [
            "fn", "struct", "enum", "union", "trait", "type", "mod", "const", "static", "mut",
            "ref",
        ];
        let is_member = b"\n{,])/!".contains(&previous) || self.follows(&["pub"]);
        self.follows(&keywords) || (is_member && !self.precedes(&["::", ".", "!", "<"]))
    }

    fn python(&self) -> bool {
        self.follows(&["def", "class", "type"]) || self.precedes(&["=", ":", ",", ")"])
    }

    fn go(&self, previous: u8) -> bool {
        if self.precedes(&[".", ":"]) {
            return false;
        }
        match previous {
            b'\n' | b'/' => true,
            b')' => self.line_has(&["func"]) || self.line.starts_with(b")"),
            b',' if self.ends_list() => true,
            b',' | b'{' | b'(' | b';' => {
                self.line_has(&["struct", "interface", "const", "var", "type"])
            }
            _ => self.follows(&["func", "type", "const", "var"]),
        }
    }

    fn c(&self, previous: u8) -> bool {
        if self.follows(&["define"]) {
            return true;
        }
        if self.follows(&["struct", "union", "enum"]) {
            return self.precedes(&["{", "__", "/", ":"]);
        }
        // A name in parentheses is an argument or a parameter, except in `(*name)` and `(name)(`.
        let count = |mark| memchr::memchr_iter(mark, self.line).count();
        if count(b'(') > count(b')') || self.precedes(&[")"]) {
            return self.is_declarator(previous);
        }
        let names_a_type = matches!(self.after, [b'a'..=b'z' | b'*', ..]);
        let is_operand = self.precedes(&["-", "+", ".", "|", "&", "<", ">", "==", "!", "?"]);
        if names_a_type || is_operand || b".>:".contains(&previous) || self.follows(&["case"]) {
            return false;
        }
        // A function's name follows its type, so after anything else this is a call.
        !(self.precedes(&["("]) && self.indented) || self.follows_type()
    }

    fn is_declarator(&self, previous: u8) -> bool {
        let after_parenthesis = self.after.strip_prefix(b")").unwrap_or(self.after);
        match after_parenthesis.trim_ascii_start() {
            [b'(' | b'[', ..] => {
                previous == b'*' || !self.indented || self.line_has(&["const", "typedef"])
            }
            // As in `static DEFINE_LOCK(name);`.
            _ => previous == b'(' && self.line.starts_with(b"static"),
        }
    }

    fn follows_type(&self) -> bool {
        let line = self.above.rsplit(|&byte| byte == b'\n').next();
        match line.unwrap_or_default().trim_ascii_start() {
            [b'#', ..] | [.., b'e', b'l', b's', b'e'] => false,
            // A macro that stands for the type, as in `API(int)`.
            [b'A'..=b'Z' | b'_', .., b')'] => true,
            [.., last] => is_word(*last) || *last == b'*',
            [] => false,
        }
    }
}
