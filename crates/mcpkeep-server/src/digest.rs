//! A hash, for keys of a fixed size.

/// The first 128 bits of [`mcpkeep_core::digest`].
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> u128 {
    u128::from_str_radix(&mcpkeep_core::digest(parts)[..32], 16).unwrap_or_default()
}
