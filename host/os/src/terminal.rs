//! Reads a line from the terminal without showing it.

use std::io::{self, Write};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::stdin;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

const CONTROL_C: u8 = 0x03;
const CONTROL_D: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const CONTROL_U: u8 = 0x15;
const DELETE: u8 = 0x7f;
/// Input that follows the line this closely is the rest of a paste.
const PASTE_GAP: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// Shows `prompt` on stderr, and reads a line from stdin, which must be a terminal. If several lines
/// are pasted, it returns them all, so that none is left for the shell to show and run. Input past
/// `limit` bytes is dropped.
pub fn read_hidden(prompt: &str, limit: usize) -> io::Result<Vec<u8>> {
    let usual = tcgetattr(stdin())?;
    let mut hidden = usual.clone();
    // The terminal's own line editing would cut a line at 4 KiB, and its Ctrl-C would end this
    // process with echo still off.
    hidden.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
    hidden.special_codes[SpecialCodeIndex::VMIN] = 1;
    hidden.special_codes[SpecialCodeIndex::VTIME] = 0;
    tcsetattr(stdin(), OptionalActions::Now, &hidden)?;
    let _ = write!(io::stderr(), "{prompt}");
    let text = read_keys(limit);
    tcsetattr(stdin(), OptionalActions::Now, &usual)?;
    let _ = writeln!(io::stderr());
    text
}

fn read_keys(limit: usize) -> io::Result<Vec<u8>> {
    let (mut text, mut has_line, mut key) = (Vec::new(), false, [0]);
    while (!has_line || is_more_coming()?) && rustix::io::read(stdin(), &mut key)? > 0 {
        match key[0] {
            CONTROL_C => return Err(io::Error::other("it was cancelled")),
            CONTROL_D => break,
            CONTROL_U => text.clear(),
            // This takes off the continuation bytes of a UTF-8 character, and then its first.
            BACKSPACE | DELETE => while text.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            byte => {
                has_line |= matches!(byte, b'\n' | b'\r');
                text.extend((text.len() < limit).then_some(byte));
            }
        }
    }
    Ok(text)
}

fn is_more_coming() -> io::Result<bool> {
    let mut input = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    Ok(poll(&mut input, Some(&PASTE_GAP))? > 0)
}
