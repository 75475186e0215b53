use mcpkeep_testkit::{Reply, Request, TestIssuer, TestServer, approve, decline, get, sign_in};

use crate::home::Home;

#[tokio::test]
async fn a_sign_in_from_the_first_link_to_logout() {
    let (home, server) = Home::with_protected_server().await;
    home.run(format!("add box {}", server.url())).await.exits(0);
    home.run("call box echo").await.exits(3);
    let mut login = home.start("login box");
    assert_eq!(sign_in(&login.link().await).await.0, 200);
    home.record("login box", &login.finish().await.exits(0));
    for line in [
        "login box",
        "status box",
        "logout box",
        "call box echo --json",
    ] {
        home.run(line).await;
    }
    assert!(server.issuer().grants().iter().all(|grant| !grant.alive));
    home.assert_transcript("sign_in");
}

#[tokio::test]
async fn a_provider_that_does_not_name_itself_in_the_callback_signs_in() {
    let issuer = TestIssuer::builder().without_iss().start().await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    let home = Home::with(&server).await;
    home.sign_in().await;
    assert_eq!(home.json("status box").await["state"], "ready");
}

#[tokio::test]
async fn under_json_the_link_is_on_stderr_and_the_status_is_the_one_document() {
    let (home, _server) = Home::with_protected_server().await;
    home.sign_in().await;
    let offered = home.json("login box --force --no-wait").await;
    assert!(
        offered["state"] == "ready" && offered["auth_url"].is_string(),
        "{offered}"
    );

    let mut login = home.start("login box --force --json");
    let link = login.link().await;
    assert_ne!(offered["auth_url"], link);
    sign_in(&link).await;
    assert_eq!(login.finish().await.exits(0).json()["state"], "ready");
}

#[tokio::test]
async fn a_decline_or_an_expiry_exits_3() {
    let (home, _server) = Home::with_protected_server().await;
    let mut login = home.start("login box --json");
    get(&decline(&login.link().await).await).await;
    assert_eq!(
        login.finish().await.exits(3).json()["error"]["code"],
        "sign_in_declined"
    );

    let expired = home.run("login box --json --sign-in-ttl 3").await.exits(3);
    assert_eq!(expired.json()["error"]["code"], "sign_in_expired");
}

#[tokio::test]
async fn a_callback_works_once_and_only_for_its_tenant() {
    let (home, server) = Home::with_protected_server().await;
    home.json(format!("add box {} --tenant 'an other'", server.url()))
        .await;
    let redirect = approve(&home.link().await).await;
    home.run("login box --callback nonsense").await.exits(2);
    home.run(format!(
        "login box --tenant 'an other' --callback '{redirect}'"
    ))
    .await
    .exits(2);
    home.run(format!("login box --callback '{redirect}'"))
        .await
        .exits(0);
    home.run(format!("login box --callback '{redirect}'"))
        .await
        .exits(2);
    home.run("call box echo --tenant 'an other'").await.exits(3);
    home.assert_transcript("callback");
}

#[tokio::test]
async fn a_callback_outlasts_a_passing_fault() {
    let (home, server) = Home::with_protected_server().await;
    let redirect = approve(&home.link().await).await;
    server
        .issuer()
        .intercept(Request::is_exchange)
        .once()
        .reply(Reply::status(503));
    let finished = home
        .run(format!("login box --callback '{redirect}'"))
        .await
        .exits(0);
    assert!(
        finished.shows("will finish by itself") && finished.shows("Signed in to box."),
        "{finished:#?}"
    );
}

#[tokio::test]
async fn a_piped_token_is_stored_or_refused() {
    let server = TestServer::builder()
        .bearer_token("good-token")
        .start()
        .await;
    let home = Home::with(&server).await;
    for (token, exit) in [
        ("", 2),
        ("one\ntwo\n", 2),
        ("wrong-token\n", 3),
        ("\u{feff} good-token\r\n", 0),
    ] {
        let finished = home
            .pipe(token.as_bytes(), "login box --token-stdin")
            .await
            .exits(exit);
        assert!(!finished.shows("wrong-token") && !finished.shows("good-token"));
    }
    home.run("call box echo text=hi").await.exits(0);
    home.assert_transcript("token");
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_leaves_the_link_and_ctrl_c_cancels_it() {
    use rustix::process::Signal;

    let (home, _server) = Home::with_protected_server().await;
    let link = home.link().await;
    for (signal, exit, left) in [
        (Signal::TERM, 143, Some(link.as_str())),
        (Signal::INT, 130, None),
    ] {
        let mut login = home.start("login box --json");
        assert_eq!(login.link().await, link);
        login.signal(signal);
        assert!(login.finish().await.exits(exit).json()["error"].is_object());
        assert_eq!(home.json("status box").await["auth_url"].as_str(), left);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_a_waiting_login_opens_the_browser_and_never_a_text_one() {
    use mcpkeep_testkit::{read_lines, wait_until};

    let (mut home, _server) = Home::with_protected_server().await;
    std::fs::write(home.path("record"), "echo \"$1 $2\" >> opened").unwrap();
    std::os::unix::fs::symlink("/bin/sh", home.path("lynx")).unwrap();
    home.env.insert(
        "BROWSER",
        "./lynx record text:./absent:/bin/sh record graphical %s".into(),
    );
    home.json("login box --no-wait").await;
    let mut quiet = home.start("login box --no-browser");
    quiet.says("Waiting").await;

    let mut login = home.start("login box");
    let link = login.link().await;
    wait_until("the browser opens", || {
        !read_lines(home.path("opened")).is_empty()
    })
    .await;
    sign_in(&link).await;
    login.finish().await.exits(0);
    quiet.finish().await.exits(0);
    assert_eq!(
        read_lines(home.path("opened")),
        [format!("graphical {link}")]
    );
}
