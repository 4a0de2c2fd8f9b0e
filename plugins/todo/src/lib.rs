//! Finds TODO and FIXME markers in comments.
