//! `nodehound run`

use std::process::ExitCode;

use anyhow::Result;

use super::args::{Common, Format, Run};
use crate::daemon::{self, Options};
use crate::sink::local::Destination;

pub fn destination(common: &Common) -> Destination {
    match common.output {
        None => Destination::detect(),
        Some(Format::Json) => Destination::Json,
        Some(_) => Destination::Text,
    }
}

pub fn run(common: &Common, args: &Run) -> Result<ExitCode> {
    let (root, sources) = (args.node.live_root()?, args.node.sources(common));
    daemon::run(Options { root, sources, destination: destination(common), standby: args.standby })?;
    Ok(ExitCode::SUCCESS)
}
