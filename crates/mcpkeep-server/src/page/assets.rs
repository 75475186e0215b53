//! The page's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embedded {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../assets/", $name))),)*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "callback.js",
    "detail/approval.js",
    "detail/arguments.js",
    "detail/drawer.js",
    "detail/timeline.js",
    "detail/tools.js",
    "detail/trial.js",
    "header.js",
    "index.html",
    "logo.svg",
    "main.js",
    "servers/actions.js",
    "servers/add.js",
    "servers/catalog.js",
    "servers/credentials.js",
    "servers/list.js",
    "servers/row.js",
    "servers/sign-ins.js",
    "servers/standing.js",
    "service/api.js",
    "service/board.js",
    "service/feed.js",
    "service/login.js",
    "service/popup.js",
    "styles/base.css",
    "styles/controls.css",
    "styles/detail.css",
    "styles/dialogs.css",
    "styles/labels.css",
    "styles/servers.css",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/form.js",
    "ui/icons.js",
    "ui/menu.js",
    "ui/tabs.js",
    "ui/toast.js",
    "use-it.js",
    "words.js",
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let path = match name {
            "index.html" => "/".to_owned(),
            _ => format!("/assets/{name}"),
        };
        router.route(&path, get(([(CONTENT_TYPE, media_type(name))], text)))
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
