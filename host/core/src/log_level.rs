//! The names of log levels, as users and plugins write them.

use tracing::Level;

/// Accepts Rust's, Python's and MCP's names for levels, in any letter case.
pub fn parse_log_level(name: &str) -> Result<Level, String> {
    Ok(match name.trim().to_ascii_lowercase().as_str() {
        "trace" | "notset" => Level::TRACE,
        "debug" => Level::DEBUG,
        "info" | "notice" => Level::INFO,
        "warn" | "warning" => Level::WARN,
        "error" | "critical" | "fatal" | "alert" | "emergency" => Level::ERROR,
        _ => {
            return Err(format!(
                "unknown log level `{name}`; use DEBUG, INFO, WARNING, ERROR or CRITICAL"
            ));
        }
    })
}
