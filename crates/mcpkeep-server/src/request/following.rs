//! Following a relayed call to its reply: progress, logs and questions on the way.

use mcpkeep::protocol::{Notification, Object, Relay, Revision, RpcError, Step, meta};
use mcpkeep::{Code, Error, Json};

use super::call::{Call, Outcome, Target};
use super::parked::Parked;
use super::rounds::QUESTION_KEY;
use super::{Reply, is_loud_enough};
use crate::bridge::{COMPLETE, Draft, errors, questions, results};

impl Call<'_> {
    pub(super) async fn follow(&self, mut relay: Relay, target: Target) -> Outcome {
        let request = self.request;
        if let (Some(watch), Some(tool)) = (&self.watch, &target.name) {
            watch.goes_to(&target.server, &tool.string().unwrap_or_default());
        }
        loop {
            match (relay.next().await?, &request.session) {
                (Step::Reply(Ok(result)), _) => return Ok(self.expose(result, &target).await),
                (Step::Reply(Err(error)), _) => {
                    return Ok(Box::pin(self.explain(error, &target)).await);
                }
                (Step::Notification(notification), _) => {
                    if let Some(notification) = self.fit(notification) {
                        request.out.send(notification).await;
                    }
                }
                (Step::Request(question), Some(session)) => {
                    Box::pin(session.pass_on(question, &request.out)).await;
                }
                // Dropping a question refuses it, and the call goes on.
                (Step::Request(_), None) if self.method == COMPLETE => {}
                (Step::Request(question), None) => {
                    if let Some(place) = self.reserve_parking() {
                        return Ok(Ok(self.park(place, Parked::Call(relay, target, question))));
                    }
                }
                _ => {}
            }
        }
    }

    /// Carries on with a call that was parked, now that the host has come back.
    pub(super) async fn resume(&self, id: &str, answer: Option<Json>) -> Outcome {
        let Some((place, parked)) = self.request.route.service.parked.take(id) else {
            return Err(outcome_unknown());
        };
        let Some(answer) = answer else {
            return Ok(Ok(self.park(place, parked)));
        };
        drop(place);
        match parked {
            Parked::Call(relay, target, question) => {
                question.answer(Ok(answer));
                self.follow(relay, target).await
            }
            Parked::SignIn(prompt) => {
                let result = prompt.finish(questions::answer_to_visit(&answer)).await;
                Ok(Draft::open(result.json().clone()))
            }
        }
    }

    /// A resumed call still runs under the progress token and log level of its first request.
    fn fit(&self, mut notification: Notification) -> Option<Notification> {
        if self.request.session.is_some() {
            return Some(notification);
        }
        match notification.method.as_str() {
            "notifications/progress" => {
                let token = self.params.object("_meta")?.remove(meta::PROGRESS_TOKEN)?;
                notification.params.set(meta::PROGRESS_TOKEN, token);
                Some(notification)
            }
            "notifications/message" => {
                let least = self.request.caller.log_level;
                is_loud_enough(&notification.params, least).then_some(notification)
            }
            "notifications/elicitation/complete" => None,
            _ => Some(notification),
        }
    }

    async fn expose(&self, result: Json, target: &Target) -> Reply {
        let mut result = Draft::open(result)?;
        if self.request.session.is_none() && results::asks_for_input(&result) {
            self.seal_servers_state(&mut result, &target.server);
        } else if let Some(resource) = &target.resource {
            resource.expose_contents(&mut result);
        } else {
            let route = &self.request.route;
            route.expose_links(&target.server, &mut result).await;
        }
        Ok(result)
    }

    async fn explain(&self, error: RpcError, target: &Target) -> Reply {
        let visits = questions::required_visits(&error);
        match &self.request.session {
            Some(session) => visits
                .iter()
                .for_each(|visit| session.remember_visit(visit)),
            None if visits.is_empty() || self.method == COMPLETE => {}
            None => return self.demand_visits(visits, error),
        }
        let status = self.request.route.agent.status(&target.server).await.ok();
        let revision = status.and_then(|status| Revision::parse(status.protocol_version?));
        let is_stateless = revision.is_some_and(Revision::is_stateless);
        Err(errors::of_server(self.method, error, is_stateless))
    }

    /// The stateless form of error -32042. In both forms the request is then sent again.
    fn demand_visits(&self, visits: Vec<Object>, error: RpcError) -> Reply {
        if !self.can_visit() {
            let urls = visits.iter().filter_map(|visit| visit.string("url"));
            let lines: Vec<_> = [error.message].into_iter().chain(urls).collect();
            let required =
                serde_json::json!({"requiredCapabilities": {"elicitation": {"url": {}}}});
            let error = RpcError::new(RpcError::MISSING_CAPABILITY, lines.join("\n"));
            return Err(error.with_data(required));
        }
        let mut requests = Object::new();
        for (number, visit) in visits.into_iter().enumerate() {
            let request = questions::input_request(questions::ELICIT, visit);
            requests.set(&format!("{QUESTION_KEY}-{number}"), request);
        }
        Ok(self.ask_for_visits(requests))
    }
}

/// For a parked call that nobody is known to hold any longer.
pub(super) fn outcome_unknown() -> Error {
    let message = "the call that asked this question cannot be taken up again: \
                   it may or may not have run, and was not sent again";
    Error::new(Code::OutcomeUnknown, message).with_hint("check its effect before repeating it")
}
