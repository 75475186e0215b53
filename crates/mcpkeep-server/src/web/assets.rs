//! The page's files: all in `assets` and its folders, which are compiled into the binary.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::get;
use bytes::Bytes;
use include_dir::{Dir, include_dir};
use maud::html;

use crate::brand::Brand;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");
const LOGO: &str = "logo.svg";
pub(crate) const PUBLIC_LOGO_PATH: &str = "/oauth/logo";

pub(super) fn routes<S: Clone + Send + Sync + 'static>(brand: &Brand) -> Router<S> {
    let files = ASSETS.files().chain(ASSETS.dirs().flat_map(Dir::files));
    files.fold(Router::new(), |router, file| {
        let name = file.path().to_string_lossy();
        let mut path = format!("/assets/{name}");
        let (mut media_type, mut contents) = (media_type(&name), Bytes::from(file.contents()));
        match (&*name, &brand.logo) {
            ("index.html", _) => {
                let (page, name) = (String::from_utf8_lossy(&contents), html!((brand.name)));
                (path, contents) = ("/".to_owned(), page.replace("mcpkeep", &name.0).into());
            }
            (LOGO, Some(logo)) => (media_type, contents) = logo.clone(),
            _ => {}
        }
        router.route(&path, get(([(CONTENT_TYPE, media_type)], contents)))
    })
}

/// The operator's logo, which providers' pages may show.
pub(super) fn public_logo(brand: &Brand) -> Router {
    let Some((media_type, picture)) = brand.logo.clone() else {
        return Router::new();
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CACHE_CONTROL, "public, max-age=300"),
        // An SVG file may have scripts, which must not run in our origin.
        (CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Router::new().route(PUBLIC_LOGO_PATH, get((headers, picture)))
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
