//! Reads, searches and edits code.
