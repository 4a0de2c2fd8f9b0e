//! Matches URIs against templates with `{name}` (one segment) and `{+name}` (any text).

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};

#[derive(Clone)]
pub struct UriTemplate {
    pattern: Regex,
    names: Vec<String>,
}

impl UriTemplate {
    pub fn parse(template: &str) -> Result<Self, String> {
        let mut parts = template.split('{');
        let mut pattern = format!("^{}", regex::escape(parts.next().unwrap_or_default()));
        let mut names = Vec::new();
        for part in parts {
            let (variable, literal) = part.split_once('}').ok_or("a `{` is not closed")?;
            let (name, value) = match variable.strip_prefix('+') {
                Some(name) => (name, "(.+)"),
                None => (variable, "([^/?#]+)"),
            };
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || it == '_';
            if name.is_empty() || !name.chars().all(is_allowed) {
                return Err(format!(
                    "`{{{variable}}}` is not supported; use `{{name}}` or `{{+name}}`"
                ));
            }
            names.push(name.to_owned());
            pattern += &format!("{value}{}", regex::escape(literal));
        }
        let pattern = Regex::new(&(pattern + "$")).map_err(|error| error.to_string())?;
        Ok(Self { pattern, names })
    }

    /// Takes any operator of RFC 6570, and yields no variables. It is for a plugin that matches
    /// the URI again itself, so it errs toward a match.
    pub fn parse_loosely(template: &str) -> Result<Self, String> {
        let mut parts = template.split('{');
        let mut pattern = format!("^{}", regex::escape(parts.next().unwrap_or_default()));
        for part in parts {
            let (expression, literal) = part.split_once('}').ok_or("a `{` is not closed")?;
            pattern += match expression.chars().next() {
                Some('?' | '&') => "(?:[?&].*)?",
                Some('+' | '#' | '/' | '.' | ';') => ".*",
                _ if expression.ends_with('*') => ".*",
                _ => "[^/]+",
            };
            pattern += &regex::escape(literal);
        }
        let pattern = Regex::new(&(pattern + "$")).map_err(|error| error.to_string())?;
        let names = Vec::new();
        Ok(Self { pattern, names })
    }

    pub fn variables(&self, uri: &str) -> Option<Map<String, Value>> {
        let (captures, mut variables) = (self.pattern.captures(uri)?, Map::new());
        for (name, value) in self.names.iter().zip(captures.iter().skip(1)) {
            let decoded = percent_decode_str(value?.as_str()).decode_utf8().ok()?;
            variables.insert(name.clone(), decoded.into());
        }
        Some(variables)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_are_decoded_and_only_a_plus_crosses_a_slash() {
        let template = UriTemplate::parse("a.b://{user}/files/{+path}").unwrap();
        let variables = template.variables("a.b://%E4%B8%AD/files/x/y.txt").unwrap();
        assert_eq!(
            Value::from(variables),
            json!({"user": "中", "path": "x/y.txt"})
        );
        assert!(template.variables("a.b://one/two/files/x").is_none());
        assert!(template.variables("aXb://one/files/x").is_none());
    }

    #[test]
    fn a_loose_template_takes_every_operator() {
        for (template, uri, matches) in [
            ("a://x{?q,n}", "a://x?q=1&n=2", true),
            ("a://x{?q}", "a://x", true),
            ("a://x{?q}", "a://xy", false),
            ("a://{path*}", "a://b/c", true),
            ("a://x{/path}", "a://x/b", true),
            ("a://{file-name}/x", "a://b/x", true),
            ("a://{file-name}/x", "a://b/c/x", false),
        ] {
            let found = UriTemplate::parse_loosely(template).unwrap().variables(uri);
            assert_eq!(found.is_some(), matches, "{template} {uri}");
        }
    }

    #[test]
    fn other_operators_are_refused() {
        assert!(
            UriTemplate::parse("a://x{?query}")
                .err()
                .unwrap()
                .contains("`{?query}` is not supported")
        );
        assert!(UriTemplate::parse("a://{x").is_err());
    }
}
