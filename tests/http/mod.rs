//! The HTTP server, through the real binary.

mod access;
mod forgejo;
mod keys;
mod limits;
mod operation;
mod rights;
mod service;
mod transports;
