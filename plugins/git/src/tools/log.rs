use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::page::Page;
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
    /// Literal text in the message
    grep: Option<String>,
    author: Option<String>,
    /// 2025-01-31 or "2 weeks ago"
    since: Option<String>,
    until: Option<String>,
    repo_path: Option<String>,
}

/// List commits, newest first: id, date, author, subject.
#[tool(read_only)]
pub fn git_log(#[args] args: Args, context: &Context) -> Result<String> {
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let files = args.files.unwrap_or_default();
    let commits = match given(args.revision) {
        None => match repo.git.find_commit("HEAD")? {
            Some(id) => id,
            None => return Ok(NO_COMMITS.into()),
        },
        Some(revision) => match repo.git.range(&revision)? {
            Some(Range { from, dots, to }) => format!("{from}{dots}{to}"),
            None => repo.git.commit(&revision)?,
        },
    };
    // Git reads these numbers as C ints.
    let count = args
        .max_count
        .filter(|&count| count > 0)
        .unwrap_or(DEFAULT_COUNT)
        .min(1 << 30);
    let offset = args.offset.unwrap_or(0).min(1 << 30);
    let mut options = vec![
        format!("--skip={offset}"),
        format!("--max-count={}", count + 1),
    ];
    options.extend(given(args.grep).map(|text| format!("--grep={text}")));
    options.extend(given(args.author).map(|text| format!("--author={text}")));
    for (option, date, time) in [
        ("since", args.since, "00:00:00"),
        ("until", args.until, "23:59:59"),
    ] {
        if let Some(date) = given(date) {
            options.push(format!("--{option}={}", moment(&repo, &date, time)?));
        }
    }
    // Any pathspec hides empty commits and simplifies merges away, so a whole log takes none.
    let is_whole = files.is_empty() && repo.outside().is_none();
    let mut pathspecs = repo.pathspecs(&files)?;
    pathspecs.retain(|_| !is_whole);

    let call = repo
        .log("%h %as %aN: %s%d")
        .args(["--fixed-strings", "--regexp-ignore-case"]);
    let mut lines = call
        .args(options)
        .args([&commits, "--"])
        .args(pathspecs)
        .records(b'\n')?;
    let mut page = Page::new(Some(offset), args.max_count)
        .at_most(count)
        .already_skipped();
    while let Some(line) = lines.next()? {
        if !page.push(&line.text()) {
            break;
        }
    }
    if page.is_empty() {
        return Ok(format!("No commits match.{}", repo.note_on_missing(&files)));
    }
    page.finish()
}

/// Git takes a date without a time for that day at the present hour, and nonsense for "now".
fn moment(repo: &Repo<'_>, date: &str, time: &str) -> Result<String> {
    let is_day = date
        .split(['-', '/', '.'])
        .map(|part| part.parse::<u16>().is_ok())
        .eq([true; 3]);
    let setting = format!("bx.date={date}");
    if repo
        .git
        .read(["-c", &setting, "config", "--type=expiry-date", "bx.date"])
        .text()
        .is_err()
    {
        repo.git.context.check_cancelled()?;
        bail!(
            "`{date}` is not a date. Write it as 2025-01-31, 2025-01-31T09:00 or \"2 weeks ago\"."
        );
    }
    Ok(if is_day {
        format!("{date} {time}")
    } else {
        date.to_owned()
    })
}
