//! Finds an issuer's public keys, by way of its metadata.

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::auth::fetch;

/// A token that names no key is tried against each.
const MAX_KEYS: usize = 100;

pub struct PublicKey {
    pub key: DecodingKey,
    id: Option<String>,
    /// The one algorithm that the issuer uses it with, if it says so.
    algorithm: Option<Value>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

impl PublicKey {
    /// `None` for a key of another purpose or an unknown kind, which a set may well hold.
    fn parse(json: &Value) -> Option<Self> {
        if json.get("use").is_some_and(|it| it != "sig") {
            return None;
        }
        let jwk = Jwk::deserialize(json).ok()?;
        Some(Self {
            key: DecodingKey::from_jwk(&jwk).ok()?,
            id: jwk.common.key_id,
            algorithm: json.get("alg").cloned(),
        })
    }

    pub fn may_have_signed(&self, header: &Header) -> bool {
        self.key.family() == header.alg.family()
            && (header.kid.is_none() || header.kid == self.id)
            && (self.algorithm.as_ref())
                .is_none_or(|it| Deserialize::deserialize(it).ok() == Some(header.alg))
    }
}

/// The error speaks of the issuer as "it".
pub async fn public_keys(client: &Client, issuer: &str) -> Result<Vec<PublicKey>, String> {
    let base = Url::parse(issuer).map_err(|error| error.to_string())?;
    let metadata = metadata(client, &base).await?;
    if metadata.issuer != issuer {
        let own: String = metadata.issuer.chars().take(200).collect();
        return Err(format!(
            "it calls itself {own:?}, and `oauth_issuer` must be exactly that"
        ));
    }
    let url = Url::parse(&metadata.jwks_uri).ok();
    let url = url.filter(|it| it.scheme() == "https" || it.origin() == base.origin());
    let url = url.ok_or("its `jwks_uri` is not an HTTPS URL")?;
    let set: KeySet = (get(client, url).await?).ok_or("its `jwks_uri` has no set of keys")?;
    let keys = set.keys.iter().filter_map(PublicKey::parse);
    Ok(keys.take(MAX_KEYS).collect())
}

async fn metadata(client: &Client, issuer: &Url) -> Result<Metadata, String> {
    for url in metadata_urls(issuer) {
        if let Some(metadata) = get(client, url).await? {
            return Ok(metadata);
        }
    }
    Err("it publishes no metadata with a `jwks_uri`; check `oauth_issuer`".into())
}

/// The places of RFC 8414 and of OpenID Connect, in the order that the MCP specification gives.
fn metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    let with_path = |path: &String| {
        let mut url = issuer.clone();
        url.set_path(path);
        url
    };
    paths.iter().map(with_path).collect()
}

/// `None` if no such document is there. Many sites answer an unknown path with a page or a redirect.
async fn get<T: DeserializeOwned>(client: &Client, url: Url) -> Result<Option<T>, String> {
    let reply = client.get(url).send().await.map_err(fetch::root_cause)?;
    match reply.status() {
        StatusCode::OK => Ok(serde_json::from_slice(&fetch::body(reply).await?).ok()),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(format!("it answered {status}"))
        }
        _ => Ok(None),
    }
}
