//! Offering a sign-in link as URL elicitation, to a host that declares it.

use std::sync::Arc;

use mcpkeep::protocol::{Object, SignInPrompt};
use mcpkeep::{Code, ElicitationAnswer, Error};
use tokio::time::timeout;

use super::Reply;
use super::call::{Call, Outcome};
use super::parked::Parked;
use crate::bridge::{COMPLETE, Draft, questions};
use crate::session::Session;

impl Call<'_> {
    /// Completion runs while somebody types, which is no time to ask.
    pub(super) fn can_visit(&self) -> bool {
        let capabilities = self.request.caller.capabilities;
        self.method != COMPLETE
            && capabilities.can_answer(questions::ELICIT, &questions::visit("", ""))
    }

    /// For a call that `error` kept from running. Once the host has answered, it is tried once more:
    /// it runs if the person has signed in by then, and otherwise fails at once with the link.
    pub(super) async fn offer_sign_in(&self, name: &str, error: Error) -> Outcome {
        let Some(url) = error.auth_url().filter(|_| self.can_visit()) else {
            return Err(error);
        };
        let visit = questions::visit(url, &format!("Sign in to go on ({error})"));
        let Some(session) = &self.request.session else {
            return Ok(Ok(self.ask_to_sign_in(visit)));
        };
        let answer = self.ask_to_visit(session, visit).await;
        // Such a server stays ready, so trying again would only have it refuse again.
        if error.code() == Code::InsufficientScope
            && !matches!(answer, Some(ElicitationAnswer::Accept(_)))
        {
            return Err(error);
        }
        self.send(name).await
    }

    /// For one of our own tools that has come to a sign-in.
    pub(super) async fn show(&self, prompt: SignInPrompt) -> Reply {
        let answer = match &self.request.session {
            _ if !self.can_visit() => None,
            Some(session) => {
                let visit = questions::visit(prompt.url(), &prompt.message());
                self.ask_to_visit(session, visit).await
            }
            None => match self.reserve_parking() {
                Some(place) => return Ok(self.park(place, Parked::SignIn(prompt))),
                None => None,
            },
        };
        Draft::open(prompt.finish(answer).await.json().clone())
    }

    async fn ask_to_visit(
        &self,
        session: &Arc<Session>,
        visit: Object,
    ) -> Option<ElicitationAnswer> {
        let asking = async {
            let mut asked = session
                .ask(questions::ELICIT, visit, &self.request.out)
                .await?;
            questions::answer_to_visit(&asked.answer().await?.ok()?)
        };
        let patience = self.request.route.service.endpoint.sign_in_wait;
        timeout(patience, asking).await.ok()?
    }
}
