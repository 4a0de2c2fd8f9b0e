//! Lets a call be cancelled in the middle of a large file.

use std::io::{self, Read};

use bx_plugin::Context;

pub struct Cancellable<'c, R>(pub R, pub &'c Context<'c>);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        self.0.read(buffer)
    }
}
