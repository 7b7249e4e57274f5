//! The one way to run another program. It may hang, fork or flood, and none of that harms nodehound.
//!
//! [`command`] decides whether a program of the node may be run, and how. [`run`] then collects its
//! output, [`Job`] does the same without blocking, and [`Stream`] is for output of any length.

pub mod format;
mod group;
mod job;
mod program;
mod stream;
#[cfg(test)]
mod tests;

pub use group::Exit;
pub use job::{End, Job, Limits, MAX_SCRIPT_OUTPUT_BYTES, Output, run};
pub use program::{Refusal, command, own_command, script_command};
pub use stream::Stream;
