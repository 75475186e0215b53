//! The authorization endpoint: it checks a host's request, has the browser log in, and asks the person.
//!
//! Anyone can register a redirect URI, so no browser is sent to one until its person has chosen that.
//! Even an error is shown here, with a link back.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use maud::html;
use serde::Deserialize;
use url::Url;

use super::client::{Client, document_url};
use super::consent::{self, Callback};
use super::error::OAuthError;
use super::{Issuer, audience_at};
use crate::access::grants::{Audience, Consent};
use crate::access::peers::Peer;
use crate::web::Page;
use crate::web::card::Card;
use crate::web::connect::host_request::HostRequest;
use crate::web::connect::platform;

/// SHA-256 in base64url.
const CHALLENGE_CHARS: usize = 43;

#[derive(Deserialize)]
struct Parameters {
    client_id: String,
    redirect_uri: Option<String>,
    response_type: Option<String>,
    state: Option<String>,
    code_challenge: Option<String>,
    code_challenge_method: Option<String>,
    resource: Option<String>,
}

/// An error, and the way back to the host if its redirect URI is good.
struct Failure(OAuthError, Option<Box<Callback>>);

impl<E: Into<OAuthError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into(), None)
    }
}

pub(super) async fn ask(
    State(issuer): State<Arc<Issuer>>,
    Extension(peer): Extension<Arc<Peer>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let asking = try_ask(&issuer, &peer, query.unwrap_or_default(), &headers).await;
    asking.unwrap_or_else(|failure| failure.show(&issuer.page))
}

async fn try_ask(
    issuer: &Issuer,
    peer: &Arc<Peer>,
    query: String,
    headers: &HeaderMap,
) -> Result<Response, Failure> {
    let (page, request) = (&issuer.page, HostRequest::from_query(query.as_bytes()));
    let request = request.ok_or_else(|| OAuthError::invalid_request("the request is too long"))?;
    let asked = Parameters::of(&request)?;
    // A document is fetched only for a person who is logged in. All else is checked before that.
    let document = document_url(&asked.client_id);
    if document.is_none() {
        asked.check(issuer, &Client::registered(&asked.client_id)?)?;
    }
    let login = page.login_by_cookie(headers).await?;
    let Some(login) = login.filter(|login| login.may_start(&request.id(), page.manager.now()))
    else {
        let leaving = platform::redirect(page, headers, Some(&request.sign_in()), None);
        let leaving = leaving.filter(|_| !request.has_returned);
        return Ok(leaving.unwrap_or_else(|| log_in_first(page, &request)));
    };
    let tenant = page.manager.tenant(&login.tenant)?;
    let admitted = issuer.limiter.admit(&tenant, peer).await;
    let metered = admitted.and_then(|meter| meter.begin_calls(1).map(|()| meter));
    let _meter = metered.map_err(|error| OAuthError::new("access_denied", error.message()))?;
    let client = match &document {
        Some(url) => Client::fetch(&page.manager, url).await?,
        None => Client::registered(&asked.client_id)?,
    };
    let (callback, audience) = asked.check(issuer, &client)?;
    let consent = Consent {
        login: login.key.id.clone(),
        tenant: login.tenant,
        audience,
        client_id: asked.client_id,
        client_name: client.name,
        redirect_uri: asked
            .redirect_uri
            .unwrap_or_else(|| client.redirect_uris.concat()),
        code_challenge: asked.code_challenge.unwrap_or_default(),
    };
    Ok(consent::ask(
        page,
        consent,
        callback,
        document.as_ref().and_then(Url::host_str),
    ))
}

impl Parameters {
    fn of(request: &HostRequest) -> Result<Self, OAuthError> {
        let uri = format!("/?{}", request.query)
            .parse::<Uri>()
            .unwrap_or_default();
        let why = "the request has no `client_id`, or has a parameter twice";
        let parsed = Query::try_from_uri(&uri).map(|Query(parameters)| parameters);
        parsed.map_err(|_| OAuthError::invalid_request(why))
    }

    fn check(&self, issuer: &Issuer, client: &Client) -> Result<(Callback, Audience), Failure> {
        let only_one = Some(&client.redirect_uris).filter(|all| all.len() == 1);
        let named = self
            .redirect_uri
            .as_ref()
            .or(only_one.and_then(|all| all.first()));
        let url = named.and_then(|uri| client.redirect(uri)).ok_or_else(|| {
            OAuthError::invalid_request("the `redirect_uri` is not one that this host registered")
        })?;
        let state = self.state.clone();
        let callback = Callback { url, state };
        let has_pkce = self.code_challenge_method.as_deref() == Some("S256")
            && (self.code_challenge.as_ref()).is_some_and(|it| it.len() == CHALLENGE_CHARS);
        let audience = self.resource.as_ref();
        let error = match audience.map_or(audience_at(""), |it| issuer.audience_of(it)) {
            _ if self.response_type.as_deref() != Some("code") => OAuthError::new(
                "unsupported_response_type",
                "the `response_type` must be `code`",
            ),
            _ if !has_pkce => OAuthError::invalid_request("the request needs PKCE with `S256`"),
            None => OAuthError::other_resource(),
            Some(audience) => return Ok((callback, audience)),
        };
        Err(Failure(error, Some(callback.into())))
    }
}

impl Failure {
    fn show(self, page: &Page) -> Response {
        let Self(error, callback) = self;
        let card = Card {
            status: match error.status() {
                StatusCode::UNAUTHORIZED => StatusCode::BAD_REQUEST,
                status => status,
            },
            title: "This host cannot be connected",
            script: None,
            body: html! {
                p { "Reason: " (error.error_description) "." }
                p { "Nothing has been shared. Start again from the host, or tell whoever makes it." }
                @if let Some(callback) = callback {
                    a href=(callback.with_error(page, &error)) { "Go back to " (callback.host()) }
                }
            },
        };
        card.show(&page.brand)
    }
}

fn log_in_first(page: &Page, request: &HostRequest) -> Response {
    let card = Card {
        status: StatusCode::FORBIDDEN,
        title: "Log in first",
        script: None,
        body: html! {
            p { "A host asks to use your servers, and this browser is not logged in to " (page.brand.name) "." }
            @match &page.connect {
                None => p { "Run " code { "mcpkeep open" } " in a terminal, and then come back here." },
                Some(connect) if connect.has_login_url() => p { "Allow cookies for this site, and try again." },
                Some(_) => p { "Open a link from whoever runs this service, and then come back here." },
            }
            a href={ "authorize?" (request.query) } { "Continue" }
        },
    };
    card.show(&page.brand)
}
