//! The reference plugins that adjust an interface that an earlier plugin has made.

use std::os::unix::fs::MetadataExt;

use super::link::{check_mac, check_mtu, one_of};
use super::{if_read, is_recent, need_kernel, need_program};
use crate::model::Wait;
use crate::probe::cni::binary::Binary;
use crate::probe::cni::chain::Chain;
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::{Flaw, Json};
use crate::probe::cni::config::shape::{Shape, Struct, TEXTS, decode};

const PORT: Shape =
    Shape::Object(&[("hostPort", Shape::Int), ("containerPort", Shape::Int), ("protocol", Shape::Text)]);
const PORTMAP: Struct = &[
    ("snat", Shape::Bool),
    ("conditionsV4", TEXTS),
    ("conditionsV6", TEXTS),
    ("markMasqBit", Shape::Int),
    ("externalSetMarkChain", Shape::Text),
    ("runtimeConfig", Shape::Object(&[("portMappings", Shape::List(&PORT))])),
];
const BANDWIDTH: Struct = &[
    ("ingressRate", Shape::Unsigned),
    ("ingressBurst", Shape::Unsigned),
    ("egressRate", Shape::Unsigned),
    ("egressBurst", Shape::Unsigned),
];
const TUNING: Struct = &[
    ("dataDir", Shape::Text),
    ("sysctl", Shape::Map(&Shape::Text)),
    ("mac", Shape::Text),
    ("promisc", Shape::Bool),
    ("mtu", Shape::Int),
    ("allmulti", Shape::Bool),
];
const FIREWALL: Struct =
    &[("backend", Shape::Text), ("iptablesAdminChainName", Shape::Text), ("firewalldZone", Shape::Text)];

pub fn add(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary, kind: &str) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    match kind {
        "portmap" => portmap(conf, binary),
        "bandwidth" => bandwidth(chain, conf, binary),
        "tuning" => {
            [conf, conf.get("args").get("cni")].into_iter().try_for_each(|conf| tuning(chain, conf, binary))
        }
        "firewall" => firewall(chain, plugin, binary),
        "vrf" => {
            decode(conf, &[("vrfname", Shape::Text), ("table", Shape::Unsigned)])?;
            conf.require(!conf.get("vrfname").text().is_empty(), "vrf needs a \"vrfname\"")?;
            need_kernel(chain, binary, "NET_VRF", "vrf");
            Ok(())
        }
        _ => Ok(()),
    }
}

fn portmap(conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    decode(conf, PORTMAP)?;
    let bit = conf.get("markMasqBit");
    let both = !bit.is_null() && !conf.get("externalSetMarkChain").is_null();
    bit.require(!both, "markMasqBit and externalSetMarkChain cannot both be set")?;
    bit.require((0..=31).contains(&bit.int()), "\"markMasqBit\" must be from 0 to 31")?;
    for port in conf.get("runtimeConfig").get("portMappings").items() {
        let valid =
            ["hostPort", "containerPort"].iter().all(|key| (1..=65535).contains(&port.get(key).int()));
        port.require(valid, "a port mapping needs a hostPort and a containerPort from 1 to 65535")?;
    }
    if is_recent(binary) {
        decode(conf, &[("backend", Shape::Text), ("masqAll", Shape::Bool)])?;
        one_of(conf, "backend", &["iptables", "nftables"])?;
        portmap_backend(conf)?;
    }
    Ok(())
}

/// The plugin refuses options of the backend that it was not asked for. With none named, it takes
/// whichever the node has.
fn portmap_backend(conf: &Json) -> Result<(), Flaw> {
    let Some(backend) = conf.get("backend").as_text() else { return Ok(()) };
    let mark_chain = conf.get("externalSetMarkChain");
    mark_chain.require(
        mark_chain.is_null() || backend == "iptables",
        "externalSetMarkChain needs the iptables backend",
    )?;
    for key in ["conditionsV4", "conditionsV6"] {
        let Some(first) = conf.get(key).items().first().filter(|first| !first.text().is_empty()) else {
            continue;
        };
        let syntax = if first.text().starts_with(['-', '!']) { "iptables" } else { "nftables" };
        first.require(
            syntax == backend,
            format!("{key} is written for {syntax}, but the backend is {backend}"),
        )?;
    }
    Ok(())
}

fn bandwidth(chain: &mut Chain<'_>, conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    let is_inline = BANDWIDTH.iter().any(|(key, _)| !conf.get(key).is_null());
    let limits = if is_inline { conf } else { conf.get("runtimeConfig").get("bandwidth") };
    decode(limits, BANDWIDTH)?;
    for way in ["ingress", "egress"] {
        let (rate, burst) = (limits.get(&format!("{way}Rate")), limits.get(&format!("{way}Burst")));
        rate.require(rate.int() == 0 || burst.int() != 0, format!("{way}Rate needs an {way}Burst"))?;
        burst.require(burst.int() == 0 || rate.int() != 0, format!("{way}Burst needs an {way}Rate"))?;
        burst.require(burst.int() / 8 < u32::MAX.into(), format!("{way}Burst must be under 4 GiB"))?;
        if rate.int() == 0 {
            continue;
        }
        rate.require(
            rate.int() >= 8 && burst.int() >= 8,
            format!("{way}Rate and {way}Burst must be 8 bits or more"),
        )?;
        // The plugin gives the kernel the burst as whole microseconds at this rate.
        let is_felt = i128::from(burst.int() / 8) * 1_000_000 >= i128::from(rate.int() / 8);
        burst.require(is_felt, format!("{way}Burst is too small for {way}Rate"))?;
        let has_veth = chain.pod.opaque || matches!(chain.pod.interface.as_deref(), Some("bridge" | "ptp"));
        rate.require(has_veth, "bandwidth can limit only the interface that bridge or ptp makes")?;
        need_kernel(chain, binary, "NET_SCH_TBF", "sch_tbf");
        if way == "egress" {
            need_kernel(chain, binary, "IFB", "ifb");
        }
    }
    Ok(())
}

fn tuning(chain: &mut Chain<'_>, conf: &Json, binary: &Binary) -> Result<(), Flaw> {
    decode(conf, TUNING)?;
    if_read(chain, binary, "json:\"txQLen", is_recent(binary), decode(conf, &[("txQLen", Shape::Int)]))?;
    check_mac(conf.get("mac"))?;
    conf.get("mtu").require(conf.get("mtu").int() >= 0, "\"mtu\" must not be negative")?;
    check_mtu(conf.get("mtu"), false)?;
    conf.get("sysctl").members().iter().try_for_each(|(key, value)| sysctl(chain, binary, key, value))
}

/// A pod has no sysctl that the node lacks, apart from those of its own interface.
fn sysctl(chain: &Chain<'_>, binary: &Binary, key: &str, value: &Json) -> Result<(), Flaw> {
    let mut parts: Vec<_> = key.split(['.', '/']).filter(|part| !part.is_empty()).collect();
    value.require(parts.len() > 1 && parts[0] == "net", format!("the sysctl {key} is not under net"))?;
    if let [_, _, "conf" | "neigh", link, _] = &mut parts[..]
        && !matches!(*link, "all" | "default" | "lo")
    {
        value.require(
            *link != "IFNAME" || !binary.predates("1.0.0"),
            "tuning fills in IFNAME only from plugins 1.1",
        )?;
        let may_have_more = !chain.understood || chain.node.layout.cni.max_conf_num != 1;
        value.require(
            may_have_more || matches!(*link, "eth0" | "IFNAME"),
            format!("a pod has no link named {link}"),
        )?;
        *link = "lo";
    }
    let root = chain.node.root;
    let Some(sysctls) = chain.node.sysctls().filter(|dir| root.exists(dir.join("core"))) else {
        return Ok(());
    };
    let path = sysctls.join(parts[1..].join("/"));
    value.require(!chain.node.lacks(&path), format!("there is no sysctl {key}"))?;
    let is_fixed = root.metadata(&path).is_ok_and(|found| found.is_dir() || found.mode() & 0o222 == 0);
    value.require(!is_fixed, format!("the sysctl {key} cannot be set in a pod"))?;
    let is_number = |text: &str| text.trim().parse::<i64>().is_ok();
    let takes_number = root.read_text(&path).is_ok_and(|present| is_number(&present));
    let is_word = value.text().trim().starts_with(|c: char| c.is_alphabetic());
    value.require(!(takes_number && is_word), format!("the sysctl {key} takes a number"))
}

fn firewall(chain: &mut Chain<'_>, plugin: &Plugin, binary: &Binary) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    decode(conf, FIREWALL)?;
    let policies = ["open", "same-bridge", "isolated"];
    let policies = &policies[..if binary.predates("1.1.0") { 2 } else { 3 }];
    let policy = decode(conf, &[("ingressPolicy", Shape::Text)])
        .and_then(|()| one_of(conf, "ingressPolicy", policies));
    if_read(chain, binary, "json:\"ingressPolicy", !binary.predates("1.0.0"), policy)?;
    let backend = conf.get("backend");
    let no_firewalld = chain.node.lacks("/run/firewalld") && chain.node.lacks("/run/firewalld.pid");
    if backend.text() == "firewalld" && no_firewalld {
        let flaw = backend.flaw("its firewall backend is firewalld, which does not run");
        chain.found.fault(plugin.file.fault(&flaw).wait(Wait::Absent));
    } else if backend.text() == "iptables" || no_firewalld {
        need_program(chain, binary, &["iptables"]);
        let name = conf.get("iptablesAdminChainName");
        let valid = name.text().len() <= 28 && !name.text().contains(char::is_whitespace);
        name.require(valid, "a chain's name must be at most 28 bytes, without spaces")?;
    }
    Ok(())
}
