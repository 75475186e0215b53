//! Questions from a server, answered by the embedding program.

use std::sync::Arc;

use mcpkeep::{Code, Elicitation, ElicitationAnswer, ElicitationHandler, async_trait};
use mcpkeep_testkit::{Outcome, Tool, wait_until};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::scene::*;
use crate::world::Process;

const ELICIT: &str = "elicitation/create";

/// Gives the same answer to everything, after a minute of thought; with none, never answers.
#[derive(Clone)]
struct Person {
    answer: Option<ElicitationAnswer>,
    asked: Arc<Mutex<Vec<Elicitation>>>,
}

#[async_trait]
impl ElicitationHandler for Person {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        self.asked.lock().push(question);
        pass(MINUTE).await;
        match &self.answer {
            Some(answer) => answer.clone(),
            None => std::future::pending().await,
        }
    }
}

async fn attended(scene: &Scene, answer: Option<ElicitationAnswer>) -> (Process, Person) {
    let asked = Arc::default();
    let person = Person { answer, asked };
    let handler = person.clone();
    let opening = scene.world.open_with(|it| it.elicitation_handler(handler));
    let process = opening.await;
    assert_ready(&scene.add(&process).await);
    (process, person)
}

async fn server_heard(process: &Process, arguments: Value) -> Value {
    let result = process.call("docs_elicit", arguments).await.unwrap();
    serde_json::from_str(&result.text()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_handler_answers_a_form_in_both_eras_and_the_deadline_waits_for_it() {
    for shape in Shape::ALL {
        let mut scene = Scene::new(shape).await;
        scene.spec.timeout = Some(5.0);
        let form = json!({"name": "Ada"});
        let answer = ElicitationAnswer::Accept(Some(form.clone().into()));
        let (process, person) = attended(&scene, Some(answer)).await;

        let heard = server_heard(&process, json!({})).await;

        assert_eq!(heard, json!({"action": "accept", "content": form}));
        let [asked] = <[_; 1]>::try_from(person.asked.lock().clone()).unwrap();
        let who = [&*asked.tenant, &*asked.agent, asked.server.as_str()];
        assert_eq!(who, ["default", "default", NAME]);
        assert_eq!(asked.message, "What is your name?");
        assert!(asked.schema.is_some() && scene.handshakes() <= 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_visit_can_be_accepted_declined_or_left_unanswered() {
    let answers = [
        (Some(ElicitationAnswer::Accept(None)), "accept"),
        (Some(ElicitationAnswer::Decline), "decline"),
        (None, "cancel"),
    ];
    for (answer, action) in answers {
        for shape in [Shape::Http, Shape::StatelessHttp] {
            let scene = Scene::new(shape).await;
            let (process, person) = attended(&scene, answer.clone()).await;

            let heard = server_heard(&process, json!({"url": "https://pay.test/1"})).await;

            assert_eq!(heard, json!({"action": action}));
            let url = person.asked.lock()[0].url.clone();
            assert_eq!(url.as_deref(), Some("https://pay.test/1"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_outside_any_call_reaches_the_handler_and_gets_the_defaults() {
    let scene = Scene::new(Shape::Child).await;
    let answer = ElicitationAnswer::Accept(Some(json!({"a": "given"}).into()));
    let _attended = attended(&scene, Some(answer)).await;
    let field = json!({"type": "string", "default": "usual"});
    let schema = json!({"type": "object", "properties": {"a": field, "b": field}});

    let question = json!({"message": "Well?", "requestedSchema": schema});
    let heard = scene.server.ask(ELICIT, question).await.unwrap();

    assert_eq!(heard["content"], json!({"a": "given", "b": "usual"}));
}

#[tokio::test(start_paused = true)]
async fn nobody_is_surprised_without_a_handler_servers_are_told_not_to_ask() {
    let declared = Tool::new("declared", |call| async move {
        Outcome::text(call.client_capabilities().to_string())
    });
    for shape in [Shape::StatelessHttp, Shape::Http] {
        let scene = Scene::with(shape, |server| server.tool(declared.clone())).await;
        let process = scene.ready().await;

        assert_eq!(call(&process, "declared").await.unwrap().text(), "{}");
        if shape == Shape::Http {
            let asking = scene.server.ask(ELICIT, json!({"message": "Well?"}));
            assert!(within(SECOND, asking).await.is_err());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn removed_stays_removed_an_open_question_does_not_keep_its_call_waiting() {
    for shape in Shape::ALL {
        let scene = Scene::new(shape).await;
        let (process, person) = attended(&scene, None).await;

        let (ended, _) = tokio::join!(within(MINUTE, call(&process, "elicit")), async {
            wait_until("the question", || !person.asked.lock().is_empty()).await;
            process.remove(NAME).await.unwrap()
        });

        fails_with(Code::OutcomeUnknown, ended);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_does_not_wait_for_a_question_that_the_server_gave_up_on() {
    let impatient = Tool::new("impatient", |call| async move {
        let asking = call.ask(ELICIT, json!({"message": "Well?", "requestedSchema": {}}));
        let _ = tokio::time::timeout(SECOND, asking).await;
        Outcome::text("went on")
    });
    let scene = Scene::with(Shape::Child, |server| server.tool(impatient)).await;
    let (process, person) = attended(&scene, None).await;

    let result = within(2 * SECOND, call(&process, "impatient")).await;

    assert_eq!(result.unwrap().text(), "went on");
    assert_eq!(person.asked.lock().len(), 1);
}
