//! What a program that runs a manager can measure.

/// Hears of refreshes and sign-ins, for metrics. Each is reported once, in the process that did it,
/// so the counts of several processes add up.
pub trait Observer: Send + Sync + 'static {
    /// Must not block.
    fn observe(&self, observation: Observation);
}

/// Something that this process did. It names no tenant, agent or server: events do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observation {
    /// A provider was asked to renew a token.
    Refresh(RefreshOutcome),
    /// A step of a sign-in was stored.
    SignIn(SignInMethod, SignInStep),
}

macro_rules! labels {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name, for a label.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

labels! {
    /// How a provider answered a refresh.
    RefreshOutcome {
        /// With a new token.
        Renewed = "renewed",
        /// It turned down the grant or the client.
        Refused = "refused",
        /// Not at all, or with a temporary failure.
        Unavailable = "unavailable",
    }
}

labels! {
    /// How somebody signs in.
    SignInMethod {
        /// OAuth, with a client that we registered.
        RegisteredClient = "registered_client",
        /// OAuth, with a client ID metadata document.
        MetadataDocument = "metadata_document",
        /// OAuth, with a client that we were given.
        ConfiguredClient = "configured_client",
        /// By giving a token, which starts and finishes at once.
        Token = "token",
    }
}

labels! {
    /// How far a sign-in has come.
    SignInStep {
        /// A link was made.
        Started = "started",
        /// Its credentials are stored.
        Finished = "finished",
        /// It was declined, refused or cancelled, or its link expired.
        Failed = "failed",
    }
}
