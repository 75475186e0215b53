//! The two opening requests: `server/discover` and `initialize`.

use std::sync::Arc;

use mcpkeep_core::hint::Part;
use mcpkeep_core::{Code, Error, hint};

use crate::session::{Negotiated, Outgoing, Session};
use crate::transport::{Fault, On401};
use crate::{
    Budget, Failure, Json, Notification, Object, Resource, Revision, RpcError, ServerInfo, meta,
};

/// Why `server/discover` or `initialize` failed.
pub(super) enum OpenError {
    /// The server does not support this transport or revision. Another may work.
    WrongDialect(Failure),
    /// Another transport or revision would not help.
    Stop(Fault),
}

impl From<Fault> for OpenError {
    fn from(fault: Fault) -> Self {
        if !fault.is_rejection() {
            return Self::Stop(fault);
        }
        let mut failure = *fault.failure;
        if failure.error.code() == Code::Protocol {
            failure.error = failure.error.with_code(Code::NotMcp);
        }
        Self::WrongDialect(failure)
    }
}

impl From<OpenError> for Failure {
    fn from(cause: OpenError) -> Self {
        match cause {
            OpenError::WrongDialect(failure) => failure,
            OpenError::Stop(fault) => fault.into(),
        }
    }
}

/// Those of the dates in a JSON array that we speak.
fn known_revisions(dates: &Json) -> Option<Vec<Revision>> {
    let known = |date: Json| Revision::parse(&date.string()?);
    Some(dates.elements()?.filter_map(known).collect())
}

fn offered_dates(error: &RpcError) -> Option<Json> {
    let dates = Object::parse(error.data.as_ref()?)
        .ok()?
        .remove("supported");
    dates.filter(Json::is_array)
}

/// For -32022: the revisions that it lists and we speak.
pub(super) fn supported_revisions(error: &RpcError) -> Option<Vec<Revision>> {
    let dates = offered_dates(error).filter(|_| error.code == RpcError::UNSUPPORTED_VERSION);
    known_revisions(&dates?)
}

/// The error for a server whose revisions, `dates`, do not include the one that we tried.
fn mismatch(session: &Session, dates: &Json) -> OpenError {
    let shown = session.quote(dates.as_str(), 200);
    let message = format!("no protocol revision could be agreed on: the server speaks {shown}");
    let error = Error::new(Code::UnsupportedProtocol, message);
    if known_revisions(dates).is_some_and(|known| !known.is_empty()) {
        return OpenError::WrongDialect(error.into());
    }
    let hint = hint!["update the server"].or(Part::for_operator("update mcpkeep"));
    OpenError::Stop(error.with_hint(hint).into())
}

enum Answer {
    Result(Object),
    /// The error, and the failure to report if no fallback works.
    Error(RpcError, Failure),
}

async fn ask(session: &Arc<Session>, outgoing: Outgoing<'_>) -> Result<Answer, OpenError> {
    let method = outgoing.method;
    Ok(match session.request(outgoing).await {
        Ok(Ok(result)) => Answer::Result(Object::parse(&result).unwrap_or_default()),
        Ok(Err(error)) => {
            let failure = session.rejection(method, &error);
            Answer::Error(error, failure)
        }
        Err(mut fault) => match fault.rpc.take().filter(|_| fault.is_rejection()) {
            Some(error) => Answer::Error(error, fault.into()),
            None => return Err(fault.into()),
        },
    })
}

pub(super) async fn discover(
    session: &Arc<Session>,
    on_401: On401,
) -> Result<Negotiated, OpenError> {
    let mut may_repeat = true;
    loop {
        let outgoing = Outgoing::new("server/discover", Object::new(), on_401.clone());
        let (error, failure) = match ask(session, outgoing).await? {
            Answer::Result(result) => return discovered(session, &result),
            Answer::Error(error, failure) => (error, failure),
        };
        let lists_ours = supported_revisions(&error).is_some_and(|r| r.contains(&Revision::LATEST));
        if lists_ours && std::mem::take(&mut may_repeat) {
            continue;
        }
        return Err(match (error.code, offered_dates(&error)) {
            (RpcError::UNSUPPORTED_VERSION, Some(dates)) => mismatch(session, &dates),
            (RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY, _) => {
                OpenError::Stop(session.rejection("server/discover", &error).into())
            }
            _ => OpenError::WrongDialect(failure),
        });
    }
}

fn discovered(session: &Session, result: &Object) -> Result<Negotiated, OpenError> {
    let Some(dates) = result.get("supportedVersions").filter(|d| d.is_array()) else {
        let message = "the server's answer to `server/discover` names no revision";
        return Err(OpenError::WrongDialect(Failure::new(Code::NotMcp, message)));
    };
    let best = known_revisions(dates).and_then(|known| known.into_iter().max());
    match best {
        Some(revision) if revision.is_stateless() => negotiated(session, revision, result),
        _ => Err(mismatch(session, dates)),
    }
}

pub(super) async fn initialize(
    session: &Arc<Session>,
    on_401: On401,
) -> Result<Negotiated, OpenError> {
    let mut proposed = Revision::LATEST_HANDSHAKE;
    let mut may_repeat = true;
    loop {
        let params = Object::new()
            .with("protocolVersion", Json::of(&proposed))
            .with(
                "capabilities",
                session.capabilities.for_handshake().to_json(),
            )
            .with("clientInfo", session.context.wire.client_name.info.clone());
        let outgoing = Outgoing::new("initialize", params, on_401.clone());
        let (error, failure) = match ask(session, outgoing).await? {
            Answer::Result(result) => return initialized(session, &result),
            Answer::Error(error, failure) => (error, failure),
        };
        // A server should name a revision in its result, but some list theirs in an error.
        let Some(dates) = offered_dates(&error) else {
            return Err(OpenError::WrongDialect(failure));
        };
        let offered = known_revisions(&dates).into_iter().flatten();
        match offered.filter(|revision| !revision.is_stateless()).max() {
            Some(revision) if std::mem::take(&mut may_repeat) => proposed = revision,
            _ => return Err(mismatch(session, &dates)),
        }
    }
}

fn initialized(session: &Session, result: &Object) -> Result<Negotiated, OpenError> {
    let Some(date) = result.get("protocolVersion") else {
        let message = "the server's answer to `initialize` names no revision";
        return Err(OpenError::WrongDialect(Failure::new(Code::NotMcp, message)));
    };
    match date.string().and_then(|date| Revision::parse(&date)) {
        Some(revision) if !revision.is_stateless() => negotiated(session, revision, result),
        _ => Err(mismatch(session, &Json::array([date]))),
    }
}

fn negotiated(
    session: &Session,
    revision: Revision,
    result: &Object,
) -> Result<Negotiated, OpenError> {
    let object = |value: Option<&Json>| value.filter(|v| v.is_object()).map(Json::detached);
    let fields = result.object("_meta").unwrap_or_default();
    let server = ServerInfo {
        capabilities: object(result.get("capabilities")).unwrap_or(Json::EMPTY_OBJECT),
        info: object(fields.get(meta::SERVER_INFO).or(result.get("serverInfo"))),
        instructions: result.get("instructions").and_then(Json::lossy_string),
    };
    // The connection keeps a second copy. A short one always fits, so a full tenant can reconnect.
    let (budget, bytes) = (&session.context.wire.budget, server.bytes() * 2);
    if bytes > Budget::UNCOUNTED_BYTES {
        budget
            .require(Resource::Lists, bytes)
            .map_err(Fault::from)
            .map_err(OpenError::Stop)?;
    }
    let _charge = budget.charge(Resource::Lists, bytes);
    let declared = Object::parse(&server.capabilities).unwrap_or_default();
    Ok(Negotiated {
        revision,
        logs: declared.get("logging").is_some_and(Json::is_object),
        server,
        _charge,
    })
}

/// Records what was negotiated, and sends `notifications/initialized` if the revision has it.
pub(super) async fn settle(session: &Session, negotiated: Negotiated) -> Result<(), Fault> {
    session.negotiated.get_or_init(|| negotiated);
    if session.is_stateless() {
        return Ok(());
    }
    let done = Notification::new("notifications/initialized", Object::new());
    match session.notify(&done.into()).await {
        // Servers that have no use for it turn it down, and work all the same.
        Err(fault) if !fault.is_rejection() && !fault.is_bare_401() => Err(fault),
        _ => Ok(()),
    }
}
