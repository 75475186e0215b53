//! The codes and tokens that hosts get: `{prefix}{id}_{number}_{signature}`.
//!
//! The id names a grant, whose secret makes the signature. So no token is stored: an access token is
//! checked with no read, and a spent refresh token is still recognised however old it is.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use mcpkeep::Secret;
use sha2::{Digest, Sha256};

pub(super) const ID_CHARS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Code,
    /// Its number is its expiry, in Unix milliseconds, so that each refresh gives another token.
    Access,
    /// Its number is its generation.
    Refresh,
}

impl Kind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Code => "mkac_",
            Self::Access => "mkat_",
            Self::Refresh => "mkrt_",
        }
    }
}

/// A token as it was presented. Nothing in it counts until [`Signer::verifies`] it.
pub struct Token<'a> {
    pub kind: Kind,
    pub id: &'a str,
    pub number: u64,
    signed: &'a str,
    signature: [u8; 32],
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut kinds = [Kind::Access, Kind::Refresh, Kind::Code].into_iter();
        let (kind, rest) = kinds.find_map(|it| Some((it, text.strip_prefix(it.prefix())?)))?;
        let (id, rest) = rest.split_once('_').filter(|(id, _)| is_id(id))?;
        let (number, encoded) = rest.split_once('_')?;
        let mut signature = [0; 32];
        let length = BASE64_URL_SAFE_NO_PAD.decode_slice(encoded, &mut signature);
        (length == Ok(signature.len())).then_some(Self {
            kind,
            id,
            number: number.parse().ok()?,
            signed: text.strip_suffix(encoded)?,
            signature,
        })
    }
}

#[derive(Clone, derive_more::Debug)]
#[debug("Signer")]
pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub fn new(secret: &Secret) -> Self {
        let mut key = [0; 64];
        key[..32].copy_from_slice(&Sha256::digest(secret.expose()));
        Self(Hmac::new(&key.into()))
    }

    pub fn sign(&self, kind: Kind, id: &str, number: u64) -> String {
        let signed = format!("{}{id}_{number}_", kind.prefix());
        let signature = self.0.clone().chain_update(&signed).finalize();
        signed + &BASE64_URL_SAFE_NO_PAD.encode(signature.into_bytes())
    }

    pub fn verifies(&self, token: &Token) -> bool {
        let expected = self.0.clone().chain_update(token.signed);
        expected.verify_slice(&token.signature).is_ok()
    }
}

pub(crate) fn is_id(text: &str) -> bool {
    text.len() == ID_CHARS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn a_token_is_good_only_as_it_was_signed() {
    let signer = Signer::new(&"one".into());
    let is_good = |text: &str| Token::parse(text).is_some_and(|token| signer.verifies(&token));
    let token = signer.sign(Kind::Refresh, "0123456789ab", 7);
    assert!(is_good(&token));
    let others = Signer::new(&"other".into()).sign(Kind::Refresh, "0123456789ab", 7);
    for changed in [
        token.replacen("mkrt", "mkat", 1),
        token.replacen("_7_", "_8_", 1),
        token.replacen("_7_", "_+7_", 1),
        token.replacen("0123", "1123", 1),
        format!("{token}AAAA"),
        others,
    ] {
        assert!(!is_good(&changed), "{changed}");
    }
}
