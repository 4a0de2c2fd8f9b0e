//! bx-mcp as an OAuth resource server: it checks the JWT access tokens of one issuer, and tells
//! clients where to get one.

mod claims;
mod discovery;
mod grant;
mod key_set;
mod signatures;

use std::sync::Arc;

use anyhow::Result;
use bx_core::Identity;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation};
use reqwest::redirect;
use serde_json::{Value, json};

use super::{AuthError, OAuthConfig, Token};
use claims::Claims;
pub use grant::Grant;
use key_set::KeySet;

/// Where RFC 9728 puts a protected resource's metadata.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
const MAX_TOKEN_LENGTH: usize = 16 << 10;
/// How many seconds the issuer's clock may differ from ours.
const CLOCK_SKEW: u64 = 30;

pub struct OAuth {
    config: OAuthConfig,
    keys: Arc<KeySet>,
}

impl OAuth {
    pub fn new(config: &OAuthConfig, client: reqwest::ClientBuilder) -> Result<Self> {
        if config.allow.is_none() {
            // This is logged as an error, so that no log level hides it.
            tracing::error!(
                "WARNING: `oauth_allow` is not set, so ANYBODY to whom {} gives a token for this server can use these tools, a shell included",
                config.issuer
            );
        }
        signatures::install();
        let client = client.redirect(redirect::Policy::none()).build()?;
        Ok(Self {
            keys: KeySet::follow(config.clone(), client),
            config: config.clone(),
        })
    }

    /// The document at [`METADATA_PATH`].
    pub fn metadata(&self) -> Value {
        let mut metadata = json!({
            "resource": self.config.resource,
            "resource_name": "bx-mcp",
            "authorization_servers": [self.config.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.config.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.config.scopes);
        }
        metadata
    }

    pub async fn identify(&self, token: Option<&Token>) -> Result<(Identity, Grant), AuthError> {
        let OAuthConfig { issuer, scopes, .. } = &self.config;
        let Some(token) = token else {
            let cause = format!(
                "Authentication required: sign in at {issuer}, and send the access token as `Authorization: Bearer`"
            );
            return Err(self.challenge(None, cause));
        };
        let claims = self.verify(token.expose()).await?;
        let identity = claims.identity(issuer);
        // This comes before the scopes, since signing in again would not help such a caller.
        self.ensure_allowed(&claims)?;
        if let Some(scope) = scopes.iter().find(|it| !claims.has_scope(it)) {
            let cause = format!("The access token lacks the scope {scope}");
            return Err(self.challenge(Some(AuthError::INSUFFICIENT_SCOPE), cause));
        }
        let expiry = claims.exp.as_f64().unwrap_or_default() as u64;
        let grace = CLOCK_SKEW.saturating_add(self.config.grace.as_secs());
        Ok((
            identity,
            Grant::new(token, claims, expiry.saturating_add(grace)),
        ))
    }

    /// Checks the owner of a grant against the allow list, even if their token has expired.
    pub fn ensure_still_allowed(&self, grant: &Grant) -> Result<(), AuthError> {
        self.ensure_allowed(&grant.latest_claims())
    }

    fn ensure_allowed(&self, claims: &Claims) -> Result<(), AuthError> {
        let allowed = self.config.allow.as_ref();
        if allowed.is_none_or(|list| list.iter().any(|it| claims.is(it))) {
            return Ok(());
        }
        let (name, subject) = (claims.identity(&self.config.issuer).name, &claims.sub);
        Err(AuthError::Forbidden(format!(
            "The account {name} (subject {subject}) is not on this server's allow list"
        )))
    }

    async fn verify(&self, token: &str) -> Result<Claims, AuthError> {
        let header = (token.len() <= MAX_TOKEN_LENGTH).then(|| jsonwebtoken::decode_header(token));
        let header = header.and_then(Result::ok);
        let Some(header) = header.filter(|it| signatures::is_supported(it.alg)) else {
            return Err(self.invalid(
                "is not a JWT of up to 16 KiB that is signed with RSA, ECDSA or Ed25519",
            ));
        };
        if let Some(verdict) = self.decode(token, &header) {
            return verdict;
        }
        // The issuer may have a new key.
        self.keys.refresh().await.map_err(|cause| {
            AuthError::Outage(format!(
                "The OAuth issuer is unavailable, so the token cannot be checked: {cause}"
            ))
        })?;
        let verdict = self.decode(token, &header);
        verdict.unwrap_or_else(|| Err(self.invalid("is not signed with a key of the issuer")))
    }

    /// `None` if no known key has signed it.
    fn decode(&self, token: &str, header: &Header) -> Option<Result<Claims, AuthError>> {
        let OAuthConfig {
            issuer, audience, ..
        } = &self.config;
        let mut validation = Validation::new(header.alg);
        (validation.leeway, validation.validate_nbf) = (CLOCK_SKEW, true);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[issuer]);
        // Some clients add a slash to a resource's URL when they ask for a token, and some drop one.
        let bare = audience.trim_end_matches('/');
        validation.set_audience(&[bare, &format!("{bare}/")]);

        let keys = self.keys.current();
        let mut outcomes = (keys.iter().filter(|it| it.may_have_signed(header)))
            .map(|it| jsonwebtoken::decode::<Claims>(token, &it.key, &validation))
            .map(|it| {
                it.map(|data| data.claims)
                    .map_err(|error| error.into_kind())
            });
        let fault = match outcomes.find(|it| !matches!(it, Err(ErrorKind::InvalidSignature)))? {
            Ok(claims) if claims.sub == "" => "has no `sub`".into(),
            Ok(claims) if !claims.cnf.is_null() => {
                "is bound to a key, and this server takes only bearer tokens".into()
            }
            Ok(claims) => return Some(Ok(claims)),
            Err(ErrorKind::ExpiredSignature) => "has expired".into(),
            Err(ErrorKind::ImmatureSignature) => "is not valid yet".into(),
            Err(ErrorKind::InvalidIssuer) => format!("was not issued by {issuer}"),
            Err(ErrorKind::InvalidAudience) => {
                format!("is meant for another audience than {audience}")
            }
            Err(ErrorKind::MissingRequiredClaim(claim)) => format!("has no `{claim}`"),
            Err(_) => "is malformed".into(),
        };
        Some(Err(self.invalid(&fault)))
    }

    fn invalid(&self, fault: &str) -> AuthError {
        self.challenge(Some("invalid_token"), format!("The access token {fault}"))
    }

    /// RFC 6750 gives no `error` to a request that has no token.
    fn challenge(&self, error: Option<&'static str>, cause: String) -> AuthError {
        let base = self.config.base_url.as_str().trim_end_matches('/');
        let mut parameters = Vec::from_iter(error.map(|it| format!("error=\"{it}\"")));
        parameters.push(format!("resource_metadata=\"{base}{METADATA_PATH}\""));
        if !self.config.scopes.is_empty() {
            parameters.push(format!("scope=\"{}\"", self.config.scopes.join(" ")));
        }
        AuthError::Challenge {
            cause,
            error,
            header: format!("Bearer {}", parameters.join(", ")),
        }
    }
}
