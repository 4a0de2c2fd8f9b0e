//! A command's standard streams: pipes, or a pseudo-terminal.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{ioctl_fionbio, ioctl_fionread};
use rustix::pty;
use rustix::termios::{self, LocalModes, QueueSelector, Winsize};

use crate::output::{COLUMNS, ROWS};

const OPEN: OFlags = OFlags::RDWR.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const WINDOW: Winsize = Winsize {
    ws_row: ROWS.get(),
    ws_col: COLUMNS.get(),
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// The plugin's ends of a command's streams. Neither ever blocks.
pub struct Channel {
    pub input: Input,
    /// Stdout and stderr share it, which keeps their order.
    pub output: File,
}

impl Channel {
    pub fn attach(command: &mut Command, tty: bool) -> io::Result<Self> {
        let channel = if tty {
            Self::terminal(command)?
        } else {
            Self::pipes(command)?
        };
        ioctl_fionbio(&channel.input.writer, true)?;
        ioctl_fionbio(&channel.output, true)?;
        Ok(channel)
    }

    fn pipes(command: &mut Command) -> io::Result<Self> {
        let (stdin, writer) = io::pipe()?;
        let (output, stdout) = io::pipe()?;
        command
            .stdin(stdin)
            .stderr(stdout.try_clone()?)
            .stdout(stdout);
        Ok(Self {
            input: Input {
                writer: OwnedFd::from(writer).into(),
                terminal: None,
            },
            output: OwnedFd::from(output).into(),
        })
    }

    fn terminal(command: &mut Command) -> io::Result<Self> {
        // A sandbox closes this device, and the host explains a denial by the path beside it.
        let named = |error| io::Error::other(format!("/dev/ptmx: {error}"));
        let controller =
            File::from(rustix::fs::open("/dev/ptmx", OPEN, Mode::empty()).map_err(named)?);
        pty::grantpt(&controller)?;
        pty::unlockpt(&controller)?;
        let terminal = open_terminal(&controller)?;
        termios::tcsetwinsize(&terminal, WINDOW)?;
        command
            .stdin(terminal.try_clone()?)
            .stdout(terminal.try_clone()?)
            .stderr(terminal.try_clone()?);
        Ok(Self {
            input: Input {
                writer: controller.try_clone()?,
                terminal: Some(terminal),
            },
            output: controller,
        })
    }
}

fn open_terminal(controller: &File) -> io::Result<OwnedFd> {
    // This finds the terminal even in a container whose `/dev/pts` is another.
    #[cfg(target_os = "linux")]
    if !bx_process::platform::is_portable()
        && let Ok(terminal) =
            pty::ioctl_tiocgptpeer(controller, pty::OpenptFlags::from_bits_retain(OPEN.bits()))
    {
        return Ok(terminal);
    }
    let name = pty::ptsname(controller, Vec::new())?;
    Ok(rustix::fs::open(name, OPEN, Mode::empty())?)
}

/// The way into a command.
pub struct Input {
    writer: File,
    /// Held open, so that output goes on if a program closes its streams and opens `/dev/tty`.
    terminal: Option<OwnedFd>,
}

impl Input {
    /// Writes what fits, waiting up to `patience` for room if nothing does.
    pub fn write(&self, bytes: &[u8], patience: Duration) -> io::Result<usize> {
        match (&self.writer).write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let mut room = [PollFd::new(&self.writer, PollFlags::OUT)];
                let _ = poll(&mut room, Timespec::try_from(patience).ok().as_ref());
                Ok(0)
            }
            written => written,
        }
    }

    /// The name that `/proc` gives to the command's end, such as `/dev/pts/3` or `pipe:[1234]`.
    #[cfg(target_os = "linux")]
    pub fn name(&self) -> io::Result<std::path::PathBuf> {
        use std::os::fd::AsRawFd;

        let end = self
            .terminal
            .as_ref()
            .map_or(self.writer.as_fd(), AsFd::as_fd);
        std::fs::read_link(format!("/proc/self/fd/{}", end.as_raw_fd()))
    }

    /// Whether input is ready that the command has not read yet.
    pub fn has_unread(&self) -> bool {
        match &self.terminal {
            Some(terminal) => is_readable(terminal),
            None => ioctl_fionread(&self.writer).is_ok_and(|count| count > 0),
        }
    }

    /// Whether typed text shows in the output. A program that reads key by key echoes by itself.
    pub fn may_echo(&self) -> bool {
        let is_hidden =
            self.is_line_buffered() && self.terminal_in_mode(LocalModes::ECHO).is_none();
        self.terminal.is_some() && !is_hidden
    }

    /// Whether the terminal collects whole lines before the program sees them.
    pub fn is_line_buffered(&self) -> bool {
        self.terminal_in_mode(LocalModes::ICANON).is_some()
    }

    /// Drops unread input, as Ctrl-C will. Behind a full queue, the terminal would never see that key.
    pub fn clear_way_for_interrupt(&self) {
        if let Some(terminal) = self.terminal_in_mode(LocalModes::ISIG) {
            let _ = termios::tcflush(terminal, QueueSelector::IFlush);
        }
    }

    fn terminal_in_mode(&self, mode: LocalModes) -> Option<&OwnedFd> {
        self.terminal.as_ref().filter(|terminal| {
            termios::tcgetattr(terminal).is_ok_and(|modes| modes.local_modes.contains(mode))
        })
    }
}

/// On a terminal, `poll` also waits for bytes that are still on their way through the kernel.
pub fn is_readable(source: impl AsFd) -> bool {
    let mut sources = [PollFd::new(&source, PollFlags::IN)];
    poll(&mut sources, Some(&Timespec::default())).is_ok()
        && sources[0].revents().contains(PollFlags::IN)
}
