//! Takes samples, and shows them.

use std::fmt::{self, Display};
use std::time::Duration;

use anyhow::Result;

pub const HEAD: &str = "\
| Row | Work | bx-mcp | Peers | Ratio to the first | Target | Holds |
| --- | --- | --- | --- | --- | --- | --- |";

pub struct Row {
    pub work: String,
    pub unit: Unit,
    pub ours: f64,
    /// A ratio is to the first.
    pub peers: Vec<(&'static str, f64)>,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Milliseconds,
    Megabytes,
    CallsASecond,
}

#[derive(Clone, Copy)]
pub enum Target {
    RatioAtMost(f64),
    RatioAtLeast(f64),
    /// The most by which it may exceed the first peer.
    AddsAtMost(f64),
    Under(f64),
    /// No figure is set. A row is printed only if every answer was right.
    EveryAnswerRight,
}

/// Takes one sample.
pub type Contender<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// Each contender's median. They take turns, and take turns at going first, so that a change in the
/// machine's load falls on all alike.
pub fn medians<const N: usize>(rounds: usize, contenders: [Contender; N]) -> Result<[f64; N]> {
    let warm_up = rounds.div_ceil(10);
    let mut samples = [const { Vec::new() }; N];
    for round in 0..warm_up + rounds {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            let sample = contenders[turn]()?;
            samples[turn].extend((round >= warm_up).then_some(sample));
        }
    }
    Ok(samples.map(median))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

impl Unit {
    fn show(self, value: f64) -> String {
        let symbol = match self {
            Self::Milliseconds => "ms",
            Self::Megabytes => "MB",
            Self::CallsASecond => "calls/s",
        };
        let decimals = [100.0, 10.0, 1.0]
            .iter()
            .filter(|&&step| value < step)
            .count();
        format!("{value:.decimals$} {symbol}")
    }
}

impl Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            work,
            unit,
            ours,
            peers,
            ..
        } = self;
        let ratio = peers.first().map(|(_, theirs)| ours / theirs);
        let (target, holds) = match self.target {
            Target::RatioAtMost(most) => (
                format!("at most {most:.2} ×"),
                ratio.is_some_and(|it| it <= most),
            ),
            Target::RatioAtLeast(least) => (
                format!("at least {least} ×"),
                ratio.is_some_and(|it| it >= least),
            ),
            Target::AddsAtMost(most) => (
                format!("at most {} more", unit.show(most)),
                peers.first().is_some_and(|(_, it)| ours - it <= most),
            ),
            Target::Under(limit) => (format!("under {}", unit.show(limit)), *ours < limit),
            Target::EveryAnswerRight => ("no call lost or misdirected".into(), true),
        };
        let verdict = if holds { "yes" } else { "**no**" };
        let peers: Vec<_> = peers
            .iter()
            .map(|(name, value)| format!("{name} {}", unit.show(*value)))
            .collect();
        let cells = [
            work.clone(),
            unit.show(*ours),
            peers.join(", "),
            ratio
                .map(|ratio| format!("{ratio:.2} ×"))
                .unwrap_or_default(),
            target,
            verdict.into(),
        ];
        out.write_str(&cells.join(" | "))
    }
}
