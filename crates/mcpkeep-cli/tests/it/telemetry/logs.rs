use serde_json::{Value, json};

use super::service::{Service, home_with_tools};
use crate::home::{Finished, Home};

fn lines(finished: &Finished) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    finished.stderr.lines().map(parse).collect()
}

#[tokio::test]
async fn with_json_logs_every_line_of_stderr_is_json() {
    let (mut home, _server) = home_with_tools().await;
    home.env.insert("MCPKEEP_LOG", "debug".to_owned());
    home.env.insert("MCPKEEP_LOG_FORMAT", "json".to_owned());
    let service = Service::start(&home, "--no-auth").await;
    service.rest("box_echo", &[], json!({})).await;
    let logged = lines(&service.stop().await);
    let has = |level: &str, words: &str| {
        let says = |line: &Value| line["message"].as_str().unwrap().contains(words);
        logged
            .iter()
            .any(|line| line["level"] == level && says(line))
    };
    assert!(
        has("warn", "no key is needed") && has("info", "draining"),
        "{logged:?}"
    );
    for line in &logged {
        let time = line["time"].as_str().unwrap();
        assert!(time.parse::<mcpkeep::Timestamp>().is_ok() && line["target"].is_string());
    }

    let refused = home.run("serve --listen 0 --public-url nonsense").await;
    assert_eq!(lines(&refused.exits(2))[0]["level"], "error");
}

#[tokio::test]
async fn a_logged_warning_reads_as_words_for_a_person_and_as_fields_for_a_program() {
    let (mut home, server) = Home::with_protected_server().await;
    home.env.remove("MCPKEEP_LOG");
    let issuer = server.issuer();
    let revocations = issuer.intercept(|request| request.is_revocation());
    revocations.reply(mcpkeep_testkit::Reply::status(503));
    let message = "the grant is forgotten, but not revoked yet";

    home.sign_in().await;
    let plain = home.run("logout box").await.exits(0);
    assert!(
        plain.shows(&format!("warning: {message} (server box): ")),
        "{plain:?}"
    );

    // A logout makes no new link until one is asked for.
    home.json("login box --no-wait").await;
    home.sign_in().await;
    let logged = lines(&home.run("logout box --log-format json").await.exits(0));
    let warning = logged.iter().find(|line| line["message"] == message);
    assert_eq!(warning.unwrap()["fields"]["server"], "box");
}
