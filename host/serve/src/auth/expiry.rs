//! When an API key stops working.

use std::fmt;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expiry(Timestamp);

impl Expiry {
    /// Reads a span from now, a date, whose start in UTC is meant, or a time with its zone.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (text, now) = (text.trim().to_lowercase(), Timestamp::now());
        let today = now.to_zoned_datetime(TimeZone::UTC);
        let after_span = (text.parse::<Span>()).and_then(|span| today.checked_add(span));
        let time = (after_span.map(|it| it.timestamp()))
            .or_else(|_| text.parse())
            .or_else(|_| format!("{text}T00:00Z").parse());
        match time.ok() {
            Some(time) if time > now => Ok(Self(time)),
            Some(_) => Err("that time has passed".into()),
            None => Err(
                "write a span such as 30d or 12h, a date such as 2030-06-01, or a time such as 2030-06-01T18:00Z".into(),
            ),
        }
    }

    pub fn has_passed(self) -> bool {
        self.0 <= Timestamp::now()
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.0}", self.0)
    }
}

impl TryFrom<String> for Expiry {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, jiff::Error> {
        text.parse().map(Self)
    }
}

impl From<Expiry> for String {
    fn from(expiry: Expiry) -> Self {
        expiry.to_string()
    }
}
