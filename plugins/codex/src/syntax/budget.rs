//! Bounds the memory of syntax trees over all the calls in this process.

use std::cell::Cell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The bytes of text that may be held as trees at once. A tree can take over a hundred times the
/// memory of its text. A larger file is parsed alone.
const CAPACITY: usize = 2 << 20;
/// Freed memory goes back to the system each time that the trees of this much text have gone.
const TRIM_BYTES: usize = 256 << 10;
/// How often a thread that waits looks whether its call was cancelled.
const POLL: Duration = Duration::from_millis(50);

pub static TREES: Budget = Budget::new(CAPACITY);

thread_local! {
    /// How many permits this thread holds.
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// A semaphore that counts bytes. It serves threads in order, so small files cannot starve a large one.
pub struct Budget {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    used: usize,
    freed_since_trim: usize,
    next_ticket: u64,
    waiting: VecDeque<u64>,
}

/// A share of a budget, until it is dropped.
pub struct Permit<'b> {
    budget: &'b Budget,
    bytes: usize,
    /// It is counted in `HELD`, so it must stay on its thread.
    _not_send: PhantomData<*const ()>,
}

impl Budget {
    const fn new(capacity: usize) -> Self {
        Self {
            capacity,
            state: Mutex::new(State {
                used: 0,
                freed_since_trim: 0,
                next_ticket: 0,
                waiting: VecDeque::new(),
            }),
            changed: Condvar::new(),
        }
    }

    /// Waits for room for `bytes`, or gives `None` once `cancelled`. A thread that holds a permit
    /// does not wait: an edit needs the old tree and the new one, and would wait for itself.
    pub fn acquire(&self, bytes: usize, cancelled: &dyn Fn() -> bool) -> Option<Permit<'_>> {
        let mut state = self.lock();
        if HELD.get() == 0 {
            let ticket = state.next_ticket;
            state.next_ticket += 1;
            state.waiting.push_back(ticket);
            let is_admitted = loop {
                let fits = state.used == 0 || state.used + bytes <= self.capacity;
                if fits && state.waiting.front() == Some(&ticket) {
                    break true;
                } else if cancelled() {
                    break false;
                }
                let waited = self.changed.wait_timeout(state, POLL);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            };
            state.waiting.retain(|&other| other != ticket);
            self.changed.notify_all();
            if !is_admitted {
                return None;
            }
        }
        state.used += bytes;
        HELD.set(HELD.get() + 1);
        Some(Permit {
            budget: self,
            bytes,
            _not_send: PhantomData,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        HELD.set(HELD.get() - 1);
        let mut state = self.budget.lock();
        state.freed_since_trim += self.bytes;
        if state.freed_since_trim >= TRIM_BYTES {
            state.freed_since_trim = 0;
            drop(state);
            return_freed_memory();
            state = self.budget.lock();
        }
        state.used -= self.bytes;
        self.budget.changed.notify_all();
    }
}

/// glibc keeps what a thread has freed for that thread, so each would hold on to its largest tree.
#[allow(unsafe_code)]
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::Budget;

    /// Whether another thread gets `bytes` without waiting.
    fn has_room(budget: &Budget, bytes: usize) -> bool {
        let attempt = || budget.acquire(bytes, &|| true).is_some();
        thread::scope(|scope| scope.spawn(attempt).join().unwrap())
    }

    #[test]
    fn threads_share_one_capacity() {
        let budget = Budget::new(10);
        assert!(has_room(&budget, 100), "a large file is parsed alone");
        let first = budget.acquire(6, &|| false);
        assert!(has_room(&budget, 4) && !has_room(&budget, 5));
        let second = budget.acquire(6, &|| true);
        assert!(second.is_some(), "a thread never waits for itself");
        drop((first, second));
        assert!(has_room(&budget, 10));
    }

    #[test]
    fn a_small_file_does_not_overtake_a_large_one() {
        let budget = Budget::new(10);
        let held = budget.acquire(6, &|| false);
        thread::scope(|scope| {
            let large = scope.spawn(|| budget.acquire(10, &|| false).is_some());
            while budget.lock().waiting.is_empty() {
                thread::yield_now();
            }
            assert!(!has_room(&budget, 1));
            drop(held);
            assert!(large.join().unwrap());
        });
    }
}
