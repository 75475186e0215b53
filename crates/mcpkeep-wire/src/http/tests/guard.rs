use std::net::IpAddr;

use mcpkeep_core::Code;
use proptest::prelude::*;

use super::world::*;
use crate::http::zone::Zone;
use crate::http::{AddressPolicy, IpNet};

/// One address of each zone.
const SAMPLES: [&str; 4] = [PUBLIC, "10.1.2.3", "127.0.0.1", "169.254.7.7"];

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn allowed(address_policy: &AddressPolicy) -> [bool; 4] {
    SAMPLES.map(|sample| address_policy.allows(ip(sample)))
}

fn with_ranges(ranges: &[&str]) -> AddressPolicy {
    AddressPolicy::public_and(
        &ranges
            .iter()
            .map(|range| range.parse().unwrap())
            .collect::<Vec<IpNet>>(),
    )
}

#[test]
fn addresses_are_classed_in_every_ipv6_wrapping() {
    let table = [
        (
            Zone::Public,
            "11.0.0.1 100.63.0.1 100.128.0.1 172.15.0.1 172.32.0.1 2001:db8::1 ::ffff:11.0.0.1 64:ff9b::b00:1",
        ),
        (
            Zone::Private,
            "10.0.0.1 100.64.0.1 172.16.0.1 172.31.255.255 192.168.0.1 198.18.0.1 0.1.2.3 224.0.0.1 255.255.255.255",
        ),
        (
            Zone::Private,
            "fd00::1 fec0::1 ff02::1 2001::1 64:ff9b:1::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
        ),
        (
            Zone::Loopback,
            "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b::7f00:1",
        ),
        (
            Zone::LinkLocal,
            "169.254.7.7 fe80::1 febf::1 ::ffff:169.254.7.7 64:ff9b::a9fe:707 100.100.100.200 fd00:ec2::254",
        ),
    ];
    for (zone, addresses) in table {
        for address in addresses.split(' ') {
            assert_eq!(Zone::of(ip(address)), zone, "{address}");
        }
    }
}

#[test]
fn each_policy_allows_what_its_name_says() {
    assert_eq!(allowed(&AddressPolicy::any()), [true; 4]);
    assert_eq!(
        allowed(&AddressPolicy::public()),
        [true, false, false, false]
    );
    assert_eq!(
        allowed(&AddressPolicy::all_but_link_local()),
        [true, true, true, false]
    );
    assert_eq!(
        allowed(&with_ranges(&["10.1.0.0/16"])),
        [true, true, false, false]
    );
    assert_eq!(
        allowed(&with_ranges(&["10.2.0.0/16"])),
        [true, false, false, false]
    );
}

#[test]
fn only_a_range_of_link_local_addresses_opens_them() {
    assert_eq!(
        allowed(&with_ranges(&["0.0.0.0/0"])),
        [true, true, true, false]
    );
    assert_eq!(
        allowed(&with_ranges(&["169.254.7.0/24"])),
        [true, false, false, true]
    );
}

fn any_policy() -> impl Strategy<Value = AddressPolicy> {
    let ranges = vec![
        "0.0.0.0/0",
        "10.0.0.0/8",
        "10.1.0.0/16",
        "10.2.0.0/16",
        "127.0.0.0/8",
        "169.254.7.0/24",
        "fd00::/8",
    ];
    prop_oneof![
        Just(AddressPolicy::any()),
        Just(AddressPolicy::all_but_link_local()),
        prop::sample::subsequence(ranges, 0..4).prop_map(|ranges| with_ranges(&ranges)),
    ]
}

#[test]
fn a_range_is_stored_as_cidr_text() {
    let policy = AddressPolicy::public_and(&["10.1.0.0/16".parse().unwrap()]);
    let stored = serde_json::to_value(policy).unwrap();
    assert_eq!(stored["ranges"][0]["net"], "10.1.0.0/16");
}

proptest! {
    #[test]
    fn within_is_the_intersection_and_survives_storage(a in any_policy(), b in any_policy(), c in any_policy()) {
        let all = a.within(&b).within(&c);
        let stored: AddressPolicy = serde_json::from_str(&serde_json::to_string(&all).unwrap()).unwrap();
        prop_assert_eq!(&stored, &all);
        for address in SAMPLES.into_iter().chain(["10.2.0.1", "10.3.0.1", "192.168.0.1", "fd00::1", "::ffff:10.1.0.1"]).map(ip) {
            prop_assert_eq!(all.allows(address), a.allows(address) && b.allows(address) && c.allows(address));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_address_is_neither_dialled_nor_named() {
    let world = World::new();
    world.name("inner.test", &["10.1.2.3"]);
    for host in [
        "inner.test",
        "localhost",
        "app.localhost",
        "0x7f.1",
        "[::ffff:10.0.0.1]",
        "0.0.0.0",
        "169.254.7.7",
    ] {
        let request = get_within(&format!("http://{host}/"), AddressPolicy::public());
        let failure = world.client().send(request).await.unwrap_err();
        assert_eq!(
            (failure.error.code(), failure.sent),
            (Code::AddressBlocked, false),
            "{host}"
        );
        assert!(!failure.error.message().contains("10.1.2.3"));
    }
    assert_eq!(world.dialled(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn of_mixed_addresses_only_the_allowed_ones_are_dialled() {
    let world = World::new();
    world.name("mcp.test", &["10.1.2.3", PUBLIC]);
    world
        .client()
        .send(get_within(SERVER, AddressPolicy::public()))
        .await
        .unwrap_err();
    assert_eq!(world.dialled(), ["203.0.113.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn a_pooled_connection_serves_a_narrower_policy_only_if_its_address_passes() {
    let world = World::new();
    world.name("mcp.test", &["10.1.2.3"]);
    let (site, client) = (world.site("10.1.2.3").await, world.client());
    fetch(&client, get(SERVER)).await.unwrap();

    let failure = client
        .send(get_within(SERVER, AddressPolicy::public()))
        .await
        .unwrap_err();
    assert_eq!(failure.error.code(), Code::AddressBlocked);
    fetch(&client, get_within(SERVER, with_ranges(&["10.0.0.0/8"])))
        .await
        .unwrap();
    assert_eq!((site.requests().len(), site.connections()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_refers_to_nothing_more_private_than_itself() {
    let world = World::new();
    let table: [(&[&str], _); 5] = [
        (&[PUBLIC], [true, false, false, false]),
        (&["10.1.2.3"], [true, true, false, false]),
        (&["127.0.0.1"], [true, true, true, false]),
        (&["169.254.7.7"], [true, true, false, true]),
        (&["127.0.0.1", PUBLIC], [true, false, false, false]),
    ];
    for (addresses, expected) in table {
        world.name("mcp.test", addresses);
        let address_policy = world
            .client()
            .referral_policy(&url(SERVER), &AddressPolicy::any())
            .await
            .unwrap();
        assert_eq!(allowed(&address_policy), expected, "{addresses:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_refers_to_nothing_that_its_spec_does_not_allow() {
    let spec = with_ranges(&["127.0.0.0/8"]);
    let address_policy = World::new()
        .client()
        .referral_policy(&url("http://localhost/"), &spec)
        .await;
    assert_eq!(
        allowed(&address_policy.unwrap()),
        [true, false, true, false]
    );
}

#[tokio::test(start_paused = true)]
async fn a_public_server_gains_nothing_by_resolving_to_loopback_afterwards() {
    let world = World::new();
    let (_site, client) = (world.site(PUBLIC).await, world.client());
    fetch(&client, get(SERVER)).await.unwrap();
    world.name("mcp.test", &["127.0.0.1"]);
    assert_eq!(
        client
            .referral_policy(&url(SERVER), &AddressPolicy::any())
            .await
            .unwrap(),
        AddressPolicy::public()
    );
}

#[tokio::test(start_paused = true)]
async fn a_link_for_a_browser_passes_only_if_all_its_addresses_do() {
    let world = World::new();
    world.name("mixed.test", &[PUBLIC, "10.1.2.3"]);
    let (client, address_policy) = (world.client(), AddressPolicy::public());
    for link in ["https://mcp.test/", "https://only-the-browser-knows.test/"] {
        client.check(&url(link), &address_policy).await.unwrap();
    }
    for link in [
        "https://mixed.test/",
        "https://router/",
        "https://db.internal/",
        "javascript:alert(1)",
        "file:///a",
    ] {
        let error = client.check(&url(link), &address_policy).await.unwrap_err();
        assert_eq!(error.code(), Code::AddressBlocked, "{link}");
    }
    assert_eq!(world.dialled(), [""; 0]);
}
