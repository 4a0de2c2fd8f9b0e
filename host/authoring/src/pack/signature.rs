//! Makes and checks minisign signatures, which lie beside a file as `FILE.minisig`.

use std::fs::File;
use std::io::{BufRead, IsTerminal, Read, Write, stderr, stdin};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use minisign::{PublicKey, SecretKey, SecretKeyBox, SignatureBox};

pub const SUFFIX: &str = ".minisig";
/// No key, signature or password is longer.
pub const MAX_BYTES: u64 = 64 << 10;

/// The key with which a download must be signed.
#[derive(Clone)]
pub struct TrustedKey(PublicKey);

impl TrustedKey {
    /// Takes the key as `minisign -P` does, or its file as `minisign -p` does.
    pub fn parse(typed: &str) -> Result<Self> {
        if let Ok(key) = PublicKey::from_base64(typed) {
            return Ok(Self(key));
        }
        let text = read_text(typed.as_ref())
            .context("--key takes a minisign public key, which begins with RW, or its file")?;
        let key = PublicKey::from_base64(text.trim_end().lines().last().unwrap_or_default());
        key.map(Self)
            .map_err(|_| anyhow!("{typed} holds no minisign public key"))
    }

    pub fn text(&self) -> String {
        self.0.to_base64()
    }

    /// The short name that minisign shows.
    pub fn id(&self) -> String {
        id_of(self.0.keynum())
    }

    pub fn verify(&self, content: File, signature: &str) -> Result<()> {
        let signature = SignatureBox::from_string(signature.trim_start_matches('\u{feff}'))
            .map_err(|error| anyhow!("its {SUFFIX} file is not a minisign signature: {error}"))?;
        let (signer, id) = (id_of(signature.keynum()), self.id());
        ensure!(
            signer == id,
            "it is signed with the key {signer}, and not with {id}"
        );
        let (is_quiet, prints_content, allows_legacy) = (true, false, true);
        minisign::verify(
            &self.0,
            &signature,
            content,
            is_quiet,
            prints_content,
            allows_legacy,
        )
        .map_err(|_| {
            anyhow!("its signature does not match; the file or the signature has been changed")
        })
    }
}

pub struct SigningKey(SecretKey);

impl SigningKey {
    /// If the key has a password, that is read from stdin.
    pub fn open(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let boxed = || SecretKeyBox::from(text.clone());
        let key = match boxed().into_unencrypted_secret_key() {
            Err(error) if error.to_string().contains("encrypted") => {
                let password = password_of(path)?;
                writeln!(stderr(), "Unlocking the key, which takes a while.")?;
                boxed().into_secret_key(Some(password))
            }
            key => key,
        };
        key.map(Self).map_err(|error| {
            anyhow!(
                "{} cannot be used as a minisign secret key: {error}",
                path.display()
            )
        })
    }

    pub fn public(&self) -> Result<TrustedKey> {
        Ok(TrustedKey(PublicKey::from_secret_key(&self.0)?))
    }

    /// `comment` is signed too, and `minisign -V` shows it.
    pub fn sign(&self, content: File, comment: &str) -> Result<String> {
        Ok(minisign::sign(None, &self.0, content, Some(comment), None)?.into_string())
    }
}

fn password_of(key: &Path) -> Result<String> {
    let mut line = Vec::new();
    if stdin().is_terminal() {
        let prompt = format!("Password of {}: ", key.display());
        line = bx_os::terminal::read_hidden(&prompt, MAX_BYTES as usize)?;
    } else {
        let count = stdin()
            .lock()
            .take(MAX_BYTES)
            .read_until(b'\n', &mut line)?;
        ensure!(
            count > 0,
            "{} has a password; give it on stdin",
            key.display()
        );
    }
    Ok(String::from_utf8_lossy(&line)
        .trim_end_matches(['\r', '\n'])
        .to_owned())
}

fn id_of(number: &[u8]) -> String {
    number.iter().rev().map(|it| format!("{it:02X}")).collect()
}

pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|it| it.take(MAX_BYTES).read_to_string(&mut text));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text)
}
