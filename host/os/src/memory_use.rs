//! How much memory other processes use.
//!
//! Only what the system cannot take back counts: the heap, stacks, shared memory and swap. Mapped
//! files and address space that is merely reserved, of which Node and Go hold gigabytes, do not.

use std::fs;

/// A quick upper bound in bytes, which counts a page once for each process that maps it.
pub fn at_most(processes: &[u32]) -> u64 {
    processes.iter().filter_map(|&id| resident(id)).sum()
}

/// The use in bytes, with a shared page counted once. The kernel must walk page tables for it.
pub fn exactly(processes: &[u32]) -> u64 {
    let share = |id| sum(id, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
    // A process can close its maps to others, but not its status.
    let uses = processes
        .iter()
        .map(|&id| share(id).or_else(|| resident(id)));
    uses.flatten().sum()
}

fn resident(id: u32) -> Option<u64> {
    sum(id, "status", ["RssAnon:", "RssShmem:", "VmSwap:"])
}

/// Once a process's main thread has ended, only its other threads show its memory.
fn sum(id: u32, file: &str, fields: [&str; 3]) -> Option<u64> {
    let of_thread = |path: String| {
        // A program's name is in `status`, and may hold any byte.
        let bytes = fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let kibibytes = |field| {
            let rest = text.lines().find_map(|line| line.strip_prefix(field))?;
            rest.split_whitespace().next()?.parse::<u64>().ok()
        };
        let [first, second, third] = fields.map(kibibytes);
        Some((first? + second.unwrap_or(0) + third.unwrap_or(0)) << 10)
    };
    of_thread(format!("/proc/{id}/{file}")).or_else(|| {
        let mut threads = fs::read_dir(format!("/proc/{id}/task")).ok()?.flatten();
        threads.find_map(|thread| of_thread(format!("{}/{file}", thread.path().display())))
    })
}
