//! Whether a live pod's largest packet fits every link on its way. Smaller values are no fault.

use super::view::{Attached, View};
use super::{MTU_TOO_LARGE, tunnel};
use crate::host::netlink::Link;
use crate::model::variant::pod_mtu_too_large as wording;
use crate::model::{Fault, Severity};

pub fn check(view: &View<'_>) -> Option<Fault> {
    view.endpoints().next()?;
    let widest = widest_uplink(view);
    let pods: Vec<_> = view.pods.iter().filter_map(|it| Some((it, pod_mtu(view, it)?))).collect();
    let largest = pods.iter().map(|(_, mtu)| *mtu).max()?;
    let mut narrow_tunnel = None;
    for (link, overhead) in tunnel::of_addon(view) {
        let parent = link.vxlan.and_then(|vxlan| view.links.get(&vxlan.parent?));
        let needed = link.mtu.min(largest).saturating_add(overhead);
        let underlay = parent.or(widest).filter(|underlay| underlay.mtu < needed);
        if (underlay.is_none() && link.mtu >= largest) || !tunnel::has_routes(view, link) {
            continue;
        }
        let Some(underlay) = underlay else {
            narrow_tunnel = Some(link);
            continue;
        };
        let fault = too_narrow(&underlay.name, underlay.mtu, needed)
            .variant(wording::TUNNEL)
            .severity(Severity::Critical);
        return Some(
            fault.field("tunnel", &link.name).field("tunnel_mtu", link.mtu).field("overhead", overhead),
        );
    }
    pods.iter().find_map(|(attached, mtu)| {
        let own = [attached.veth, attached.home].into_iter().filter_map(|index| view.links.get(&index?));
        let link = own.chain(narrow_tunnel).chain(widest).find(|link| link.mtu < *mtu)?;
        let affected: Vec<_> =
            pods.iter().filter(|(_, mtu)| *mtu > link.mtu).map(|(it, _)| &it.pod).collect();
        let is_own_veth = attached.veth == Some(link.index);
        let affected = if is_own_veth { vec![&attached.pod] } else { affected };
        Some(view.blame(too_narrow(&link.name, link.mtu, *mtu), &affected))
    })
}

/// The `tuning` plugin changes only the pod's end, so that is asked first.
fn pod_mtu(view: &View<'_>, attached: &Attached) -> Option<u32> {
    let near = view.links.get(&attached.veth.or(attached.home)?)?;
    let far = near.peer.and_then(|peer| view.netlink.peer_link(peer).ok());
    Some(far.map_or(near.mtu, |far| far.mtu))
}

/// A cluster may have a network of its own with jumbo frames, beside a default route without them.
fn widest_uplink<'a>(view: &'a View<'_>) -> Option<&'a Link> {
    let holders = view.uplinks.iter().filter_map(|uplink| Some(view.holder(uplink.address)?.link));
    let chosen =
        view.uplinks.iter().map(|uplink| uplink.link).chain(holders).filter_map(|it| view.links.get(&it));
    let addressed = view.addresses.iter().filter(|own| !super::view::is_link_local(own.address.addr()));
    let others = addressed.filter_map(|own| view.links.get(&own.link));
    let physical =
        others.filter(|link| link.has_carrier && matches!(link.kind.as_str(), "" | "bond" | "vlan"));
    physical
        .chain(chosen)
        .filter(|link| link.name != "lo" && link.kind != "dummy")
        .max_by_key(|link| link.mtu)
}

pub fn too_narrow(link: &str, mtu: u32, needed: u32) -> Fault {
    let fault = Fault::new(MTU_TOO_LARGE).field("link", link).field("mtu", mtu).field("needed", needed);
    fault.evidence(link, format!("mtu {mtu}"))
}
