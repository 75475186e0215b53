//! Asking a person whether a host may use an agent, and taking their answer.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use maud::html;
use mcpkeep::text::visible;
use mcpkeep::{DEFAULT_NAME, Timestamp};
use mcpkeep_core::{after, is_loopback};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Position, Url};

use super::Issuer;
use super::error::OAuthError;
use crate::access::grants::Consent;
use crate::access::sealed;
use crate::problem::Problem;
use crate::web::Page;
use crate::web::card::Card;

const PURPOSE: &str = "consent";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

/// Where the host waits for the answer.
#[derive(Serialize, Deserialize)]
pub(super) struct Callback {
    pub url: Url,
    pub state: Option<String>,
}

impl Callback {
    pub fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    fn with(&self, page: &Page, answer: &[(&str, &str)]) -> String {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .extend_pairs(answer)
            .extend_pairs(self.state.as_ref().map(|state| ("state", state)))
            .append_pair("iss", &page.base_url);
        url.into()
    }

    pub fn with_error(&self, page: &Page, error: &OAuthError) -> String {
        let description = ("error_description", &*error.error_description);
        self.with(page, &[("error", error.error), description])
    }
}

/// The page holds this, sealed, so that an answer is to exactly what it showed.
#[derive(Serialize, Deserialize)]
struct Question {
    consent: Consent,
    callback: Callback,
    expires_at: Timestamp,
}

/// `publisher` is the site that the client's metadata document came from, if it has one.
pub(super) fn ask(
    page: &Page,
    consent: Consent,
    callback: Callback,
    publisher: Option<&str>,
) -> Response {
    let expires_at = after(page.manager.now(), ANSWER_TIMEOUT);
    let question = Question {
        consent,
        callback,
        expires_at,
    };
    let sealed = sealed::seal(
        &page.manager,
        PURPOSE,
        &mcpkeep::Json::of(&question).into_bytes(),
    );
    let Question {
        consent, callback, ..
    } = &question;
    let card = Card {
        status: StatusCode::OK,
        title: "Allow this host to use your tools?",
        script: Some(("consent.js", None)),
        body: html! {
            dl.consent {
                dt { "Host" }
                dd {
                    bdi { (consent.client_name) }
                    @match publisher {
                        Some(site) => span.hint { "As " (site) " describes it" },
                        None => span.hint { "It chose this name, and nobody has checked it" },
                    }
                }
                dt { "Returns to" }
                dd {
                    (callback.host())
                    @if is_loopback(&callback.url) {
                        span.hint { "A program on this computer. Any program there could use that name." }
                    }
                }
                dt { "Agent" }
                dd { (visible(&consent.audience.agent)) }
                dt { "Servers" }
                dd { (consent.audience.server.as_deref().map_or("All of that agent's".into(), visible)) }
                @if consent.tenant != DEFAULT_NAME {
                    dt { "Account" }
                    dd { (visible(&consent.tenant)) }
                }
            }
            p { "It will call tools with your sign-ins, until you revoke it. Allow it only if you have just asked this host to connect." }
            p.error role="alert" {}
            div.answers data-question=(sealed) {
                button.button type="button" value="deny" { "Deny" }
                button.button.primary type="button" value="allow" disabled { "Allow" }
            }
        },
    };
    card.show(&page.brand)
}

#[derive(Deserialize)]
pub(super) struct Answer {
    question: String,
    allow: bool,
}

/// Gives the URL that the browser is to go to.
pub(super) async fn answer(
    State(issuer): State<Arc<Issuer>>,
    headers: HeaderMap,
    body: Result<Json<Answer>, JsonRejection>,
) -> Result<Json<Value>, Problem> {
    let page = &issuer.page;
    let Json(answer) =
        body.map_err(|_| Problem::invalid("this is no answer", "reload the page"))?;
    let stale = || Problem::forbidden("this page is out of date", "reload it");
    let question = sealed::unseal(&page.manager, PURPOSE, &answer.question)
        .and_then(|plain| serde_json::from_slice::<Question>(&plain).ok())
        .filter(|question| page.manager.now() < question.expires_at);
    let Question {
        consent, callback, ..
    } = question.ok_or_else(stale)?;
    let login = page.login_by_cookie(&headers).await?;
    let login = login
        .filter(|it| it.key.id == consent.login)
        .ok_or_else(stale)?;
    // Other programs on this machine receive the cookie too, but not the page's token.
    if login.is_console() && page.console_key(&headers).await?.is_none() {
        return Err(Problem::forbidden(
            "this browser's login is incomplete",
            "log in again",
        ));
    }
    let url = match answer.allow {
        true => {
            let code = issuer.grants.create(&consent).await?.ok_or_else(stale)?;
            callback.with(page, &[("code", &code)])
        }
        false => callback.with_error(
            page,
            &OAuthError::new("access_denied", "the person said no"),
        ),
    };
    Ok(Json(json!({"url": url})))
}
