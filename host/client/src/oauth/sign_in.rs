//! One sign-in, from finding the issuer to storing the tokens. rmcp does the discovery, the
//! registration and PKCE, and keeps a server from pointing bx-mcp at the local network.

use std::error::Error;
use std::sync::Arc;

use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata, OAuthClientConfig};
use serde_json::{Value, json};
use url::Url;

use super::callback::Callback;
use super::store::{Login, Registration, Tokens};
use super::{Credentials, LoginError, printable};
use crate::{http_client_builder, is_loopback};

#[derive(Default)]
pub struct SignInOptions {
    /// A client that is registered with the issuer, or the URL of a client's metadata document.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub callback_port: Option<u16>,
    /// Asked for besides those that the server names, and those of the last sign-in.
    pub scopes: Vec<String>,
    /// Whether the issuer may have a private address, although the server's URL is not one.
    pub allows_private_network: bool,
}

/// A sign-in that is waiting for the user.
pub struct SignIn {
    /// What the user must open in a browser.
    pub url: Url,
    credentials: Arc<Credentials>,
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    callback: Callback,
    client: Registration,
    scopes: Vec<String>,
}

impl SignIn {
    pub async fn begin(
        credentials: Arc<Credentials>,
        options: SignInOptions,
    ) -> Result<Self, LoginError> {
        let earlier = credentials.current()?;
        let (mut manager, metadata) = discover(&credentials.url, &options).await?;
        // A client is registered with one issuer, and its secret must reach no other.
        let earlier = earlier.filter(|it| Some(&it.issuer) == metadata.issuer.as_ref());

        let mut scopes = manager.select_initial_scopes(&[]).await;
        let earlier_scopes = earlier.iter().flat_map(|it| &it.scopes);
        scopes.extend(earlier_scopes.chain(&options.scopes).cloned());
        let mut offered = metadata.scopes_supported.iter().flatten();
        if let Some(scope) = offered.find(|it| *it == "offline_access" && !scopes.is_empty()) {
            scopes.push(scope.clone());
        }
        scopes.sort();
        scopes.dedup();
        let names = Vec::from_iter(scopes.iter().map(String::as_str));

        let known = earlier.as_ref().map(|it| &it.client).filter(|it| {
            it.is_preregistered && options.client_id.as_ref().is_none_or(|id| *id == it.id)
        });
        let callback_port = options.callback_port.or_else(|| known?.callback_port);
        let callback = Callback::listen(callback_port.unwrap_or(0)).await;
        let callback =
            callback.map_err(|it| other(format!("cannot open the callback port: {it}")))?;
        let client_id = options.client_id.or_else(|| Some(known?.id.clone()));
        let is_preregistered = client_id.is_some();
        let config = match client_id {
            Some(id) => {
                let mut config = OAuthClientConfig::new(id, callback.url.as_str());
                config.client_secret = options.client_secret.or_else(|| known?.secret.clone());
                manager.configure_client(config.clone()).map_err(explain)?;
                config
            }
            None if metadata.registration_endpoint.is_none() => {
                return Err(other(
                    "its issuer does not register clients by itself; register one there with the redirect URI http://127.0.0.1:PORT/callback, and pass --client-id and --callback-port",
                ));
            }
            None => (manager
                .register_client("bx-mcp", callback.url.as_str(), &names)
                .await)
                .map_err(explain)?,
        };

        let url = manager.get_authorization_url(&names).await;
        let mut url = Url::parse(&url.map_err(explain)?).map_err(explain)?;
        if names.contains(&"offline_access") {
            // Without this, an OpenID provider ignores that scope.
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        let methods = field(&metadata, "token_endpoint_auth_methods_supported").as_array();
        let takes = |name: &str| methods.is_some_and(|it| it.contains(&json!(name)));
        let client = Registration {
            id: config.client_id,
            secret: config.client_secret,
            secret_in_body: takes("client_secret_post") && !takes("client_secret_basic"),
            is_preregistered,
            callback_port,
        };
        Ok(Self {
            url,
            credentials,
            manager,
            metadata,
            callback,
            client,
            scopes,
        })
    }

    /// Whether the issuer sent the browser to `url` in answer to this sign-in.
    pub fn is_answered_by(&self, url: &Url) -> bool {
        parameter(url, "state") == parameter(&self.url, "state")
    }

    /// Waits for a browser on this machine to bring the answer.
    pub async fn answer_from_browser(&self) -> Result<Url, LoginError> {
        let visit = self.callback.visit(|url| self.is_answered_by(url));
        visit.await.map_err(explain)
    }

    /// Trades the code in the answer for tokens, and stores them. Returns whether they can be renewed.
    pub async fn finish(self, answer: &Url) -> Result<bool, LoginError> {
        let [code, state, issuer] = ["code", "state", "iss"].map(|it| parameter(answer, it));
        let Some(code) = code else {
            return Err(self.refusal(answer));
        };
        let state = state.unwrap_or_default();
        let reply =
            (self.manager).exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref());
        let tokens = Tokens::of(&json!(reply.await.map_err(explain)?)).map_err(other)?;
        let (credentials, can_be_renewed) = (&self.credentials, tokens.refresh.is_some());
        let revocation = field(&self.metadata, "revocation_endpoint").as_str();
        let login = Login {
            id: bx_core::random::text::<9>().map_err(explain)?,
            plugin: credentials.plugin.clone(),
            url: credentials.url.clone(),
            resource: parameter(&self.url, "resource").unwrap_or_default(),
            revocation_endpoint: (revocation.map(String::from))
                .filter(|it| has_same_origin(it, &self.metadata.token_endpoint)),
            issuer: self.metadata.issuer.unwrap_or_default(),
            token_endpoint: self.metadata.token_endpoint,
            client: self.client,
            scopes: self.scopes,
            tokens,
        };
        credentials.store.update(|logins| {
            logins.retain(|it| !credentials.owns(it));
            logins.push(login);
        })?;
        Ok(can_be_renewed)
    }

    /// RFC 9207 forbids showing the words of an answer that may be another issuer's.
    fn refusal(&self, answer: &Url) -> LoginError {
        let names_itself = field(
            &self.metadata,
            "authorization_response_iss_parameter_supported",
        );
        let issuer = parameter(answer, "iss");
        if (issuer.is_some() || *names_itself == true) && issuer != self.metadata.issuer {
            return other("the answer is not from the server's issuer");
        }
        let words = ["error", "error_description"].map(|it| parameter(answer, it));
        let words = Vec::from_iter(words.into_iter().flatten()).join(": ");
        other(format!("the issuer gave no code: {}", printable(&words)))
    }
}

async fn discover(
    server: &str,
    options: &SignInOptions,
) -> Result<(AuthorizationManager, AuthorizationMetadata), LoginError> {
    ensure_private(server, "its `url`")?;
    // rmcp builds its own HTTP client, which needs the TLS provider that this installs.
    drop(http_client_builder());
    let manager = match options.allows_private_network {
        true => AuthorizationManager::new_allowing_private_addresses(server).await,
        false => AuthorizationManager::new(server).await,
    };
    let mut manager = manager.map_err(explain)?;
    let found = manager.resolve_metadata().await.map_err(|error| {
        let hint = "If its issuer is on a private network, pass --private-network";
        other(format!("{}. {hint}", explain(error)))
    })?;
    if !found.source.is_discovered() {
        return Err(other(
            "it publishes no OAuth metadata, so it offers no sign-in",
        ));
    }
    let metadata = found.metadata;
    let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
    for endpoint in endpoints.into_iter().chain(&metadata.registration_endpoint) {
        ensure_private(endpoint, "an endpoint of its issuer")?;
    }
    let mut methods = metadata.code_challenge_methods_supported.iter().flatten();
    if !methods.any(|it| it == "S256") {
        return Err(other(
            "its issuer does not offer PKCE with S256, which MCP requires",
        ));
    }
    manager.set_metadata(metadata.clone());
    Ok((manager, metadata))
}

/// Fails if what is sent to `url` could be read on its way.
fn ensure_private(url: &str, what: &str) -> Result<(), LoginError> {
    match Url::parse(url) {
        Ok(url) if url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url) => Ok(()),
        _ => Err(other(format!(
            "{what} is not HTTPS, so tokens would not be safe"
        ))),
    }
}

fn has_same_origin(first: &str, second: &str) -> bool {
    let origin = |url| Url::parse(url).map(|it| it.origin());
    origin(first) == origin(second)
}

fn field<'a>(metadata: &'a AuthorizationMetadata, name: &str) -> &'a Value {
    metadata.additional_fields.get(name).unwrap_or(&Value::Null)
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    let pair = url.query_pairs().find(|(key, _)| key == name);
    pair.map(|(_, value)| value.into_owned())
}

fn other(cause: impl Into<String>) -> LoginError {
    LoginError::Other(cause.into())
}

/// An error with its innermost cause, which often alone says what happened.
fn explain(error: impl Error) -> LoginError {
    let root = std::iter::successors(error.source(), |it| (*it).source()).last();
    other(printable(&match root {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    }))
}
