//! The client that the official MCP conformance suite drives, on the public API alone.
//!
//! The suite passes a server's URL, and names its scenario in the environment. The scenario decides
//! which credentials and arguments this program gives; the library never learns of it.

use std::env;

use mcpkeep::protocol::{Caller, Capabilities, Object, Step};
use mcpkeep::{
    Agent, Code, Elicitation, ElicitationAnswer, ElicitationHandler, Error, GrantType, KeyPlace,
    ListKind, Manager, Result, Secret, ServerSpec, async_trait,
};
use mcpkeep_testkit::Browser;
use serde::Deserialize;
use serde_json::{Value, json};

const SERVER: &str = "suite";
/// The suite expects this client id, and nobody fetches it.
const CLIENT_METADATA_URL: &str = "https://conformance-test.local/client-metadata.json";
/// More than the suite allows, so that the limit which it checks is the library's.
const MAX_SIGN_INS: usize = 10;

/// What some scenarios hand over in `MCP_CONFORMANCE_CONTEXT`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    client_id: Option<String>,
    client_secret: Option<Secret>,
    private_key_pem: Option<Secret>,
    signing_algorithm: Option<String>,
    #[serde(rename = "toolCalls")]
    tool_calls: Option<Vec<ToolCall>>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: Value,
}

/// A person who accepts every form with its defaults.
struct Agreeable;

#[async_trait]
impl ElicitationHandler for Agreeable {
    async fn elicit(&self, _: Elicitation) -> ElicitationAnswer {
        ElicitationAnswer::Accept(None)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = env::args().nth(1).ok_or("usage: conformance_client URL")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context = match env::var("MCP_CONFORMANCE_CONTEXT") {
        Ok(text) => serde_json::from_str(&text)?,
        Err(_) => Context::default(),
    };

    let home = tempfile::tempdir()?;
    let manager = Manager::builder()
        .home(home.path())
        .master_key(KeyPlace::File)
        .answer_callbacks(false)
        .client_metadata_url(CLIENT_METADATA_URL)
        .elicitation_handler(Agreeable)
        .build()
        .await?;
    let spec = spec(url, &scenario, &context);
    let calls = match &*scenario {
        // This server lists a tool that it cannot run.
        "json-schema-ref-no-deref" => Some(Vec::new()),
        _ => context.tool_calls,
    };
    let outcome = run(&manager, spec, calls.as_deref()).await;
    manager.shutdown().await;

    match (outcome, expected_refusal(&scenario)) {
        (Ok(()), None) => Ok(()),
        (Ok(()), Some(code)) => Err(format!("expected {code}, but everything worked").into()),
        (Err(error), Some(code)) if error.code() == code => Ok(()),
        (Err(error), _) => Err(error.into()),
    }
}

fn spec(url: String, scenario: &str, context: &Context) -> ServerSpec {
    let mut spec = ServerSpec::remote(url).trusted();
    spec.oauth.client_id = context.client_id.clone();
    spec.oauth.client_secret = context.client_secret.clone();
    spec.oauth.private_key = context.private_key_pem.clone();
    spec.oauth.signing_algorithm = context.signing_algorithm.clone();
    if scenario.starts_with("auth/client-credentials") {
        spec.oauth.grant_type = GrantType::ClientCredentials;
    }
    spec
}

/// In these scenarios a correct client gives up.
fn expected_refusal(scenario: &str) -> Option<Code> {
    Some(match scenario.strip_prefix("auth/")? {
        "resource-mismatch" | "metadata-issuer-mismatch" => Code::UnsafeMetadata,
        "iss-supported-missing" | "iss-wrong-issuer" | "iss-unexpected" | "iss-normalized" => {
            Code::InvalidCallback
        }
        "scope-retry-limit" => Code::InsufficientScope,
        _ => return None,
    })
}

/// Connects, and does so again after each sign-in that an error asks for.
async fn run(manager: &Manager, spec: ServerSpec, calls: Option<&[ToolCall]>) -> Result<()> {
    let agent = manager.tenant("tester")?.agent("conformance")?;
    let mut outcome = use_server(&agent, &spec, calls).await;
    for _ in 0..MAX_SIGN_INS {
        let Some(link) = outcome.as_ref().err().and_then(Error::auth_url) else {
            break;
        };
        manager.complete_sign_in(&follow(link).await?).await?;
        outcome = use_server(&agent, &spec, calls).await;
    }
    outcome
}

/// The suite's issuers agree at once. This browser refuses any host but loopback.
async fn follow(link: &str) -> Result<String> {
    let failed = |why: String| Error::new(Code::SignInFailed, why);
    let page = Browser::default().try_visit("GET", link, &[], "").await;
    let page = page.map_err(|why| failed(why.to_string()))?;
    let callback = page.header("location").map(str::to_owned);
    callback.ok_or_else(|| failed(format!("the issuer answered HTTP {}", page.status)))
}

/// Makes the given calls, or else uses every tool, prompt and resource once.
async fn use_server(agent: &Agent, spec: &ServerSpec, calls: Option<&[ToolCall]>) -> Result<()> {
    let state = agent.add(SERVER, spec.clone()).await?.state;
    if let Some(error) = state.error().cloned() {
        return Err(match state.link() {
            Some(link) => error.with_auth_url(link.url()),
            None => error,
        });
    }
    if let Some(calls) = calls {
        for ToolCall { name, arguments } in calls {
            agent.call_tool(SERVER, name, arguments.clone()).await?;
        }
        return Ok(());
    }

    let offer = agent.offer(SERVER).await?;
    for tool in offer.entries(ListKind::Tools) {
        let arguments = match tool.original_name() {
            "add_numbers" => json!({"a": 2, "b": 3}),
            "json_schema_echo" => {
                let listed = offer.find(ListKind::Tools, "json_schema_2020_12_tool");
                let listed = listed.map(|tool| tool.original().decode::<Value>());
                json!({"schema": listed.transpose()?.unwrap_or_default()["inputSchema"]})
            }
            _ => json!({}),
        };
        agent
            .call_tool(SERVER, tool.original_name(), arguments)
            .await?;
    }
    for (kind, method, field) in [
        (ListKind::Prompts, "prompts/get", "name"),
        (ListKind::Resources, "resources/read", "uri"),
    ] {
        for entry in offer.entries(kind) {
            let mut params = Object::new();
            params.set(field, json!(entry.original_name()).into());
            let caller = Caller::new(Capabilities::none());
            let mut relay = agent.relay(SERVER, method, params, &caller).await?;
            while !matches!(relay.next().await?, Step::Reply(_)) {}
        }
    }
    Ok(())
}
