//! The node's links, addresses and routes, as far as the plugins depend on them.
//!
//! Netlink answers where nodehound shares the node's network. Elsewhere the same is pieced together
//! from /proc and /sys under the root. What cannot be read is `None`.

use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::{IpNet, Ipv4Net};
use procfs_core::FromBufRead;
use procfs_core::net::RouteEntries;

use super::node::Node;
use crate::host::netlink::{Link, MAIN_TABLE, Netlink};

const MAX_DIRECT_ROUTES: usize = 64;

impl Node<'_> {
    fn netlink(&self) -> Option<Netlink> {
        let seen = self.processes().find(|pid| self.root.exists(format!("/proc/{pid}/net/dev")))?;
        Netlink::through(self.root, seen)
    }

    /// Whether this process is in the node's network namespace.
    pub fn shares_network(&self) -> bool {
        self.netlink().is_some()
    }

    /// The link of this name, or `Some(None)` if netlink says that there is none.
    fn link(&self, name: &str) -> Option<Option<Link>> {
        self.netlink()?.link(name).ok()
    }

    pub fn has_link(&self, name: &str) -> Option<bool> {
        let is_named = |line: String| line.split_once(':').is_some_and(|(link, _)| link.trim() == name);
        self.link(name).map(|link| link.is_some()).or_else(|| Some(self.table("net/dev")?.any(is_named)))
    }

    pub fn is_bridge(&self, name: &str) -> Option<bool> {
        if let Some(link) = self.link(name) {
            return link.map(|link| link.kind == "bridge");
        }
        let link = Path::new("/sys/class/net").join(name);
        self.root.exists(&link).then(|| self.root.exists(link.join("bridge")))
    }

    pub fn link_mtu(&self, name: &str) -> Option<i64> {
        if let Some(link) = self.link(name) {
            return link.map(|link| link.mtu.into());
        }
        self.root.read_text(format!("/sys/class/net/{name}/mtu")).ok()?.trim().parse().ok()
    }

    pub fn has_default_route(&self) -> Option<bool> {
        if let Some(routes) = self.netlink().and_then(|netlink| netlink.routes().ok()) {
            let mut main = routes.iter().filter(|route| route.table == MAIN_TABLE && route.is_unicast);
            return Some(main.any(|route| route.destination.prefix_len() == 0));
        }
        let default_v6 = format!("{:032} 00 ", 0);
        let mut routes_v6 = self.table("net/ipv6_route").into_iter().flatten();
        Some(
            self.routes_in_proc()?.0.iter().any(|route| route.mask.is_unspecified())
                || routes_v6.any(|line| line.starts_with(&default_v6) && !line.ends_with(" lo")),
        )
    }

    /// A link's first IPv4 address, if it has one. Where the order cannot be seen, a `likely` one.
    pub fn first_address(&self, name: &str, likely: impl Fn(&Ipv4Net) -> bool) -> Option<Option<Ipv4Net>> {
        let Some(link) = self.link(name) else {
            return Some(self.addresses_in_proc(name)?.into_iter().max_by_key(likely));
        };
        let addresses = self.netlink()?.addresses().ok()?.into_iter();
        Some(
            addresses
                .filter(|found| link.as_ref().is_some_and(|link| link.index == found.link))
                .find_map(|found| if let IpNet::V4(address) = found.address { Some(address) } else { None }),
        )
    }

    fn routes_in_proc(&self) -> Option<RouteEntries> {
        let text = self.table("net/route")?.collect::<Vec<_>>().join("\n");
        RouteEntries::from_buf_read(text.as_bytes()).ok()
    }

    /// /proc lists no link's IPv4 addresses, so these are the node's own within the link's direct routes.
    fn addresses_in_proc(&self, name: &str) -> Option<Vec<Ipv4Net>> {
        let routes = self.routes_in_proc()?.0.into_iter();
        let networks: Vec<_> = routes
            .filter(|route| {
                route.iface == name && route.gateway.is_unspecified() && !route.mask.is_unspecified()
            })
            .filter_map(|route| Ipv4Net::with_netmask(route.destination, route.mask).ok())
            .take(MAX_DIRECT_ROUTES)
            .collect();
        let (mut addresses, mut leaf) = (Vec::new(), None);
        if networks.is_empty() {
            return Some(addresses);
        }
        for line in self.table("net/fib_trie")? {
            if let Some(address) = line.trim().strip_prefix("|-- ") {
                leaf = address.parse::<Ipv4Addr>().ok();
            } else if let Some(own) = leaf.filter(|_| line.trim() == "/32 host LOCAL") {
                let holders = networks.iter().filter(|network| network.contains(&own));
                addresses.extend(holders.filter_map(|network| Ipv4Net::new(own, network.prefix_len()).ok()));
            }
        }
        Some(addresses)
    }
}
