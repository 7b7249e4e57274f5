//! Limits a rule to the lines of the programs, or the containers, that can have its fault.

use super::pattern::Pattern;
use crate::model::Trust;
use crate::source::programs;

const KUBERNETES: &[&str] =
    &["kubelet", "containerd", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// The programs whose log also has the lines of others, which they embed or run.
const HOSTS: [(&str, &[&str]); 6] = [
    ("k3s", KUBERNETES),
    ("rke2", KUBERNETES),
    ("k0s", KUBERNETES),
    ("kubelite", KUBERNETES),
    ("microshift", KUBERNETES),
    ("dockerd", &["containerd", "kubelet", "kube-proxy"]),
];

#[derive(Debug)]
pub struct Writers {
    /// None means any.
    pub programs: Vec<String>,
    pub container: Option<Pattern>,
}

impl Writers {
    pub fn new(programs: &[String], container: Option<Pattern>) -> Self {
        Self { programs: programs.iter().map(|name| programs::of_unit(name).into()).collect(), container }
    }

    /// In a pod's log, `program` is the container's name. The pod's name stands in where a bundle has lost that.
    pub fn include(&self, program: Option<&str>, pod: Option<&str>, trust: Trust) -> bool {
        let is_listed = |name: &str| self.programs.iter().any(|listed| listed == name);
        let is_hosted = |name: &str| {
            let mut hosts = HOSTS.iter().filter(|(host, _)| *host == name && trust > Trust::Workload);
            hosts.any(|(_, guests)| guests.iter().copied().any(is_listed))
        };
        // An example line has no container, so it is given the pattern itself for a name.
        let is_container = |pattern: &Pattern| {
            let name = program.or(pod).filter(|_| trust == Trust::Workload);
            name.is_some_and(|name| name == pattern.source() || pattern.is_match(name.as_bytes()))
        };
        (self.programs.is_empty() || program.is_none_or(|name| is_listed(name) || is_hosted(name)))
            && self.container.as_ref().is_none_or(is_container)
    }
}
