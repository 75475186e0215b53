//! An OTLP collector on loopback.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Uri};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::net::TcpListener;

#[derive(Clone)]
pub struct Export {
    pub path: String,
    pub headers: HeaderMap,
    pub resource: Vec<KeyValue>,
    pub spans: Vec<Span>,
}

pub struct Collector {
    pub url: String,
    exports: Arc<Mutex<Vec<Export>>>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exports = Arc::<Mutex<Vec<Export>>>::default();
        let kept = exports.clone();
        let take = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = ExportTraceServiceRequest::decode(body).unwrap();
            for batch in request.resource_spans {
                let scopes = batch.scope_spans.into_iter();
                kept.lock().unwrap().push(Export {
                    path: uri.path().to_owned(),
                    headers: headers.clone(),
                    resource: batch.resource.unwrap().attributes,
                    spans: scopes.flat_map(|scope| scope.spans).collect(),
                });
            }
        };
        let serving = axum::serve(listener, Router::new().fallback(take));
        tokio::spawn(serving.into_future());
        Self { url, exports }
    }

    pub fn exports(&self) -> Vec<Export> {
        self.exports.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        let exports = self.exports().into_iter();
        exports.flat_map(|export| export.spans).collect()
    }
}

pub fn attribute<'a>(attributes: &'a [KeyValue], name: &str) -> Option<&'a str> {
    let found = attributes.iter().find(|attribute| attribute.key == name)?;
    match found.value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some(text),
        _ => None,
    }
}
