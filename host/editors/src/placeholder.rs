//! Finds placeholders in every editor's syntax, so that one in the wrong syntax can be named.

use std::ops::Range;

use regex::regex;

use crate::secrets;

/// The syntax of a placeholder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `${env:X}`
    Env,
    /// `${file:path}`
    File,
    /// `{env:X}`
    PlainEnv,
    /// `{file:path}`
    PlainFile,
    /// `${X}` and `${X:-default}`
    Braces,
    /// `$X`
    Bare,
    /// `${workspaceFolder}` and the editor's other built-in variables
    Builtin,
    /// `${input:id}`
    Input,
    /// `${{ secrets.X }}`
    Template,
    /// `${…}` around anything else
    Unknown,
    /// `${` with no `}`
    Unclosed,
}

pub struct Placeholder<'a> {
    pub range: Range<usize>,
    pub form: Form,
    pub name: &'a str,
    pub default: Option<&'a str>,
    typed: &'a str,
    /// False for the `$word` in `pa$$word`, which is unlikely to be meant as a variable.
    pub is_deliberate: bool,
}

impl Placeholder<'_> {
    /// The placeholder as typed, without any part that could be a secret.
    pub fn redacted(&self) -> String {
        if !self.is_deliberate {
            return "$***".to_owned();
        }
        // People put the key itself between the braces.
        let wraps_secret = secrets::has_token(self.name)
            || (![Form::File, Form::PlainFile].contains(&self.form)
                && secrets::has_random_run(self.name));
        match self.default {
            _ if self.form == Form::Unknown || wraps_secret => "${***}".to_owned(),
            Some(default)
                if !default.is_empty()
                    && (secrets::is_secret_name(self.name) || !secrets::is_harmless(default)) =>
            {
                format!("${{{}:-***}}", self.name)
            }
            _ => self.typed.to_owned(),
        }
    }
}

pub fn find(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let pattern = regex!(
        r"\$\{\{ *([\w./-]+) *\}\}|\$\{([^{}]*)\}|\$([A-Za-z_][A-Za-z0-9_]*)|\$\{|\{(env:[A-Za-z_][A-Za-z0-9_]*|file:[^{}=]+)\}"
    );
    pattern.captures_iter(text).map(|found| {
        let whole = found.get_match();
        let group = |index| found.get(index).map(|group| group.as_str());
        let (form, name, default) = match (group(1), group(2), group(3)) {
            (Some(name), ..) => (Form::Template, name, None),
            (_, Some(body), _) => classify(body),
            (.., Some(name)) => (Form::Bare, name, None),
            _ => match group(4).and_then(|body| body.split_once(':')) {
                Some(("env", name)) => (Form::PlainEnv, name, None),
                Some((_, path)) => (Form::PlainFile, path, None),
                None => (Form::Unclosed, "", None),
            },
        };
        let starts_word =
            whole.start() == 0 || text[..whole.start()].ends_with([' ', '=', ':', '/', '"']);
        let is_usual_name = regex!(r"^([A-Z]+|[A-Z0-9]*_[A-Z0-9_]+)$").is_match(name);
        let is_deliberate = form != Form::Bare || (starts_word && is_usual_name);
        Placeholder {
            range: whole.range(),
            form,
            name,
            default,
            typed: whole.as_str(),
            is_deliberate,
        }
    })
}

fn classify(body: &str) -> (Form, &str, Option<&str>) {
    let builtin = regex!(
        r"^(/|cwd|execPath|pathSeparator|userHome|workspace(Root|Folder|FolderBasename)|(command|config|workspaceFolder):[\w.-]+)$"
    );
    match body.split_once(':') {
        _ if builtin.is_match(body) => (Form::Builtin, body, None),
        Some(("env", name)) if is_variable_name(name) => (Form::Env, name, None),
        Some(("file", path)) if !path.is_empty() && !path.contains('=') => (Form::File, path, None),
        Some(("input", id)) if regex!(r"^[\w .-]+$").is_match(id) => (Form::Input, id, None),
        Some((name, rest)) if is_variable_name(name) && rest.starts_with('-') => {
            (Form::Braces, name, rest.get(1..))
        }
        None if is_variable_name(body) => (Form::Braces, body, None),
        _ => (Form::Unknown, "", None),
    }
}

pub fn is_variable_name(name: &str) -> bool {
    regex!(r"^[A-Za-z_][A-Za-z0-9_]*$").is_match(name)
}

/// Stands in for each placeholder in an [`outline`]. It is a private-use character.
pub const MARK: char = '\u{e000}';

/// Replaces each placeholder with [`MARK`], so that the literal text can be examined alone.
pub fn outline(text: &str) -> (String, Vec<Placeholder<'_>>) {
    let found = find(text).filter(|found| found.is_deliberate && found.form != Form::Unclosed);
    let (placeholders, mut outline, mut end) = (Vec::from_iter(found), String::new(), 0);
    for placeholder in &placeholders {
        outline += &text[end..placeholder.range.start].replace(MARK, "?");
        outline.push(MARK);
        end = placeholder.range.end;
    }
    (outline + &text[end..].replace(MARK, "?"), placeholders)
}
