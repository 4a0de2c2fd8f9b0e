//! An API key, a Forgejo token or an OAuth access token.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

/// A secret. It has neither `Debug` nor `Display`, so that no log line or error can hold it, and it
/// is compared by its hash, so that the time taken tells nothing of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Token {
    /// This comes first, so that the secrets are compared only if their hashes are equal.
    hash: [u8; 32],
    secret: Arc<str>,
}

impl Token {
    /// `None` for blank text, which is what clients make of an unset variable.
    pub fn new(text: &str) -> Option<Self> {
        let secret = text.trim();
        (!secret.is_empty()).then(|| Self {
            secret: secret.into(),
            hash: Sha256::digest(secret).into(),
        })
    }

    pub fn expose(&self) -> &str {
        &self.secret
    }

    /// Keys are 256 random bits, which no salt or slow hash would make harder to guess.
    pub fn sha256(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.hash)
    }
}
