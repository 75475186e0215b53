//! Error codes, and the class that says what can fix each.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What can fix a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// The failure is temporary, and is retried with backoff.
    Transient,
    /// A person must sign in or give a token.
    SignIn,
    /// Retrying cannot help: the server, its spec or the store has to change.
    Final,
    /// The caller must change its input.
    Input,
}

macro_rules! codes {
    ($($class:ident { $($(#[$doc:meta])* $code:ident = $text:literal,)* })*) => {
        /// The stable name of a failure.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, derive_more::Display)]
        #[display("{}", self.as_str())]
        #[non_exhaustive]
        pub enum Code { $($($(#[$doc])* $code,)*)* }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$($(Code::$code,)*)*];

            /// The name in JSON.
            pub fn as_str(self) -> &'static str {
                match self { $($(Code::$code => $text,)*)* }
            }

            /// What can fix this failure.
            pub fn class(self) -> Class {
                match self { $($(Code::$code => Class::$class,)*)* }
            }
        }
    };
}

codes! {
    Input {
        /// An option, file or request is malformed.
        InvalidInput = "invalid_input",
        /// A server, tenant or agent name cannot be used.
        InvalidName = "invalid_name",
        /// A server's URL, headers, command or options cannot be used.
        InvalidSpec = "invalid_spec",
        /// A call's arguments are not a JSON object, or cannot be sent.
        InvalidArguments = "invalid_arguments",
        /// A callback is forged, already used, or from the wrong issuer.
        InvalidCallback = "invalid_callback",
        /// A request to the service has no API key or page login, or one that is no good.
        InvalidKey = "invalid_key",
        /// The agent has no such server.
        UnknownServer = "unknown_server",
        /// The store knows no such tenant.
        UnknownTenant = "unknown_tenant",
        /// The server has no such tool.
        UnknownTool = "unknown_tool",
        /// The tool is switched off for this server.
        ToolDenied = "tool_denied",
        /// The call did not run, and waits for a person's approval.
        ApprovalNeeded = "approval_needed",
        /// A person denied the call.
        ApprovalDenied = "approval_denied",
        /// No call waits under this id.
        UnknownApproval = "unknown_approval",
        /// The call log has no such call.
        UnknownCall = "unknown_call",
        /// The name is taken by a server with another URL or command.
        ServerExists = "server_exists",
        /// The server does not use OAuth, so there is nothing to sign in to.
        SignInUnsupported = "sign_in_unsupported",
        /// A token would replace a sign-in that works, and the server does not show whether it is good.
        TokenUnverified = "token_unverified",
        /// Events or notices may have been missed since this id, so reading cannot go on from it.
        CursorLost = "cursor_lost",
        /// The store needs a master key, and none was found.
        MasterKeyMissing = "master_key_missing",
        /// The master key is malformed, or is not this store's.
        MasterKeyWrong = "master_key_wrong",
    }
    SignIn {
        /// The server wants a sign-in, and there is none.
        SignInRequired = "sign_in_required",
        /// Someone signed out.
        SignedOut = "signed_out",
        /// The person refused at the provider.
        SignInDeclined = "sign_in_declined",
        /// The sign-in was cancelled.
        SignInCancelled = "sign_in_cancelled",
        /// The link was not used in time.
        SignInExpired = "sign_in_expired",
        /// The provider refused to finish the sign-in.
        SignInFailed = "sign_in_failed",
        /// The provider ended the grant.
        GrantRevoked = "grant_revoked",
        /// The token ran out, and there is no way to refresh it.
        TokenExpired = "token_expired",
        /// The server rejected a token that was pasted or supplied.
        TokenRejected = "token_rejected",
        /// The sign-in does not cover this request.
        InsufficientScope = "insufficient_scope",
        /// The provider cannot register us: a client id or a token is needed.
        ClientRequired = "client_required",
        /// The provider refused to register us.
        RegistrationRefused = "registration_refused",
        /// The server wants credentials, but no usable OAuth provider was found.
        OAuthUnavailable = "oauth_unavailable",
    }
    Transient {
        /// No connection could be made.
        Unreachable = "unreachable",
        /// The TLS handshake failed, or the certificate is not trusted.
        Tls = "tls_failed",
        /// No answer came in time.
        Timeout = "timeout",
        /// The server answered with an HTTP error of its own.
        ServerError = "server_error",
        /// The server asked us to slow down.
        RateLimited = "rate_limited",
        /// The connection broke.
        ConnectionLost = "connection_lost",
        /// The server's process ended.
        ProcessExited = "process_exited",
        /// The server sent something that the protocol does not allow.
        Protocol = "protocol_error",
        /// The OAuth provider is not answering properly for now.
        IssuerUnavailable = "issuer_unavailable",
        /// The server is still starting.
        NotReady = "not_ready",
        /// Too many requests are under way.
        Overloaded = "overloaded",
        /// The store or token vault cannot be reached or written for now.
        StoreUnavailable = "store_unavailable",
    }
    Final {
        /// The server is switched off.
        Disabled = "disabled",
        /// The server refuses access, and offers no sign-in.
        Forbidden = "forbidden",
        /// The server rejected a configured header, or the provider a configured client.
        CredentialRejected = "credential_rejected",
        /// The server rejected a token that its provider had just issued.
        NewTokenRejected = "new_token_rejected",
        /// The OAuth metadata fails a security check.
        UnsafeMetadata = "unsafe_metadata",
        /// The server moved to a provider that the configured client does not belong to.
        IssuerChanged = "issuer_changed",
        /// The address is more private than this server may use.
        AddressBlocked = "address_blocked",
        /// The server redirected to another origin, or without end.
        RedirectRefused = "redirect_refused",
        /// The URL answers, but not as an MCP server.
        NotMcp = "not_mcp",
        /// We share no protocol revision with the server.
        UnsupportedProtocol = "unsupported_protocol",
        /// A message is over the size limit.
        MessageTooLarge = "message_too_large",
        /// The command is not on the search path.
        CommandNotFound = "command_not_found",
        /// The command exists, but cannot be started.
        SpawnFailed = "spawn_failed",
        /// The spec refers to an environment variable that is not set.
        VariableUnset = "variable_unset",
        /// The operator or the owner does not let this caller do that.
        NotAllowed = "not_allowed",
        /// An admin has suspended the tenant.
        TenantSuspended = "tenant_suspended",
        /// The tenant has as much of something as the operator allows.
        LimitReached = "limit_reached",
        /// The spec has a command, and its author is not trusted.
        NotTrusted = "not_trusted",
        /// The server answered a request with a JSON-RPC error.
        Rpc = "rpc_error",
        /// The server sent a request, such as an elicitation, that nobody here can answer.
        InputRequired = "input_required",
        /// The call may or may not have run. It is never sent again.
        OutcomeUnknown = "outcome_unknown",
        /// One stored record is damaged.
        UnreadableRecord = "unreadable_record",
        /// The store cannot be written.
        StoreReadOnly = "store_read_only",
        /// The store is damaged, or is not ours.
        StoreCorrupt = "store_corrupt",
        /// A newer mcpkeep wrote the store.
        StoreTooNew = "store_too_new",
        /// The manager has shut down.
        Closed = "closed",
        /// A fault in mcpkeep, or a code from a newer version.
        Internal = "internal",
    }
}

impl Code {
    /// What an unsuccessful HTTP status from an MCP server means, when nothing else explains it.
    #[doc(hidden)]
    pub fn for_status(status: u16) -> Self {
        match status {
            401 => Self::SignInRequired,
            403 => Self::Forbidden,
            408 => Self::Timeout,
            413 => Self::MessageTooLarge,
            429 => Self::RateLimited,
            409 | 421 | 425 | 500.. => Self::ServerError,
            _ => Self::NotMcp,
        }
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(Self::ALL
            .iter()
            .copied()
            .find(|code| code.as_str() == text)
            .unwrap_or(Self::Internal))
    }
}
