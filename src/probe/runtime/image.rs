//! The sandbox image. Its absence is normal while the runtime can pull it, and only a pull shows whether it can.

use super::settings::InEffect;
use crate::host::cri::Cri;
use crate::model::variant::sandbox_image_pull_failed;
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity, Wait};
use crate::probe::Look;
use crate::probe::liveness::Process;

pub const PULL_FAILED: &str = "SandboxImagePullFailed";
const ROW: &str = "sandbox image";

pub fn judge(look: &Look<'_>, cri: &Cri, process: &Process, in_effect: &InEffect, report: &mut ProbeReport) {
    let failed = look.known.logged.get(PULL_FAILED);
    let logged_image = failed.and_then(|lines| lines.fields.get("image"));
    let Some(image) = in_effect.sandbox_image.as_ref().or(logged_image) else { return };
    let (outcome, detail) = match cri.has_image(image) {
        Ok(true) => {
            // Another handler may have an image of its own.
            let is_other = logged_image.is_some_and(|logged| logged != image)
                && failed.is_some_and(|lines| lines.last > process.started_at(look.node.now()));
            report.passed.extend((!is_other).then(|| PULL_FAILED.into()));
            (Outcome::Pass, "is on the node".into())
        }
        Ok(false) if failed.is_some() => {
            report.faults.push(Fault::new(PULL_FAILED).field("image", image).wait(Wait::Reason));
            (Outcome::Fail, "is not on the node, and pulling it has failed".into())
        }
        // An image by this name was loaded when the node was built, and no registry has it.
        Ok(false)
            if image.starts_with("localhost/") && cri.sandboxes(None).is_ok_and(|all| !all.is_empty()) =>
        {
            let fault =
                Fault::new(PULL_FAILED).variant(sandbox_image_pull_failed::REMOVED).field("image", image);
            report.faults.push(fault.severity(Severity::Warning).wait(Wait::Absent));
            (Outcome::Fail, "is no longer on the node".into())
        }
        Ok(false) => (Outcome::Found, "is not on the node, so the next pod has it pulled".into()),
        Err(error) => {
            report.unknown.push(PULL_FAILED.into());
            (Outcome::Unknown, format!("cannot be looked up: {error}"))
        }
    };
    report.checked.push(Check::new(ROW, outcome, format!("{image} {detail}")));
}
