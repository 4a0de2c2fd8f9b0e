//! Ends a worker whose processes together use more than `memory`.
//!
//! The use is sampled. A cgroup would be exact, but few users are given one, and a limit on address
//! space stops Node and Go from starting.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, thread};

use bx_os::memory_use;
use bx_process::Subtree;

use super::Sandbox;
use crate::PluginError;
use crate::limits::MemorySize;

/// About as many bytes as a process can fill in a second. The next sample comes before that could
/// use up what is left.
const FILL_RATE: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A pause is at least this many times as long as a sample, so that a large tree costs little CPU.
const PAUSE_PER_SAMPLE: u32 = 30;

pub struct MemoryWatch(Arc<Shared>);

struct Shared {
    limit: AtomicU64,
    was_passed: AtomicBool,
}

impl MemoryWatch {
    /// Lowers the limit of `watch`, which is started if there is none. It ends with the `keeper`.
    pub fn lower(watch: &mut Option<Self>, keeper: u32, size: MemorySize) -> io::Result<()> {
        if let Some(Self(shared)) = watch {
            shared.limit.fetch_min(size.0, SeqCst);
        } else if Subtree::is_supported() {
            let tree = Subtree::below(keeper).ok_or_else(|| io::Error::other("it has ended"))?;
            let shared = Arc::new(Shared {
                limit: size.0.into(),
                was_passed: false.into(),
            });
            *watch = Some(Self(shared.clone()));
            let builder = thread::Builder::new().name("memory watch".into());
            builder.spawn(move || shared.watch(&tree))?;
        }
        Ok(())
    }
}

impl Shared {
    fn watch(&self, tree: &Subtree) {
        let mut began = Instant::now();
        while let Some(processes) = tree.process_ids() {
            let (limit, mut used) = (self.limit.load(SeqCst), memory_use::at_most(&processes));
            if used > limit {
                used = memory_use::exactly(&processes);
            }
            if used > limit {
                self.was_passed.store(true, SeqCst);
                tree.kill();
            }
            let to_fill = Duration::from_secs_f64(limit.saturating_sub(used) as f64 / FILL_RATE);
            let pause = to_fill.max(began.elapsed() * PAUSE_PER_SAMPLE);
            thread::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            began = Instant::now();
        }
    }
}

impl Sandbox {
    /// The cause, if the worker was ended for its memory.
    pub fn memory_failure(&self) -> Option<PluginError> {
        let state = self.state.lock();
        let watch = state
            .memory
            .as_ref()
            .filter(|it| it.0.was_passed.load(SeqCst))?;
        let size = MemorySize(watch.0.limit.load(SeqCst));
        let mut layers = state.layers.iter();
        let remedy = match layers.any(|it| it.is_declared && it.limits.memory == Some(size)) {
            true => "Its manifest declares that limit, which no setting can raise".to_owned(),
            false => {
                let larger = MemorySize(size.0.saturating_mul(2));
                format!(
                    "To allow more, set memory = \"{larger}\" {}",
                    self.in_settings()
                )
            }
        };
        Some(format!("it passed its `memory` limit of {size}, and was stopped. {remedy}").into())
    }
}
