//! The node's configs, with only the values that are known to be harmless. No key, certificate or
//! pod's manifest is read.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::Archive;
use crate::host::{SYSCTL_DIR, SYSCTL_FILE, Snapshot, is_absent};
use crate::text::mask_values;

const MAX_FILES: usize = 200;
const MAX_FILE_BYTES: usize = 256 << 10;
const CNI_EXTENSIONS: [&str; 3] = ["conf", "conflist", "json"];
const DIRECTORIES: [&str; 3] = ["/etc/nodehound/config.d", SYSCTL_DIR, "/etc/NetworkManager/conf.d"];
const FILES: [&str; 3] = ["/etc/nodehound/config.toml", SYSCTL_FILE, "/run/flannel/subnet.env"];
/// These have no keys to mask by, and no place for a secret but a comment or a mount's named option.
const TABLES: [&str; 6] =
    ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/fstab", "/proc/swaps", "/proc/modules"];

pub fn add(node: &Snapshot, archive: &mut Archive) {
    let Snapshot { root, layout, .. } = node;
    let entries = |dir: &Path| -> Vec<PathBuf> {
        root.list(dir).unwrap_or_default().into_iter().map(|name| dir.join(name)).collect()
    };
    let is_cni_config =
        |path: &PathBuf| CNI_EXTENSIONS.iter().any(|it| path.extension() == Some(it.as_ref()));
    let of_programs =
        layout.files_read.iter().chain(&layout.kubelet.config_files).chain(&layout.runtime.config_files);
    let mut paths: BTreeSet<_> = of_programs.chain(&layout.kubelet.kubeconfig).cloned().collect();
    paths.extend(entries(&layout.cni.conf_dir).into_iter().filter(is_cni_config));
    paths.extend(DIRECTORIES.iter().flat_map(|dir| entries(dir.as_ref())));
    paths.extend(FILES.iter().chain(&TABLES).map(PathBuf::from));

    if paths.len() > MAX_FILES {
        archive
            .note_gap("configs", format!("only the first {MAX_FILES} of {} files were taken", paths.len()));
    }
    for path in paths.iter().take(MAX_FILES) {
        match root.read(path, MAX_FILE_BYTES) {
            Ok(bytes) => {
                archive.add_text(&member_name(path), &masked(path, &String::from_utf8_lossy(&bytes)))
            }
            Err(error) if is_absent(&error) => {}
            Err(error) => archive.note_gap(path.display(), error),
        }
    }

    let dirs = layout
        .cni
        .bin_dirs
        .iter()
        .chain([&layout.cni.conf_dir])
        .chain(&layout.kubelet.config.static_pod_path);
    let describe = |path: PathBuf| {
        let file = root.metadata(&path).ok()?;
        let mode = std::os::unix::fs::MetadataExt::mode(&file) & 0o7777;
        Some(format!("{mode:04o} {:>10} {}\n", file.len(), path.display()))
    };
    let listing: String =
        dirs.flat_map(|dir| entries(dir)).take(5 * MAX_FILES).filter_map(describe).collect();
    archive.add_text("reports/directories.txt", &listing);
}

fn masked(path: &Path, text: &str) -> String {
    if !TABLES.iter().any(|table| path == Path::new(table)) {
        return mask_values(text);
    }
    text.lines().map(|line| format!("{}\n", line.split(['#', ';']).next().unwrap_or_default())).collect()
}

fn member_name(path: &Path) -> String {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    Path::new("configs").join(names.collect::<PathBuf>()).to_string_lossy().into_owned()
}
