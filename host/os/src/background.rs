//! Starts a process that outlives this one, and tells which processes could stand in for each other.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use bx_process::platform;

/// Starts `command` in a session of its own, and not as a descendant of this process. An editor that
/// kills this process's group or tree therefore misses it. It inherits only its three streams.
pub fn spawn(mut command: Command) -> io::Result<()> {
    platform::pass_switch(&mut command);
    #[allow(unsafe_code, reason = "pre_exec")]
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            // An editor can leak its own pipes to us, and would wait for them to close.
            bx_process::descriptors::close_others_at_exec();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                _ => libc::_exit(0),
            }
        })
    };
    // This fails only if SIGCHLD is ignored, and then there is nothing to wait for.
    let _ = command.spawn()?.wait();
    Ok(())
}

/// Differs between processes that see different files or networks: those in different containers,
/// or on different machines that share a home folder. It also differs between the two back ends.
pub fn namespace_id() -> String {
    if !platform::has_proc() {
        let system = rustix::system::uname();
        return format!("{:?} {}", system.nodename(), platform::is_portable());
    }
    let inode = |kind| Some(Path::new("/proc/self/ns").join(kind).metadata().ok()?.ino());
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{boot} {:?}", ["mnt", "net"].map(inode))
}

/// Tells one build of a program from another. Unlike a [`FileStamp`](crate::FileStamp), it stays the
/// same when the file is linked, renamed or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramId {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl ProgramId {
    pub(crate) fn of_file(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }
}
