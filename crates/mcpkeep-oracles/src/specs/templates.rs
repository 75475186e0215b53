//! URI templates, against a matcher that follows every way at once.

use mcpkeep_server::fuzzing::{matches, overlap};

use crate::oracle::{Fields, Oracle};

pub const TEMPLATES: Oracle = Oracle {
    name: "templates",
    rules,
    samples: &[
        &[
            "db://{table}/rows/{id}.json",
            "db://a/{+rest}",
            "db://a/rows/7.json",
        ],
        &["ab{x}ba{", "{?q}{r}é}", "abba{"],
    ],
};

fn rules(mut input: Fields<'_>) -> Option<()> {
    let (one, other, uri) = (input.text()?, input.text()?, input.text()?);
    let matched = [one, other].map(|each| matches(each, uri));
    assert_eq!(matched, [one, other].map(|each| can_match(each, uri)));
    assert_eq!(overlap(one, other), overlap(other, one));
    (matched == [true, true]).then(|| assert!(overlap(one, other)))
}

fn can_match(template: &str, uri: &str) -> bool {
    let (mut template, uri) = (template.as_bytes(), uri.as_bytes());
    // Each length of the URI that the template so far can stand for, in order.
    let mut ends = vec![0];
    while let (Some(&next), Some(&shortest)) = (template.first(), ends.first()) {
        let closing = template.iter().position(|byte| *byte == b'}');
        let closing = closing.filter(|_| next == b'{');
        ends = match closing {
            Some(_) => (shortest..=uri.len()).collect(),
            None => (ends.iter().filter(|&&end| uri.get(end) == Some(&next)))
                .map(|end| end + 1)
                .collect(),
        };
        template = &template[closing.unwrap_or(0) + 1..];
    }
    ends.contains(&uri.len())
}
