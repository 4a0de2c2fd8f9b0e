//! Tests of the store, of placeholders and of redaction.
