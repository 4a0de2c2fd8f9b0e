//! The author of the commits that are made for an authenticated caller.

/// No mail is ever delivered to a name under `.invalid`.
const DEFAULT_DOMAIN: &str = "bx-mcp.invalid";

/// The variables that make `caller` git's author. The address is the name itself if that is one,
/// and otherwise the name at `domain`.
///
/// ```
/// let [name, email] = bx_plugin_kit::git_author("Ann Lee", Some("example.com"));
/// assert_eq!(name, ("GIT_AUTHOR_NAME", "Ann Lee".to_owned()));
/// assert_eq!(email, ("GIT_AUTHOR_EMAIL", "Ann.Lee@example.com".to_owned()));
/// ```
pub fn git_author(caller: &str, domain: Option<&str>) -> [(&'static str, String); 2] {
    let name = caller.replace(|it: char| it.is_control() || "<>".contains(it), " ");
    let words = Vec::from_iter(name.split_whitespace());
    // Git refuses a name that has only punctuation.
    let words = match name.contains(char::is_alphanumeric) {
        true => &words[..],
        false => &["caller"],
    };
    let mut email = words.join(".");
    if !email.contains('@') {
        email = format!("{email}@{}", domain.unwrap_or(DEFAULT_DOMAIN));
    }
    [
        ("GIT_AUTHOR_NAME", words.join(" ")),
        ("GIT_AUTHOR_EMAIL", email),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_one_valid_identity() {
        for (caller, name, email) in [
            ("ann", "ann", "ann@bx-mcp.invalid"),
            ("ann@example.com", "ann@example.com", "ann@example.com"),
            ("张 三", "张 三", "张.三@bx-mcp.invalid"),
            ("a <b>\nc\0", "a b c", "a.b.c@bx-mcp.invalid"),
            ("...", "caller", "caller@bx-mcp.invalid"),
        ] {
            assert_eq!(git_author(caller, None).map(|it| it.1), [name, email]);
        }
    }
}
