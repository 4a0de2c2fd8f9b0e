//! Runs the user's git.
