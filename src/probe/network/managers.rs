//! Names the network manager that has taken a broken link of the add-on for its own.

use super::view::View;
use super::{LINK_BROKEN, ROUTE_BROKEN, TUNNEL_BROKEN, tunnel};
use crate::host::Root;
use crate::host::netlink::Link;
use crate::model::Fault;

pub fn blame(view: &View<'_>, fault: Fault) -> Fault {
    let is_addons = |link: &&Link| {
        view.is_pods_link(link) || tunnel::of_addon(view).any(|(tunnel, _)| tunnel.index == link.index)
    };
    let named = ["link", "bridge"].into_iter().filter_map(|field| view.named(fault.fields.get(field)?));
    let mut links =
        named.filter(|_| [LINK_BROKEN, ROUTE_BROKEN, TUNNEL_BROKEN].contains(&fault.reason.as_str()));
    let found = links.by_ref().filter(is_addons).find_map(|link| Some((link, manager(view.root, link)?)));
    let Some((link, (manager, state, line))) = found else { return fault };
    fault.field("manager", manager).field("managed", &link.name).evidence(state, line)
}

/// The manager's name, the file in which it keeps the link's state, and the line that shows it.
fn manager(root: &Root, link: &Link) -> Option<(&'static str, String, String)> {
    let line_of = |path: &str, start: &str| {
        root.read_text(path).ok()?.lines().find(|line| line.starts_with(start)).map(String::from)
    };
    let state = format!("/run/systemd/netif/links/{}", link.index);
    if line_of(&state, "ADMIN_STATE=unmanaged").is_none()
        && let Some(line) = line_of(&state, "NETWORK_FILE=")
    {
        return Some(("systemd-networkd", state, line));
    }
    // NetworkManager also lists as managed a link that it only watches, under a profile that it calls external.
    let profile = format!("/run/NetworkManager/system-connections/{}.nmconnection", link.name);
    let state = format!("/run/NetworkManager/devices/{}", link.index);
    let line = line_of(&state, "managed=true").filter(|_| line_of(&profile, "external=true").is_none())?;
    Some(("NetworkManager", state, line))
}
