//! What an admin sets for one tenant.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::text::excerpt;
use crate::url_pattern::UrlPattern;
use crate::{Code, Error, Result, ServerSpec, Writes};

/// Each call is checked against every pattern.
const MAX_PATTERNS: usize = 500;
const MAX_PATTERN_BYTES: usize = 500;

/// What holds for all of a tenant's agents and servers. The default restricts nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantSettings {
    /// Which servers and tools it may use.
    pub policy: TenantPolicy,
    /// How much it may use.
    pub limits: Limits,
    /// Its keys are refused and its servers are disconnected. Nothing is deleted.
    pub suspended: bool,
}

/// Which servers and tools a tenant may use. A server's own spec can only be stricter.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantPolicy {
    /// A server's URL must match one of these, such as `https://*.example.com`. With null, any may.
    pub allow_urls: Option<Vec<String>>,
    /// What happens to a tool that may write.
    pub writes: Writes,
    /// Tools that match one of these patterns are never offered or called.
    pub deny_tools: Vec<String>,
}

/// A tenant's own limits. Where one is null, the service's holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Servers, over all its agents.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>, minimum = 1, maximum = 4_294_967_295_u32))]
    pub servers: Option<NonZeroU32>,
    /// Requests a second to each replica.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>, minimum = 1, maximum = 4_294_967_295_u32))]
    pub requests_per_second: Option<NonZeroU32>,
    /// Calls under way on each replica.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>, minimum = 1, maximum = 4_294_967_295_u32))]
    pub concurrent_calls: Option<NonZeroU32>,
    /// Streams that are open on each replica.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>, minimum = 1, maximum = 4_294_967_295_u32))]
    pub open_streams: Option<NonZeroU32>,
}

impl TenantSettings {
    /// Fails if the tenant is suspended.
    pub fn check_active(&self) -> Result<()> {
        match self.suspended {
            true => Err(
                Error::new(Code::TenantSuspended, "this account is suspended")
                    .with_hint("ask whoever runs this service"),
            ),
            false => Ok(()),
        }
    }
}

impl TenantPolicy {
    /// Checks its patterns.
    pub fn validate(&self) -> Result<()> {
        let urls = self.allow_urls.as_deref().unwrap_or_default();
        for (field, patterns) in [("allow_urls", urls), ("deny_tools", &self.deny_tools)] {
            let is_odd = |it: &String| it.is_empty() || it.len() > MAX_PATTERN_BYTES;
            if patterns.len() > MAX_PATTERNS || patterns.iter().any(is_odd) {
                let message = format!("`{field}` is too long, or has an empty pattern");
                return Err(Error::new(Code::InvalidInput, message).with_hint(format!(
                    "give at most {MAX_PATTERNS} patterns, of up to {MAX_PATTERN_BYTES} bytes"
                )));
            }
        }
        let Some(bad) = urls.iter().find(|it| UrlPattern::parse(it).is_none()) else {
            return Ok(());
        };
        let shown = excerpt(bad.split('?').next().unwrap_or_default(), 100);
        let message = format!("`{shown}` in `allow_urls` is not a pattern for URLs");
        Err(Error::new(Code::InvalidInput, message).with_hint(
            "write it like https://*.example.com/mcp, in ASCII and with no query; null allows any",
        ))
    }

    /// Fails if `allow_urls` rules the server out. A command could reach any URL, so it passes only
    /// if it is trusted.
    pub fn check_target(&self, spec: &ServerSpec) -> Result<()> {
        let Some(patterns) = &self.allow_urls else {
            return Ok(());
        };
        let mut patterns = patterns.iter().filter_map(|it| UrlPattern::parse(it));
        let is_allowed = match &spec.url {
            Some(url) => Url::parse(url).is_ok_and(|url| patterns.any(|it| it.matches(&url))),
            None => spec.trusted || spec.in_process.is_some(),
        };
        if is_allowed {
            return Ok(());
        }
        let target = spec.display_url().unwrap_or("a command".to_owned());
        let message = format!(
            "this account's policy does not allow {}",
            excerpt(&target, 200)
        );
        Err(Error::new(Code::NotAllowed, message)
            .with_hint("use another server, or ask whoever runs this service to allow it"))
    }
}
