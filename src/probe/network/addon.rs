//! What is normal under each network add-on. The winning CNI config decides, since links outlive a migration.

use std::path::PathBuf;

use crate::host::Root;
use crate::probe::cni::PluginInUse;

/// These chained plugins leave the way of a pod's packets through the node as it is.
const NEUTRAL: [&str; 9] = [
    "loopback",
    "portmap",
    "bandwidth",
    "tuning",
    "firewall",
    "egress-cni",
    "egress-v4-cni",
    "istio-cni",
    "linkerd-cni",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datapath {
    /// The kernel routes the pods' packets and netfilter sees them.
    Routed,
    /// A bridge joins the pods to a LAN, and the node is not their gateway.
    Switched,
    /// BPF programs may bypass the kernel's routes and its firewall.
    Bpf,
    /// Open vSwitch carries the pods' packets, and hands those for the outside to the kernel on this link.
    OpenVswitch(Option<&'static str>),
    /// The pods are on the LAN, and their packets never pass through the node's own stack.
    Direct,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AddOn {
    pub name: &'static str,
    pub datapath: Datapath,
    /// The bridge that new pods are joined to.
    pub bridge: Option<String>,
    /// Whether a pod's gateway is an address of the node, rather than one that is answered by proxy.
    pub owns_gateway: bool,
    /// Whether pods may use any of several uplinks, by rules and marks of the add-on's own.
    pub has_several_uplinks: bool,
    /// flanneld's `subnet.env`, if flanneld joins this node to its peers.
    pub flannel_lease: Option<PathBuf>,
    /// Whether the config turns the bridge plugin's masquerading off.
    pub refuses_masquerade: bool,
}

impl AddOn {
    /// The error says why the pods' path cannot be judged.
    pub fn of(plugins: &[PluginInUse]) -> Result<Self, String> {
        let main: Vec<_> = plugins.iter().filter(|plugin| !NEUTRAL.contains(&plugin.kind.as_str())).collect();
        let unknown = || {
            let kinds: Vec<_> = plugins.iter().map(|plugin| plugin.kind.as_str()).collect();
            format!("the add-on ({}) is not one whose layout is known", kinds.join(" + "))
        };
        let [plugin] = main[..] else { return Err(unknown()) };
        let on_bridge =
            if plugin.is_gateway && !plugin.has_vlan { Datapath::Routed } else { Datapath::Switched };
        let (name, datapath) = match plugin.kind.as_str() {
            "bridge" => ("bridge", on_bridge),
            "flannel" if plugin.delegate == "bridge" => ("flannel", on_bridge),
            "ptp" => ("ptp", Datapath::Routed),
            "calico" => ("Calico", Datapath::Routed),
            "aws-cni" => ("AWS VPC CNI", Datapath::Routed),
            "azure-vnet" => ("Azure CNI", Datapath::Routed),
            "cilium-cni" => ("Cilium", Datapath::Bpf),
            "antrea" => ("Antrea", Datapath::OpenVswitch(Some("antrea-gw0"))),
            "ovn-k8s-cni-overlay" => ("OVN-Kubernetes", Datapath::OpenVswitch(None)),
            "macvlan" => ("macvlan", Datapath::Direct),
            "ipvlan" => ("ipvlan", Datapath::Direct),
            "vlan" | "host-device" | "sriov" => ("a link of the pod's own", Datapath::Direct),
            _ => return Err(unknown()),
        };
        let has_bridge = matches!(name, "bridge" | "flannel");
        Ok(Self {
            name,
            datapath,
            bridge: has_bridge.then(|| plugin.bridge.clone()),
            owns_gateway: has_bridge || name == "ptp",
            has_several_uplinks: matches!(plugin.kind.as_str(), "aws-cni" | "azure-vnet"),
            flannel_lease: (name == "flannel").then(|| plugin.subnet_file.clone()),
            refuses_masquerade: plugin.refuses_masquerade,
        })
    }

    /// One of the values that flanneld has written for its plugin.
    pub fn flannel_value(&self, root: &Root, key: &str) -> Option<String> {
        let text = root.read_text(self.flannel_lease.as_ref()?).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim().into()))
    }
}
