use mcpkeep_testkit::{SECRET_MARKER, StdioServer, TestServer, Tool, approve};

use crate::home::Home;

async fn server_count(home: &Home, line: &str) -> usize {
    home.json(line).await["servers"].as_array().unwrap().len()
}

#[tokio::test]
async fn an_option_on_either_side_beats_its_variable_and_an_empty_variable_is_unset() {
    let server = TestServer::builder().start().await;
    let mut home = Home::with(&server).await;
    for (variable, option) in [("MCPKEEP_TENANT", "--tenant"), ("MCPKEEP_AGENT", "--agent")] {
        home.env.insert(variable, "other".into());
        assert_eq!(server_count(&home, "list").await, 0);
        assert_eq!(
            server_count(&home, &format!("{option} default list")).await,
            1
        );
        assert_eq!(
            server_count(&home, &format!("list {option} default")).await,
            1
        );
        home.env.insert(variable, String::new());
    }
    let others = [
        "MCPKEEP_DATABASE_URL",
        "MCPKEEP_SIGN_IN_TTL",
        "MCPKEEP_MAX_MESSAGE_BYTES",
        "MCPKEEP_CA_FILE",
        "MCPKEEP_LOG",
        "MCPKEEP_MASTER_KEY",
    ];
    home.env
        .extend(others.map(|variable| (variable, String::new())));
    assert_eq!(server_count(&home, "list").await, 1);
    assert_eq!(server_count(&home, "list --home elsewhere").await, 0);
    assert_eq!(
        server_count(&home, "list --database-url sqlite:other.db").await,
        0
    );
}

#[tokio::test]
async fn a_strangers_command_runs_only_when_the_operator_allows_commands() {
    let (mut home, server) = (Home::new(), StdioServer::new());
    let command = server.command();
    let mut spec = mcpkeep::ServerSpec::local(command.program, &command.args);
    for (name, value) in &command.env {
        spec.env.insert(name.to_string(), value.as_str().into());
    }
    home.add_untrusted("box", spec).await;

    for refusal in ["", "0", "false"] {
        home.env.insert("MCPKEEP_ALLOW_COMMANDS", refusal.into());
        assert_eq!(home.json("status box").await["state"], "failed");
    }
    home.env.insert("MCPKEEP_ALLOW_COMMANDS", "off?".into());
    home.run("status box").await.exits(2);
    home.env.remove("MCPKEEP_ALLOW_COMMANDS");
    assert_eq!(
        home.json("status box --allow-commands --wait 100").await["state"],
        "ready"
    );
}

#[tokio::test]
async fn help_has_examples_and_never_the_database_url() {
    let mut home = Home::new();
    home.env
        .insert("MCPKEEP_DATABASE_URL", "postgres://me:hunter2@db/x".into());
    let help = home.run("--help").await.exits(0).stdout;
    let lines = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let verbs: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|verb| !matches!(*verb, "" | "help"))
        .collect();
    assert!(verbs.contains(&"add"), "{help}");
    for verb in verbs.into_iter().chain([""]) {
        let help = home.run(format!("{verb} --help")).await.exits(0);
        assert!(
            help.shows("Example") && help.shows("MCPKEEP_DATABASE_URL") && !help.shows("hunter2"),
            "{help:#?}"
        );
    }
    let bare = home.run("").await.exits(2);
    assert!(bare.stderr.contains("Commands:") && !bare.shows("hunter2"));
}

#[tokio::test]
async fn the_most_detailed_log_holds_no_secret_and_no_other_crates_details() {
    let (mut home, server) = Home::with_protected_server().await;
    let redirect = approve(&home.link().await).await;
    home.env.insert("MCPKEEP_LOG", "trace".into());
    let mut log = home
        .run(format!("login box --callback '{redirect}'"))
        .await
        .exits(0)
        .stderr;
    server.issuer().revoke_grants();
    log += &home.run("--json status box").await.exits(0).stderr;

    assert!(
        log.contains(" mcpkeep") && !log.contains(SECRET_MARKER),
        "{log}"
    );
    for line in log.lines() {
        let Some((_, rest)) = line.split_once(" DEBUG ").or(line.split_once(" TRACE ")) else {
            continue;
        };
        // The target follows the spans, which look like `connect{server="box"}: `.
        let is_in_span = rest.split(' ').next().unwrap().contains('{');
        let target = if is_in_span {
            rest.split_once("}: ").unwrap().1
        } else {
            rest
        };
        assert!(target.starts_with("mcpkeep"), "{log}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let server = TestServer::builder().tool(Tool::gate()).start().await;
    let home = Home::with(&server).await;
    let mut call = home.start("call box gate");
    call.close_stdout();
    server.open_gate();
    assert_eq!(call.finish().await.exits(0).stderr, "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_cannot_be_written_is_a_failure() {
    let home = Home::new();
    let mut list = home.command("list --json");
    list.stdout(std::fs::File::create("/dev/full").unwrap());
    assert!(
        crate::home::Running::new(list)
            .finish()
            .await
            .exits(1)
            .shows("cannot write the output")
    );
}
