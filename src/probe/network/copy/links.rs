//! The links in the saved output of `ip -d address`.

use ipnet::IpNet;

use crate::host::netlink::{Link, Vxlan};
use crate::probe::network::addon::AddOn;
use crate::probe::network::view::is_link_local;

/// Calico, AWS and Azure start the names of their pods' veths so.
const ROUTED_VETHS: [&str; 3] = ["cali", "eni", "azv"];

/// One link, with the lines below it.
pub struct Saved<'a> {
    index: u32,
    pub name: &'a str,
    pub words: Vec<&'a str>,
}

impl<'a> Saved<'a> {
    pub fn all(text: &'a str) -> Vec<Self> {
        let mut links = Vec::<Self>::new();
        for line in text.lines() {
            let mut words = line.split_whitespace();
            if line.starts_with(|first: char| first.is_ascii_digit()) {
                let mut next = || words.next().unwrap_or_default().trim_end_matches(':');
                let (index, name) = (next().parse().unwrap_or_default(), next());
                links.push(Self {
                    index,
                    name: name.split('@').next().unwrap_or(name),
                    words: words.collect(),
                });
            } else if let Some(link) = links.last_mut() {
                link.words.extend(words);
            }
        }
        links
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.words.first().is_some_and(|flags| flags.split(['<', ',', '>']).any(|own| own == flag))
    }

    pub fn after(&self, key: &str) -> Option<&'a str> {
        self.words.iter().skip_while(|word| **word != key).nth(1).copied()
    }

    pub fn mtu(&self) -> Option<u32> {
        self.after("mtu")?.parse().ok()
    }

    /// Its addresses, each with the length of its subnet's prefix.
    pub fn addresses(&self) -> impl Iterator<Item = IpNet> {
        let pairs = self.words.windows(2).filter(|pair| matches!(pair[0], "inet" | "inet6"));
        pairs.filter_map(|pair| pair[1].parse::<IpNet>().ok()).filter(|own| !is_link_local(own.addr()))
    }

    /// As much of it as the firewall's check asks for.
    pub fn to_link(&self, all: &[Self]) -> Link {
        let kind = ["bridge", "vxlan"].into_iter().find(|kind| self.words.contains(kind)).unwrap_or_default();
        let vxlan = || {
            let parent = all.iter().find(|link| Some(link.name) == self.after("dev")).map(|link| link.index);
            let local = self.after("local").and_then(|address| address.parse().ok());
            Some(Vxlan { parent, local, port: self.after("dstport")?.parse().ok()? })
        };
        let vxlan = (kind == "vxlan").then(vxlan).flatten();
        Link { index: self.index, name: self.name.into(), kind: kind.into(), vxlan, ..Link::default() }
    }

    /// The link through which the node reaches the pod, if this is a live pod's veth.
    pub fn home(&self, addon: &AddOn) -> Option<&'a str> {
        (self.words.contains(&"veth") && self.has_flag("LOWER_UP")).then_some(())?;
        match &addon.bridge {
            Some(bridge) => self.after("master").filter(|master| master == bridge),
            None => ROUTED_VETHS.iter().any(|start| self.name.starts_with(start)).then_some(self.name),
        }
    }
}
