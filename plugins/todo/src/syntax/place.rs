//! Questions about what surrounds an opener. Each looks no further than the neighbouring token,
//! or a fixed distance, which keeps the lexer linear.

use std::ops::Range;

use super::is_word;

const WORDS_BEFORE_A_VALUE: &str = "and as await case default delete do else export extends from grep if import in \
    instanceof is new not of or return split throw typeof unless until void when while yield";

pub struct Place<'a> {
    pub before: &'a [u8],
    /// What follows the opener.
    pub after: &'a [u8],
    /// The latest comments, with the blanks before and between them.
    pub last_comments: Range<usize>,
    /// Zero in a language that does not count its brackets.
    pub open_brackets: usize,
}

impl Place<'_> {
    /// What comes before, less trailing blanks and comments.
    pub fn code(&self) -> &[u8] {
        let code = self.before.trim_ascii_end();
        if code.len() <= self.last_comments.end {
            &self.before[..self.last_comments.start]
        } else {
            code
        }
    }

    fn follows_any(&self, bytes: &[u8]) -> bool {
        self.code().last().is_some_and(|last| bytes.contains(last))
    }

    fn touches_word(&self) -> bool {
        self.before
            .last()
            .is_some_and(|&byte| is_word(byte) || !byte.is_ascii())
    }

    fn follows_keyword(&self) -> bool {
        let word = self
            .code()
            .rsplit(|&byte| !is_word(byte))
            .next()
            .unwrap_or_default();
        WORDS_BEFORE_A_VALUE
            .split(' ')
            .any(|keyword| keyword.as_bytes() == word)
    }
}

pub fn file_start(place: &Place) -> bool {
    place.before.is_empty()
}

pub fn first_column(place: &Place) -> bool {
    matches!(place.before.last(), None | Some(b'\n'))
}

pub fn first_on_line(place: &Place) -> bool {
    matches!(
        place.before.iter().rfind(|byte| !b" \t".contains(byte)),
        None | Some(b'\n')
    )
}

pub fn after_blank(place: &Place) -> bool {
    place.before.last().is_none_or(u8::is_ascii_whitespace)
}

pub fn after_equals(place: &Place) -> bool {
    place.follows_any(b"=")
}

pub fn not_after_word(place: &Place) -> bool {
    !place.touches_word()
}

pub fn not_before_word(place: &Place) -> bool {
    !place.after.first().is_some_and(|&byte| is_word(byte))
}

pub fn whole_word(place: &Place) -> bool {
    not_after_word(place) && not_before_word(place)
}

/// Not the `//` of `url(http://…)`.
pub fn outside_url(place: &Place) -> bool {
    !place.before.ends_with(b":") && !place.before.ends_with(b"url(")
}

/// Not the apostrophe of `<p>Don't</p>`, but the quote of `return'x'`.
pub fn outside_jsx_word(place: &Place) -> bool {
    !place.touches_word() || place.follows_keyword()
}

/// Where a value may start, so that `/` opens a regex and does not divide.
pub fn value_start(place: &Place) -> bool {
    let is_postfix = place.code().ends_with(b"++") || place.code().ends_with(b"--");
    let follows_operator = place.follows_any(b"([{,;:=!&|?+-*%~^") || place.code().ends_with(b"=>");
    follows_operator && !is_postfix || first_on_line(place) || place.follows_keyword()
}

/// Where a shell starts a word, unlike in `$#`, `${#list}` or `a#b`.
pub fn shell_word_start(place: &Place) -> bool {
    after_blank(place)
        || place
            .before
            .last()
            .is_some_and(|byte| b";&|".contains(byte))
}

/// A quote inside an unquoted YAML value is an ordinary character.
pub fn yaml_value_start(place: &Place) -> bool {
    first_on_line(place) || place.follows_any(b":-[{,?")
}

pub fn tag_name_end(place: &Place) -> bool {
    place
        .after
        .first()
        .is_some_and(|&byte| byte == b'>' || byte.is_ascii_whitespace())
}

/// Not the end of a name such as `bar`, but perhaps of `br` or `cr`.
pub fn rust_raw_prefix(place: &Place) -> bool {
    !place.touches_word() || matches!(place.before.last(), Some(b'b' | b'c'))
}

/// A string that is a statement by itself, as docstrings are in Python and Julia.
pub fn statement_start(place: &Place) -> bool {
    let prefix = usize::from(matches!(
        place.before.last(),
        Some(b'r' | b'R' | b'u' | b'U')
    ));
    let before = &place.before[..place.before.len() - prefix];
    let place = Place {
        before,
        last_comments: place.last_comments.clone(),
        ..*place
    };
    let starts_line = first_on_line(&place) && !place.follows_any(b"\\=");
    place.open_brackets == 0 && (starts_line || place.code().ends_with(b"):"))
}

/// After Elixir's `@doc`, `@moduledoc` or `@typedoc`.
pub fn after_doc_attribute(place: &Place) -> bool {
    let code = place.code();
    let code = code.strip_suffix(b"~S").unwrap_or(code).trim_ascii_end();
    ["@doc", "@moduledoc", "@typedoc"]
        .iter()
        .any(|name| code.ends_with(name.as_bytes()))
}

/// A string that starts the line below `(defn name` or `(defun name (arguments)`.
pub fn below_lisp_definition(place: &Place) -> bool {
    const LONGEST_HEAD: usize = 200;
    let code = place.code();
    let head = code[code.len().saturating_sub(LONGEST_HEAD)..]
        .rsplit(|&byte| byte == b'\n')
        .next();
    let head = head.unwrap_or_default().trim_ascii_start();
    let forms = ["(defn", "(defun ", "(defmacro ", "(ns "];
    first_on_line(place) && forms.iter().any(|form| head.starts_with(form.as_bytes()))
}

/// Not the `//` of a link in JSX text.
pub fn outside_jsx_url(place: &Place) -> bool {
    !place.before.ends_with(b"http:") && !place.before.ends_with(b"https:")
}

/// `?#` or `?"`, but not `empty?` or `a ? b : c`.
pub fn ruby_character(place: &Place) -> bool {
    value_start(place)
        && place
            .after
            .first()
            .is_some_and(|byte| b"#'\"".contains(byte))
}

/// `=pod`, `=head1` and their kin.
pub fn perl_documentation(place: &Place) -> bool {
    first_column(place) && place.after.first().is_some_and(u8::is_ascii_alphabetic)
}

/// Not a variable or a method that is named like `s` or `q`.
pub fn perl_operator(place: &Place) -> bool {
    not_after_word(place)
        && !place
            .before
            .last()
            .is_some_and(|byte| b"@%&>".contains(byte))
}
