//! Keys, tokens and sealed ids, and the text that must not give them away.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use mcpkeep::fuzzing::bare_token;
use mcpkeep::text::{excerpt, printable};
use mcpkeep::{MasterKey, ServerSpec};
use mcpkeep_core::text::{self, redact};
use mcpkeep_server::fuzzing::{seal, unseal};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::oracle::{CANARY, Fields, Oracle, Target, assert_showable};
use crate::world::MANAGER;

/// What reads a secret, or hides one.
pub const SECRETS: Target = Target(&[
    Oracle {
        name: "master-keys",
        rules: master_keys,
        samples: &[
            &[
                "5",
                "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF\n",
            ],
            &["43", "\u{feff}+/+/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="],
        ],
    },
    Oracle {
        name: "pasted-tokens",
        rules: pasted_tokens,
        samples: &[&["abc.DEF-1_2=="], &["\"Authorization: bearer 'a:b'\"\n"]],
    },
    Oracle {
        name: "sealed-ids",
        rules: sealed_ids,
        samples: &[
            &["session", "state", "0", "A", "{\"tenant\":\"a\"}"],
            &["a", "", "56", "=", ""],
        ],
    },
    Oracle {
        name: "shown-text",
        rules: shown_text,
        samples: &[
            &[
                "9",
                " a\r\n\tb \u{1b}[2J\u{202e} abcdefgh é",
                "abcdef",
                "abcdefgh",
                "a",
            ],
            &[
                "80",
                "key=abcdefghijkl, aaaaaaaa",
                "abcdefgh",
                "efghijkl",
                "aaaaaa",
            ],
        ],
    },
    Oracle {
        name: "urls",
        rules: urls,
        samples: &[
            &["https://", "example.test:8443/mcp?team=a&b"],
            &["http://", "${HOST}/é/${PATH:-mcp}"],
            &["", "[::1]:99999/a b"],
        ],
    },
]);

fn master_keys(mut input: Fields<'_>) -> Option<()> {
    let (wrap_at, anything) = (input.number_below(44), input.rest_as_text()?);
    let read = |text: &str| Some(MasterKey::parse(text).ok()?.to_secret().expose().to_owned());
    let hex = mcpkeep_core::digest([anything]);
    for spelling in spellings(&hex) {
        let (start, end) = spelling.split_at(wrap_at);
        assert_eq!(read(&format!("{start}\r\n{end}\n")).as_ref(), Some(&hex));
        assert_eq!(read(&spelling[1..].replace('=', "")), None);
    }

    if let Some(key) = read(anything) {
        let bare = anything.replace(|c: char| c.is_whitespace() || "\u{feff}=".contains(c), "");
        assert!(bare.to_lowercase() == key || spellings(&key).contains(&bare));
    }
    Some(())
}

fn spellings(hex: &str) -> [String; 4] {
    let byte = |at: usize| u8::from_str_radix(&hex[2 * at..2 * at + 2], 16).unwrap();
    let key: Vec<_> = (0..32).map(byte).collect();
    [
        hex.to_uppercase(),
        BASE64_STANDARD.encode(&key),
        BASE64_STANDARD_NO_PAD.encode(&key),
        BASE64_URL_SAFE_NO_PAD.encode(&key),
    ]
}

fn pasted_tokens(input: Fields<'_>) -> Option<()> {
    let read = |pasted: &str| Some(bare_token(&pasted.into()).ok()?.expose().to_owned());
    let anything = input.rest_as_text()?;
    let token = read(anything)?;
    assert!(anything.contains(&token) && token.bytes().all(|byte| byte.is_ascii_graphic()));

    // RFC 6750's `b64token`.
    let is_standard = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
    if token.chars().all(is_standard) && !token.eq_ignore_ascii_case("bearer") {
        for pasted in [
            format!("\u{feff}{token}\r\n"),
            format!("Bearer  '{token}'"),
            format!("\"authorization: BEARER {token}\""),
        ] {
            assert_eq!(read(&pasted).as_ref(), Some(&token));
        }
    }
    Some(())
}

fn sealed_ids(mut input: Fields<'_>) -> Option<()> {
    let (purpose, other) = (input.text()?, input.text()?);
    let (at, inserted, plain) = (input.number_below(256), input.text()?, input.rest());
    let sealed = seal(&MANAGER, purpose, plain);
    assert!(
        sealed
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    );
    assert_eq!(unseal(&MANAGER, purpose, &sealed).as_deref(), Some(plain));
    assert_eq!(unseal(&MANAGER, other, &sealed).is_some(), other == purpose);

    let (start, end) = sealed.split_at(at.min(sealed.len()));
    let overwritten = end.get(inserted.len()..).unwrap_or_default();
    for altered in [
        format!("{start}{inserted}{end}"),
        format!("{start}{inserted}{overwritten}"),
        start.to_owned(),
        inserted.to_owned(),
    ] {
        assert_eq!(
            unseal(&MANAGER, purpose, &altered).is_some(),
            altered == sealed
        );
    }
    Some(())
}

fn shown_text(mut input: Fields<'_>) -> Option<()> {
    let (most, text) = (1 + input.number_below(100), input.text()?);
    let (line, whole) = (excerpt(text, most), excerpt(text, usize::MAX));
    assert_showable(&whole);
    assert_eq!(
        whole.split(' ').count(),
        text.split_whitespace().count().max(1)
    );
    assert_eq!(line.chars().count(), whole.chars().count().min(most));
    assert!(line == whole || whole.starts_with(line.strip_suffix('…').unwrap()));
    assert_showable(&printable(text).replace(['\n', '\t'], ""));

    // Exactly the bytes that are in no secret stay. An escape may spell more of one.
    let secrets = input
        .rest_as_texts()
        .filter(|_| !text.contains(['[', ']']))?;
    let mut kept: Vec<_> = text.bytes().map(Some).collect();
    for secret in secrets.iter().filter(|secret| secret.len() >= 6) {
        for spelling in text::spellings(secret)
            .iter()
            .map(String::as_str)
            .chain([*secret])
        {
            for (at, _) in text.match_indices(spelling) {
                kept[at..at + spelling.len()].fill(None);
            }
        }
        let escaped = percent_encode(secret.as_bytes(), NON_ALPHANUMERIC).to_string();
        assert_eq!(redact(&escaped, [*secret]).replace("[redacted]", ""), "");
    }
    let kept = String::from_utf8(kept.into_iter().flatten().collect()).unwrap();
    let shown = redact(text, secrets).replace("[redacted]", "");
    let mut rest = kept.chars();
    assert!(shown.chars().all(|c| rest.any(|other| other == c)));
    assert!(shown == kept || text.contains(['%', '\\', '&']));
    Some(())
}

fn urls(mut input: Fields<'_>) -> Option<()> {
    let (scheme, rest) = (input.text()?, input.rest_as_text()?);
    let url = format!("{scheme}{rest}");
    if url.contains("CANARY") {
        return None;
    }
    for with_secret in [
        format!("{url}?key={CANARY}"),
        format!("{url}#{CANARY}"),
        format!("https://a.test/s/{CANARY}/{rest}"),
        format!("https://me:{CANARY}@{rest}"),
    ] {
        let spec = ServerSpec::remote(with_secret);
        let refusal = spec
            .validate()
            .err()
            .map(|error| error.message().to_owned());
        // Only a spec that is valid is ever stored and shown.
        let shown = refusal.or(spec.display_url()).unwrap();
        assert_showable(&shown);
        assert!(!shown.contains(CANARY), "{shown}");
    }

    let parsed = mcpkeep_core::parse_http_url(&url).ok()?;
    assert!(matches!(parsed.scheme(), "http" | "https") && !parsed.authority().contains('@'));
    assert_eq!(
        mcpkeep_core::parse_http_url(parsed.as_str()).unwrap(),
        parsed
    );
    Some(())
}
