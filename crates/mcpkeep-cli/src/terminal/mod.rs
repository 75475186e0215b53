//! Everything that a person at a terminal sees or types.
//!
//! [`Output`] prints results and errors, with their hints in the words of a [`TerminalReader`].
//! [`Exit`] is how a command ended.

pub mod browser;
pub mod calls;
mod exit;
pub mod input;
pub mod logging;
mod output;
pub mod prompts;
mod reader;
pub mod resources;
mod signals;
pub mod spinner;
pub mod status;
mod stdio;
mod table;
mod text;
pub mod tool_diff;
pub mod tool_result;
pub mod tools;

pub use self::exit::Exit;
pub use self::output::Output;
pub use self::reader::TerminalReader;
pub use self::signals::{Signal, Signals};
pub use self::spinner::{connecting, spin, spin_changing};
pub use self::stdio::Stdio;
pub use self::table::table;
pub use self::text::{bold, counted, indented};
