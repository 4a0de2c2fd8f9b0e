//! The latest refusals of one proxy.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const CAPACITY: usize = 8;
/// Programs retry, so a refusal is logged again only after a pause this long.
const REPEAT_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Journal(Mutex<VecDeque<(Instant, String)>>);

impl Journal {
    /// Call it before the plugin learns of the refusal, so that its call cannot end first.
    pub fn record(&self, refusal: String) {
        let mut entries = self.0.lock();
        let position = entries.iter().position(|(_, text)| *text == refusal);
        let earlier = position.and_then(|position| entries.remove(position));
        if earlier.is_none_or(|(time, _)| time.elapsed() > REPEAT_PAUSE) {
            tracing::warn!("{refusal}");
        }
        if entries.len() == CAPACITY {
            entries.pop_front();
        }
        entries.push_back((Instant::now(), refusal));
    }

    pub fn since(&self, start: Instant) -> Option<String> {
        let entries = self.0.lock();
        let recent = entries.iter().filter(|(time, _)| *time >= start);
        let lines = Vec::from_iter(recent.map(|(_, text)| text.as_str()));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_refusals_once_each() {
        let (journal, start) = (Journal::default(), Instant::now());
        for number in (0..20).chain([15, 15]) {
            journal.record(number.to_string());
        }
        assert_eq!(
            journal.since(start).unwrap(),
            "12\n13\n14\n16\n17\n18\n19\n15"
        );
        assert_eq!(journal.since(Instant::now() + Duration::from_secs(1)), None);
    }
}
