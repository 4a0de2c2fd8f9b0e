//! Keeps git away from the server's secret store and key file, which a repository of the home
//! folder holds. Git reads files itself, so the kit cannot refuse them for it.

use std::ffi::OsString;
use std::path::PathBuf;

use bx_plugin::{Result, bail};
use bx_plugin_kit::ErrorKind;

use crate::repo::{Repo, excluding, literal};

/// The private files of the repository, from its root.
fn paths(repo: &Repo<'_>) -> Result<Vec<PathBuf>> {
    let all = repo.work_dir.private_paths()?;
    let inside = all.iter().flat_map(|path| path.strip_prefix(&repo.root));
    Ok(inside.map(PathBuf::from).collect())
}

/// Pathspecs that leave the private files out of a diff.
pub fn exclusions(repo: &Repo<'_>) -> Result<Vec<OsString>> {
    let paths = paths(repo)?;
    Ok(Vec::from_iter(
        paths.iter().map(|it| excluding(it.as_os_str())),
    ))
}

/// Fails if one of `files` is private, in any version.
pub fn refuse_to_show(repo: &Repo<'_>, files: &[impl AsRef<str>]) -> Result<()> {
    let paths = paths(repo)?;
    for typed in files.iter().map(AsRef::as_ref) {
        if !paths.is_empty() && paths.contains(&repo.path(typed)?) {
            bail!("{typed}: {}", ErrorKind::Private);
        }
    }
    Ok(())
}

/// Fails if staging `files`, or all tracked files if there are none, would take in a private file.
pub fn refuse_to_stage(repo: &Repo<'_>, files: &[String]) -> Result<()> {
    let mut paths = paths(repo)?;
    // Taking a file that is gone out of the index reveals nothing.
    paths.retain(|path| repo.root.join(path).is_file());
    if !paths.is_empty() && !files.is_empty() {
        let named = files.iter().map(|file| repo.path(file));
        let named = named.collect::<Result<Vec<_>>>()?;
        paths.retain(|path| named.iter().any(|it| path.starts_with(it)));
    }
    if paths.is_empty() {
        return Ok(());
    }
    let list = [
        "ls-files",
        "-z",
        "--full-name",
        "--modified",
        "--exclude-standard",
    ];
    let untracked = (!files.is_empty()).then_some("--others");
    let call = repo.git.read(list).args(untracked).args(["--"]);
    let pathspecs = paths.iter().map(|path| literal(path.as_os_str()));
    if let Some(path) = call.args(pathspecs).records(0)?.next()? {
        bail!(
            "Nothing was staged: `{}` {}. Name other files, or have git ignore it.",
            repo.shown(&path.bytes),
            ErrorKind::Private
        );
    }
    Ok(())
}
