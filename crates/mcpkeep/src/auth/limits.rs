//! Limits on the work that this process has under way for its accounts.

use std::time::Duration;

use mcpkeep_oauth::Provider;

use crate::env::{FairLimit, Places};

pub(super) struct Limits {
    /// Held from before a refresh is sent until its reply is stored. A crash loses each grant in
    /// between, so there are few.
    pub refreshes: FairLimit,
    /// Held for a revocation, or for exchanging a code that its own process left behind.
    pub provider_work: FairLimit,
    /// Held while due work uses only the store. Its origin is empty.
    pub store_work: FairLimit,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            refreshes: FairLimit::new(Places {
                tenant_at_origin: 8,
                origin: 16,
                tenant: 16,
                process: 32,
                max_wait: Duration::from_secs(100),
                refusal: "too many tokens are waiting to be refreshed",
            }),
            provider_work: FairLimit::new(Places {
                tenant_at_origin: 16,
                origin: 64,
                tenant: 32,
                process: 256,
                max_wait: Duration::from_secs(30),
                refusal: "too many requests are waiting for the provider",
            }),
            store_work: FairLimit::new(Places {
                tenant_at_origin: 16,
                origin: 64,
                tenant: 16,
                process: 64,
                max_wait: Duration::from_secs(30),
                refusal: "too much work is waiting for the store",
            }),
        }
    }
}

/// The origin that a provider's requests count against.
pub(super) fn origin_of(provider: &Provider) -> String {
    provider.token_endpoint.origin().ascii_serialization()
}
