//! Finding the request that a reply belongs to, when the reply is not JSON.

use crate::transport::outline::Outline;

/// A reply that cannot be parsed.
#[derive(Debug, PartialEq)]
pub(super) struct Unreadable {
    pub id: Option<u64>,
}

impl Unreadable {
    /// `None` for text that was not meant as a reply, such as a line of a log.
    pub fn recognise(text: &[u8]) -> Option<Self> {
        let mut outline = Outline::default();
        // An outline that is cut short still has the members that came first.
        let _ = outline.feed(text, text.len());
        let outline = String::from_utf8_lossy(&outline.finish()).into_owned();
        let has = |member: &str| outline.contains(&format!("\"{member}\":"));
        let is_reply = outline.starts_with(r#"{"result":"#)
            || outline.starts_with('{') && has("jsonrpc") && (has("result") || has("error"));
        if !is_reply || has("method") {
            return None;
        }
        let id = id_in(&outline).map(|(id, _)| id).or_else(|| {
            // A stray quote hides what follows it from the outline. Many servers put the id last.
            let end = String::from_utf8_lossy(&text[text.len().saturating_sub(64)..]);
            let (id, rest) = id_in(&end)?;
            (rest.trim() == "}" && end.contains("\"jsonrpc\"")).then_some(id)
        });
        Some(Self { id })
    }
}

/// The number after the last `"id":`, and the text that follows it.
fn id_in(text: &str) -> Option<(u64, &str)> {
    let value = text
        .rsplit_once("\"id\":")?
        .1
        .trim_start_matches([' ', '"']);
    let (digits, rest) = value.split_at(value.find(|c: char| !c.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_told_from_other_output() {
        for (text, id) in [
            (
                r#"{"jsonrpc":"2.0","id":7,"result":{"id":8,"a":NaN}}"#,
                Some(7),
            ),
            (
                r#"{"jsonrpc": "2.0", "id": 7, "result": {"text": "cut"#,
                Some(7),
            ),
            (
                r#"{"result":{"text":"a"b"},"jsonrpc":"2.0","id":7}"#,
                Some(7),
            ),
            (r#"{"result":{"id":8,"text":"cut"#, None),
        ] {
            assert_eq!(
                Unreadable::recognise(text.as_bytes()),
                Some(Unreadable { id }),
                "{text}"
            );
        }
        for text in [
            r#"sending {"jsonrpc":"2.0","id":7,"result":{}}"#,
            r#"{"level":"warn","id":7,"error":NaN}"#,
            r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":NaN}}"#,
        ] {
            assert_eq!(Unreadable::recognise(text.as_bytes()), None, "{text}");
        }
    }
}
