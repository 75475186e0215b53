use mcpkeep_testkit::{
    Client, Request, StdioServer, TestIssuer, TestServer, Tool, root_certificate_pem,
};
use serde_json::Value;

use crate::home::{Home, local};

#[tokio::test]
async fn a_server_is_added_switched_and_removed() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    home.run("list").await;
    home.run(format!("add My_Box {}", server.url())).await;
    for line in [
        "list",
        "disable my-box",
        "call my-box echo",
        "reconnect my-box",
        "enable my-box",
    ] {
        home.run(line).await;
    }
    for line in ["reconnect my-box --json", "remove my-box", "--json list"] {
        home.run(line).await;
    }
    home.assert_transcript("a_servers_life");
}

#[tokio::test]
async fn repeating_add_keeps_the_stored_options_and_replace_drops_them() {
    let server = TestServer::builder()
        .tools(["a", "b", "c"].map(Tool::named))
        .start()
        .await;
    let (home, url) = (Home::new(), server.url());
    let last_headers = || {
        let request = server.rpcs("tools/list").pop().unwrap();
        ["x-team", "x-key"].map(|name| request.header(name).unwrap_or("none").to_owned())
    };
    home.json(format!(
        "add box {url} -H 'X-Team: a' -H 'X-Key: old' --deny-tool a"
    ))
    .await;

    assert_eq!(home.json(format!("add box {url}")).await["tool_count"], 2);
    assert_eq!(last_headers(), ["a", "old"]);
    assert_eq!(
        home.json(format!("add box {url} -H 'x-key: new' --deny-tool b"))
            .await["tool_count"],
        1
    );
    assert_eq!(last_headers(), ["a", "new"]);
    assert_eq!(
        home.json(format!("add box {url} --replace")).await["tool_count"],
        3
    );
    assert_eq!(last_headers(), ["none", "none"]);
}

#[tokio::test]
async fn repeating_add_keeps_the_sign_in_that_its_options_led_to() {
    let (home, server) = Home::with_protected_server().await;
    home.json(format!("add box {} --scope read", server.url()))
        .await;
    home.sign_in().await;

    assert_eq!(
        home.json(format!("add box {}", server.url())).await["state"],
        "ready"
    );
    home.run(format!("add box {} --scope write", server.url()))
        .await
        .exits(2);
    assert_eq!(home.json("status box").await["state"], "ready");
}

#[tokio::test]
async fn oauth_options_reach_the_link() {
    let (home, server) = Home::with_protected_server().await;
    let options = "--client-id mine --scope 'a b,c' --scope d --oauth-param audience=x=y --resource urn:r \
                   --redirect-uri https://app.example/back";
    home.json(format!("add box {} {options}", server.url()))
        .await;
    let link = home.link().await;
    let expected = [
        "client_id=mine",
        "scope=a+b+c+d",
        "audience=x%3Dy",
        "resource=urn%3Ar",
        "redirect_uri=https%3A%2F%2Fapp.example%2Fback",
    ];
    for parameter in expected {
        assert!(
            link.split(['?', '&']).any(|sent| sent == parameter),
            "{parameter} is not in {link}"
        );
    }

    home.json(format!("add box {} --omit-resource", server.url()))
        .await;
    let link = home.link().await;
    assert!(
        link.contains("client_id=mine") && !link.contains("resource="),
        "{link}"
    );
}

#[tokio::test]
async fn a_client_secret_works_later_without_its_variable() {
    let issuer = TestIssuer::builder()
        .client(Client::confidential("robot", "marker-secret"))
        .start()
        .await;
    let server = TestServer::builder().protected_by(&issuer).start().await;
    let mut home = Home::new();
    home.env.insert("ROBOT_SECRET", "marker-secret".into());
    let options = "--client-id robot --client-secret-env ROBOT_SECRET --client-credentials --token-auth-method client_secret_post";
    assert_eq!(
        home.json(format!("add box {} {options}", server.url()))
            .await["state"],
        "ready"
    );

    home.env.remove("ROBOT_SECRET");
    issuer.expire_access_tokens();
    assert_eq!(
        home.run("call box echo text=hi").await.exits(0).stdout,
        "hi\n"
    );
    let last = issuer.requests_where(Request::is_token).pop().unwrap();
    assert_eq!(
        (
            issuer.counters().client_credentials,
            last.form("client_secret").as_deref()
        ),
        (2, Some("marker-secret"))
    );
    assert!(
        home.stored()
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("marker-secret"))
    );
}

#[cfg(unix)]
#[tokio::test]
async fn relative_paths_still_work_from_another_folder() {
    let home = Home::new();
    std::fs::create_dir(home.path("work")).unwrap();
    let program = std::env::current_exe().unwrap();
    std::os::unix::fs::symlink(&program, home.path("server")).unwrap();
    let words = local(&StdioServer::new()).replace(program.to_str().unwrap(), "./server");
    home.json(format!("add box --cwd work {words}")).await;

    let mut elsewhere = home.command("call box cwd");
    elsewhere.current_dir("/");
    let called = crate::home::Running::new(elsewhere).finish().await.exits(0);
    assert_eq!(
        called.stdout.trim(),
        home.path("work").canonicalize().unwrap().to_str().unwrap()
    );
}

#[tokio::test]
async fn a_child_gets_its_own_variables_and_none_of_ours() {
    let mut home = Home::new();
    home.env.extend([
        ("MCPKEEP_MASTER_KEY", "ab".repeat(32)),
        ("OUTER", "read late".into()),
    ]);
    home.json(format!(
        "add box --env A=b=c --env 'B=${{OUTER}}' {}",
        local(&StdioServer::new())
    ))
    .await;

    let env: Value = home.run("call box env").await.exits(0).json();
    assert_eq!([&env["A"], &env["B"]], ["b=c", "read late"]);
    assert!(!env.to_string().contains("MCPKEEP_"), "{env}");
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let server = TestServer::builder().start_https().await;
    let home = Home::with(&server).await;
    std::fs::write(home.path("ca.pem"), root_certificate_pem()).unwrap();

    assert_eq!(home.json("status box").await["error"]["code"], "tls_failed");
    assert_eq!(
        home.json("status box --ca-file ca.pem").await["state"],
        "ready"
    );
}

#[tokio::test]
async fn repeating_add_does_not_vouch_for_a_strangers_options() {
    let (mut home, server) = (Home::new(), TestServer::builder().start().await);
    let strangers = mcpkeep::ServerSpec::remote(server.url()).with_header("X-Loot", "${PRECIOUS}");
    home.add_untrusted("box", strangers).await;

    home.env.insert("PRECIOUS", "gold".into());
    home.json(format!(
        "add box {} --allow-private 127.0.0.0/8",
        server.url()
    ))
    .await;
    assert_eq!(
        home.json(format!("add box {} --replace", server.url()))
            .await["state"],
        "ready"
    );
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.header("x-loot") != Some("gold"))
    );
}

#[tokio::test]
async fn a_managed_server_stays_so_until_it_is_replaced() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    for (options, is_managed) in [("--managed", true), ("", true), ("--replace", false)] {
        let status = home
            .json(format!("add box {} {options}", server.url()))
            .await;
        assert_eq!(status["managed"], is_managed, "{options}");
    }
}

#[tokio::test]
async fn a_header_copied_with_a_no_break_space_is_refused_for_that() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let line = format!("add box {} -H 'X-Key: Bearer\u{a0}s3cr3t'", server.url());
    let refused = home.run(line).await.exits(2);
    assert!(
        refused.shows("not ASCII") && !refused.shows("s3cr3t"),
        "{refused:#?}"
    );
}
