//! A larger tool: an argument struct, a typed result, settings, progress and cancellation.

use bx_plugin::{Context, Result, bail, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// This plugin's table in `bx-mcp.toml`: `[plugins.NAME]`, for `libNAME.so`.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The most primes that one call may ask for.
    max_count: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_count: 1000 }
    }
}

// The model reads the doc comments of these fields.
#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// How many primes to find.
    #[schemars(range(min = 1))]
    count: u32,
    /// The least number to try. Default 2.
    from: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    /// In rising order.
    primes: Vec<u64>,
}

/// Finds consecutive prime numbers.
#[tool(read_only)]
pub fn find_primes(#[args] arguments: Arguments, context: &Context) -> Result<Found> {
    let Arguments { count, from } = arguments;
    let Settings { max_count } = context.settings()?;
    if count > max_count {
        bail!("Ask for {max_count} primes at most, and go on with `from`.");
    }
    let mut primes = Vec::new();
    let candidates = u64::from(from.unwrap_or(2))..;
    for (done, prime) in (1..=count).zip(candidates.filter(|&number| is_prime(number))) {
        context.check_cancelled()?;
        primes.push(prime);
        context.progress(done.into(), Some(count.into()), None);
    }
    Ok(Found { primes })
}

fn is_prime(number: u64) -> bool {
    number >= 2 && !(2..=number.isqrt()).any(|divisor| number.is_multiple_of(divisor))
}

#[cfg(test)]
mod tests {
    use bx_plugin::{json, test_plugin};

    #[test]
    fn finds_primes_and_reports_each() {
        let reply = test_plugin!().call("find_primes", json!({"count": 3, "from": 24}));
        assert_eq!(reply.structured(), &json!({"primes": [29, 31, 37]}));
        assert_eq!(reply.progress().len(), 3);
    }

    #[test]
    fn the_setting_limits_the_count() {
        let plugin = test_plugin!().settings(json!({"max_count": 2}));
        assert!(!plugin.call("find_primes", json!({"count": 2})).is_error());
        assert!(plugin.call("find_primes", json!({"count": 3})).is_error());
    }

    #[test]
    fn stops_when_cancelled() {
        let reply = test_plugin!().call_until("find_primes", json!({"count": 3}), || true);
        assert!(reply.is_error());
        assert!(reply.progress().is_empty());
    }
}
