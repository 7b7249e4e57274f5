//! The headers by which `minikube logs`, `kubectl cluster-info dump` and `tail` put many logs in one file.

use memchr::memmem;

use crate::model::PodRef;
use crate::source::bundle::Owner;
use crate::source::envelope;

#[derive(Debug, Default, PartialEq)]
pub struct Section {
    pub owner: Owner,
    /// It is a container's log, even if the header does not name the pod.
    pub is_workload: bool,
    /// It is minikube's own log, which is on the clock of the user's machine.
    pub is_foreign: bool,
}

impl Section {
    /// The first header among whole lines, and where it starts.
    pub fn find(lines: &[u8]) -> Option<(usize, Self)> {
        memmem::find_iter(lines, b"==").filter(|at| matches!(lines.get(at + 2), Some(b'>' | b'='))).find_map(
            |at| {
                let start = lines[..at]
                    .iter()
                    .rev()
                    .take(16)
                    .position(|byte| *byte == b'\n')
                    .map_or(at.saturating_sub(16), |back| at - back);
                // A header may be indented, and minikube once put a bullet before it.
                let is_first = (start == 0 || lines[start - 1] == b'\n')
                    && matches!(lines[start..at].trim_ascii(), b"" | b"*");
                let line = &lines[at..envelope::line_at(lines, is_first.then_some(at))?.end];
                Some((start, Self::after(str::from_utf8(line).ok()?.trim_end())?))
            },
        )
    }

    fn after(header: &str) -> Option<Self> {
        let of_container = |container: Option<&str>, pod| Self {
            owner: Owner { directory: None, program: container.map(String::from), pod },
            is_workload: true,
            is_foreign: false,
        };
        if header.starts_with("==== END logs for ") {
            return Some(Self::default());
        }
        if let Some(words) = header.strip_prefix("==== START logs for ") {
            let (namespace, name) = words.strip_suffix(" ====")?.rsplit(' ').next()?.split_once('/')?;
            let pod = PodRef { namespace: namespace.into(), name: name.into(), uid: String::new() };
            let container = words.strip_prefix("container ").and_then(|rest| rest.split(' ').next());
            return Some(of_container(container, Some(pod)));
        }
        let name = header.strip_prefix("==> ")?.strip_suffix(" <==")?;
        // minikube puts a container's ID after its name.
        if name.ends_with(']') {
            return Some(of_container(name.split(' ').next(), None));
        }
        let mut owner = Owner::of(name);
        owner.directory = owner.directory.filter(|directory| directory.node.is_some());
        let is_foreign = matches!(name, "Last Start" | "Audit");
        Some(Self { is_workload: owner.pod.is_some(), owner, is_foreign })
    }
}
