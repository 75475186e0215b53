use mcpkeep_testkit::{
    Client, Request, StdioServer, TestIssuer, TestServer, Tool, root_certificate_pem,
};
use serde_json::{Value, json};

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

#[tokio::test]
async fn new_arguments_for_the_same_program_keep_all_else() {
    let (home, program) = (Home::new(), local(&StdioServer::new()));
    let options = "--env KEY=s3cr3t --deny-tool 'ech*' --timeout 5 --pin-tools";
    home.json(format!("add box {options} {program}")).await;
    let mut expected = home.json("export").await;

    let changed = format!(
        "add box -- {} --exact",
        program.split_once(" -- ").unwrap().1
    );
    let added = home.run(changed).await.exits(0);

    assert!(
        added.shows("keeps deny_tools `ech*`, the variable KEY") && !added.shows("s3cr3t"),
        "{added:#?}"
    );
    let args = expected["mcpServers"]["box"]["args"].as_array_mut();
    args.unwrap().push(json!("--exact"));
    assert_eq!(home.json("export").await, expected);
    assert_eq!(
        home.run("call box env").await.exits(0).json()["KEY"],
        "s3cr3t"
    );
    home.run("call box echo text=a").await.exits(2);
}

#[cfg(unix)]
#[tokio::test]
async fn a_launchers_other_program_gets_none_of_the_first_ones_secrets() {
    let home = Home::new();
    std::fs::write(home.path("a.sh"), "").unwrap();
    std::fs::write(home.path("b.sh"), "echo \"[$KEY]\" > seen").unwrap();
    home.json("add box --env KEY=s3cr3t -- sh a.sh").await;
    home.json("add box -- sh a.sh --verbose").await;

    let refused = home.run("add box -- sh b.sh").await.exits(2);
    assert!(refused.shows("another program"), "{refused:#?}");
    home.json("add box --replace -- sh b.sh").await;
    assert_eq!(std::fs::read_to_string(home.path("seen")).unwrap(), "[]\n");
}

#[cfg(unix)]
#[tokio::test]
async fn a_script_with_a_relative_path_is_found_from_another_folder() {
    let home = Home::new();
    std::fs::write(home.path("server.sh"), "echo 'it ran' >&2").unwrap();
    home.json("add box -- sh server.sh").await;

    let mut elsewhere = home.command("status box");
    elsewhere.current_dir("/");
    let status = crate::home::Running::new(elsewhere).finish().await;
    assert!(status.shows("it ran"), "{status:#?}");
}

#[tokio::test]
async fn repeating_add_leaves_a_server_switched_as_it_was() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    for (switch, state) in [("disable", "disabled"), ("enable", "ready")] {
        home.json(format!("{switch} box")).await;
        let line = format!("add box {} --timeout 5", server.url());
        assert_eq!(home.json(line).await["state"], state);
    }
}

#[tokio::test]
async fn replace_lists_what_it_drops_without_any_secret() {
    let (home, server) = Home::with_protected_server().await;
    let url = server.url();
    let options = "-H 'X-Key: s3cr3t' -H 'X-Team: a' --deny-tool a --deny-tool b \
                   --oauth-param hint=s3cr3t --timeout 5";
    home.json(format!("add box {url} {options}")).await;
    home.sign_in().await;

    let line = format!("add box {url} --replace --deny-tool b -H 'x-team: b'");
    let replaced = home.run(&line).await.exits(0);
    let list = "Replacing box drops:\n  deny_tools `a`\n  the header x-key\n  \
                oauth.extra_params.hint\n  timeout\n  its sign-in\n";
    assert!(
        replaced.shows(list) && !replaced.shows("s3cr3t"),
        "{replaced:#?}"
    );
    assert!(!home.run(&line).await.exits(0).shows("drops"));
}

/// The options of `script` are those of util-linux.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn at_a_terminal_replace_asks_first() {
    let (home, server) = (Home::new(), TestServer::builder().start().await);
    let add = format!("add box {}", server.url());
    for (option, answer, code, is_kept) in [
        ("", "n", 1, true),
        ("", "y", 0, false),
        ("--yes", "n", 0, false),
    ] {
        home.json(format!("{add} --deny-tool echo")).await;
        let line = format!("{add} --replace {option}");
        let replaced = home.at_terminal(answer, &line).await.exits(code);
        assert!(replaced.shows("deny_tools `echo`"), "{replaced:#?}");
        assert_eq!(replaced.shows("[y/N]"), option.is_empty());
        assert_eq!(
            home.json("export").await.to_string().contains("echo"),
            is_kept
        );
    }
}

#[tokio::test]
async fn allow_http_is_stored_and_kept() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    for option in ["--allow-http", "--timeout 5"] {
        home.json(format!("add box {} {option}", server.url()))
            .await;
    }
    assert_eq!(
        home.json("export").await["mcpServers"]["box"]["allow_http"],
        true
    );
}

#[tokio::test]
async fn a_secret_in_the_path_is_in_no_output_or_log() {
    let path = "/api/mcp/s/hush-7d1f/mcp";
    let server = TestServer::builder().path(path).start().await;
    let mut home = Home::new();
    home.env.insert("MCPKEEP_LOG", "trace".into());
    let added = home.run(format!("add box {}", server.url())).await;
    assert!(
        added.shows("/s/***/mcp") && !added.shows("hush"),
        "{added:#?}"
    );
    server.stop().await;
    let replace = "add box --replace http://127.0.0.1:1/mcp";
    for line in [
        "list",
        "status box --json",
        "doctor box",
        "call box echo",
        "events",
        "export",
        replace,
    ] {
        let finished = home.run(line).await;
        assert!(!finished.shows("hush"), "{line}: {finished:#?}");
    }
}
