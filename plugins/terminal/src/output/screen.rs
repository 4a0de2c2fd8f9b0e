//! The terminal emulator behind `tty`. It keeps the screen, and answers a program's queries.

use std::num::NonZeroU16;

use vt100::{Callbacks, Parser};

pub const ROWS: NonZeroU16 = NonZeroU16::new(50).unwrap();
/// Wide, so that programs seldom wrap or clip their lines.
pub const COLUMNS: NonZeroU16 = NonZeroU16::new(200).unwrap();

pub struct Screen(Parser<Replies>);

impl Screen {
    pub fn new() -> Self {
        let replies = Replies::default();
        Self(Parser::new_with_callbacks(ROWS, COLUMNS, 0, replies))
    }

    /// Draws `text`, and returns the terminal's replies to any queries in it.
    pub fn draw(&mut self, text: &str) -> String {
        // The emulator knows only one of the two ways to save and restore the cursor.
        let text = text.replace("\x1b[s", "\x1b7").replace("\x1b[u", "\x1b8");
        self.0.process(text.as_bytes());
        std::mem::take(&mut self.0.callbacks_mut().0)
    }

    /// The rows as a person would see them, without trailing blanks.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for row in self.0.screen().rows(0, COLUMNS.get()) {
            text.extend([row.trim_end(), "\n"]);
        }
        text.truncate(text.trim_end().len());
        text
    }

    /// The cursor's row and column, counted from 1.
    pub fn cursor(&self) -> (u16, u16) {
        cursor(self.0.screen())
    }

    /// Whether a program such as `less` or `vim` has taken over the screen.
    pub fn is_full_screen(&self) -> bool {
        let screen = self.0.screen();
        // `top` stays on the main screen, but takes the arrow keys and hides the cursor.
        screen.alternate_screen() || (screen.application_cursor() && screen.hide_cursor())
    }

    /// Whether the screen looks as if it asks for input: the cursor follows text such as `Name:`,
    /// or is hidden, as in a menu. Text such as `Loading...` does not count.
    pub fn looks_like_prompt(&self) -> bool {
        let screen = self.0.screen();
        let (row, column) = screen.cursor_position();
        let before = screen.contents_between(row, 0, row, column);
        let before = before.trim_end();
        screen.hide_cursor()
            || screen.alternate_screen()
            || !(before.is_empty() || before.ends_with("...") || before.ends_with('…'))
    }
}

fn cursor(screen: &vt100::Screen) -> (u16, u16) {
    let (row, column) = screen.cursor_position();
    // After a character in the last column, the emulator's cursor is past the edge.
    (row + 1, COLUMNS.get().min(column + 1))
}

/// What xterm would send back. No reply repeats the program's text, which could pass for typing.
#[derive(Default)]
struct Replies(String);

impl Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        intermediate: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let number = parameters.first().and_then(|it| it.first()).unwrap_or(&0);
        let (row, column) = cursor(screen);
        let reply = match (prefix, intermediate, number, action) {
            // Device status, and the cursor's position.
            (None, None, 5, 'n') => "0n".to_owned(),
            (None, None, 6, 'n') => format!("{row};{column}R"),
            (Some(b'?'), None, 6, 'n') => format!("?{row};{column}R"),
            // Device attributes: a VT100 with no extensions for a program to go on and ask about.
            (None, None, 0, 'c') => "?1;2c".to_owned(),
            (Some(b'>'), None, 0, 'c') => ">0;0;0c".to_owned(),
            // The size in characters.
            (None, None, 18, 't') => format!("8;{ROWS};{COLUMNS}t"),
            // Whether a private mode is supported. 0 means that it is not.
            (Some(b'?'), Some(b'$'), mode, 'p') => format!("?{mode};0$y"),
            _ => return,
        };
        self.0.extend(["\x1b[", &reply]);
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parameters: &[&[u8]]) {
        // The colours of text and background: white on black.
        self.0.push_str(match parameters {
            [b"10", b"?"] => "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => "",
        });
    }
}
