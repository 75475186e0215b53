//! A server or its gateway that treats the two eras differently.

use mcpkeep_core::Code;
use mcpkeep_testkit::{Reply, Request};
use mcpkeep_wire::{Capabilities, Revision};
use serde_json::json;

use crate::client::{Kind, call, finish, verdict};

#[tokio::test(start_paused = true)]
async fn a_refused_probe_is_no_verdict_on_the_key() {
    for status in [401, 403, 502, 503] {
        let setup = Kind::Http
            .setup()
            .with_header("authorization", "Bearer key");
        let probe = setup.server.intercept_rpc("server/discover");
        probe.reply(Reply::status(status));
        let client = setup.open().await;
        assert_eq!(client.dialect().revision, Revision::V2025_11_25);
        assert_eq!(client.call("count").await.unwrap(), "1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_initialize_refuses_too_is_rejected() {
    let setup = Kind::Http
        .setup()
        .with_header("authorization", "Bearer key");
    setup.server.intercept(|_| true).reply(Reply::status(401));
    assert_eq!(verdict(setup.try_open().await).0, Code::CredentialRejected);
    assert_eq!(setup.server.rpcs("initialize").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_era_the_server_lacks_is_served_in_the_other() {
    let none = Capabilities::none;
    for kind in Kind::ALL {
        let client = kind.open().await;
        for caller in [none().of_handshake_client(), none().of_stateless_client()] {
            let mut request = call("echo", json!({"text": "hello"}));
            request.capabilities = Some(caller);
            assert_eq!(finish(client.request(request)).await.unwrap(), "hello");
        }
        assert_eq!(client.dialect().has_both_eras, Some(false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_is_made_in_the_era_that_offers_it() {
    let setup = Kind::Http.setup_with(|server| server.both_eras().resource("note://a", "A"));
    let is_subscription =
        |request: &Request| request.params()["notifications"]["resourceSubscriptions"].is_array();
    setup
        .server
        .intercept(is_subscription)
        .error(-32601, "not in this era");
    let client = setup.open().await;
    assert_eq!(client.dialect().revision, Revision::V2026_07_28);

    client.subscribe("note://a").await.unwrap().unwrap();
    client.server.set_resource("note://a", "B");
    let updated = client.notified("notifications/resources/updated").await;
    assert_eq!(updated["uri"], "note://a");
}
