//! The page's files: all in `assets` and its folders, which are compiled into the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use include_dir::{Dir, include_dir};

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = ASSETS.files().chain(ASSETS.dirs().flat_map(Dir::files));
    files.fold(Router::new(), |router, file| {
        let name = file.path().to_string_lossy();
        let path = match &*name {
            "index.html" => "/".to_owned(),
            _ => format!("/assets/{name}"),
        };
        router.route(
            &path,
            get(([(CONTENT_TYPE, media_type(&name))], file.contents())),
        )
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
