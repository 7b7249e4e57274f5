//! Whether the cluster's DNS answers at the addresses that the kubelet gives to pods.

use std::io;

use super::{DNS_UNREACHABLE, Round, Way};
use crate::host::knock::Reply;
use crate::model::variant::cluster_dns_unreachable as wording;
use crate::model::{Fault, Outcome, Wait};

const ROW: &str = "Cluster DNS";
/// A pod's resolver uses no more.
const MAX_SERVERS: usize = 3;

/// Gives what its address does, or nothing if that has no meaning here.
pub fn check(round: &mut Round<'_>) -> io::Result<Option<Reply>> {
    let config = &round.look.node.layout.kubelet.config;
    let Some(&first) = config.cluster_dns.first() else { return Ok(None) };
    let domain = config.cluster_domain.as_deref().unwrap_or("cluster.local").trim_matches('.');
    let (name, has_worked) = (format!("kubernetes.default.svc.{domain}"), round.has_worked(Way::Dns));
    let knock = round.knock(has_worked);
    for server in config.cluster_dns.iter().take(MAX_SERVERS) {
        if knock.resolve(*server, &name)? == Reply::Answered {
            round.memory.worked.insert(Way::Dns);
            round.row(ROW, Outcome::Pass, format!("{server} answers"));
            return Ok(Some(Reply::Answered));
        }
    }
    if !has_worked {
        // It may not be deployed yet, or a policy may keep hosts from asking it.
        round.row(ROW, Outcome::Unknown, format!("{first} is not known to have answered since the boot"));
        return Ok(None);
    }
    let over_tcp = knock.connect_to_dns(first)?;
    let fault = Fault::new(DNS_UNREACHABLE).field("address", first).wait(Wait::Reason);
    let fault = match over_tcp {
        Reply::Answered => fault.variant(wording::ONLY_UDP),
        Reply::Refused => fault.variant(wording::REFUSED),
        Reply::Silence => fault,
    };
    round.row(ROW, Outcome::Fail, format!("{first} no longer answers"));
    round
        .report
        .faults
        .push(fault.evidence(first, format!("no answer to {} queries for {name}", knock.attempts)));
    Ok(Some(over_tcp))
}
