//! Tells from a file's path whose log it is.

use crate::model::PodRef;
use crate::source::{paths, programs};

/// Whose log a file or a section is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub node: Option<String>,
    pub program: Option<String>,
    pub pod: Option<PodRef>,
}

impl Owner {
    pub fn of(path: &str) -> Self {
        let parts: Vec<_> = path.split(['/', ':']).filter(|part| !matches!(*part, "" | "." | "..")).collect();
        let node = node(&parts).map(String::from);
        match paths::pod(path) {
            Some((pod, container)) => Self { node, program: Some(container.into()), pod: Some(pod) },
            None => Self { node, program: programs::of_file(path).map(String::from), pod: None },
        }
    }
}

/// The innermost directory that stands for one node.
fn node<'a>(parts: &[&'a str]) -> Option<&'a str> {
    (0..parts.len()).rev().find_map(|at| match parts[at..] {
        ["nodes", name, _, ..] => Some(name.strip_suffix(".zip").unwrap_or(name)),
        [name, "var", "log", _, ..]
        | [name, "service-logs" | "kubernetes-logs", _, ..]
        | [name, "dmesg.log" | "controller-runtime.log"] => Some(name),
        [name, _, ..] if is_kind_node(name) => Some(name),
        _ => None,
    })
}

/// kind calls its nodes `CLUSTER-control-plane`, `CLUSTER-worker`, `CLUSTER-worker2` and so on.
fn is_kind_node(name: &str) -> bool {
    let role = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (role.ends_with("-control-plane") || role.ends_with("-worker")) && !name.starts_with("kube-")
}
