//! The names of log levels, as users and plugins write them.

use tracing::Level;

/// MCP's names for levels, from the least severe.
pub const LOG_LEVELS: [&str; 8] = [
    "debug",
    "info",
    "notice",
    "warning",
    "error",
    "critical",
    "alert",
    "emergency",
];

/// Accepts Rust's, Python's and MCP's names for levels, in any letter case.
pub fn parse_log_level(name: &str) -> Result<Level, String> {
    match name.trim().to_ascii_lowercase().as_str() {
        "trace" | "notset" => Ok(Level::TRACE),
        "debug" => Ok(Level::DEBUG),
        "info" | "notice" => Ok(Level::INFO),
        "warn" | "warning" => Ok(Level::WARN),
        "error" | "critical" | "fatal" | "alert" | "emergency" => Ok(Level::ERROR),
        _ => Err(format!(
            "unknown log level `{name}`; use DEBUG, INFO, WARNING, ERROR or CRITICAL"
        )),
    }
}
