//! Logs, which go to stderr at the level that `MCPKEEP_LOG` names.

use std::fmt::{self, Debug};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mcpkeep::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::{Output, indented};

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Installs the logger. Outside a service, logs are plain warnings unless `MCPKEEP_LOG` is set.
pub fn start(format: LogFormat, is_service: bool, output: &Output) {
    IS_JSON.store(format == LogFormat::Json, Relaxed);
    let warnings = || Targets::new().with_default(Level::WARN);
    let asked = std::env::var("MCPKEEP_LOG")
        .ok()
        .filter(|asked| !asked.is_empty());
    let wanted = match &asked {
        Some(wanted) => wanted.parse().unwrap_or_else(|_| {
            output.warn("MCPKEEP_LOG is not a level, such as `debug`, or a list of `target=level`");
            warnings()
        }),
        None => warnings(),
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => lines.event_format(Lines::Json).boxed(),
        LogFormat::Text if is_service || asked.is_some() => lines.boxed(),
        LogFormat::Text => lines.event_format(Lines::Plain).boxed(),
    };
    let subscriber = tracing_subscriber::registry()
        .with(wanted)
        .with(filter_fn(is_safe))
        .with(lines);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// At debug level, other crates log headers, bodies and queries, which hold secrets.
fn is_safe(metadata: &Metadata<'_>) -> bool {
    *metadata.level() <= Level::INFO || metadata.target().starts_with("mcpkeep")
}

/// Under `--log-format json`, a message for a person as a log line.
pub fn as_json(level: Level, words: &str) -> Option<String> {
    let fields = || Fields(Map::from_iter([("message".to_owned(), words.into())]));
    IS_JSON
        .load(Relaxed)
        .then(|| fields().into_line(level, "mcpkeep"))
}

enum Lines {
    Json,
    Plain,
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut fields, about) = (Fields::default(), event.metadata());
        event.record(&mut fields);
        let line = match self {
            Self::Json => fields.into_line(*about.level(), about.target()),
            Self::Plain => fields.into_warning(),
        };
        writeln!(writer, "{line}")
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    level: String,
    target: &'a str,
    message: Value,
    #[serde(skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
}

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn into_warning(mut self) -> String {
        let text = |value: Value| match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let (message, error) = (self.0.remove("message"), self.0.remove("error"));
        let mut line = message.map(text).unwrap_or_default();
        for (name, value) in self.0 {
            line += &format!(" ({name} {})", text(value));
        }
        line.extend(error.map(|error| format!(": {}", text(error))));
        format!("warning: {}", indented(&line, 2))
    }

    fn into_line(mut self, level: Level, target: &str) -> String {
        let line = Line {
            time: format!("{:.3}", Timestamp::now()),
            level: level.as_str().to_ascii_lowercase(),
            target,
            message: self.0.remove("message").unwrap_or_else(|| "".into()),
            fields: self.0,
        };
        mcpkeep::Json::of(&line).to_string()
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
