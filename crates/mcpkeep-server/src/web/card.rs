//! A page with one thing to say, at a path with two segments.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::brand::Brand;

pub(crate) struct Card<'a> {
    pub status: StatusCode,
    pub title: &'a str,
    /// The name of a script in `assets`, and the `data-outcome` that it may read.
    pub script: Option<(&'a str, Option<&'a str>)>,
    pub body: Markup,
}

impl Card<'_> {
    pub fn show(self, brand: &Brand) -> Response {
        let (script, outcome) = self.script.unzip();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · " (brand.name) }
                    link rel="icon" href="../assets/logo.svg";
                    @for sheet in ["base", "controls", "consent"] {
                        link rel="stylesheet" href={ "../assets/styles/" (sheet) ".css" };
                    }
                    @if let Some(script) = script {
                        script type="module" src={ "../assets/" (script) } {}
                    }
                }
                body {
                    main.lone data-outcome=[outcome.flatten()] {
                        div.brand { img src="../assets/logo.svg" alt="" height="32"; span { (brand.name) } }
                        h1 { (self.title) }
                        (self.body)
                    }
                }
            }
        };
        (self.status, Html(page.into_string())).into_response()
    }
}
