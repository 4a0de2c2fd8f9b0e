//! Ranks tools by how well they answer a few words, with BM25 over weighted fields.

use std::collections::HashMap;

use serde_json::Value;

/// How much a word counts, by where it stands.
const NAME: f32 = 5.0;
const TITLE: f32 = 3.0;
const PLUGIN: f32 = 2.0;
const DESCRIPTION: f32 = 1.0;
const ARGUMENT: f32 = 1.0;
const ARGUMENT_DESCRIPTION: f32 = 0.2;
/// BM25's `k1`: the weight at which a word has half of its greatest effect.
const SATURATION: f32 = 2.0;
/// How much a word counts that is not the one asked for, but a synonym, its start, or a typo of it.
const SYNONYM: f32 = 0.6;
const NEAR: f32 = 0.5;
/// A tool that scores less than this share of the best one is left out.
const CUTOFF: f32 = 0.15;
/// The bytes that are read of any one text, and the words that are read of a query.
const MAX_TEXT: usize = 2000;
const MAX_QUERY_WORDS: usize = 64;

const STOP_WORDS: &str = "a an and are as at be by can do for from how i in is it me my of on or that the this to what with";
const SYNONYMS: [&str; 7] = [
    "delete remove erase rm",
    "search find grep lookup",
    "directory folder dir",
    "create make add new",
    "edit modify change update",
    "run execute exec",
    "read get fetch show view",
];

/// A tool's definition, and the name of its plugin.
pub type Candidate<'a> = (&'a Value, &'a str);

/// The indexes of the tools that match, best first. Equals keep their order.
pub fn rank(query: &str, tools: &[Candidate]) -> Vec<usize> {
    let documents = Vec::from_iter(tools.iter().map(weighted_words));
    let mut wanted = words(query);
    wanted.truncate(MAX_QUERY_WORDS);
    let stop_words = words(STOP_WORDS);
    if !wanted.iter().all(|word| stop_words.contains(word)) {
        wanted.retain(|word| !stop_words.contains(word));
    }
    wanted.sort();
    wanted.dedup();

    let mut scores = vec![0.0; tools.len()];
    for word in &wanted {
        let groups = SYNONYMS.iter().map(|group| words(group));
        let synonyms = groups.into_iter().find(|group| group.contains(word));
        let synonyms = synonyms.unwrap_or_default();
        let is_known = documents.iter().any(|it| it.contains_key(word));
        let similarity = |other: &String| match other {
            _ if other == word => 1.0,
            _ if synonyms.contains(other) => SYNONYM,
            _ if is_start_of(word, other) || !is_known && is_typo_of(word, other) => NEAR,
            _ => 0.0,
        };
        let found = Vec::from_iter(documents.iter().map(|document| {
            let score = |(other, weight)| similarity(other) * saturate(weight);
            document.iter().map(score).fold(0.0, f32::max)
        }));
        let (all, with) = (
            tools.len() as f32,
            found.iter().filter(|it| **it > 0.0).count() as f32,
        );
        let rarity = (1.0 + (all - with + 0.5) / (with + 0.5)).ln();
        for (score, found) in scores.iter_mut().zip(found) {
            *score += rarity * found;
        }
    }

    let floor = CUTOFF * scores.iter().copied().fold(0.0, f32::max);
    let mut ranked = Vec::from_iter((0..tools.len()).filter(|&index| scores[index] > floor));
    let name = |index: usize| tools[index].0["name"].as_str().unwrap_or_default();
    let exact = words(query).concat();
    let is_named =
        Vec::from_iter((0..tools.len()).map(|index| words(name(index)).concat() == exact));
    ranked.sort_by(|&a, &b| (is_named[b].cmp(&is_named[a])).then(scores[b].total_cmp(&scores[a])));
    ranked
}

fn saturate(weight: &f32) -> f32 {
    weight / (weight + SATURATION)
}

/// "repo" finds "repository". One Chinese character is a word, and not the start of one.
fn is_start_of(word: &str, other: &str) -> bool {
    word.chars().count() >= 3 && other.starts_with(word)
}

fn is_typo_of(word: &str, other: &str) -> bool {
    let is_close = word.len() >= 4 && word.len() <= 40 && word.len().abs_diff(other.len()) <= 1;
    is_close && word.is_ascii() && strsim::osa_distance(word, other) == 1
}

fn weighted_words((tool, plugin): &Candidate) -> HashMap<String, f32> {
    let mut document = HashMap::new();
    // A word counts for less in a field that is longer than is usual for that field.
    let mut add = |text: Option<&str>, weight: f32, usual_length: f32| {
        let words = words(text.unwrap_or_default());
        let weight = weight / (0.5 + 0.5 * words.len() as f32 / usual_length);
        for word in words {
            *document.entry(word).or_default() += weight;
        }
    };
    add(tool["name"].as_str(), NAME, 2.0);
    add(Some(plugin), PLUGIN, 1.0);
    add(
        tool["title"]
            .as_str()
            .or(tool["annotations"]["title"].as_str()),
        TITLE,
        3.0,
    );
    add(tool["description"].as_str(), DESCRIPTION, 30.0);
    for (name, schema) in tool["inputSchema"]["properties"]
        .as_object()
        .into_iter()
        .flatten()
    {
        add(Some(name), ARGUMENT, 2.0);
        add(schema["description"].as_str(), ARGUMENT_DESCRIPTION, 10.0);
    }
    document
}

/// Splits text at punctuation and at changes of case. Scripts that have no spaces give each
/// character and each pair of neighbours.
fn words(text: &str) -> Vec<String> {
    let text = &text[..text.floor_char_boundary(MAX_TEXT)];
    let letters = Vec::from_iter(text.chars().map(narrow));
    let (mut words, mut word) = (Vec::new(), String::new());
    for (index, &letter) in letters.iter().enumerate() {
        let before = index.checked_sub(1).map_or(' ', |index| letters[index]);
        let after = letters.get(index + 1).copied().unwrap_or(' ');
        // The second case is the `S` of `HTTPServer`, and not the `L` of `URLs`.
        let begins_word = letter.is_uppercase()
            && (!before.is_uppercase() || after.is_lowercase() && after != 's');
        let is_of_word = letter.is_alphanumeric() && !is_unspaced(letter);
        if (begins_word || !is_of_word) && !word.is_empty() {
            words.push(stem(std::mem::take(&mut word)));
        }
        if is_of_word {
            word.extend(letter.to_lowercase());
        } else if is_unspaced(letter) {
            words.push(letter.into());
            words.extend(is_unspaced(before).then(|| String::from_iter([before, letter])));
        }
    }
    words.extend((!word.is_empty()).then(|| stem(word)));
    words
}

/// Chinese input methods can give full-width forms of ASCII.
fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from_u32(u32::from(letter) - 0xFEE0).unwrap_or(letter),
        _ => letter,
    }
}

/// Kana, Chinese characters, and Hangul, whose words take endings.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{3041}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{20000}'..='\u{3FFFF}')
}

/// Gives the forms of an English word one spelling: "create", "creates" and "creating" are "creat".
fn stem(mut word: String) -> String {
    let mut strip = |ending: &str| {
        let is_stripped =
            word.ends_with(ending) && word.len() >= ending.len() + 3 && !word.ends_with("ss");
        word.truncate(word.len() - if is_stripped { ending.len() } else { 0 });
        is_stripped
    };
    strip("s");
    let had_ending = strip("ing") || strip("ed");
    strip("e");
    if let [.., a, b] = word.as_bytes() {
        // As in "running" and "committed", but not in "killed", "passed" or "added".
        if had_ending && a == b && b"bgmnprt".contains(b) {
            word.pop();
        } else if *b == b'y' && word.len() > 3 {
            word.replace_range(word.len() - 1.., "i");
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn search(query: &str) -> Vec<String> {
        let tools = [
            (
                "fs",
                "read_multiple_files",
                "Reads several files at once.",
                "paths",
            ),
            ("fs", "read_file", "Returns the text of a file.", "path"),
            ("fs", "delete_file", "Deletes a file for good.", "path"),
            (
                "fs",
                "list_directory",
                "Lists the files in a directory.",
                "path",
            ),
            (
                "github",
                "createPullRequest",
                "Opens one in a repository.",
                "baseBranch",
            ),
            (
                "github",
                "list_issues",
                "Lists a repository's issues.",
                "label",
            ),
            ("jira", "search_issues", "Finds issues by a query.", "jql"),
            (
                "web",
                "getHTTPHeaders",
                "Asks a server for a page's headers.",
                "url",
            ),
            ("amap", "weather", "查询城市的天气预报", "city"),
            ("amap", "route", "规划两个城市之间的路线", "origin"),
        ];
        let definitions = tools.map(|(_, name, description, argument)| {
            json!({"name": name, "description": description, "inputSchema": {"properties": {argument: {}}}})
        });
        let candidates = Vec::from_iter(definitions.iter().zip(tools.map(|tool| tool.0)));
        let ranked = rank(query, &candidates).into_iter();
        ranked.map(|index| tools[index].1.into()).collect()
    }

    #[test]
    fn the_wanted_tool_comes_first() {
        for (query, expected) in [
            ("read_file", "read_file"),
            ("readFile", "read_file"),
            ("READ FILE", "read_file"),
            ("ｒｅａｄ　ｆｉｌｅ", "read_file"),
            ("read several files", "read_multiple_files"),
            ("how do I remove a file?", "delete_file"),
            ("listing directories", "list_directory"),
            ("folder", "list_directory"),
            ("create_pull_request", "createPullRequest"),
            ("base_branch", "createPullRequest"),
            ("github issues", "list_issues"),
            ("jira issue", "search_issues"),
            ("repo issues", "list_issues"),
            ("http header", "getHTTPHeaders"),
            ("waether", "weather"),
            ("北京明天的天气", "weather"),
            ("用amap规划路线", "route"),
        ] {
            assert_eq!(
                search(query).first().map(String::as_str),
                Some(expected),
                "{query}"
            );
        }
    }

    #[test]
    fn a_tool_that_does_not_match_is_left_out() {
        assert_eq!(search("the weather of a city"), ["weather"]);
        assert_eq!(search("kubernetes"), [""; 0]);
        assert_eq!(search("?!"), [""; 0]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_words_that_are_not_empty(text in "(\\PC|ies|ing|ed|y|s)*") {
            assert!(words(&text).iter().all(|word| !word.is_empty()));
        }
    }
}
