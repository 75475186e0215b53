//! The host at the other end of a byte stream. It may send handshake and stateless requests.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use mcpkeep::protocol::{
    Caller, Capabilities, Frame, Message, Notification, Object, RpcError, ServerRequest,
};
use mcpkeep::{Json, ServerName};

use super::lines::Line;
use crate::compat::{INITIALIZE, errors};
use crate::mcp::in_flight::{InFlight, MAX_IN_FLIGHT};
use crate::mcp::outbox::Outbox;
use crate::mcp::request::{Meta, Request, error_response, initialize_result};
use crate::mcp::route::Route;
use crate::mcp::session::{Handshake, Session, batch, server_requests};
use crate::telemetry::Origin;

pub(super) struct Host {
    /// All work that may wait runs here, so that responses and cancellations are always read.
    pub work: FuturesUnordered<BoxFuture<'static, ()>>,
    route: Arc<Route>,
    out: Outbox,
    in_flight: InFlight,
    session: Option<Arc<Session>>,
    /// Held back until the host says that it is initialized.
    early_requests: Option<BoxStream<'static, (ServerName, ServerRequest)>>,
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
            early_requests: None,
            caller: None,
        }
    }

    /// Whether to read more input. False once replies pile up because the host does not read them.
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
                let limit = self.route.service.config.max_message_bytes;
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
            (Ok(Frame::Single(response)), Some(session)) => {
                // No other replica has this session, so nothing here can wait or fail.
                let _ = session.receive(Ok(response)).await;
            }
            (Ok(Frame::Single(_)), None) => {}
            (Ok(Frame::Batch(batch)), Some(session)) if session.takes_batches() => {
                self.start_feed();
                let out = self.out.clone();
                self.start(async move {
                    let answering = batch::answer(session, batch, out.clone(), Origin::default());
                    if let Some(replies) = answering.await {
                        out.send_encoded(replies).await;
                    }
                });
            }
            (Ok(Frame::Batch(_)), _) => self.refuse(None, batch::refused()),
            (Err(malformed), Some(session)) if malformed.is_response => {
                let _ = session.receive(Err(malformed)).await;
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
                Request::in_session(&session, id, out, Origin::default())
            }
            None if !is_stateless && method == INITIALIZE => return self.open(id, &params).await,
            None if !is_stateless && method == "ping" => {
                let (id, result) = (Some(id), Ok(Json::EMPTY_OBJECT));
                self.reply(async { Some(Message::Response { id, result }) });
                return Ok(());
            }
            _ => {
                let envelope = meta.take_envelope(&self.route, &mut params)?;
                let caller = self.stateless_caller(&envelope.capabilities).await;
                Request::stateless(
                    self.route.clone(),
                    id,
                    envelope,
                    caller,
                    out,
                    Origin::default(),
                )
            }
        };
        self.reply(request.answer_unless_cancelled(&self.in_flight, method, params));
        Ok(())
    }

    async fn open(&mut self, id: Json, params: &Object) -> Result<(), RpcError> {
        let handshake = Handshake::negotiate(&self.route, params).await?;
        let route = self.route.clone();
        self.early_requests = Some(
            route
                .agent
                .gateway()
                .set_host(handshake.capabilities(&route)),
        );
        let in_flight = self.in_flight.clone();
        self.session = Some(Session::new(route.clone(), &handshake, in_flight, None));
        self.reply(async move {
            let (id, result) = (Some(id), initialize_result(&route, &handshake).await);
            Some(Message::Response { id, result })
        });
        Ok(())
    }

    async fn stateless_caller(&mut self, capabilities: &Capabilities) -> Caller {
        if self.caller.is_none() && self.session.is_none() {
            // A stateless host cannot be sent a request outside a call, so such requests are
            // refused.
            drop(self.route.agent.gateway().set_host(capabilities.clone()));
            // If this fails, the request will run into the same error and report it.
            let _ = self.route.connect().await;
        }
        let caller = self
            .caller
            .get_or_insert_with(|| Caller::new(capabilities.clone()));
        caller.has_own_deadline = true;
        caller.clone()
    }

    fn on_notification(&mut self, notification: Notification) {
        match (notification.method.as_str(), self.session.clone()) {
            ("notifications/cancelled", _) => _ = self.in_flight.cancel(&notification.params),
            ("notifications/initialized", _) => self.start_feed(),
            (_, Some(session)) => {
                self.start(async move { _ = session.receive(Ok(notification.into())).await });
            }
            (_, None) => {
                let (route, host) = (
                    self.route.clone(),
                    self.caller.clone().map(|it| it.capabilities),
                );
                self.start(async move { route.notify(notification, host.as_ref()).await });
            }
        }
    }

    fn start_feed(&mut self) {
        let Some((mut requests, session)) = self.early_requests.take().zip(self.session.clone())
        else {
            return;
        };
        let (incoming, out) = (self.route.agent.gateway().notifications(), self.out.clone());
        self.start(async move {
            let asking = async {
                while let Some((server, server_request)) = requests.next().await {
                    server_requests::relay(&session, server.as_str(), server_request, &out).await;
                }
            };
            tokio::join!(
                session.feed(incoming, &out),
                session.ended.run_until_cancelled(asking)
            );
        });
    }

    fn refuse(&self, id: Option<Json>, error: RpcError) {
        self.reply(async { Some(error_response(id, error)) });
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
