//! The instances of a plugin whose manifest says `"per_caller": true`. Each authenticated caller has
//! one, so that ending it ends all that this caller has started, and nothing of anyone else's.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::instance::Instance;

/// Those of every plugin and work dir. A caller is barred from all at once.
static ALL: Mutex<Vec<Weak<CallerInstances>>> = Mutex::new(Vec::new());

/// By the caller's id.
pub struct CallerInstances(Mutex<HashMap<String, Arc<Instance>>>);

impl CallerInstances {
    pub fn new() -> Arc<Self> {
        let instances = Arc::new(Self(Mutex::default()));
        let mut all = ALL.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&instances));
        instances
    }

    pub fn of(&self, caller: &str, new: impl FnOnce() -> Arc<Instance>) -> Arc<Instance> {
        let mut instances = self.0.lock();
        instances
            .entry(caller.to_owned())
            .or_insert_with(new)
            .clone()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn stop_idle(&self, limit: Duration) {
        // The checks read from the system, so calls are not kept waiting for the table meanwhile.
        let instances = Vec::from_iter(self.0.lock().values().cloned());
        instances
            .into_iter()
            .for_each(|it| it.stop_if_idle(limit, true));
        (self.0.lock()).retain(|_, it| Arc::strong_count(it) > 1 || it.is_running());
    }
}

fn all() -> Vec<Arc<CallerInstances>> {
    ALL.lock().iter().filter_map(Weak::upgrade).collect()
}

/// Whether any plugin has a worker for this caller alone.
pub fn has_workers_for(caller: &str) -> bool {
    all().iter().any(|it| it.0.lock().contains_key(caller))
}

/// Ends those workers with all that they have started, once the caller's calls have ended.
pub fn end_workers_for(caller: &str) {
    for instances in all() {
        instances.0.lock().remove(caller);
    }
}
