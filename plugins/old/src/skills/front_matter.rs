//! The YAML at the top of a `SKILL.md`.

use serde::Deserialize;

pub const MAX_BYTES: usize = 8192;

#[derive(Default)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
    /// Names for the task's words, in order.
    pub arguments: Vec<String>,
    pub argument_hint: Option<String>,
    /// `disable-model-invocation: true`: only a person may start the skill.
    pub is_hidden_from_model: bool,
    /// `user-invocable: false`: the skill is no slash command.
    pub is_hidden_from_user: bool,
}

/// The fields that may span lines.
#[derive(Deserialize)]
struct Yaml {
    name: Option<String>,
    description: Option<String>,
    arguments: Option<Names>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    Words(String),
    List(Vec<String>),
    Other(serde::de::IgnoredAny),
}

/// Splits a skill's text after its front matter.
pub fn split(text: &str) -> (&str, &str) {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.trim_start().split_inclusive('\n');
    if !lines.next().is_some_and(is_fence) {
        return ("", text);
    }
    let body = lines.skip_while(|line| !is_fence(line)).skip(1);
    text.split_at(text.len() - body.map(str::len).sum::<usize>())
}

pub fn parse(text: &str) -> FrontMatter {
    let lines = split(text).0.trim_start().lines().skip(1);
    let lines: Vec<&str> = lines.take_while(|line| line.trim_end() != "---").collect();
    let plain = |key: &str| {
        let value = |line: &&str| {
            Some(
                line.strip_prefix(key)?
                    .trim_start()
                    .strip_prefix(':')?
                    .trim()
                    .to_owned(),
            )
        };
        lines.iter().find_map(value)
    };
    let flag = |key, words: [&str; 4]| {
        let value = plain(key).unwrap_or_default().to_ascii_lowercase();
        let value = value.split('#').next().unwrap_or_default();
        words.contains(&value.trim().trim_matches(['"', '\'']))
    };

    // `argument-hint: [file] [format]` is the documented form, and is not YAML.
    let mut yaml = lines.clone();
    yaml.retain(|line| !line.starts_with("argument-hint: ["));
    // Aliases can make a few lines stand for millions of values.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: MAX_BYTES },
    };
    // `description: Use when: …` is common, and is not YAML either.
    let yaml =
        serde_saphyr::from_str_with_options(&yaml.join("\n"), options).unwrap_or_else(|_| Yaml {
            name: plain("name"),
            description: plain("description"),
            arguments: plain("arguments").map(Names::Words),
        });
    FrontMatter {
        name: yaml.name,
        description: yaml.description,
        arguments: match yaml.arguments {
            Some(Names::List(names)) => names,
            Some(Names::Words(words)) => {
                let names = words
                    .split([' ', ',', '[', ']'])
                    .filter(|it| !it.is_empty());
                names.map(String::from).collect()
            }
            Some(Names::Other(_)) | None => Vec::new(),
        },
        argument_hint: plain("argument-hint")
            .map(|hint| hint.trim_matches(['"', '\'']).to_owned())
            .filter(|hint| !hint.is_empty()),
        is_hidden_from_model: flag("disable-model-invocation", ["true", "yes", "on", "1"]),
        is_hidden_from_user: flag("user-invocable", ["false", "no", "off", "0"]),
    }
}
