//! The Connect page: its files, its login, and sign-ins in a browser. Its data comes from the REST
//! API.
//!
//! [`Page`] is the state of every handler. A browser exchanges a [`Ticket`] for a [`Login`], and
//! [`connect`] binds each sign-in to a browser that is logged in.

mod assets;
mod callback;
pub(crate) mod card;
pub(crate) mod connect;
#[allow(missing_docs, reason = "public only for fuzz tests")]
pub(crate) mod cookie;
mod link;
mod login;
mod login_routes;
mod page;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};

pub(crate) use self::cookie::Cookie;
pub use self::link::page_link;
pub(crate) use self::link::{LINK_TTL, Ticket};
pub(crate) use self::login::{Access, Login};
pub(crate) use self::page::Page;

pub(crate) const CALLBACK_PATH: &str = "/oauth/callback";

pub(crate) const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    // The callback's URL holds a code.
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub(crate) fn router(page: Arc<Page>) -> Router {
    // A link checker's HEAD must not spend the code.
    let callback = get(callback::finish).head(StatusCode::METHOD_NOT_ALLOWED);
    let logo = assets::public_logo(&page.brand);
    assets::routes(&page.brand)
        .merge(connect::routes())
        .route(
            "/page/login",
            get(login_routes::describe).post(login_routes::log_in),
        )
        .route("/page/logout", post(login_routes::log_out))
        .route(CALLBACK_PATH, callback)
        .layer(axum::extract::DefaultBodyLimit::max(1024))
        .layer(map_response(async |response: Response| (HEADERS, response)))
        .with_state(page)
        .merge(logo)
}
