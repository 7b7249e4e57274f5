//! What /etc/fstab would do at the next boot: turn swap on, or wait for a device that is gone.

use std::path::{Path, PathBuf};

use super::Question;
use super::boot::{Boot, is_masked};
use super::findings::{KUBELET, MOUNT, Verdict, fault, unknown};
use crate::model::variant::kubelet_would_not_start;

const FSTAB: &str = "/etc/fstab";
const TAGS: [(&str, &str); 4] = [
    ("UUID=", "by-uuid"),
    ("LABEL=", "by-label"),
    ("PARTUUID=", "by-partuuid"),
    ("PARTLABEL=", "by-partlabel"),
];

struct Entry<'a> {
    source: &'a str,
    target: &'a str,
    kind: &'a str,
    options: &'a str,
}

impl Entry<'_> {
    fn has(&self, option: &str) -> bool {
        self.options.split(',').any(|own| own == option)
    }

    fn path(&self) -> PathBuf {
        let tagged = TAGS.iter().find_map(|(tag, dir)| {
            Some(format!("/dev/disk/{dir}/{}", self.source.strip_prefix(tag)?.trim_matches('"')))
        });
        tagged.unwrap_or_else(|| self.source.into()).into()
    }

    /// A sandbox or a pod has no disks in its /dev, and a name with an escape is spelled otherwise there.
    fn is_gone(&self, question: &Question<'_>) -> bool {
        let (root, path) = (question.root(), self.path());
        let can_tell = root.is_own() && (root.exists("/dev/disk") || !path.starts_with("/dev"));
        can_tell && path.is_absolute() && !self.source.contains('\\') && !root.exists(path)
    }
}

/// The entries that a boot acts on.
fn entries(text: &str) -> impl Iterator<Item = Entry<'_>> {
    let all = text.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| {
        let mut fields = line.split_whitespace();
        Some(Entry {
            source: fields.next()?,
            target: fields.next()?,
            kind: fields.next()?,
            options: fields.next().unwrap_or_default(),
        })
    });
    all.filter(|entry| !entry.has("noauto"))
}

/// The name that systemd gives the unit of a swap file or device.
fn swap_unit(path: &Path) -> String {
    format!("{}.swap", path.to_string_lossy().trim_start_matches('/').replace('-', "\\x2d").replace('/', "-"))
}

pub fn swap(question: &Question<'_>, boot: &Boot) -> Verdict {
    let fails_on_swap = question.next.layout.kubelet.config.fail_swap_on;
    if fails_on_swap == Some(false) {
        return Ok("the kubelet allows it".into());
    } else if boot.runs(&["swapoff"]) {
        return Ok("a unit turns it off at each boot".into());
    }
    let fstab = question.text(FSTAB).unwrap_or_default();
    let is_on = |entry: &Entry<'_>| {
        question.note(entry.path());
        !entry.is_gone(question) && !is_masked(question, &swap_unit(&entry.path()))
    };
    let in_fstab = entries(&fstab)
        .filter(|entry| entry.kind == "swap")
        .find(is_on)
        .filter(|_| !is_masked(question, "swap.target"));
    let in_unit = boot.units.iter().find(|unit| unit.ends_with(".swap"));
    let active = question.root().read_text("/proc/swaps").unwrap_or_default();
    let active = active.lines().nth(1).and_then(|line| line.split_whitespace().next());
    let (cause, field, value) = match (in_fstab, in_unit, active) {
        (Some(entry), ..) => (format!("{FSTAB} turns on the swap {} at boot", entry.source), "path", FSTAB),
        (_, Some(unit), _) => (format!("{unit} turns swap on at boot"), "unit", unit.as_str()),
        (.., Some(device)) => (format!("the swap {device} is on"), "device", device),
        _ if !question.root().sees(FSTAB) => return unknown(format!("{FSTAB} is not visible here")),
        _ => return Ok("none is on, and none is set up for the boot".into()),
    };
    if fails_on_swap.is_none() {
        return unknown(format!("{cause}, and the kubelet's failSwapOn is not known"));
    }
    Err(fault(KUBELET, format!("{cause}, and failSwapOn is true"))
        .field(field, value)
        .variant(kubelet_would_not_start::SWAP)
        .into())
}

pub fn mounts(question: &Question<'_>) -> Verdict {
    let fstab = question.text(FSTAB).unwrap_or_default();
    let mounted = question.root().read_text("/proc/self/mounts").unwrap_or_default();
    let is_required = |entry: &Entry<'_>| {
        entry.kind != "swap"
            && entry.path().starts_with("/dev")
            && !["nofail", "_netdev", "x-systemd.automount"].iter().any(|option| entry.has(option))
    };
    let required: Vec<_> = entries(&fstab).filter(is_required).collect();
    // The kernel mounts the root by its own command line.
    if let Some(entry) = required.iter().find(|entry| entry.target != "/" && entry.is_gone(question)) {
        let flaw =
            format!("{FSTAB} mounts {} on {}, and there is no such device", entry.source, entry.target);
        return Err(fault(MOUNT, flaw).field("path", entry.target).into());
    }
    let is_mounted = |entry: &&Entry<'_>| entries(&mounted).any(|mount| mount.target == entry.target);
    let sees_disks = question.root().is_own() && question.root().exists("/dev/disk");
    match required.iter().find(|entry| !sees_disks && !is_mounted(entry)) {
        Some(entry) => unknown(format!("the device of {} cannot be looked for from here", entry.target)),
        None => Ok(format!("{FSTAB} needs no device that is absent")),
    }
}
