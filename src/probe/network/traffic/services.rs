//! Whether Services work on this node: kube-proxy's health, and the `kubernetes` Service against the API
//! server's own address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{PROXY_PORT, PROXY_UNHEALTHY, Round, SERVICES_UNREACHABLE, Way};
use crate::host::call::{CallError, connect_tcp, get_over_tcp};
use crate::host::knock::Reply;
use crate::kube::credentials::{self, Pod};
use crate::kube::{self, Api};
use crate::model::variant::services_unreachable as wording;
use crate::model::{Fault, Outcome, Severity, Wait};

const ROW: &str = "Services";
const TIMEOUT: Duration = Duration::from_secs(2);
/// Cluster DNS is a Service too. While that answers, the API server is bothered only this often.
const REST: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Services {
    last_success: Option<Instant>,
    last_lookup: Option<Instant>,
}

impl Services {
    /// `dns` is what the address of the cluster's DNS does.
    pub fn check(&mut self, round: &mut Round<'_>, dns: Option<Reply>) -> io::Result<()> {
        let has_proxy = check_proxy(round);
        let is_recent = |time: Option<Instant>| time.is_some_and(|time| time.elapsed() < REST);
        if round.memory.service.is_none() && (has_proxy || dns.is_some()) && !is_recent(self.last_lookup) {
            round.memory.service = service_address(round);
            self.last_lookup = round.look.known.api.as_ref().map(|_| Instant::now());
        }
        let Some(address) = round.memory.service else { return Ok(()) };
        let counts = has_proxy || round.has_worked(Way::Service);
        let reply = match dns {
            Some(Reply::Answered) if is_recent(self.last_success) => Reply::Answered,
            _ => {
                let reply = round.knock(counts).connect(address)?;
                self.last_success = (reply == Reply::Answered).then(Instant::now);
                reply
            }
        };
        if reply == Reply::Answered {
            round.memory.worked.insert(Way::Service);
            round.row(ROW, Outcome::Pass, format!("the kubernetes Service answers at {address}"));
        } else if counts && ask(round, "/version").is_some() {
            round.row(ROW, Outcome::Fail, format!("{address} does not answer, though the API server does"));
            round.report.faults.push(fault(address, reply, dns, has_proxy));
        } else {
            round.row(
                ROW,
                Outcome::Unknown,
                format!("{address} does not answer, and nothing shows that it should"),
            );
        }
        Ok(())
    }
}

fn fault(address: SocketAddr, reply: Reply, dns: Option<Reply>, has_proxy: bool) -> Fault {
    let proxy = if has_proxy { "answers" } else { "does not listen" };
    let fault = Fault::new(SERVICES_UNREACHABLE).field("address", address);
    let fault = fault.evidence("kube-proxy", format!("{proxy} on port {PROXY_PORT}"));
    if (reply, dns) == (Reply::Silence, Some(Reply::Silence)) {
        return fault.wait(Wait::Reason);
    }
    // After the API server restarts, kube-proxy may take a minute to hear of its endpoint again.
    fault.variant(wording::ONE).severity(Severity::Warning).wait(Wait::Absent)
}

/// Says whether kube-proxy listens. Many add-ons do without it, so its absence is no fault.
fn check_proxy(round: &mut Round<'_>) -> bool {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, PROXY_PORT));
    let get = |path| get_over_tcp(connect_tcp(&round.look.node.root, address)?, path, TIMEOUT);
    // Where both exist, /healthz also fails on a node that is being scaled down.
    let health = match get("/livez") {
        Err(CallError::Failed(error)) if error.starts_with("404") => get("/healthz"),
        health => health,
    };
    let error = match health {
        Ok(()) => {
            round.row("kube-proxy", Outcome::Pass, "its rules are up to date");
            return true;
        }
        Err(CallError::Failed(error)) if error.starts_with("503") => error,
        Err(error @ CallError::TimedOut(_)) => error.to_string(),
        Err(_) => return false,
    };
    round.row("kube-proxy", Outcome::Fail, &error);
    round.report.faults.push(Fault::new(PROXY_UNHEALTHY).evidence(address, error).wait(Wait::Absent));
    true
}

/// A pod is told the address. Any other process asks for it, which a kubelet's credentials may.
fn service_address(round: &Round<'_>) -> Option<SocketAddr> {
    if let Some(pod) = Pod::from_env() {
        return pod.service_url.strip_prefix("https://")?.parse().ok();
    }
    let spec = &ask(round, "/api/v1/namespaces/default/services/kubernetes")?["spec"];
    let address: IpAddr = spec["clusterIP"].as_str()?.parse().ok()?;
    Some((address, u16::try_from(spec["ports"][0]["port"].as_u64()?).ok()?).into())
}

/// A real request, because a load balancer on the node accepts connections even with no server behind it.
fn ask(round: &Round<'_>, path: &str) -> Option<Value> {
    let (node, settings) = (round.look.node, &round.look.settings.kubernetes);
    round.look.known.api.as_ref().filter(|_| settings.enabled)?;
    let kubeconfig = node.layout.kubelet.kubeconfig.as_deref();
    let routes = credentials::for_node(&node.root, settings, kubeconfig, Pod::from_env().as_ref()).ok()?;
    Api::new(kube::runtime().ok()?, routes).get(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_from_two_services_sets_the_condition() {
        let is_critical =
            |reply, dns| fault(([10, 96, 0, 1], 443).into(), reply, dns, true).severity.is_none();
        assert!(is_critical(Reply::Silence, Some(Reply::Silence)));
        assert!(!is_critical(Reply::Refused, Some(Reply::Silence)), "the API server has just restarted");
        assert!(
            !is_critical(Reply::Silence, Some(Reply::Answered)),
            "its endpoint is filtered for every node"
        );
        assert!(!is_critical(Reply::Silence, None), "the node has just joined");
    }
}
