//! Checks a plugin's arguments and settings against the schemas in its manifest.
//!
//! The host and `test_plugin!()` both run this code, so a plugin's tests accept what a server would.
//! It must not know how a plugin is run or called.

mod alias;
mod budget;
mod explain;
mod repair;
mod settings;
#[cfg(test)]
mod tests;
mod validate;

pub use alias::Alias;
pub use budget::{Budget, LimitError};
pub use explain::nearest;
pub use settings::{SettingsFaults, SettingsSchema};
pub use validate::Schema;

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
