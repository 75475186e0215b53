//! Connecting, recovering and changing servers.
