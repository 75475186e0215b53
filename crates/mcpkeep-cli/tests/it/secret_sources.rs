//! `${file:…}` and `${cmd:…}`.

use mcpkeep_testkit::TestServer;
use serde_json::Value;

use crate::home::Home;

async fn add_with_key(home: &Home, server: &TestServer, key: &str) -> Value {
    let header = shlex::try_quote(&format!("Authorization: Bearer {key}"))
        .unwrap()
        .into_owned();
    home.json(format!(
        "add box {} --replace --startup-timeout 5 -H {header}",
        server.url()
    ))
    .await
}

#[tokio::test]
async fn a_secret_is_read_at_each_connection_however_its_file_was_saved() {
    let server = TestServer::builder()
        .bearer_token("s3cret token")
        .start()
        .await;
    let mut home = Home::new();
    home.env.insert("HOME", home.real_path(""));
    let utf16 = "\u{feff}s3cret token\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    std::fs::write(home.path("key"), "old\n").unwrap();
    assert_eq!(
        add_with_key(&home, &server, "${file:~/key}").await["state"],
        "failed"
    );

    for bytes in [b"s3cret token\n".to_vec(), utf16.collect()] {
        std::fs::write(home.path("key"), bytes).unwrap();
        assert_eq!(home.json("status box").await["state"], "ready");
    }
    for key in [
        "${file:${HOME}/key}",
        "${cmd:sh -c 'echo s3cret token; sleep 600 &'}",
        "${cmd:printf '%s token' s3cret}",
    ] {
        assert_eq!(add_with_key(&home, &server, key).await["state"], "ready");
    }
    assert_eq!(
        home.json("show box").await["headers"]["Authorization"],
        "Bearer ${cmd:printf '%s token' s3cret}"
    );
}

#[tokio::test]
async fn a_source_that_fails_says_why_and_shows_no_secret() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    for (key, why) in [
        (
            "${cmd:sh -c 'echo SECRET; echo SECRET >&2; exit 4'}",
            "it ended with exit status 4",
        ),
        (
            "${cmd:sh -c 'echo SECRET; exec sleep 600'}",
            "it gave none within 5 s",
        ),
        ("${cmd:yes SECRET}", "more than 64 KiB"),
        ("${cmd:true SECRET}", "it is empty"),
        ("${cmd:no-such-program SECRET}", "cannot find the command"),
        ("${file:/no/such/file}", "the file /no/such/file"),
    ] {
        let status = add_with_key(&home, &server, key).await;

        assert_eq!(status["state"], "failed");
        assert!(
            status["error"]["message"].as_str().unwrap().contains(why),
            "{status}"
        );
        assert!(!status.to_string().contains("SECRET"), "{status}");
    }
    assert!(server.requests().is_empty());
    let relative = home
        .run(format!("add new {} -H 'K: ${{file:key}}'", server.url()))
        .await;
    assert!(relative.exits(2).shows("relative path"));
}

#[tokio::test]
async fn after_a_crash_the_hint_has_the_command_and_the_log_has_no_secret() {
    let home = Home::new();
    let script =
        r#"-- sh -c 'echo "bad key $1" >&2; exit 1' sh '${cmd:printf %s%s hunter 2hunter2}'"#;

    let status = home
        .json(format!(
            "add box -e TOKEN=swordfish -e HOME='${{HOME}}' {script}"
        ))
        .await;

    let hint = status["error"]["hint"].as_str().unwrap();
    assert!(
        hint.starts_with(r#"run it by hand: HOME="$HOME" TOKEN=… sh -c "#),
        "{hint}"
    );
    assert!(hint.contains("`mcpkeep logs box`"), "{hint}");
    assert_eq!(
        home.json("logs box").await["lines"][0]["text"],
        "bad key [redacted]"
    );
}
