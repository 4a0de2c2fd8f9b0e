//! Limits how often each caller may call, over all their sessions.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use tokio::time::Instant;

use crate::{CallError, Caller};

/// So many calls in a period. They may all come at once. The default is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RateLimit {
    calls: u32,
    period: Period,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Period {
    Second = 1,
    #[default]
    Minute = 60,
    Hour = 3600,
    Day = 86400,
}

impl FromStr for RateLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "`{text}` is not a rate; write calls and a period, as in \"10/s\", \"600/min\", \"5000/h\" or \"20000/day\", or 0 for no limit"
            )
        };
        let (calls, period) = text.split_once(['/', '／']).unwrap_or((text, "min"));
        let period = match period.trim().to_ascii_lowercase().as_str() {
            "s" | "sec" | "second" => Period::Second,
            "m" | "min" | "minute" => Period::Minute,
            "h" | "hr" | "hour" => Period::Hour,
            "d" | "day" => Period::Day,
            _ => return Err(invalid()),
        };
        let calls = calls.trim().parse().map_err(|_| invalid())?;
        Ok(Self { calls, period })
    }
}

impl<'de> Deserialize<'de> for RateLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = match self.period {
            Period::Second => "s",
            Period::Minute => "min",
            Period::Hour => "h",
            Period::Day => "day",
        };
        write!(formatter, "{}/{period}", self.calls)
    }
}

/// A token bucket for each caller.
#[derive(Default)]
pub struct RateLimiter {
    /// Spares a server with no limit the lock.
    is_on: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limit: RateLimit,
    /// When each caller's bucket will be full again, by their id.
    full_at: HashMap<String, Instant>,
}

impl RateLimiter {
    pub fn set(&self, limit: RateLimit) {
        let mut state = self.state.lock();
        if state.limit != limit {
            let full_at = HashMap::new();
            *state = State { limit, full_at };
            self.is_on.store(limit.calls > 0, Relaxed);
        }
    }

    /// Counts one call. A call that is refused does not count.
    pub fn admit(&self, caller: &Caller) -> Result<(), CallError> {
        if !self.is_on.load(Relaxed) {
            return Ok(());
        }
        let State { limit, full_at } = &mut *self.state.lock();
        let (now, period) = (Instant::now(), Duration::from_secs(limit.period as u64));
        let cost = period.checked_div(limit.calls).unwrap_or_default();
        let id = caller.id().unwrap_or_default();
        let Some(full) = full_at.get_mut(id) else {
            // A full bucket is the same as none, so the table holds only recent callers.
            if full_at.len() == full_at.capacity() {
                full_at.retain(|_, full| *full > now);
            }
            full_at.insert(id.to_owned(), now + cost);
            return Ok(());
        };
        let next = now.max(*full) + cost;
        let wait = next.saturating_duration_since(now + period);
        if wait.is_zero() {
            *full = next;
            return Ok(());
        }
        let seconds = (wait.as_secs_f64() * 10.0).ceil() / 10.0;
        Err(CallError::Refused(format!(
            "Too many calls: the rate_limit is {limit} for each caller. Try again in {seconds} s."
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rate_is_read_as_people_write_it() {
        let read = |json| serde_json::from_value::<RateLimit>(json).map(|it| it.to_string());
        for (written, meant) in [
            (json!(600), "600/min"),
            (json!("600"), "600/min"),
            (json!(" 10 / Second "), "10/s"),
            (json!("5／h"), "5/h"),
        ] {
            assert_eq!(read(written).unwrap(), meant);
        }
        for wrong in [
            json!(-1),
            json!(1.5),
            json!("10/week"),
            json!(""),
            json!([]),
        ] {
            assert!(
                read(wrong)
                    .unwrap_err()
                    .to_string()
                    .contains("is not a rate")
            );
        }
    }
}
