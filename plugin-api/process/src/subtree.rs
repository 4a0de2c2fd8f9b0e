//! A view of the processes below a reaper, for a thread that does not own the reaper.

use rustix::process::{Pid, Signal, getpid};

use crate::descendants::{self, Descendant};
use crate::{children, linux, platform};

/// All that runs below a reaper. It is empty once the reaper has ended, even if its id is reused.
pub struct Subtree {
    id: Pid,
    reaper: Descendant,
}

impl Subtree {
    /// Whether this system lets a subtree be listed and killed.
    pub fn is_supported() -> bool {
        platform::has_exact_trees() && linux::open_pidfd(getpid()).is_ok()
    }

    /// Returns `None` unless `reaper` is a child of this process that has not been waited for, and
    /// this system can list processes, which the portable back end cannot.
    pub fn below(reaper: u32) -> Option<Self> {
        let id = Pid::from_raw(reaper.try_into().ok()?).filter(|_| platform::has_exact_trees())?;
        let reaper = Descendant::read(id.as_raw_pid())?;
        children::is_child(id).then_some(Self { id, reaper })
    }

    /// The ids of the processes, for looking at and never for signalling. It is `None` once the reaper is gone.
    pub fn process_ids(&self) -> Option<Vec<u32>> {
        let ids = descendants::ids_below(self.id.as_raw_pid().cast_unsigned());
        self.reaper.still_holds_its_id().then_some(ids)
    }

    /// Sends SIGKILL to each process, parents first. The reaper is spared.
    pub fn kill(&self) {
        let found = descendants::below(self.id).unwrap_or_default();
        // If the reaper holds its id after the scan, it did so during the scan.
        if self.reaper.still_holds_its_id() {
            found.iter().for_each(|it| it.signal(&[Signal::KILL]));
        }
    }
}
