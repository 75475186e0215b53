//! The options that commands share, and the parsing of their values.
//!
//! Every command takes [`Options`]. [`spec::SpecOptions`] describes a server, and [`Arguments`] are
//! those of a tool call.

mod call;
mod catalog;
mod global;
mod operator;
pub mod spec;
mod telemetry;
mod tenancy;
pub mod values;

pub use self::call::Arguments;
pub use self::catalog::{CatalogArgs, ToolsetArgs};
pub use self::global::{Options, WaitArgs, secret_in_variable, user};
pub use self::operator::OPERATOR_HEADING;
pub use self::telemetry::TelemetryArgs;
pub use self::tenancy::TenancyArgs;
