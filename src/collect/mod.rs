//! Gathers what a vendor needs to know of a node. Nothing is copied as it stands: each part has a
//! filter of its own, and [`Archive`] then hides what still looks like a secret.

mod archive;
mod configs;
mod logs;
mod network;

use std::fmt::Write;

use jiff::Timestamp;

pub use self::archive::Archive;
use crate::engine::Setup;
use crate::host::Snapshot;
use crate::text::mask_values;

/// A part that cannot be read is noted in the archive, and the others are still gathered.
pub fn gather(node: &Snapshot, setup: &Setup, since: Timestamp, archive: &mut Archive) {
    archive.add_text("reports/versions.txt", &versions(node));
    configs::add(node, archive);
    network::add(node, archive);
    logs::add(node, setup, since, archive);
}

fn versions(Snapshot { root, layout, .. }: &Snapshot) -> String {
    let mut text = format!("nodehound: {}\n", env!("CARGO_PKG_VERSION"));
    let os = root
        .read_text("/etc/os-release")
        .or_else(|_| root.read_text("/usr/lib/os-release"))
        .unwrap_or_default();
    let os = os.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("unknown");
    let kernel = root.read_text("/proc/sys/kernel/osrelease").unwrap_or_else(|_| "unknown".into());
    _ = writeln!(text, "system: {}\nkernel: {}", os.trim_matches('"'), kernel.trim());
    let binary = layout.kubelet.binary.as_ref().filter(|_| root.is_own());
    if let Some(release) = binary.and_then(|path| crate::probe::preflight::kubelet_release(root, path).ok()) {
        _ = writeln!(text, "kubelet release: {release}");
    }
    layout.found.iter().for_each(|row| _ = writeln!(text, "{}: {}", row.name, row.detail));
    let arguments = layout.kubelet.args.join(" ");
    text + &mask_values(&format!("kubelet-args: {arguments}\n"))
}
