//! flannel's plugin, which writes its delegate's config from flanneld's `subnet.env`.

use std::collections::BTreeMap;
use std::path::Path;

use ipnet::IpNet;
use serde_json::json;

use crate::host::is_absent;
use crate::model::{Fault, Outcome, Wait, variant};
use crate::probe::cni::chain::{Caller, Chain};
use crate::probe::cni::config::Plugin;
use crate::probe::cni::config::json::{Flaw, Json, Value};
use crate::probe::cni::config::shape::{Shape, Struct, cidr, decode};
use crate::probe::cni::findings::{SUBNET_ENV_MISSING, unreadable};

pub const SUBNET_ENV: &str = "/run/flannel/subnet.env";
const FIELDS: Struct = &[
    ("subnetFile", Shape::Text),
    ("dataDir", Shape::Text),
    ("delegate", Shape::Map(&Shape::Any)),
    ("runtimeConfig", Shape::Map(&Shape::Any)),
];

#[derive(Default)]
struct Lease {
    networks: Vec<IpNet>,
    subnets: Vec<IpNet>,
    mtu: u32,
    masquerades: bool,
}

pub fn add(chain: &mut Chain<'_>, plugin: &Plugin) -> Result<(), Flaw> {
    let conf = &plugin.conf;
    decode(conf, FIELDS)?;
    let mut delegate = conf.merged("delegate");
    for key in ["name", "ipam"] {
        if let Some(member) = delegate.exact(key) {
            return Err(member.flaw(format!("flannel's delegate must not have \"{key}\"")));
        }
    }
    if let Some(kind) = delegate.exact("type") {
        kind.require(
            !matches!(kind.text(), "" | "flannel"),
            "the delegate's \"type\" must name another plugin",
        )?;
    }
    conf.require(chain.depth < 4, "flannel delegates to itself")?;
    let lease = lease(chain, Path::new(conf.get("subnetFile").text_or(SUBNET_ENV)));
    chain.ranges_are_hidden = lease.is_none();
    let lease = lease.unwrap_or(Lease { masquerades: true, ..Lease::default() });

    let made = |value| Json::made(conf.at, value);
    let default = |object: &mut Json, key, value| {
        if object.exact(key).is_none() {
            object.set(key, made(value));
        }
    };
    default(&mut delegate, "type", json!("bridge"));
    default(&mut delegate, "ipMasq", json!(!lease.masquerades));
    default(&mut delegate, "mtu", json!(lease.mtu));
    default(&mut delegate, "isGateway", json!(true));
    delegate.set("name", conf.get("name").clone());
    if !conf.get("cniVersion").text().is_empty() {
        delegate.set("cniVersion", conf.get("cniVersion").clone());
    }
    let mut ipam = conf.merged("ipam");
    default(&mut ipam, "type", json!("host-local"));
    ipam.set(
        "ranges",
        made(lease.subnets.iter().map(|subnet| json!([{"subnet": subnet.to_string()}])).collect()),
    );
    let mut routes = ipam.get("routes").items().to_vec();
    routes.extend(lease.networks.iter().map(|network| made(json!({"dst": network.to_string()}))));
    ipam.set("routes", Json { at: conf.at, value: Value::List(routes) });
    delegate.set("ipam", ipam);

    chain.depth += 1;
    chain.run(&Plugin { file: plugin.file.clone(), conf: delegate }, Caller::Plugin);
    chain.depth -= 1;
    chain.ranges_are_hidden = false;
    Ok(())
}

fn lease(chain: &mut Chain<'_>, path: &Path) -> Option<Lease> {
    const ROW: &str = "flannel's lease";
    chain.found.watch_beside(path);
    let error = match chain.node.root.read_text(path).map(|text| parse(&text)) {
        Ok(Ok(lease)) => {
            let subnets: Vec<_> = lease.subnets.iter().map(IpNet::to_string).collect();
            chain.found.row(ROW, Outcome::Pass, format!("{} in {}", subnets.join(", "), path.display()));
            chain.found.passed.insert(SUBNET_ENV_MISSING);
            return Some(lease);
        }
        Ok(Err(error)) => error,
        Err(_) if chain.node.lacks(path) => "does not exist".into(),
        Err(error) => {
            chain.found.cannot_judge(
                &[SUBNET_ENV_MISSING],
                ROW,
                format!("{} cannot be seen", path.display()),
            );
            if !is_absent(&error) {
                chain.found.fault(unreadable(path, error));
            }
            return None;
        }
    };
    chain.found.row(ROW, Outcome::Fail, format!("{} {error}", path.display()));
    let fault = Fault::new(SUBNET_ENV_MISSING)
        .variant(variant::flannel_subnet_env_missing::SEEN_IN_FILE)
        .field("file", path.display())
        .evidence(path.display(), &error)
        .field("error", error);
    chain.found.fault(fault.wait(Wait::Absent));
    None
}

fn parse(text: &str) -> Result<Lease, String> {
    let values: BTreeMap<_, _> = text.lines().take(100).filter_map(|line| line.split_once('=')).collect();
    let lacks = |key: &str| format!("has no valid FLANNEL_{key}");
    let value = |key: &str| values.get(format!("FLANNEL_{key}").as_str()).copied();
    let networks = |key: &str| {
        let listed = [value(key), value(&format!("IPV6_{key}"))].into_iter().flatten();
        let listed = listed.flat_map(|list| list.split(',').take(64)).map(|text| Some(cidr(text)?.trunc()));
        let mut networks =
            listed.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or(lacks(key))?;
        networks.sort_unstable();
        networks.dedup();
        Ok::<_, String>(networks)
    };
    Ok(Lease {
        networks: networks("NETWORK")?,
        subnets: networks("SUBNET")?,
        mtu: value("MTU").and_then(|mtu| mtu.parse().ok()).ok_or(lacks("MTU"))?,
        masquerades: value("IPMASQ").ok_or(lacks("IPMASQ"))? == "true",
    })
}
