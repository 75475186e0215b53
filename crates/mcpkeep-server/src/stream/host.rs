//! The host at the other end of a stream. Each request says which era it belongs to.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use mcpkeep::Json;
use mcpkeep::protocol::{
    Caller, Capabilities, Frame, Message, Notification, Object, Questions, RpcError,
};

use super::lines::Line;
use crate::bridge::{INITIALIZE, errors};
use crate::in_flight::{InFlight, MAX_IN_FLIGHT};
use crate::outbox::Outbox;
use crate::request::{Meta, Request, refusal, welcome};
use crate::route::Route;
use crate::session::{Session, Terms, batch_refused};
use crate::telemetry::Origin;

pub(super) struct Host {
    /// Everything that may wait, so that answers and cancellations are always read.
    pub work: FuturesUnordered<BoxFuture<'static, ()>>,
    route: Arc<Route>,
    out: Outbox,
    in_flight: InFlight,
    session: Option<Arc<Session>>,
    /// Held back until the host says that it is initialized.
    early_questions: Option<Questions>,
    /// Who sends the stateless requests.
    caller: Option<Caller>,
}

impl Host {
    pub fn new(route: Arc<Route>, out: Outbox) -> Self {
        Self {
            work: FuturesUnordered::new(),
            route,
            out,
            in_flight: InFlight::default(),
            session: None,
            early_questions: None,
            caller: None,
        }
    }

    /// False once even the refusals pile up, because the host does not read.
    pub fn has_room(&self) -> bool {
        self.work.len() < 2 * MAX_IN_FLIGHT
    }

    pub async fn finish(mut self) {
        while self.work.next().await.is_some() {}
    }

    pub async fn receive(&mut self, line: Line) {
        let frame = match line {
            Line::Text(text) if text.trim_ascii().is_empty() => return,
            Line::Text(text) => Frame::parse(text),
            Line::TooLong => {
                let limit = self.route.service.endpoint.max_message_bytes;
                return self.refuse(None, errors::too_large(limit));
            }
        };
        match (frame, self.session.clone()) {
            (Ok(Frame::Single(Message::Request { id, method, params })), _) => {
                if let Err(error) = self.on_request(&id, method, params).await {
                    self.refuse(Some(id), error);
                }
            }
            (Ok(Frame::Single(Message::Notification(notification))), _) => {
                self.on_notification(notification);
            }
            (Ok(Frame::Single(Message::Response { id, result })), Some(session)) => {
                // No other replica has this session, so nothing here can wait or fail.
                let _ = session.on_answer(id, result).await;
            }
            (Ok(Frame::Single(Message::Response { .. })), None) => {}
            (Ok(Frame::Batch(batch)), Some(session)) if session.takes_batches() => {
                self.start_feed();
                let out = self.out.clone();
                self.start(async move {
                    if let Some(replies) = session
                        .answer_batch(batch, out.clone(), Origin::default())
                        .await
                    {
                        out.send_encoded(replies).await;
                    }
                });
            }
            (Ok(Frame::Batch(_)), _) => self.refuse(None, batch_refused()),
            (Err(malformed), Some(session)) if malformed.is_response => {
                let _ = session.on_malformed_answer(&malformed).await;
            }
            (Err(malformed), _) => self.refuse(malformed.id, malformed.error),
        }
    }

    async fn on_request(
        &mut self,
        id: &Json,
        method: String,
        mut params: Object,
    ) -> Result<(), RpcError> {
        let (id, out) = (id.clone(), self.out.clone());
        let meta = Meta::of(&params);
        let is_stateless = meta.version().is_some();
        let request = match self.session.clone() {
            Some(session) if !is_stateless => {
                // Not every host sends `notifications/initialized`.
                if method != "ping" {
                    self.start_feed();
                }
                Request::in_session(&session, id, out)
            }
            None if !is_stateless && method == INITIALIZE => return self.open(id, &params).await,
            None if !is_stateless && method == "ping" => {
                let (id, result) = (Some(id), Ok(Json::EMPTY_OBJECT));
                self.reply(async { Some(Message::Response { id, result }) });
                return Ok(());
            }
            _ => {
                let envelope = meta.take_envelope(&mut params)?;
                let caller = self.stateless_caller(envelope.capabilities).await;
                Request::stateless(self.route.clone(), id, envelope, caller, out)
            }
        };
        self.reply(request.answer_unless_cancelled(&self.in_flight, method, params));
        Ok(())
    }

    async fn open(&mut self, id: Json, params: &Object) -> Result<(), RpcError> {
        let terms = Terms::settle(&self.route, params).await?;
        let route = self.route.clone();
        self.early_questions = Some(route.agent.set_host(terms.capabilities));
        self.session = Some(Session::new(
            route.clone(),
            terms,
            self.in_flight.clone(),
            None,
        ));
        self.reply(async move {
            let (id, result) = (Some(id), welcome(&route, terms.revision).await);
            Some(Message::Response { id, result })
        });
        Ok(())
    }

    async fn stateless_caller(&mut self, capabilities: Capabilities) -> Caller {
        if self.caller.is_none() && self.session.is_none() {
            // This era has no way to ask outside a call, so those questions are refused.
            drop(self.route.agent.set_host(capabilities));
            // The request itself meets, and reports, whatever makes this fail.
            let _ = self.route.connect().await;
        }
        let caller = self.caller.get_or_insert_with(|| Caller::new(capabilities));
        caller.clone()
    }

    fn on_notification(&mut self, notification: Notification) {
        match (notification.method.as_str(), self.session.clone()) {
            ("notifications/cancelled", _) => _ = self.in_flight.cancel(&notification.params),
            ("notifications/initialized", _) => self.start_feed(),
            (_, Some(session)) => {
                self.start(async move { _ = session.on_notification(notification).await });
            }
            (_, None) => {}
        }
    }

    fn start_feed(&mut self) {
        let Some((mut questions, session)) = self.early_questions.take().zip(self.session.clone())
        else {
            return;
        };
        let (heard, out) = (self.route.agent.notifications(), self.out.clone());
        self.start(async move {
            let asking = async {
                while let Some((_, question)) = questions.next().await {
                    session.pass_on(question, &out).await;
                }
            };
            tokio::join!(
                session.feed(heard, &out),
                session.ended.run_until_cancelled(asking)
            );
        });
    }

    fn refuse(&self, id: Option<Json>, error: RpcError) {
        self.reply(async { Some(refusal(id, error)) });
    }

    fn reply(&self, response: impl Future<Output = Option<Message>> + Send + 'static) {
        let (response, out) = (response.boxed(), self.out.clone());
        self.start(async move {
            if let Some(response) = response.await {
                out.send(response).await;
            }
        });
    }

    fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.work.push(work.boxed());
    }
}
