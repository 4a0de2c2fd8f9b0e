//! The Landlock rulesets, one for each limit. Each function returns whether the kernel applied it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, AccessNet, BitFlags, PathBeneath, RestrictSelfAttr, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

const SOURCES: [&str; 3] = ["/dev/zero", "/dev/random", "/dev/urandom"];

/// Only the paths in `own` may lead through links.
pub fn limit_reads(own: &[PathBuf], readable: &[PathBuf], listable: &[PathBuf]) -> bool {
    // Running a program needs the right to read it, so there is no rule for that.
    let (reads, names) = (AccessFs::ReadFile | AccessFs::ReadDir, AccessFs::ReadDir);
    restrict(|| {
        let mut ruleset = allowing_moves(Ruleset::default().handle_access(reads)?)?;
        let own = [own, &SOURCES.map(PathBuf::from)].concat();
        allow(&mut ruleset, &own, ResolveFlags::empty(), reads);
        allow(&mut ruleset, readable, ResolveFlags::NO_SYMLINKS, reads);
        allow(
            &mut ruleset,
            listable,
            ResolveFlags::NO_SYMLINKS,
            names.into(),
        );
        Ok(ruleset)
    })
}

pub fn limit_writes(own: &[PathBuf], writable: &[PathBuf]) -> bool {
    // Later versions add rights that are not writes.
    let writes = AccessFs::from_write(ABI::V3);
    restrict(|| {
        let mut ruleset = Ruleset::default().handle_access(writes)?.create()?;
        allow(&mut ruleset, own, ResolveFlags::empty(), writes);
        allow(&mut ruleset, writable, ResolveFlags::NO_SYMLINKS, writes);
        Ok(ruleset)
    })
}

pub fn deny_tcp() -> bool {
    let tcp = AccessNet::BindTcp | AccessNet::ConnectTcp;
    restrict(|| allowing_moves(Ruleset::default().handle_access(tcp)?))
}

/// Under any ruleset, even one that allows everything, a process can inspect only those that share it.
pub fn hide_other_processes() -> bool {
    restrict(|| allowing_moves(Ruleset::default()))
}

/// Any ruleset forbids moving files between folders unless it allows that by name.
fn allowing_moves(ruleset: Ruleset) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = ruleset.handle_access(AccessFs::Refer)?.create()?;
    let moves = AccessFs::Refer.into();
    allow(&mut ruleset, &["/".into()], ResolveFlags::empty(), moves);
    Ok(ruleset)
}

/// A path that cannot be opened stays closed. The kernel takes no rule for a file in memory, and needs none.
fn allow(
    ruleset: &mut RulesetCreated,
    paths: &[PathBuf],
    resolve: ResolveFlags,
    access: BitFlags<AccessFs>,
) {
    for (file, is_folder) in paths.iter().filter_map(|path| open(path, resolve)) {
        let access = match is_folder {
            true => access,
            false => access & AccessFs::from_file(ABI::V3),
        };
        let _ = (&mut *ruleset).add_rule(PathBeneath::new(file, access));
    }
}

fn open(path: &Path, resolve: ResolveFlags) -> Option<(OwnedFd, bool)> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, path, flags, Mode::empty(), resolve).ok()?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
    Some((file, kind.is_dir()))
}

fn restrict(build: impl FnOnce() -> Result<RulesetCreated, RulesetError>) -> bool {
    // Older kernels bind only the threads started from here on. That covers every call, so it is
    // not counted as a gap; it misses only threads that the plugin started while it loaded.
    let status = build().and_then(|ruleset| ruleset.all_threads(true)?.restrict_self());
    status.is_ok_and(|it| it.ruleset != RulesetStatus::NotEnforced)
}
