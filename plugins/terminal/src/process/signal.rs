//! Signals by name.

use rustix::process::Signal;

const NAMES: [(&str, Signal); 22] = [
    ("TERM", Signal::TERM),
    ("KILL", Signal::KILL),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("STOP", Signal::STOP),
    ("CONT", Signal::CONT),
    ("TSTP", Signal::TSTP),
    ("WINCH", Signal::WINCH),
    ("ALRM", Signal::ALARM),
    ("ABRT", Signal::ABORT),
    ("SEGV", Signal::SEGV),
    ("BUS", Signal::BUS),
    ("FPE", Signal::FPE),
    ("ILL", Signal::ILL),
    ("PIPE", Signal::PIPE),
    ("TRAP", Signal::TRAP),
    ("SYS", Signal::SYS),
    ("XCPU", Signal::XCPU),
    ("XFSZ", Signal::XFSZ),
];

/// Accepts `TERM`, `SIGTERM`, `-TERM` and `15`, in any letter case.
pub fn parse(text: &str) -> Result<Signal, String> {
    let upper = text.trim().trim_start_matches('-').to_ascii_uppercase();
    let wanted = upper.strip_prefix("SIG").unwrap_or(&upper);
    NAMES
        .iter()
        .find(|(name, signal)| *name == wanted || wanted.parse() == Ok(signal.as_raw()))
        .map(|&(_, signal)| signal)
        .ok_or_else(|| {
            let known = NAMES.map(|(name, _)| name).join(", ");
            format!("Unknown signal {text:?}. Use one of {known}.")
        })
}

/// The usual name of a signal number, such as `SIGTERM`.
pub fn name(number: i32) -> String {
    match NAMES.iter().find(|(_, signal)| signal.as_raw() == number) {
        Some((name, _)) => format!("SIG{name}"),
        None => format!("SIG{number}"),
    }
}
