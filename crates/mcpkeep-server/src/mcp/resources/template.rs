//! Which URIs a template can stand for. An expression is taken to match any text, since servers
//! differ in how strictly they read RFC 6570.

/// The text around the expressions: one more part than there are expressions.
fn literals(template: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = template;
    while let Some((before, inside)) = rest.split_once('{')
        && let Some((_, after)) = inside.split_once('}')
    {
        parts.push(before);
        rest = after;
    }
    parts.push(rest);
    parts
}

pub fn matches(template: &str, uri: &str) -> bool {
    let [first, between @ .., last] = &literals(template)[..] else {
        return template == uri;
    };
    let inside = uri
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    inside
        .and_then(|inside| {
            let mut parts = between.iter();
            parts.try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

/// Whether one URI can match both.
pub fn overlap(one: &str, other: &str) -> bool {
    match (&literals(one)[..], &literals(other)[..]) {
        ([start, .., end], [other_start, .., other_end]) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
        _ => matches(one, other) || matches(other, one),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_uri_needs_every_literal_in_order() {
        assert!(matches("db://{table}/rows/{id}.json", "db://a/rows/7.json"));
        assert!(matches("search://all{?q}", "search://all"));
        assert!(!matches("db://{table}/rows/{id}", "db://a/columns/7"));
        assert!(!matches("ab{x}ba", "aba"));
        assert!(!matches("note://{open", "note://7"));
    }

    #[test]
    fn templates_that_differ_at_either_end_do_not_overlap() {
        assert!(!overlap("a://{x}", "b://{x}"));
        assert!(!overlap("a://{x}.md", "a://{x}.txt"));
        assert!(overlap("file:///{path}", "file:///docs/{name}.md"));
    }

    proptest! {
        #[test]
        fn templates_that_match_one_uri_overlap(
            one in r"([ab]|\{x\}){0,4}",
            other in r"([ab]|\{x\}){0,4}",
            filler in "[ab]{0,3}",
        ) {
            let uri = one.replace("{x}", &filler);
            prop_assert!(matches(&one, &uri));
            prop_assert!(!matches(&other, &uri) || overlap(&one, &other));
        }
    }
}
