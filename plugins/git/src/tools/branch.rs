use bx_plugin::{Context, Result, bail, tool};
use bx_plugin_kit::given;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::page::Page;
use crate::repo::Repo;
use crate::revision::refuse_option;
use crate::run::check;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Create,
    Switch,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    action: Option<Action>,
    name: Option<String>,
    /// Start point. Makes switch create the branch
    base: Option<String>,
    /// List remotes too
    remote: Option<bool>,
    offset: Option<usize>,
    repo_path: Option<String>,
}

/// List (default), create, switch or delete branches. Never discards work.
#[tool(destructive)]
pub fn git_branch(#[args] args: Args, context: &Context) -> Result<String> {
    let repo = Repo::open(context, args.repo_path.as_deref())?;
    let name = given(args.name.as_deref());
    let base = given(args.base.as_deref());
    let remote = args.remote == Some(true);
    let (action, name) = match (args.action, name) {
        (Some(Action::List), _) | (None, None) => return list(&repo, remote, args.offset),
        (None, Some(name)) => {
            bail!("Say what to do with `{name}`: pass `action` as create, switch or delete.")
        }
        (Some(_), None) => bail!("Pass the branch's `name`."),
        (Some(action), Some(name)) => (action, name),
    };
    refuse_option(name)?;
    let _turn = repo.wait_for_turn()?;
    match action {
        Action::Switch => switch(&repo, name, base),
        Action::Delete if remote => {
            bail!(
                "Remote branches are only listed. Leave out `remote` to delete the local `{name}`."
            )
        }
        Action::Delete => change(&repo, &["branch", "--delete", "--", name], ""),
        Action::Create | Action::List => create(&repo, name, base),
    }
}

fn list(repo: &Repo<'_>, remote: bool, offset: Option<usize>) -> Result<String> {
    let format = "--format=%(if)%(symref)%(then)%(else)%(HEAD) %(refname:lstrip=2) %(objectname:short)\
                  %(if)%(upstream)%(then) [%(upstream:short)\
                  %(if)%(upstream:track)%(then): %(upstream:track,nobracket)%(end)]%(end) %(subject)%(end)";
    let mut page = Page::new(offset, None);
    match repo
        .git
        .read(["symbolic-ref", "--quiet", "--short", "HEAD"])
        .text()?
    {
        None => page.push("* (detached HEAD)"),
        Some(name) if repo.git.find_commit("HEAD")?.is_none() => {
            page.push(&format!("* {name} (no commits yet)"))
        }
        Some(_) => true,
    };
    let call = repo.git.read(["for-each-ref", format, "refs/heads"]);
    let mut lines = call.args(remote.then_some("refs/remotes")).records(b'\n')?;
    while let Some(line) = lines.next()? {
        if !line.bytes.is_empty() && !page.push(&line.text()) {
            break;
        }
    }
    page.finish()
}

fn create(repo: &Repo<'_>, name: &str, base: Option<&str>) -> Result<String> {
    if base.is_none() && repo.git.find_commit("HEAD")?.is_none() {
        bail!("There are no commits yet to branch from. Commit first, or switch with `base` HEAD.");
    }
    let base = base.unwrap_or("HEAD");
    repo.git.commit(base)?;
    // The base goes by name, so that a remote branch becomes the upstream.
    let done = format!("Created {name} at {base}. To work on it, switch to it.");
    change(repo, &["branch", "--quiet", "--", name, base], &done)
}

fn switch(repo: &Repo<'_>, name: &str, base: Option<&str>) -> Result<String> {
    let target = match base {
        Some("HEAD") => None,
        Some(base) => Some(repo.git.commit(base)?),
        None => Some(tip(repo, name)?),
    };
    if let Some(target) = &target {
        refuse_to_strand_commits(repo, target)?;
        refuse_changes_outside(repo, target)?;
    }
    // Git would otherwise overwrite ignored files without a word.
    let mut command = vec!["switch", "--quiet", "--no-overwrite-ignore"];
    match base {
        Some("HEAD") => command.extend(["--create", name]),
        Some(base) => command.extend(["--create", name, base]),
        None => command.extend(["--guess", name]),
    }
    change(repo, &command, &format!("Switched to {name}."))
}

/// The tip of the local branch, or of the one remote branch that git would make it from.
fn tip(repo: &Repo<'_>, name: &str) -> Result<String> {
    if let Some(id) = repo.git.find_commit(&format!("refs/heads/{name}"))? {
        return Ok(id);
    }
    let pattern = format!("refs/remotes/*/{name}");
    match repo
        .git
        .read(["for-each-ref", "--format=%(objectname)", &pattern])
        .text()?
    {
        Some(id) if !id.contains('\n') => Ok(id),
        Some(_) => bail!("Several remotes have `{name}`. Pass `base`, such as origin/{name}."),
        None => bail!(
            "There is no branch `{name}`. To create it and switch, pass `base`, such as HEAD."
        ),
    }
}

fn refuse_to_strand_commits(repo: &Repo<'_>, target: &str) -> Result<()> {
    let Some(head) = repo.git.find_commit("HEAD")? else {
        return Ok(());
    };
    let only_here = [
        "rev-list",
        "-1",
        &head,
        "--not",
        target,
        "--branches",
        "--tags",
        "--remotes",
        "--",
    ];
    if repo.git.read(only_here).text()?.is_some() {
        bail!(
            "The detached HEAD has commits that are on no branch. Create a branch for them first."
        );
    }
    Ok(())
}

fn refuse_changes_outside(repo: &Repo<'_>, target: &str) -> Result<()> {
    let Some(outside) = repo.outside() else {
        return Ok(());
    };
    let head = repo.git.head_or_empty_tree()?;
    let call = repo
        .git
        .read(["diff-tree", "-r", "--name-only", &head, target, "--"]);
    if call.args(outside).records(b'\n')?.next()?.is_some() {
        bail!("Not switched: it would change files outside the work dir. Ask the user to switch.");
    }
    Ok(())
}

/// Runs git, and adds to `done` whatever git and its hooks said.
fn change(repo: &Repo<'_>, command: &[&str], done: &str) -> Result<String> {
    let output = repo.git.write(command, &[])?;
    check(&output.exit)?;
    let said = String::from_utf8_lossy(&output.stdout);
    Ok(format!("{done}\n{said}{}", output.exit.stderr)
        .trim()
        .to_owned())
}
