//! The resolver file, which the kubelet reads for each new pod.

use std::io::{self, ErrorKind};

use crate::config::Distribution;
use crate::host::{Snapshot, is_absent};
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};
use crate::probe::Look;
use crate::probe::liveness::{Process, pass_refusals};

pub const INVALID: &str = "ResolvConfInvalid";
const ROW: &str = "resolver file";

pub fn judge(look: &Look<'_>, node: &Snapshot, process: Option<Process>, report: &mut ProbeReport) {
    let kubelet = &node.layout.kubelet;
    let Some(path) = &kubelet.config.resolv_conf else {
        // There is no file to look at, so only a later start of the kubelet ends what was logged.
        return process.iter().for_each(|process| pass_refusals(look, process, &[INVALID], report));
    };
    let own_root = process.and_then(|process| process.own_root(&node.root));
    let is_visible = node.root.sees(path) && node.layout.distribution != Distribution::Rke;
    // k3s and RKE2 replace a file that they find unfit with one of their own.
    let is_replaced = matches!(node.layout.distribution, Distribution::K3s | Distribution::Rke2);
    let (outcome, detail) = match own_root
        .as_ref()
        .or(is_visible.then_some(&node.root))
        .map(|root| root.read_text(path))
    {
        Some(Ok(_)) => {
            // The faults with which pods still start have a subject, and a readable file says nothing about them.
            let logged = look.known.logged.get(INVALID);
            report
                .passed
                .extend(logged.filter(|lines| !lines.fields.contains_key("flaw")).map(|_| INVALID.into()));
            (Outcome::Pass, "can be read".into())
        }
        _ if is_replaced => return,
        Some(Err(error)) => match flaw(&error) {
            Some(flaw) if process.is_some_and(|process| process.has_read(node, &kubelet.config_files)) => {
                let fault = Fault::new(INVALID).field("path", path.display()).wait(Wait::Absent);
                report.faults.push(fault.field("fault", format!("{flaw}, so no new pod can start")));
                (Outcome::Fail, flaw.into())
            }
            Some(flaw) => (Outcome::Unknown, format!("{flaw}, but no running kubelet is known to use it")),
            // A device such as /dev/null is a valid choice.
            None if error.kind() == ErrorKind::InvalidInput => return,
            None => (Outcome::Unknown, format!("cannot be read: {error}")),
        },
        None => (
            Outcome::Unknown,
            "is not visible here; hostPaths.extra in the chart can mount its directory".into(),
        ),
    };
    if outcome == Outcome::Unknown {
        report.unknown.push(INVALID.into());
    }
    report.checked.push(Check::new(ROW, outcome, format!("{} {detail}", path.display())));
}

/// What the kubelet would run into as well.
fn flaw(error: &io::Error) -> Option<&'static str> {
    match error.kind() {
        _ if is_absent(error) => Some("does not exist"),
        ErrorKind::IsADirectory => Some("is a directory"),
        _ if error.raw_os_error() == Some(nix::errno::Errno::ELOOP as i32) => Some("is a loop of links"),
        _ => None,
    }
}
