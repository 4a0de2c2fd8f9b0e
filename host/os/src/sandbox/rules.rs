//! The Landlock rulesets, one for each limit. Each function returns whether the kernel applied it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, AccessNet, BitFlags, PathBeneath, RestrictSelfAttr, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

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
    let file = match rustix::fs::openat2(CWD, path, flags, Mode::empty(), resolve) {
        // A container may allow Landlock and forbid this call.
        Err(Errno::NOSYS | Errno::PERM) => open_by_parts(path, resolve)?,
        file => file.ok()?,
    };
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
    Some((file, kind.is_dir()))
}

fn open_by_parts(path: &Path, resolve: ResolveFlags) -> Option<OwnedFd> {
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(
        OFlags::NOFOLLOW,
        resolve.contains(ResolveFlags::NO_SYMLINKS),
    );
    let top = rustix::fs::open("/", flags, Mode::empty()).ok()?;
    // A link is opened as itself. Nothing can be opened in it, and a rule for it grants nothing.
    (path.iter()).try_fold(top, |folder, name| {
        rustix::fs::openat(folder, name, flags, Mode::empty()).ok()
    })
}

fn restrict(build: impl FnOnce() -> Result<RulesetCreated, RulesetError>) -> bool {
    if crate::isolation::landlock_abi() == 0 {
        return false;
    }
    // Older kernels bind only the threads started from here on. That covers every call, so it is
    // not counted as a gap; it misses only threads that the plugin started while it loaded.
    let status = build().and_then(|ruleset| ruleset.all_threads(true)?.restrict_self());
    status.is_ok_and(|it| it.ruleset != RulesetStatus::NotEnforced)
}

/// With its capabilities, root could read any process's environment in spite of Landlock. It keeps
/// those over files, as in a container whose work dir is another user's, since Landlock bounds them.
pub fn drop_capabilities() -> io::Result<()> {
    if crate::is_portable() {
        return Ok(());
    }
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let mut sets = capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    // Without this, root would get them back at its next `exec`.
    rustix::thread::set_no_new_privs(true)?;
    Ok(set_capabilities(None, sets)?)
}
