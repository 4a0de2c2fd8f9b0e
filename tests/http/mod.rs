//! The HTTP server, through the real binary.

mod access;
mod forgejo;
mod keys;
mod limits;
mod oauth;
mod operation;
mod projects;
mod rights;
mod service;
mod transports;
