//! Where dockershim, cri-dockerd and k3s's own flannel keep CNI configs and plugins.

use std::path::Path;

use super::flags::{Flags, absolute};
use crate::host::{CniLayout, Root};

/// Leaves the directories as they are if `dirs` names none.
pub fn set_bin_dirs<'a>(layout: &mut CniLayout, dirs: impl IntoIterator<Item = &'a str>) {
    let dirs: Vec<_> = dirs.into_iter().filter(|dir| !dir.is_empty()).map(absolute).collect();
    if !dirs.is_empty() {
        layout.bin_dirs = dirs;
    }
}

/// k3s moves both directories when it runs its own flannel.
pub fn built_in_flannel(root: &Root, data_dir: &Path) -> CniLayout {
    let conf_dir = data_dir.join("agent/etc/cni/net.d");
    if !root.exists(&conf_dir) {
        return CniLayout::default();
    }
    let bin_dir = Some(data_dir.join("data/cni")).filter(|dir| root.exists(dir));
    let bin_dirs = vec![bin_dir.unwrap_or_else(|| data_dir.join("data/current/bin"))];
    CniLayout { conf_dir, bin_dirs, ..CniLayout::default() }
}

/// With no `--network-plugin` in the whole command line, Docker's own bridge is used.
pub fn dockershim(flags: &Flags, is_whole: bool) -> CniLayout {
    let mut layout = CniLayout::default();
    layout.in_use = flags.get("network-plugin").map_or(!is_whole, |plugin| plugin == "cni");
    layout.conf_dir = flags.path("cni-conf-dir").unwrap_or(layout.conf_dir);
    set_bin_dirs(&mut layout, flags.get("cni-bin-dir").unwrap_or_default().split(','));
    layout
}

pub fn cri_dockerd(root: &Root, flags: &Flags, data_dir: Option<&Path>) -> CniLayout {
    // It defaults to CNI, and an empty value turns that off.
    let is_off = flags.all("network-plugin").last() == Some("");
    data_dir.map_or_else(|| dockershim(flags, is_off), |dir| built_in_flannel(root, dir))
}
