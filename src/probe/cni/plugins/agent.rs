//! What an add-on's agent must have left on the node for its plugin to work.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::flannel::SUBNET_ENV;
use crate::config::Distribution;
use crate::kube::kubeconfig;
use crate::model::{Fault, Outcome, Severity, Wait, variant};
use crate::probe::cni::chain::Chain;
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::Json;
use crate::probe::cni::findings::{AGENT_UNREACHABLE, UNAUTHORIZED, unreadable};
use crate::probe::cni::node::Node;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Socket,
    Kubeconfig,
    File,
}

struct Trace {
    agent: &'static str,
    kind: Kind,
    /// Any one will do.
    paths: Vec<PathBuf>,
}

fn traces(node: &Node<'_>, plugin: &str, conf: &Json) -> Vec<Trace> {
    let mut traces = Vec::new();
    let mut need = |agent, kind, paths: &[&str]| {
        let paths: Vec<_> = paths.iter().map(PathBuf::from).filter(|path| path.is_absolute()).collect();
        traces.extend((!paths.is_empty()).then_some(Trace { agent, kind, paths }));
    };
    let kubeconfig = [conf.get("kubernetes").get("kubeconfig").text()];
    match plugin {
        "calico" => {
            need("calico-node", Kind::Kubeconfig, &kubeconfig);
            if !conf.get("nodename_file_optional").is_true() {
                need(
                    "calico-node",
                    Kind::File,
                    &[conf.get("nodename_file").text_or("/var/lib/calico/nodename")],
                );
            }
        }
        // MicroK8s moves the socket into its snap.
        "cilium-cni" if node.layout.distribution != Distribution::Microk8s => {
            need("cilium-agent", Kind::Socket, &["/var/run/cilium/cilium.sock", "/run/cilium/cilium.sock"]);
        }
        "multus" => {
            need("multus", Kind::Kubeconfig, &[conf.get("kubeconfig").text()]);
            need("the cluster network", Kind::File, &[conf.get("readinessindicatorfile").text()]);
        }
        "multus-shim" => {
            let dir = conf.get("daemonSocketDir").text_or("/run/multus").trim_end_matches('/');
            need("multus-daemon", Kind::Socket, &[&format!("{dir}/multus.sock")]);
        }
        "antrea" => need("antrea-agent", Kind::Socket, &["/var/run/antrea/cni.sock"]),
        "kube-ovn" => need("kube-ovn-cni", Kind::Socket, &[conf.get("server_socket").text()]),
        "ovn-k8s-cni-overlay" => {
            need("ovnkube-node", Kind::Socket, &["/var/run/ovn-kubernetes/cni/ovn-cni-server.sock"]);
        }
        "openshift-sdn" => need(
            "openshift-sdn",
            Kind::Socket,
            &["/var/run/openshift-sdn/cni-server.sock", "/var/run/openshift-sdn/cniserver/socket"],
        ),
        "istio-cni" => need("istio-cni-node", Kind::Kubeconfig, &kubeconfig),
        "linkerd-cni" => need("linkerd-cni", Kind::Kubeconfig, &kubeconfig),
        "whereabouts" => need("whereabouts", Kind::Kubeconfig, &kubeconfig),
        "dhcp" => {
            need(
                "the CNI DHCP daemon",
                Kind::Socket,
                &[conf.get("daemonSocketPath").text_or("/run/cni/dhcp.sock")],
            );
        }
        _ => {}
    }
    traces
}

/// Whether the plugin's add-on is known not to be at work on this node.
pub fn is_gone(node: &Node<'_>, plugin: &Plugin) -> bool {
    let is_absent = |trace: &Trace| trace.paths.iter().all(|path| node.lacks(path));
    match plugin.kind() {
        "flannel" => node.lacks(plugin.conf.get("subnetFile").text_or(SUBNET_ENV)),
        kind => traces(node, kind, &plugin.conf).iter().any(is_absent),
    }
}

pub fn check(chain: &mut Chain<'_>, plugin: &str, conf: &Json) {
    let node = chain.node;
    for Trace { agent, kind, paths } in traces(node, plugin, conf) {
        let (row, first) = (format!("CNI agent of {plugin}"), paths[0].display());
        // Agents keep logs and state beside their sockets, so only a kubeconfig's place is quiet.
        if kind == Kind::Kubeconfig {
            chain.found.watch_beside(&paths[0]);
        }
        if let Some(path) = paths.iter().find(|path| node.root.exists(path)) {
            chain.found.row(&row, Outcome::Found, format!("{} is there", path.display()));
            if kind == Kind::Kubeconfig {
                check_token(chain, agent, path);
            }
        } else if paths.iter().all(|path| node.lacks(path)) {
            chain.found.row(&row, Outcome::Fail, format!("{first} does not exist"));
            let fault = Fault::new(AGENT_UNREACHABLE)
                .variant(variant::cni_agent_unreachable::FILE_MISSING)
                .field("plugin", plugin)
                .field("agent", agent)
                .field("file", &first)
                .evidence(&first, "does not exist")
                .wait(Wait::Absent);
            chain.found.fault(if kind == Kind::Socket { fault.field("socket", &first) } else { fault });
        } else {
            chain.found.cannot_judge(
                &[AGENT_UNREACHABLE, UNAUTHORIZED],
                &row,
                format!("{first} cannot be seen"),
            );
            if let Some(error) =
                node.root.metadata(&paths[0]).err().filter(|it| it.kind() == ErrorKind::PermissionDenied)
            {
                chain.found.fault(unreadable(&paths[0], error));
            }
        }
    }
}

fn check_token(chain: &mut Chain<'_>, agent: &str, path: &Path) {
    let root = chain.node.root;
    let text = match root.read_text(path) {
        Ok(text) => text,
        Err(error) => {
            chain.found.unknown.insert(UNAUTHORIZED);
            return chain.found.fault(unreadable(path, error));
        }
    };
    let token = kubeconfig::parse(&text).ok().and_then(|config| kubeconfig::user(&config).token);
    let Some(expiry) = token.and_then(|token| expiry(token.expose_secret())) else { return };
    if expiry > chain.node.now {
        return chain.found.row(
            "CNI token",
            Outcome::Pass,
            format!("{} is good until {expiry}", path.display()),
        );
    }
    let fault = Fault::new(UNAUTHORIZED)
        // These tokens last a day, and a copy's own time is not always known that well.
        .severity(if root.is_live() { Severity::Critical } else { Severity::Warning })
        .variant(variant::cni_unauthorized::TOKEN_EXPIRED)
        .field("kubeconfig", path.display())
        .field("expired", expiry)
        .field("agent", agent)
        .evidence(path.display(), format!("the token's exp is {expiry}"));
    chain.found.fault(fault.wait(Wait::Absent));
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = Json::parse(&claims, true).ok()?.exact("exp")?.int();
    Timestamp::from_second(seconds).ok().filter(|_| seconds > 0)
}
