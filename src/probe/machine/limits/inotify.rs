//! The kernel shows no count of inotify instances or watches, so this makes one of each and drops it.

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::INOTIFY;
use crate::host::Root;
use crate::model::variant::inotify_exhausted;
use crate::model::{Check, Fault, Outcome, ProbeReport, Severity, Wait};

const ROW: &str = "inotify";

/// `is_logged` says that a daemon has been refused too. Until then, what runs keeps working.
pub fn judge(root: &Root, is_logged: bool, report: &mut ProbeReport) {
    let mut row = |outcome, detail: &str| report.checked.push(Check::new(ROW, outcome, detail));
    let watch = |inotify: Inotify| inotify.add_watch("/proc", AddWatchFlags::IN_DELETE_SELF);
    let attempt =
        nix::unistd::geteuid().is_root().then(|| Inotify::init(InitFlags::IN_CLOEXEC).and_then(watch));
    let limit = match attempt {
        Some(Ok(_)) => return row(Outcome::Pass, "root can add an instance and a watch"),
        Some(Err(Errno::EMFILE)) => "instances",
        Some(Err(Errno::ENOSPC)) => "watches",
        failure => {
            let errno = failure.and_then(Result::err);
            row(
                Outcome::Unknown,
                errno.map_or("the limits are per user, so only root can try them", Errno::desc),
            );
            return report.unknown.push(INOTIFY.into());
        }
    };
    row(Outcome::Fail, &format!("root has no {limit} left"));
    let file = format!("/proc/sys/fs/inotify/max_user_{limit}");
    let mut fault = Fault::new(INOTIFY).variant(inotify_exhausted::MEASURED).field("limit", limit);
    if let Some(maximum) = super::kernel_setting(root, &file).and_then(|text| text.trim().parse::<u64>().ok())
    {
        let usual = if limit == "watches" { 524_288 } else { 8192 };
        fault = fault
            .field("maximum", maximum)
            .field("raised", maximum.saturating_mul(2).max(usual))
            .evidence(file, format!("{maximum}, and all are in use"));
    }
    report.faults.push(if is_logged {
        fault
    } else {
        fault.severity(Severity::Warning).wait(Wait::Malformed)
    });
}
