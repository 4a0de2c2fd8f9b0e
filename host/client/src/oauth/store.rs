//! `logins.json`, which holds the tokens for remote servers.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bx_os::PrivateFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::LoginError;

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Logins {
    path: PathBuf,
}

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    version: u32,
    logins: T,
}

/// One sign-in. It has no `Debug`, since it holds secrets.
#[derive(Clone, Deserialize, Serialize)]
pub struct Login {
    /// New at each sign-in, and the same through all its refreshes.
    pub id: String,
    pub plugin: String,
    /// The server's URL without its query. The tokens are sent to no other.
    pub url: String,
    pub resource: String,
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: Registration,
    /// Those that were asked for.
    pub scopes: Vec<String>,
    pub tokens: Tokens,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Registration {
    pub id: String,
    pub secret: Option<String>,
    /// Whether the issuer takes the secret only in a request's body.
    pub secret_in_body: bool,
    /// Whether the user registered it, so that it serves the next sign-in too.
    pub is_preregistered: bool,
    pub callback_port: Option<u16>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// Shortly before the access token expires, in seconds since 1970.
    pub renew_at: Option<u64>,
}

impl Logins {
    pub fn in_dir(data_dir: &Path) -> Self {
        let path = data_dir.join("logins.json");
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the sign-ins of a plugin, and asks their issuers to revoke them. For each, it returns
    /// how that went.
    pub async fn sign_out(&self, plugin: &str) -> Result<Vec<Result<(), String>>, LoginError> {
        let mut outcomes = Vec::new();
        for login in self.take(plugin)? {
            outcomes.push(super::token_endpoint::revoke(&login).await);
        }
        Ok(outcomes)
    }

    /// Removes the sign-ins of a plugin, and contacts nobody.
    pub fn forget(&self, plugin: &str) -> Result<(), LoginError> {
        self.take(plugin).map(drop)
    }

    fn take(&self, plugin: &str) -> Result<Vec<Login>, LoginError> {
        if self.read()?.iter().all(|it| it.plugin != plugin) {
            return Ok(Vec::new());
        }
        self.update(|logins| logins.extract_if(.., |it| it.plugin == plugin).collect())
    }

    pub(super) fn read(&self) -> Result<Vec<Login>, LoginError> {
        let logins = match fs::read_to_string(&self.path) {
            Ok(text) => parse(&text),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Vec::new())
            }
            Err(error) => Err(error.to_string()),
        };
        let path = self.path.display();
        logins.map_err(|it| LoginError::Other(format!("cannot read the sign-ins in {path}: {it}")))
    }

    pub(super) fn update<T>(
        &self,
        change: impl FnOnce(&mut Vec<Login>) -> T,
    ) -> Result<T, LoginError> {
        let unwritable = |error: io::Error| {
            let path = self.path.display();
            LoginError::Other(format!("cannot write the sign-ins to {path}: {error}"))
        };
        let file = PrivateFile::lock(&self.path).map_err(unwritable)?;
        let (version, mut logins) = (VERSION, self.read()?);
        let outcome = change(&mut logins);
        let text = serde_json::to_string_pretty(&Stored { version, logins });
        let text = text.map_err(|error| unwritable(error.into()))? + "\n";
        file.replace(text.as_bytes()).map_err(unwritable)?;
        Ok(outcome)
    }

    /// Waits until no other process is renewing this plugin's tokens. The lock lasts as long as the
    /// file. It is not the store's own, so that a slow issuer holds up nothing else.
    pub(super) fn lock_for_renewal(&self, plugin: &str) -> io::Result<File> {
        let folder = self.path.with_file_name("locks");
        (DirBuilder::new().recursive(true).mode(0o700)).create(&folder)?;
        let file = File::create(folder.join(format!("login-{plugin}")))?;
        file.lock()?;
        Ok(file)
    }
}

/// serde's own error is left out, since it can quote a token.
fn parse(text: &str) -> Result<Vec<Login>, String> {
    let damaged = |_| "it is damaged; delete it, and sign in again".to_owned();
    let Stored::<Value> { version, logins } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(damaged)?;
    if version != VERSION {
        return Err(format!(
            "it is of version {version}, and this bx-mcp reads version {VERSION}"
        ));
    }
    serde_json::from_value(logins).map_err(damaged)
}
