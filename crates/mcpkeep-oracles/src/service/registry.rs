//! Whatever a registry lists is safe to show and to connect to, and is what the item said.

use mcpkeep::fuzzing::Listing;
use mcpkeep_core::is_loopback;
use url::Url;

use crate::oracle::{Fields, Oracle, assert_showable, tree_of};

pub const ITEMS: Oracle = Oracle {
    name: "registry-items",
    rules,
    samples: &[
        &[
            r#"{"server":{"name":"a.test/b","title":"T\u001b","description":"d","remotes":[
        {"type":"sse","url":"https://a.test/s"},{"type":"streamable-http","url":"http://localhost/"}]}}"#,
        ],
        &[
            r#"{"server":{"name":"a/b","remotes":[{"type":"streamable-http","url":"https://a.test"}]},
        "_meta":{"io.modelcontextprotocol.registry/official":{"status":"deleted","isLatest":true}}}"#,
        ],
    ],
};

fn rules(input: Fields<'_>) -> Option<()> {
    let item = tree_of(input.rest_as_text()?)?;
    let listing = Listing::read(&item, &"https://registry.test".parse().unwrap());
    let name = listing.name()?;
    assert_eq!(item["server"]["name"], name);
    assert_eq!(name.matches('/').count(), 1);
    assert_showable(name);
    let Listing::Usable(row) = &listing else {
        return None;
    };
    assert_showable(&row.title);
    assert_showable(&row.description);
    let url = Url::parse(&row.url).unwrap();
    assert!(url.scheme() == "https" && !is_loopback(&url));
    let remotes = item["server"]["remotes"].as_array().unwrap().iter();
    let mut urls = remotes.filter_map(|remote| remote["url"].as_str());
    let has_origin =
        |listed: &str| Url::parse(listed.trim()).is_ok_and(|it| it.origin() == url.origin());
    assert!(urls.any(|listed| has_origin(listed) || listed.contains('{')));
    assert!(!row.url.contains(['{', '}']));
    let facts = &item["_meta"]["io.modelcontextprotocol.registry/official"];
    assert_ne!(facts["status"], "deleted");
    Some(())
}
