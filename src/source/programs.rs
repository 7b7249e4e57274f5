//! Gives each program one spelling, whether a unit, a syslog tag or a file's name tells of it.

use super::envelope::OWN_NAME;

/// Each program of a node, and the other names that distributions and collectors give it.
const PROGRAMS: [(&str, &[&str]); 16] = [
    ("kubelet", &["kubenswrapper", "hyperkube", "origin-node", "atomic-openshift-node"]),
    ("containerd", &["cri"]),
    ("crio", &["cri-o"]),
    ("dockerd", &["docker", "dockerd-current", "docker.dockerd"]),
    ("cri-dockerd", &["cri-docker"]),
    ("kernel", &["dmesg", "kern", "kmsg"]),
    ("systemd", &[]),
    ("k3s", &[]),
    ("rke2", &[]),
    ("k0s", &["k0scontroller", "k0sworker"]),
    ("kubelite", &["microk8s"]),
    ("microshift", &[]),
    ("kube-proxy", &[]),
    ("kube-apiserver", &[]),
    ("kube-controller-manager", &[]),
    ("kube-scheduler", &[]),
];

/// A snap's unit and tag put the package before the program: `snap.microk8s.daemon-kubelite`.
const PACKAGES: [&str; 3] = ["snap.", "microk8s.daemon-", "k8s."];

/// systemd tags a unit's lines with the file that it ran, which says nothing if that only starts the program.
const LAUNCHERS: [&str; 8] = ["sh", "bash", "dash", "env", "sudo", "rkt", "nsenter", "systemd-run"];

/// The one spelling of `name`, if it is a program of a node.
pub fn known(name: &str) -> Option<&'static str> {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.strip_suffix(".service").or_else(|| name.strip_suffix(".exe")).unwrap_or(name);
    let name = PACKAGES.iter().fold(name, |name, package| name.strip_prefix(package).unwrap_or(name));
    let is_name = |spelling: &&str| spelling.eq_ignore_ascii_case(name);
    let listed = PROGRAMS.iter().find(|(program, others)| is_name(program) || others.iter().any(is_name));
    // Installers add a role or a flavour: `k3s-agent`, `rke2-server`, `kubelet-eks.daemon`.
    let flavoured = || {
        let (base, _) = name.split_once(['-', '.'])?;
        ["kubelet", "k3s", "rke2"].into_iter().find(|program| *program == base)
    };
    listed.map(|(program, _)| *program).or_else(flavoured)
}

/// The program behind a syslog tag or a journal's identifier, or `None` if the tag does not tell.
pub fn of_tag(tag: &str) -> Option<&str> {
    let is_launcher = LAUNCHERS.contains(&tag) || tag.ends_with(".sh") || matches!(tag, "" | "-");
    known(tag).or((!is_launcher).then_some(tag))
}

/// The program that a systemd unit runs.
pub fn of_unit(unit: &str) -> &str {
    known(unit).unwrap_or(unit.strip_suffix(".service").unwrap_or(unit))
}

/// The program behind a journal entry. The unit of a node's program outranks the identifier, since
/// it also holds what that program's wrapper and children print.
pub fn of_entry<'a>(identifier: Option<&'a str>, unit: Option<&'a str>) -> Option<&'a str> {
    let by_unit = unit.map(of_unit);
    if by_unit == Some(OWN_NAME) {
        return by_unit;
    }
    unit.and_then(known).or_else(|| identifier.and_then(of_tag)).or(by_unit)
}

/// The program of a node that a log file is named after, as in `kubelet.log.1` and `crio_service.log`.
pub fn of_file(name: &str) -> Option<&'static str> {
    let name = name.rsplit(['/', ':']).next().unwrap_or(name);
    // `kubelet-eks.log` and `k3s-agent.log` have a flavour, but so has `kubelet-and-containerd.log`.
    let words: Vec<_> = name.split(['.', '_', ' ']).flat_map(parts).collect();
    let mut programs = words.into_iter().filter_map(known);
    let first = programs.next()?;
    programs.all(|other| other == first).then_some(first)
}

/// The word itself if it is a listed name, and otherwise what its hyphens divide it into.
fn parts(word: &str) -> Vec<&str> {
    let is_listed = PROGRAMS.iter().any(|(program, others)| *program == word || others.contains(&word));
    if is_listed { vec![word] } else { word.split('-').collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_of_a_program_gives_one_spelling() {
        for (program, names) in [
            ("kubelet", "kubelet.service kubenswrapper snap.kubelet-eks.daemon.service /usr/bin/kubelet"),
            ("kubelet", "snap.k8s.kubelet.service microk8s.daemon-kubelet kubelet-wrapper kubelet.exe"),
            ("containerd", "containerd.service snap.microk8s.daemon-containerd.service"),
            ("dockerd", "docker.service dockerd-current snap.docker.dockerd.service"),
            ("k3s", "k3s k3s-agent.service"),
            ("kubelite", "microk8s.daemon-kubelite"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(known(name), Some(program), "{name}"));
        }
        assert_eq!(known("systemd-resolved"), None);
    }

    #[test]
    fn a_launcher_hides_the_program_unless_the_unit_tells() {
        assert_eq!((of_tag("bash"), of_tag("sshd")), (None, Some("sshd")));
        assert_eq!(of_entry(Some("bash"), Some("kubelet.service")), Some("kubelet"));
        assert_eq!(of_entry(Some("systemd"), Some("init.scope")), Some("systemd"));
    }

    #[test]
    fn a_file_names_a_program_only_if_it_names_one() {
        for name in
            ["a/kubelet.log.1", "b.tgz:kubelet_service.log", "w1-kubelet-2024.txt", "w1_logs_kubelet.gz"]
        {
            assert_eq!(of_file(name), Some("kubelet"), "{name}");
        }
        assert_eq!(of_file("kube-proxy.log"), Some("kube-proxy"));
        for name in ["kubelet/journal.log", "messages", "kubelet-and-containerd.log"] {
            assert_eq!(of_file(name), None, "{name}");
        }
    }
}
