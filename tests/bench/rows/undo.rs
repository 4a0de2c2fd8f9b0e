//! What it costs to be able to take changes back.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::peers::{Peers, Session, Tree, run};
use crate::table::{Row, Target, Unit, median, medians, milliseconds};

/// The first checkpoint copies the tree, and is not timed.
pub fn checkpoint(peers: &Peers) -> Result<Row> {
    let folder = &peers.tree(Tree::Go);
    let git = |arguments: &[&str]| run(peers.sandbox.command("git", folder).args(arguments));
    let (listed, _) = git(&[
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ])?;
    let is_file = |path: &&str| (folder.join(path).symlink_metadata()).is_ok_and(|it| it.is_file());
    let expected = format!("({} files, ", listed.split('\0').filter(is_file).count());
    let mut session = peers.bx_mcp("codex", folder)?;
    let mut save = || {
        let (answer, time) = (session.client).call("checkpoint", &json!({"action": "save"}))?;
        let text = answer.text()?;
        ensure!(text.contains(&expected), "{text} lacks {expected}");
        Ok(milliseconds(time))
    };
    save()?;
    let mut status = || Ok(git(&["status", "--porcelain"])?.1);
    let [ours, git] = medians(61, [&mut save, &mut status])?;
    Ok(Row {
        work: "A further `checkpoint` of Go, unchanged".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("`git status`", git)],
        target: Target::RatioAtMost(2.0),
    })
}

pub fn edit(peers: &Peers) -> Result<Row> {
    let start = |name: &str, undo: bool| -> Result<Editor> {
        let (folder, config) = (
            peers.sandbox.path(name),
            peers.sandbox.path(&format!("{name}.toml")),
        );
        fs::create_dir(&folder)?;
        fs::write(&config, format!("plugins.codex.undo = {undo}"))?;
        let lines =
            (0..40).map(|it| format!("value_{it:02} = measure(\"a line of the file\", {it:02})\n"));
        fs::write(
            folder.join("small.py"),
            lines.collect::<String>() + "version = 0\n",
        )?;
        let session = peers.bx_mcp_with("codex", &folder, &config)?;
        Ok(Editor {
            session,
            version: 0,
        })
    };
    let (mut with, mut without) = (start("with", true)?, start("without", false)?);
    let [ours, theirs] = medians(
        41,
        [&mut || with.edit_often(), &mut || without.edit_often()],
    )?;

    with.session
        .client
        .call("undo", &json!({"steps": 20}))?
        .0
        .text()?;
    let text = fs::read_to_string(peers.sandbox.path("with/small.py"))?;
    let expected = format!("version = {}\n", with.version - 20);
    ensure!(text.ends_with(&expected), "undo left {text}");
    Ok(Row {
        work: "`edit_file` on a 2 KB file, keeping undo".into(),
        unit: Unit::Milliseconds,
        ours,
        peers: vec![("without undo", theirs)],
        target: Target::RatioAtMost(1.2),
    })
}

struct Editor {
    session: Session,
    version: u32,
}

impl Editor {
    /// The median of 20 edits. Each displaces content that the store does not hold yet.
    fn edit_often(&mut self) -> Result<f64> {
        let times = (0..20).map(|_| {
            self.version += 1;
            let [old, new] = [self.version - 1, self.version].map(|it| format!("version = {it}\n"));
            let arguments = json!({"path": "small.py", "old_string": old, "new_string": new});
            let (answer, time) = self.session.client.call("edit_file", &arguments)?;
            let text = answer.text()?;
            ensure!(text.ends_with(&format!("+{new}")), "edit_file gave {text}");
            Ok(milliseconds(time))
        });
        Ok(median(times.collect::<Result<_>>()?))
    }
}
