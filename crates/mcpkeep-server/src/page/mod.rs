//! The Connect page: its files, its login, and the end of a sign-in. All its data comes from the
//! REST API.

mod assets;
mod callback;
mod cookie;
mod link;
mod login;
mod login_routes;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use mcpkeep::Manager;

pub(crate) use self::callback::draw;
pub(crate) use self::cookie::Cookie;
pub use self::link::page_link;
pub(crate) use self::link::{LINK_LIFE, Ticket};
pub(crate) use self::login::{Access, Login};
use crate::connect::{self, Connect};

pub(crate) const CALLBACK_PATH: &str = "/oauth/callback";

const HEADERS: [(&str, &str); 6] = [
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

/// What the page's handlers are given.
pub(crate) struct Page {
    pub manager: Manager,
    pub base_url: String,
    pub cookie: Cookie,
    /// Set with a public URL.
    pub connect: Option<Connect>,
}

impl Page {
    /// `base_url` is where browsers reach us. If it has a path, the proxy in front strips that.
    pub fn new(manager: Manager, base_url: String, connect: Option<Connect>) -> Self {
        let base_url = base_url.trim_end_matches('/').to_owned();
        Self {
            manager,
            cookie: Cookie::at(&base_url),
            base_url,
            connect,
        }
    }
}

pub(crate) fn router(page: Arc<Page>) -> Router {
    let callback = match page.connect {
        Some(_) => get(connect::finish),
        None => get(callback::finish),
    };
    // A link checker's HEAD must not spend the code.
    let callback = callback.head(StatusCode::METHOD_NOT_ALLOWED);
    assets::routes()
        .merge(connect::routes())
        .route(
            "/page/login",
            get(login_routes::describe).post(login_routes::log_in),
        )
        .route("/page/logout", post(login_routes::log_out))
        .route(CALLBACK_PATH, callback)
        .layer(axum::extract::DefaultBodyLimit::max(1024))
        .layer(axum::middleware::map_response(harden))
        .with_state(page)
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
