//! The current data key, which encrypts, and the earlier ones, which only decrypt.

use std::collections::BTreeSet;

use mcpkeep_core::Random;
use secrecy::zeroize::Zeroizing;
use serde::{Deserialize, Serialize};

use super::sealing::{AssociatedData, KeyBytes, key_from, random_key};
use crate::{Key, Value};

#[derive(Clone)]
pub(super) struct DataKeys {
    pub current: KeyBytes,
    /// Newest first. They are kept for the records that a rekey does not rewrite.
    earlier: Vec<EarlierKey>,
}

#[derive(Clone)]
struct EarlierKey {
    key: KeyBytes,
    /// The kinds whose records have all been resealed with a later key. A record of such a kind
    /// that this key still opens is forged.
    retired_for: BTreeSet<String>,
}

/// An earlier key as the keyring lists it: sealed with the current one, and in hexadecimal.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WrappedKey {
    sealed: String,
    retired_for: BTreeSet<String>,
}

impl DataKeys {
    pub(super) fn generate(random: &dyn Random) -> Self {
        Self {
            current: random_key(random),
            earlier: Vec::new(),
        }
    }

    /// `None` unless `current` is the key that wrapped the list.
    pub(super) fn unwrap_with(current: KeyBytes, list: &[WrappedKey]) -> Option<Self> {
        let earlier = list.iter().map(|wrapped| {
            let sealed = hex::decode(&wrapped.sealed).ok()?;
            let opened = wrapping(&wrapped.retired_for).unseal(&current, &sealed)?;
            Some(EarlierKey {
                key: key_from(&Zeroizing::new(opened))?,
                retired_for: wrapped.retired_for.clone(),
            })
        });
        let earlier = earlier.collect::<Option<_>>()?;
        Some(Self { current, earlier })
    }

    pub(super) fn wrap_earlier(&self, random: &dyn Random) -> Vec<WrappedKey> {
        let wrap = |EarlierKey { key, retired_for }: &EarlierKey| WrappedKey {
            sealed: hex::encode(wrapping(retired_for).seal(&self.current, random, &**key)),
            retired_for: retired_for.clone(),
        };
        self.earlier.iter().map(wrap).collect()
    }

    pub(super) fn rotated(&self, random: &dyn Random) -> Self {
        let mut next = Self::generate(random);
        next.earlier.push(EarlierKey {
            key: self.current.clone(),
            retired_for: BTreeSet::new(),
        });
        next.earlier.extend(self.earlier.iter().cloned());
        next
    }

    /// From now on, only the current key opens records of these kinds.
    pub(super) fn retire_earlier_for(&mut self, kinds: &[&str]) {
        for earlier in &mut self.earlier {
            (earlier.retired_for).extend(kinds.iter().map(|kind| (*kind).to_owned()));
        }
    }

    pub(super) fn were_rotated(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// Whether these are the keys of `older`, or came from them by rekeys.
    pub(super) fn descend_from(&self, older: &Self) -> bool {
        self.keys_for(None).any(|key| *key == older.current)
    }

    /// The keys that may open a record of this kind, or all keys. The current one comes first.
    pub(super) fn keys_for(&self, kind: Option<&str>) -> impl Iterator<Item = &KeyBytes> {
        let earlier = (self.earlier.iter())
            .filter(move |earlier| kind.is_none_or(|kind| !earlier.retired_for.contains(kind)));
        std::iter::once(&self.current).chain(earlier.map(|earlier| &earlier.key))
    }

    /// Moves a secret from one of the earlier [keys for](Self::keys_for) `kind` to the current
    /// one. False if none of them opens it.
    pub(super) fn reseal(
        &self,
        kind: Option<&str>,
        (key, value): (&Key, &mut Value),
        random: &dyn Random,
    ) -> bool {
        let (Some(sealed), true) = (&mut value.secret, self.were_rotated()) else {
            return false;
        };
        let aad = AssociatedData::new(key, &value.body);
        let mut earlier = self.keys_for(kind).skip(1);
        let Some(plain) = earlier.find_map(|key| aad.unseal(key, sealed)) else {
            return false;
        };
        *sealed = aad.seal(&self.current, random, &Zeroizing::new(plain));
        true
    }
}

/// A running process has no master key to authenticate the keyring with, so the wrapping of each
/// earlier key authenticates its list of kinds.
fn wrapping(retired_for: &BTreeSet<String>) -> AssociatedData {
    let kinds = mcpkeep_core::digest(retired_for);
    AssociatedData::new(&Key::new("keyring", "", "", "earlier key"), &kinds)
}
