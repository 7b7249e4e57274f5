//! What a file's path says about it.

use std::cmp::Reverse;

use crate::model::PodRef;
use crate::source::bundle;
use crate::source::envelope::OWN_NAME;

/// Configuration, source code and dumps of objects quote errors that never happened, or are long over.
const NOT_LOGS: [&str; 27] = [
    "yaml", "yml", "toml", "conf", "conflist", "cfg", "ini", "service", "md", "html", "xml", "css", "js",
    "go", "rs", "py", "sh", "pem", "crt", "svg", "dot", "jar", "war", "whl", "docx", "xlsx", "pptx",
];

const COMPRESSED: [&str; 4] = [".gz", ".xz", ".zst", ".bz2"];

/// A node's configuration and programs, and a collector's own records, are not its logs.
const NOT_LOG_DIRECTORIES: [&str; 8] =
    ["etc", "proc", "sys", "usr", "boot", "sos_logs", "sos_reports", ".git"];

/// Whether a file that was met at `path` in a directory or an archive is worth a look.
pub fn is_worth_reading(path: &str) -> bool {
    let is_apart = path
        .rsplit('/')
        .skip(1)
        .take_while(|part| !part.contains("log") || *part == "sos_logs")
        .any(|part| NOT_LOG_DIRECTORIES.contains(&part));
    // These are what the kernel had logged by the end of the boot, however long ago that was.
    let is_boot_snapshot = path.contains("log/dmesg") || path.ends_with("dmesg.boot");
    let is_apart = is_apart || is_boot_snapshot;
    bundle::holds_node_name(path)
        || bundle::holds_yaml_objects(path)
        || (may_be_log(path) && (!is_apart || path.contains(".log")))
}

fn may_be_log(path: &str) -> bool {
    let path = path.strip_suffix(".gz").unwrap_or(path);
    // `oc adm node-logs` output is often saved under its unit's name.
    let is_unit_log = path.ends_with(".service") && !path.contains("systemd/");
    let is_other = path.rsplit_once('.').is_some_and(|(_, extension)| NOT_LOGS.contains(&extension));
    (is_unit_log || !is_other) && pod(path).is_none_or(|(_, container)| container != OWN_NAME)
}

/// The pod and the container whose log this is.
pub fn pod(path: &str) -> Option<(PodRef, &str)> {
    let pod = |namespace: &str, name: &str| PodRef {
        namespace: namespace.into(),
        name: name.into(),
        uid: String::new(),
    };
    let parts: Vec<_> = path.split(['/', ':']).collect();
    match parts[..] {
        [.., "namespaces", namespace, "pods", name, container, _, "logs", _]
        | [.., "namespaces", namespace, "pods", name, container, _, "logs", "rotated", _] => {
            Some((pod(namespace, name), container))
        }
        [.., "containers" | "containers-varlogs" | "var_log", file] => {
            let (name, namespace, rest) = three(file.strip_suffix(".log")?)?;
            let (container, id) = rest.rsplit_once('-')?;
            (id.len() == 64).then(|| (pod(namespace, name), container))
        }
        [.., directory, container, file] => {
            let pod = pod_directory(directory)?;
            let is_uid = pod.uid.len() >= 32 || parts.contains(&"pods");
            let (restarts, _) = file.split_once(".log")?;
            (is_uid && restarts.parse::<u32>().is_ok()).then_some((pod, container))
        }
        _ => None,
    }
}

/// `NAMESPACE_NAME_UID`, as in /var/log/pods.
pub fn pod_directory(name: &str) -> Option<PodRef> {
    three(name).map(|(namespace, name, uid)| PodRef {
        namespace: namespace.into(),
        name: name.into(),
        uid: uid.into(),
    })
}

fn three(name: &str) -> Option<(&str, &str, &str)> {
    let (first, rest) = name.split_once('_')?;
    let (second, third) = rest.split_once('_')?;
    Some((first, second, third))
}

pub fn is_compressed(name: &str) -> bool {
    COMPRESSED.iter().any(|end| name.ends_with(end))
}

/// Whether `name` is what logrotate, the kubelet, Docker or lumberjack calls an older part of `log`.
pub fn is_rotation_of(log: &str, name: &str) -> bool {
    let is_mark = |mark: &str| {
        matches!(mark.as_bytes(), [b'.' | b'-', b'0'..=b'9', ..])
            && mark.bytes().all(|byte| byte.is_ascii_digit() || b".-_T".contains(&byte))
    };
    let inside = || name.strip_prefix(log.strip_suffix(".log")?)?.strip_suffix(".log");
    // Inside a name it takes a whole date, since `app-2.log` is another log than `app.log`.
    name.strip_prefix(log).or_else(|| inside().filter(|mark| mark.len() > 8)).is_some_and(is_mark)
}

/// Sorts `x.2.gz`, `x.1` and `x-20240102` before `x`, `2.log` before `10.log`, and `previous.log` first.
pub fn oldest_first(name: &str) -> impl Ord + use<> {
    let plain = COMPRESSED.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let stem = plain.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | '-'));
    let suffix = &plain[stem.len()..];
    let generation = suffix.strip_prefix('.').and_then(|count| count.parse::<u16>().ok());
    let restarts = stem.strip_suffix(".log").and_then(|count| count.parse::<u32>().ok());
    let is_current = !name.starts_with("previous");
    (is_current, restarts, stem.to_owned(), suffix.is_empty(), Reverse(generation), name.to_owned())
}
