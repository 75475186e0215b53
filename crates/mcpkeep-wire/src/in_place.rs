//! Boxing a large future without copying it.

use std::pin::Pin;

/// As `Box::pin(make())`, which builds the future on the stack and copies all of it, though most is
/// not initialised yet. Here the box comes first, so only the initialised part is written, into it.
#[inline(always)]
pub fn pin_in_place<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}
