//! Shell completion and the manual pages.

use mcpkeep_testkit::{Outcome, TestServer, Tool};
use serde_json::{Value, json};

use crate::home::Home;

async fn names(home: &Home, line: &str) -> Value {
    let line = shlex::try_quote(line).unwrap();
    home.json(format!("completions --names-for {line}")).await["names"].take()
}

#[tokio::test]
async fn the_names_that_fit_are_offered_and_nothing_is_connected() {
    let hostile = Tool::new("e$(reboot)", |_| async { Outcome::text("") });
    let tools = [Tool::echo(), Tool::count(), hostile];
    let server = TestServer::builder().tools(tools).start().await;
    let (home, url) = (Home::new(), server.url());
    home.json(format!("add box {url} --deny-tool count")).await;
    home.json(format!("add crate {url} --agent 'my own'")).await;
    server.clear_requests();

    for (line, expected) in [
        ("mcpkeep status ", json!(["box"])),
        ("mcpkeep rm b", json!(["box"])),
        ("mcpkeep login --force x", json!([])),
        ("mcpkeep --agent 'my own' call ", json!(["crate"])),
        ("mcpkeep stdio --only=", json!(["box"])),
        ("mcpkeep call box ", json!(["echo"])),
        ("mcpkeep call box echo ", json!([])),
        ("mcpkeep status --agent ", json!([])),
        ("mcpkeep add ", json!([])),
        ("mcpkeep tenant remove ", json!([])),
        ("mcpkeep status 'b", json!([])),
    ] {
        assert_eq!(names(&home, line).await, expected, "{line}");
    }
    assert_eq!(server.requests().len(), 0);
}

#[tokio::test]
async fn completing_makes_no_store() {
    let home = Home::new();
    for options in ["", "--home typo", "--database-url sqlite:typo.db"] {
        let line = format!("mcpkeep {options} status ");
        assert_eq!(names(&home, &line).await, json!([]));
    }
    assert_eq!(std::fs::read_dir(home.path("")).unwrap().count(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn bash_completes_commands_options_and_servers() {
    let server = TestServer::builder().start().await;
    let home = Home::with(&server).await;
    let script = r#"
        PATH=${0%/*}:$PATH
        eval "$(mcpkeep completions bash)"
        for COMP_LINE in 'mcpkeep reco' 'mcpkeep login --tok' 'mcpkeep login b'; do
          COMP_WORDS=($COMP_LINE) COMP_POINT=${#COMP_LINE}
          COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
          _mcpkeep mcpkeep "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
          echo "${COMPREPLY[@]}"
        done"#;
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-c", script, env!("CARGO_BIN_EXE_mcpkeep")])
        .env_clear()
        .envs(&home.env)
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped());
    let finished = crate::home::Running::new(bash).finish().await.exits(0);
    assert_eq!(finished.stdout, "reconnect\n--token-stdin\nbox\n");
}

#[tokio::test]
async fn each_command_has_a_manual_page_without_the_values_of_variables() {
    let mut home = Home::new();
    home.env.insert("MCPKEEP_TENANT", "hunter2".into());
    home.json("man pages/man1").await;
    let page = |name| std::fs::read_to_string(home.path("pages/man1").join(name)).unwrap();
    let (first, nested) = (page("mcpkeep.1"), page("mcpkeep-key-create.1"));
    assert!(first.contains("MCPKEEP_TENANT") && !first.contains("hunter2"));
    assert!(first.contains(r"mcpkeep\-serve(1)"), "{first}");
    assert!(nested.contains(r"mcpkeep key create \-\-admin"), "{nested}");
    assert!(!nested.contains("MCPKEEP_TENANT"), "{nested}");
    assert!(page("mcpkeep-login.1").contains(r"code=\[u2026]"));

    let refused = home.run("man pages/man1/mcpkeep.1").await.exits(2);
    assert!(refused.shows("cannot write in"), "{refused:#?}");
}
