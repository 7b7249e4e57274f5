//! Would SELinux let the runtime run the plugins? nodehound has another domain, so its own calls prove nothing.

use std::io;

use super::chain::{Caller, Use};
use super::findings::{Findings, SELINUX_DENIED};
use super::node::Node;
use crate::config::RuntimeKind;
use crate::host::selinux::{Denial, Domain, is_enforcing, type_of};
use crate::model::{Fault, Outcome, Wait};

const ROW: &str = "CNI under SELinux";

pub fn judge(node: &Node<'_>, uses: &[Use], found: &mut Findings) {
    // With Docker it is the kubelet or cri-dockerd that runs the plugins.
    let pid = node.layout.runtime.pid.filter(|_| node.loader.kind != RuntimeKind::Dockershim);
    let Some(pid) = pid else { return };
    match is_enforcing(node.root) {
        Some(true) => {}
        None if is_out_of_sight(node) => {
            return found.row(ROW, Outcome::Unknown, "a pod cannot ask SELinux; only the service does");
        }
        _ => return,
    }
    if let Err(error) = Domain::of(node.root, pid).and_then(|domain| ask(node, domain, uses, found)) {
        found.cannot_judge(&[SELINUX_DENIED], ROW, format!("enforcing, and it cannot be asked: {error}"));
    }
}

/// Whether this is a pod on a node whose kernel runs SELinux. The kernel lists its file system only then.
fn is_out_of_sight(node: &Node<'_>) -> bool {
    let has_selinux = |text: String| text.split_whitespace().any(|name| name == "selinuxfs");
    node.root.is_live()
        && !node.root.is_own()
        && node.root.read_text("/proc/filesystems").is_ok_and(has_selinux)
}

fn ask(node: &Node<'_>, mut domain: Domain<'_>, uses: &[Use], found: &mut Findings) -> io::Result<()> {
    let runtime = node.loader.name();
    // A plugin may enter a domain of its own, so nothing is known about those that it calls.
    let called = uses.iter().filter(|used| used.caller != Caller::Plugin).map(|used| &used.binary);
    let answers =
        called.filter_map(|binary| Some((binary, domain.denial_to_run(binary.path()?).transpose()?)));
    // One denial is a verdict, even if another plugin got no answer.
    let Some((binary, denial)) = answers.min_by_key(|(_, answer)| answer.is_err()) else {
        found.row(ROW, Outcome::Found, format!("enforcing, and no plugin is denied to {runtime}"));
        return Ok(());
    };
    let Denial { path, label, permission } = denial?;
    found.row(ROW, Outcome::Fail, format!("{runtime} may not run {}", binary.name));
    let fault = Fault::new(SELINUX_DENIED)
        .field("runtime", runtime)
        .field("plugin", &binary.name)
        .field("path", path.display())
        .field("cni_bin_dir", binary.path().and_then(|file| file.parent()).unwrap_or(&path).display())
        .field("label", type_of(&label))
        .evidence(path.display(), format!("{} has no {{ {permission} }} on {label}", domain.context));
    found.fault(fault.wait(Wait::Absent));
    Ok(())
}
