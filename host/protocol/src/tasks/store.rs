//! The tasks of each caller. They belong to the process, since over HTTP each request has a
//! connection of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Caller, random};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::task::{RETENTION, State, Task};

/// Both count the tasks that have ended and are still kept.
const MAX_PER_CALLER: usize = 256;
const MAX_TASKS: usize = 4096;

static TASKS: Mutex<BTreeMap<String, Entry>> = Mutex::new(BTreeMap::new());

struct Entry {
    task: Arc<Task>,
    /// The caller's id.
    owner: Option<String>,
    _expiry: AbortOnDropHandle<()>,
}

/// Adds a task, unless there is no room for one. Only a task whose end its client has seen is
/// forgotten to make room.
pub fn add(caller: &Caller, timeout: Duration) -> Option<Arc<Task>> {
    let id = random::text::<16>().ok()?;
    let mut tasks = TASKS.lock();
    let is_own = |entry: &&Entry| entry.owner.as_deref() == caller.id();
    let has_own_room = tasks.values().filter(is_own).count() < MAX_PER_CALLER;
    if !has_own_room || tasks.len() >= MAX_TASKS {
        let candidates = tasks.values().filter(|it| has_own_room || is_own(it));
        let collected = candidates.filter_map(|it| Some((it.task.collected()?, &it.task.id)));
        let oldest = collected.min()?.1.clone();
        tasks.remove(&oldest);
    }
    let task = Arc::new(Task::new(id.clone(), timeout));
    let (mut changes, key) = (task.changes(), id.clone());
    let expiry = tokio::spawn(async move {
        drop(changes.wait_for(State::has_ended).await);
        tokio::time::sleep(RETENTION).await;
        TASKS.lock().remove(&key);
    });
    let entry = Entry {
        task: task.clone(),
        owner: caller.id().map(String::from),
        _expiry: AbortOnDropHandle::new(expiry),
    };
    tasks.insert(id, entry);
    Some(task)
}

/// Another caller's task is as unknown as one that never was.
pub fn find(id: &str, caller: &Caller) -> Option<Arc<Task>> {
    let tasks = TASKS.lock();
    let entry = tasks.get(id)?;
    (entry.owner.as_deref() == caller.id()).then(|| entry.task.clone())
}

#[cfg(test)]
mod tests {
    use bx_core::Identity;

    use super::super::task::End;
    use super::*;

    fn caller(name: &str) -> Caller {
        let (id, name) = (name.into(), name.into());
        Caller {
            identity: Some(Identity { id, name }),
            ..Caller::LOCAL
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_collected_task_makes_room_and_an_ended_one_expires() {
        let (ann, bob) = (caller("ann"), caller("bob"));
        let tasks = Vec::from_iter(std::iter::from_fn(|| add(&ann, RETENTION)));
        assert_eq!(tasks.len(), MAX_PER_CALLER);
        assert!(add(&bob, RETENTION).is_some() && find(&tasks[0].id, &bob).is_none());

        tasks[1].end(End::Cancelled(""));
        tasks[2].end(End::Cancelled(""));
        assert!(add(&ann, RETENTION).is_none());
        tasks[2].in_full();
        assert!(add(&ann, RETENTION).is_some());
        let kept = || [0, 1, 2].map(|index| find(&tasks[index].id, &ann).is_some());
        assert_eq!(kept(), [true, true, false]);

        tokio::time::sleep(RETENTION + Duration::from_secs(1)).await;
        assert_eq!(kept(), [true, false, false]);
    }
}
