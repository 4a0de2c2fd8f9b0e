//! The list of stashes, for `git_status`.

use bx_plugin::Result;
use bx_plugin_kit::clip;

use crate::repo::Repo;

const LISTED: usize = 5;

/// A heading and the newest stashes, or nothing if there are none.
pub fn describe(repo: &Repo<'_>) -> Result<Vec<String>> {
    // Most repositories have no stash, and this tells so without starting git. A linked worktree
    // and a reftable keep the stash elsewhere.
    let places = ["logs/refs/stash", "commondir", "reftable"];
    if !places.iter().any(|name| repo.git_dir.join(name).exists())
        || repo.git.find_commit("refs/stash")?.is_none()
    {
        return Ok(Vec::new());
    }
    let call = repo.log("%gs").args(["--walk-reflogs", "refs/stash", "--"]);
    let mut subjects = call.records(b'\n')?;
    let (mut lines, mut count) = (Vec::new(), 0);
    while let Some(subject) = subjects.next()? {
        if count < LISTED {
            lines.push(format!(
                "  stash@{{{count}}}: {}",
                clip(&subject.text(), 200)
            ));
        }
        count += 1;
    }
    lines.insert(0, format!("Stashes ({count}):"));
    lines.extend((count > LISTED).then(|| format!("  and {} older", count - LISTED)));
    Ok(lines)
}
