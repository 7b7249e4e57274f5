//! The kubelet's directories of pod logs.

use std::collections::BTreeSet;
use std::path::Path;

use super::find::{Area, Found, Log};
use crate::config::PodSelector;
use crate::model::PodRef;
use crate::source::envelope::OWN_NAME;
use crate::source::paths;

pub const PODS: &str = "/var/log/pods";
const LINKS: &str = "/var/log/containers";
/// A container's present run and the one before, which is all that the kubelet keeps.
const RUNS: usize = 2;

/// nodehound's own log repeats the lines that it has found, so it is never followed.
pub fn is_followed(selector: &PodSelector, pod: &PodRef, container: &str) -> bool {
    container != OWN_NAME && selector.wants(pod)
}

pub fn find(selector: &PodSelector, found: &mut Found<'_>) {
    if !selector.is_enabled {
        return;
    }
    let (area, top) = (Area::new(PODS), Path::new(PODS));
    selector.bad_glob.iter().for_each(|error| found.failures.add(&area, top, error));
    found.watch(top);
    let mut unnamed = BTreeSet::new();
    for name in found.list(&area, top) {
        match paths::pod_directory(&name.to_string_lossy()) {
            Some(pod) if selector.wants(&pod) => containers(&top.join(name), &pod, &area, found),
            Some(_) => {}
            None => _ = unnamed.insert(name),
        }
    }
    // Before Kubernetes 1.14 a pod's directory has only its UID, and the links have its name.
    if unnamed.is_empty() {
        return;
    }
    for link in found.list(&area, LINKS.as_ref()).iter().map(|name| Path::new(LINKS).join(name)) {
        let name = link.to_string_lossy();
        let Some((pod, container)) =
            paths::pod(&name).filter(|(pod, container)| is_followed(selector, pod, container))
        else {
            continue;
        };
        let target = found
            .root
            .resolve(LINKS)
            .and_then(|dir| dir.join(link.file_name().unwrap_or_default()).read_link());
        let uid = target.ok().and_then(|target| unnamed.get(target.strip_prefix(top).ok()?.iter().next()?));
        if let Some(uid) = uid {
            // The link comes before the file does.
            found.watch(found.root.canonical(&link).unwrap_or_default().parent().unwrap_or(top));
            add(&link, PodRef { uid: uid.to_string_lossy().into(), ..pod }, container, &area, found);
        }
    }
}

fn containers(pod_dir: &Path, pod: &PodRef, area: &Area, found: &mut Found<'_>) {
    for container in found.list(area, pod_dir).iter().filter(|name| *name != OWN_NAME) {
        let dir = pod_dir.join(container);
        let run = |name: &std::ffi::OsString| name.to_str()?.strip_suffix(".log")?.parse::<u32>().ok();
        let runs: BTreeSet<_> = found.list(area, &dir).iter().filter_map(run).collect();
        for run in runs.iter().rev().take(RUNS) {
            add(&dir.join(format!("{run}.log")), pod.clone(), &container.to_string_lossy(), area, found);
        }
    }
}

fn add(path: &Path, pod: PodRef, container: &str, area: &Area, found: &mut Found<'_>) {
    let Some(target) = found.note(area, path, found.root.canonical(path)) else { return };
    // One container's files may have been removed, but Docker's whole directory has been left unmounted.
    let docker = target.ancestors().nth(2).filter(|_| target.to_string_lossy().ends_with("-json.log"));
    match docker {
        Some(dir) if found.root.is_live() && !found.root.exists(dir) => {
            found.failures.add(area, dir, "pods' logs link into it, but it is not there");
        }
        _ => found.add_resolved(target, Log::of_pod(pod, container, area)),
    }
}
