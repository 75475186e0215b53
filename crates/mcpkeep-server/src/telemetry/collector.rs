//! Reaching the OTLP collector that the `OTEL_*` variables name, with the library's HTTP client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mcpkeep::system::SystemNetwork;
use mcpkeep::{Code, Error, Result, async_trait};
use mcpkeep_wire::http::{AddressPolicy, HttpClient, HttpOptions, HttpRequest};
use opentelemetry_http::{Bytes, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use tokio::runtime::Handle;
use url::Url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// `None` unless an endpoint is named: the standard's default one is never tried.
pub(super) fn exporter() -> Result<Option<SpanExporter>> {
    let is = |name: &str, value: &str| {
        Variable::read(name).is_some_and(|set| set.value.eq_ignore_ascii_case(value))
    };
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let Some(endpoint) = Variable::of_exporter("ENDPOINT").filter(|_| !is_off) else {
        return Ok(None);
    };
    let url = url_in(&endpoint)?;
    if let Some(protocol) = Variable::of_exporter("PROTOCOL")
        && protocol.value != "http/protobuf"
    {
        return Err(protocol.refuse("set it to http/protobuf, which collectors take on port 4318"));
    }
    let deadline = match Variable::of_exporter("TIMEOUT") {
        None => DEFAULT_TIMEOUT,
        Some(timeout) => match timeout.value.parse::<u32>() {
            Ok(milliseconds @ 1..) => Duration::from_millis(milliseconds.into()),
            _ => return Err(timeout.refuse("give a number of milliseconds, such as 10000")),
        },
    };
    let mut options = HttpOptions::default();
    if let Some(file) = Variable::of_exporter("CERTIFICATE") {
        let hint = |error| format!("name a file of PEM certificates that can be read: {error}");
        let roots = std::fs::read(&file.value).map_err(|error| file.refuse(hint(error)))?;
        options.extra_roots_pem.push(roots);
    }
    let exporter = SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(url.as_str())
        .with_http_client(OtlpClient {
            client: HttpClient::new(Arc::new(SystemNetwork), options)?,
            runtime: Handle::current(),
            url,
            deadline,
            is_failing: AtomicBool::new(false),
        })
        .build();
    exporter.map(Some).map_err(|error| {
        Error::new(Code::InvalidInput, format!("cannot export traces: {error}"))
            .with_hint("check the OTEL_EXPORTER_OTLP_ variables")
    })
}

fn url_in(endpoint: &Variable) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    let Some(mut url) = Url::parse(&endpoint.value).ok().filter(is_plain) else {
        return Err(endpoint.refuse(
            "write it like http://collector:4318, with any credentials in OTEL_EXPORTER_OTLP_HEADERS",
        ));
    };
    if !endpoint.name.contains("TRACES") {
        let path = format!("{}/v1/traces", url.path().trim_end_matches('/'));
        url.set_path(&path);
    }
    Ok(url)
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn read(name: &str) -> Option<Self> {
        let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
        let name = name.to_owned();
        (!value.is_empty()).then_some(Self { name, value })
    }

    /// The variable for traces takes precedence over the one for all signals.
    fn of_exporter(setting: &str) -> Option<Self> {
        Self::read(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
            .or_else(|| Self::read(&format!("OTEL_EXPORTER_OTLP_{setting}")))
    }

    /// Its value may hold a secret, so it is not repeated.
    fn refuse(&self, hint: impl Into<String>) -> Error {
        let message = format!("{} has a value that cannot be used", self.name);
        Error::new(Code::InvalidInput, message).with_hint(hint)
    }
}

#[derive(Debug)]
struct OtlpClient {
    client: HttpClient,
    /// The exporter calls from its own thread, which has no runtime.
    runtime: Handle,
    url: Url,
    deadline: Duration,
    is_failing: AtomicBool,
}

impl OtlpClient {
    async fn deliver(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let mut request = HttpRequest::new(head.method, self.url.clone(), AddressPolicy::any());
        request.headers = head.headers;
        request.body = body;
        let (client, deadline) = (self.client.clone(), self.deadline);
        let exchange = async move {
            let received = client.send(request).await?;
            let mut response = Response::new(Bytes::new());
            *response.status_mut() = received.status;
            *response.headers_mut() = received.headers.clone();
            *response.body_mut() = received.bytes(MAX_REPLY_BYTES).await?;
            Ok::<_, Error>(response)
        };
        let in_time = async move { tokio::time::timeout(deadline, exchange).await };
        Ok(self.runtime.spawn(in_time).await???)
    }
}

#[async_trait]
impl opentelemetry_http::HttpClient for OtlpClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.deliver(request).await;
        let fault = match &outcome {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("it answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        let was_failing = self.is_failing.swap(fault.is_some(), Relaxed);
        if let (Some(error), false) = (fault, was_failing) {
            tracing::warn!(%error, "the collector is not taking our spans");
        }
        outcome
    }
}
