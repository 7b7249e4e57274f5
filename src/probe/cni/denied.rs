//! Would SELinux let the runtime run the plugins? nodehound has another domain, so its own calls prove nothing.

use super::chain::{Caller, Use};
use super::findings::{Findings, SELINUX_DENIED};
use super::node::Node;
use crate::config::RuntimeKind;
use crate::host::selinux::{Denial, Domain, type_of};
use crate::model::{Fault, Outcome, Wait};

const ROW: &str = "CNI under SELinux";

pub fn judge(node: &Node<'_>, uses: &[Use], found: &mut Findings) {
    // With Docker it is the kubelet or cri-dockerd that runs the plugins.
    let pid = node.layout.runtime.pid.filter(|_| node.loader.kind != RuntimeKind::Dockershim);
    let Some(domain) = pid.and_then(|pid| Domain::of(node.root, pid)) else { return };
    let runtime = node.loader.name();
    // A plugin may enter a domain of its own, so nothing is known about those that it calls.
    let mut called = uses.iter().filter(|used| used.caller != Caller::Plugin).map(|used| &used.binary);
    let denied = called.find_map(|binary| Some((binary, domain.denial_to_run(binary.path()?)?)));
    let Some((binary, Denial { path, label, permission })) = denied else {
        return found.row(ROW, Outcome::Found, format!("enforcing, and no plugin is denied to {runtime}"));
    };
    found.row(ROW, Outcome::Fail, format!("{runtime} may not run {}", binary.name));
    let fault = Fault::new(SELINUX_DENIED)
        .field("runtime", runtime)
        .field("plugin", &binary.name)
        .field("path", path.display())
        .field("cni_bin_dir", binary.path().and_then(|file| file.parent()).unwrap_or(&path).display())
        .field("label", type_of(&label))
        .evidence(path.display(), format!("{} has no {{ {permission} }} on {label}", domain.context));
    found.fault(fault.wait(Wait::Absent));
}
