//! Writes the property list by which launchd, the service manager of macOS, runs a program.

use std::io;

/// Whether launchd is this system's service manager.
pub const IS_NATIVE: bool = cfg!(target_os = "macos");

/// A user's agent, in the terms of launchd.plist(5).
pub struct Agent<'a> {
    pub label: &'a str,
    /// The program's absolute path, and then its arguments.
    pub command: &'a [String],
    pub variables: &'a [(&'a str, String)],
    /// The file that gets stderr, which launchd would otherwise discard.
    pub log: &'a str,
    /// The time between SIGTERM and SIGKILL.
    pub stop_seconds: u64,
}

impl Agent<'_> {
    /// The agent starts at login, and again after a failure. It is `Interactive`, since launchd would
    /// otherwise throttle its use of the processor and the disk.
    pub fn to_xml(&self) -> io::Result<String> {
        let (label, log) = (escape(self.label)?, escape(self.log)?);
        let (mut command, mut variables) = (String::new(), String::new());
        for word in self.command {
            command += &format!("    <string>{}</string>\n", escape(word)?);
        }
        for (name, value) in self.variables {
            let (name, value) = (escape(name)?, escape(value)?);
            variables += &format!("    <key>{name}</key><string>{value}</string>\n");
        }
        let stop_seconds = self.stop_seconds.min(i32::MAX as u64);
        Ok(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key>
  <array>
{command}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ProcessType</key><string>Interactive</string>
  <key>ExitTimeOut</key><integer>{stop_seconds}</integer>
  <key>StandardErrorPath</key><string>{log}</string>
</dict>
</plist>
"#
        ))
    }
}

fn escape(text: &str) -> io::Result<String> {
    let escaped = text.chars().map(|character| match character {
        '&' => Ok("&amp;".into()),
        '<' => Ok("&lt;".into()),
        '>' => Ok("&gt;".into()),
        // A parser would turn a bare carriage return into a line feed.
        '\t' | '\n' | '\r' => Ok(format!("&#{};", u32::from(character))),
        ..' ' | '\u{fffe}' | '\u{ffff}' => Err(io::Error::other(format!(
            "a launchd file cannot hold the character {character:?}; remove it from the arguments and variables"
        ))),
        _ => Ok(String::from(character)),
    });
    escaped.collect()
}
