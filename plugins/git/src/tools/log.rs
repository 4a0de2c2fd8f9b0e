use bx_plugin::{Context, Result, tool};
use bx_plugin_kit::given;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::page::Page;
use crate::private;
use crate::repo::Repo;
use crate::revision::{NO_COMMITS, Range};

const DEFAULT_COUNT: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Branch, commit or range A..B
    revision: Option<String>,
    files: Option<Vec<String>>,
    /// Default 20
    max_count: Option<usize>,
    offset: Option<usize>,
    /// Text in the message
    grep: Option<String>,
    /// Text added or removed, as -S
    search: Option<String>,
    author: Option<String>,
    /// 2025-01-31 or "2 weeks ago"
    since: Option<String>,
    until: Option<String>,
    repo_path: Option<String>,
}

/// List commits, newest first.
#[tool(read_only)]
pub fn git_log(#[args] args: Args, context: &Context) -> Result<String> {
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let files = args.files.unwrap_or_default();
    let commits = match given(args.revision.as_deref()) {
        None => match repo.git.find_commit("HEAD")? {
            Some(id) => id,
            None => return Ok(NO_COMMITS.into()),
        },
        Some(revision) => match repo.git.range(revision)? {
            Some(Range { from, dots, to }) => format!("{from}{dots}{to}"),
            None => repo.git.commit(revision)?,
        },
    };
    // Git reads these numbers as C ints.
    let count = args
        .max_count
        .filter(|&count| count > 0)
        .unwrap_or(DEFAULT_COUNT)
        .min(1 << 30);
    let offset = args.offset.unwrap_or(0).min(1 << 30);
    let search = given(args.search.as_deref());
    // `--skip` counts commits before `-S` has filtered them, so a search skips lines instead.
    let skip = if search.is_some() { 0 } else { offset };
    let most = (offset - skip + count + 1).min(i32::MAX as usize);
    let mut options = vec![format!("--skip={skip}"), format!("--max-count={most}")];
    for (option, text) in [("grep", &args.grep), ("author", &args.author)] {
        if let Some(text) = given(text.as_deref()) {
            options.extend([format!("--{option}={text}"), "--regexp-ignore-case".into()]);
        }
    }
    if let Some(text) = search {
        // A search reads files, which would otherwise run the repository's textconv programs.
        let guarded = ["--no-textconv", "--no-ext-diff", "--root", "--find-renames"];
        options.extend(guarded.map(String::from));
        options.push(format!("-S{text}"));
    }
    for (option, date, time) in [
        ("since", args.since, "00:00:00"),
        ("until", args.until, "23:59:59"),
    ] {
        if let Some(date) = given(date.as_deref()) {
            options.push(format!("--{option}={}", repo.git.moment(date, time)?));
        }
    }
    // Any pathspec hides empty commits and simplifies merges away, so a whole log takes none.
    let is_whole = files.is_empty() && repo.outside().is_none();
    let mut pathspecs = repo.pathspecs(&files)?;
    pathspecs.retain(|_| !is_whole);
    if search.is_some() {
        // Searches could otherwise spell out a private file, letter by letter.
        pathspecs.extend(private::exclusions(&repo)?);
    }

    let call = repo.log("%h %as %aN: %s%d").args(["--fixed-strings"]);
    let mut lines = call
        .args(options)
        .args([&commits, "--"])
        .args(pathspecs)
        .records(b'\n')?;
    let mut page = Page::new(Some(offset), args.max_count).at_most(count);
    if search.is_none() {
        page = page.already_skipped();
    }
    while let Some(line) = lines.next()? {
        if !page.push(&line.text()) {
            break;
        }
    }
    if page.is_empty() {
        return Ok(format!("No commits match.{}", repo.note_on_missing(&files)));
    }
    // The word is a likely thing to look for, so an unfiltered list must not pass for its matches.
    let note = match args.grep.as_deref() {
        Some("null") => "[`grep` \"null\" counts as unset; to find that word, pass NULL]\n",
        _ if args.search.as_deref() == Some("null") => {
            "[`search` \"null\" counts as unset; to find that word, add what stands beside it]\n"
        }
        _ => "",
    };
    Ok(format!("{note}{}", page.finish()?))
}
