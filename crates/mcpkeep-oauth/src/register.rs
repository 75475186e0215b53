//! Dynamic client registration (RFC 7591).

use mcpkeep_core::hint::{Action, Hint};
use mcpkeep_core::{
    Class, Code, Error, OAuthSettings, Result, Secret, Timestamp, TokenAuthMethod, hint,
    is_loopback, text,
};
use serde_json::{Value, json};
use url::Url;

use crate::client::{SECRET_METHODS, method_named};
use crate::context::{Reply, post};
use crate::discovery::nothing_found;
use crate::document::{Document, describe};
use crate::hints::{CLIENT_ID, CLIENT_METADATA_URL, REDIRECT_URI};
use crate::{Client, ClientOrigin, Context, Discovered, scopes, select_scopes};

/// In order of preference. A secret that is stored beside the tokens adds no protection.
const WANTED_METHODS: &[TokenAuthMethod] = &[
    TokenAuthMethod::None,
    TokenAuthMethod::ClientSecretPost,
    TokenAuthMethod::ClientSecretBasic,
];
const REGISTRATION_ERRORS: [&str; 2] = ["invalid_client_metadata", "invalid_redirect_uri"];

/// What a provider's consent page shows of a client.
#[derive(Debug, Clone, Copy)]
pub struct Identity<'a> {
    /// Its name.
    pub name: &'a str,
    /// Where its logo is.
    pub logo_url: Option<&'a str>,
}

impl<'a> From<&'a str> for Identity<'a> {
    fn from(name: &'a str) -> Self {
        let logo_url = None;
        Self { name, logo_url }
    }
}

/// Registers a new client for one redirect URI, and for a sign-in that asks for `needed` scopes.
///
/// It fails with `ClientRequired` if the provider has no endpoint for that, `RegistrationRefused`
/// if it says no, and `OAuthUnavailable` if the endpoint was a guess and turns out not to be one.
pub async fn register(
    cx: &Context,
    discovered: &Discovered,
    settings: &OAuthSettings,
    redirect_uri: &str,
    identity: Identity<'_>,
    needed: &[String],
) -> Result<Client> {
    let with_scopes = async |scopes: &[String]| {
        let mut application = application(discovered, settings, redirect_uri, identity.name);
        if let Some(url) = identity.logo_url {
            application["logo_uri"] = url.into();
        }
        if !scopes.is_empty() {
            application["scope"] = scopes.join(" ").into();
        }
        submit(cx, discovered, settings, redirect_uri, &application).await
    };
    let foreseen = foreseeable_scopes(discovered, settings, needed);
    // One OpenID provider gives a client only its default scopes unless it is sent some. Another
    // takes its defaults away if it is. So they are sent only once the reply shows the need.
    let first = if discovered.metadata.is_openid {
        &[][..]
    } else {
        &foreseen
    };
    let mut client = with_scopes(first).await?;
    let mut obtainable = foreseen.clone();
    obtainable.retain(|scope| needed.contains(scope));
    if first.is_empty() && client.lacks_any(&obtainable) {
        let defaults = client.scopes.iter().flatten();
        match with_scopes(&scopes::split(foreseen.iter().chain(defaults))).await {
            Ok(wider) => client = wider,
            Err(error) if error.class() == Class::Transient => return Err(error),
            // A reply need not list all that a client may ask for, so the first may still work.
            Err(_) => {}
        }
    }
    client.scopes = (client.scopes).map(|own| scopes::split(own.iter().chain(needed)));
    Ok(client)
}

async fn submit(
    cx: &Context,
    discovered: &Discovered,
    settings: &OAuthSettings,
    redirect_uri: &str,
    application: &Value,
) -> Result<Client> {
    let by_hand = by_hand(discovered, redirect_uri);
    let Some(endpoint) = &discovered.metadata.registration_endpoint else {
        let message = "the provider does not register clients, so a client id or a token is needed";
        return Err(Error::new(Code::ClientRequired, message).with_hint(by_hand));
    };
    let body = application.to_string();
    let request = post(endpoint, &discovered.provider, "application/json", body);
    let reply = match cx.ask(request).await.map_err(Error::from) {
        Err(error) if error.code() == Code::MessageTooLarge => {
            return Err(error
                .with_code(Code::RegistrationRefused)
                .with_hint(by_hand));
        }
        reply => reply?,
    };
    let document = Document::from_json(&reply.body).unwrap_or_default();
    match document.text("client_id") {
        Some(id) if reply.status.is_success() => {
            Ok(registered(id, &document, discovered, settings))
        }
        _ => Err(refusal(endpoint, &reply, &document, discovered, by_hand)),
    }
}

fn application(
    discovered: &Discovered,
    settings: &OAuthSettings,
    redirect_uri: &str,
    client_name: &str,
) -> Value {
    let on_the_web =
        Url::parse(redirect_uri).is_ok_and(|url| url.scheme() == "https" && !is_loopback(&url));
    let method = settings
        .token_auth_method
        .or(discovered.metadata.first_auth_method(WANTED_METHODS));
    json!({
        "client_name": client_name,
        "application_type": if on_the_web { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method.unwrap_or(TokenAuthMethod::None),
    })
}

/// Some issuers give a client only the scopes that it registered, and refuse to register any that
/// they do not list.
fn foreseeable_scopes(
    discovered: &Discovered,
    settings: &OAuthSettings,
    needed: &[String],
) -> Vec<String> {
    let metadata = &discovered.metadata;
    let challenged = discovered.challenge_scopes.iter();
    let foreseeable = scopes::split(challenged.chain(&discovered.resource_scopes).chain(needed));
    let mut scopes = select_scopes(discovered, settings, None, &foreseeable);
    scopes.retain(|scope| metadata.scopes.is_none() || metadata.lists_scope(scope));
    scopes
}

/// The client that the reply describes. A configured auth method overrides the reply's.
fn registered(
    id: &str,
    reply: &Document,
    discovered: &Discovered,
    settings: &OAuthSettings,
) -> Client {
    let granted = reply.text("scope").map(|scope| vec![scope.to_owned()]);
    let public = Client {
        scopes: granted.or_else(|| reply.list("scope")).map(scopes::split),
        ..Client::public(id, ClientOrigin::Registered)
    };
    let Some(secret) = reply.text("client_secret") else {
        return public;
    };
    let told = reply
        .text("token_endpoint_auth_method")
        .and_then(method_named)
        .filter(|&method| method != TokenAuthMethod::PrivateKeyJwt);
    let method = settings
        .token_auth_method
        .or(told)
        .or(discovered.metadata.first_auth_method(SECRET_METHODS));
    Client {
        secret: Some(Secret::from(secret)),
        method: method.unwrap_or(TokenAuthMethod::None),
        secret_expires_at: reply
            .positive("client_secret_expires_at")
            .and_then(|second| Timestamp::from_second(second as i64).ok()),
        ..public
    }
}

fn refusal(
    endpoint: &Url,
    reply: &Reply,
    document: &Document,
    discovered: &Discovered,
    mut hint: Hint,
) -> Error {
    let (endpoint, status) = (text::display_url(endpoint), reply.status);
    let error = document.text("error");
    if let Some(summary) = &discovered.metadata.guessed_after
        && !error.is_some_and(|error| REGISTRATION_ERRORS.contains(&error))
    {
        return nothing_found(&format!("{summary}, {endpoint} (HTTP {status})"));
    }
    let reason = match error {
        Some(error) => describe(error, document.text("error_description"), &[]),
        // The body of a success is not shown: it may hold a secret.
        None if status.is_success() => "the reply has no client id".to_owned(),
        None => text::excerpt(&String::from_utf8_lossy(&reply.body), 300),
    };
    let message = format!("{endpoint} refused to register us with HTTP {status}: {reason}");
    if error.is_some_and(|error| REGISTRATION_ERRORS.contains(&error)) {
        let another = "try another redirect URI, such as one on `localhost`, with ";
        hint = hint![another, REDIRECT_URI].or(hint);
    }
    let message = message.trim_end_matches([':', ' ']);
    Error::new(Code::RegistrationRefused, message).with_hint(hint)
}

/// What a person can do when dynamic registration is not possible.
fn by_hand(discovered: &Discovered, redirect_uri: &str) -> Hint {
    let register = format!("register a client with the redirect URI {redirect_uri}");
    let mut hint = hint![register, " and name it with ", CLIENT_ID];
    if discovered.metadata.takes_metadata_documents {
        let publish = "publish a client document and name it with ";
        hint = hint.or(hint![publish, CLIENT_METADATA_URL]);
    }
    hint.or(Action::GiveToken)
}
