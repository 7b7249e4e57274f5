//! The headers by which `minikube logs`, `kubectl cluster-info dump` and `tail` put many logs in one file.

use memchr::memmem;

use crate::model::{PodRef, Trust};
use crate::source::envelope;
use crate::source::{paths, programs};

#[derive(Debug, PartialEq)]
pub struct Section {
    pub trust: Trust,
    pub pod: Option<PodRef>,
    pub program: Option<String>,
    /// False for minikube's own log, which is in the zone of the user's machine.
    pub is_on_nodes_clock: bool,
}

impl Section {
    pub const OUTSIDE: Self = Self { trust: Trust::Node, pod: None, program: None, is_on_nodes_clock: true };

    /// The first header among whole lines, and where it starts.
    pub fn find(lines: &[u8]) -> Option<(usize, Self)> {
        let starts = [0].into_iter().chain(memmem::find_iter(lines, b"\n==").map(|newline| newline + 1));
        starts.filter(|at| lines[*at..].starts_with(b"==")).find_map(|at| {
            let line = &lines[envelope::line_at(lines, Some(at))?];
            Some((at, Self::after(str::from_utf8(line).ok()?.trim_end())?))
        })
    }

    fn after(header: &str) -> Option<Self> {
        let of_pod = |pod, container: Option<&str>| Self {
            trust: Trust::Workload,
            pod,
            program: container.map(String::from),
            ..Self::OUTSIDE
        };
        if header.starts_with("==== END logs for ") {
            return Some(Self::OUTSIDE);
        }
        if let Some(container) = header.strip_prefix("==== START logs for ") {
            let (namespace, name) = container.strip_suffix(" ====")?.rsplit(' ').next()?.split_once('/')?;
            return Some(of_pod(
                Some(PodRef { namespace: namespace.into(), name: name.into(), uid: String::new() }),
                container.split(' ').nth(1),
            ));
        }
        let name = header.strip_prefix("==> ")?.strip_suffix(" <==")?;
        Some(match paths::pod(name) {
            Some((pod, container)) => of_pod(Some(pod), Some(container)),
            // minikube puts a container's ID after its name.
            None if name.ends_with(']') => of_pod(None, name.split(' ').next()),
            None if name == "Last Start" => {
                Self { is_on_nodes_clock: false, program: Some("minikube".into()), ..Self::OUTSIDE }
            }
            None => Self { program: programs::of_file(name).map(String::from), ..Self::OUTSIDE },
        })
    }
}
