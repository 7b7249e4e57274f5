//! `nodehound fleet`

use std::process::ExitCode;

use anyhow::Result;

use super::args::{self, Common, Format};
use super::{cluster, output};
use crate::engine::Setup;
use crate::fleet::{self, Query};
use crate::kube::credentials;
use crate::sink::text::Style;
use crate::text::counted;

pub fn run(common: &Common, args: &args::Fleet) -> Result<ExitCode> {
    let setup = Setup::load(&common.sources())?;
    let mut settings = setup.settings.kubernetes.clone();
    settings.kubeconfig = args.kubeconfig.clone().or(settings.kubeconfig);
    let api = cluster::connect(credentials::for_context(&settings, args.context.as_deref())?)?;
    let query =
        Query { nodes: &args.nodes, selector: args.selector.as_deref(), is_preflight: args.preflight };
    let fleet = fleet::survey(&api, &setup, &query)?;

    let (report, fail_on) = (&fleet.report, args.threshold.fail_on);
    let mut status =
        u8::from(report.problems.iter().any(|problem| fail_on.is_met_by(problem.severity))).into();
    match common.format() {
        Format::Json => output::print_json(&fleet)?,
        Format::Text => output::print(&Style::for_stdout().fleet(&fleet, &query))?,
        format => {
            let scope = format!("on {}", counted(fleet.nodes.len(), "node"));
            status = output::report(report, &scope, format, fail_on)?;
        }
    }
    Ok(output::strictly(status, report, args.strict))
}
