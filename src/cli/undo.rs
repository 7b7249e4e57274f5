//! `nodehound undo`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::args::{Common, Format, Undo};
use super::output;
use crate::classify::Catalogue;
use crate::engine::once::{recalled, saved_state};
use crate::fix::Guard;
use crate::model::SCHEMA;
use crate::text::printable;

pub fn run(common: &Common, args: &Undo) -> Result<ExitCode> {
    let (root, settings) = (args.node.live_root()?, args.node.sources(common).load()?);
    // A rule file with a mistake in it must not stand in the way of an undo.
    let reasons = &Catalogue::load(&settings).map(|catalogue| catalogue.reasons).unwrap_or_default();
    let known = recalled(&saved_state(&root, &settings).1);
    let guard =
        Guard { root: &root, settings: &settings, reasons, known, paused: false, ask_api: &|_, _| None };
    let record = guard.undo(args.id)?;
    let effects: Vec<_> = record.actions.iter().map(|action| action.reverted()).collect();
    let (id, repair, message) = (record.id, record.repair, printable(&effects.join("; ")).into_owned());
    match common.format() {
        Format::Json => {
            output::print_json(&json!({"schema": SCHEMA, "id": id, "repair": repair, "message": message}))?
        }
        _ => output::print(&format!(
            "Undid repair {id} ({repair}): {message}.\nThe daemon will not redo it for a day.\n"
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}
