//! An API key or a Forgejo token.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

/// A secret. It has neither `Debug` nor `Display`, so that no log line or error can hold it, and it
/// is compared by its hash, so that the time taken tells nothing of it.
#[derive(Clone)]
pub struct Token {
    secret: Arc<str>,
    hash: [u8; 32],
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

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Token {}

impl Hash for Token {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.hash.hash(hasher);
    }
}
