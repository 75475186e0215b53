use mcpkeep_store::{Expect, Scan, Store};

use crate::home::{Home, apply, key, put};

#[tokio::test]
async fn a_damaged_row_spoils_no_other_and_can_be_deleted() {
    let home = Home::new();
    let store = home.open().await;
    for name in ["a", "b", "c", "d"] {
        put(&store, name, Some(b"sealed")).await;
    }
    home.sql(
        "UPDATE records SET name = CAST(x'61ff' AS TEXT) WHERE name = 'a';
         UPDATE records SET body = CAST(x'7bff7d' AS TEXT), version = 'x', tags = '[', secret = 7,
                            due_second = 9e18, due_nanosecond = 'y' WHERE name = 'b'",
    )
    .await;

    let page = store.scan(&Scan::kind("server").limit(2)).await.unwrap();
    let seen: Vec<_> = page
        .iter()
        .map(|r| (&*r.key.name, &*r.value.body))
        .collect();
    assert_eq!(seen, [("b", ""), ("c", "{}")]);
    assert_eq!(store.get(&key("b")).await.unwrap().as_ref(), page.first());
    apply(&store, |b| {
        b.delete(key("b"), Expect::Version(page[0].version))
    })
    .await;
    assert_eq!(store.scan(&Scan::kind("server")).await.unwrap().len(), 2);
}
