//! The node's two hostnames: the static one that it boots with, and the kernel's.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use super::{Root, is_absent, machine, process, systemd};

pub const STATIC_FILE: &str = "/etc/hostname";
const MAX_BYTES: usize = 64;
/// The kernel gives its first UTS namespace this fixed number.
const FIRST_NAMESPACE: &str = "uts:[4026531838]";
/// Where sosreport keeps the output of `hostname`.
const SAVED_COPIES: [&str; 2] = ["/sos_commands/host/hostname", "/hostname"];

/// Whether systemd would accept the name.
pub fn is_valid(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    name.len() <= MAX_BYTES && name.split('.').all(is_label)
}

/// Whether this is what a machine with no name is called.
pub fn is_localhost(name: &str) -> bool {
    let first = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    matches!(first.as_str(), "" | "(none)" | "localhost" | "localhost4" | "localhost6")
}

/// Whether the static hostname `pinned` yields `name`. From 258, systemd replaces each `?` with a hex
/// digit that it derives from the machine ID, so the result is the same at each boot.
pub fn fits(pinned: &str, name: &str) -> bool {
    let is_match =
        |(wanted, found): (u8, u8)| wanted == found || (wanted == b'?' && found.is_ascii_hexdigit());
    pinned.len() == name.len() && pinned.bytes().zip(name.bytes()).all(is_match)
}

/// The name in /etc/hostname, read as systemd reads it.
pub fn read_static(root: &Root) -> io::Result<Option<String>> {
    match root.read_text(STATIC_FILE) {
        Ok(text) => {
            let name = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
            Ok(name.map(|name| name.trim_end_matches('.').into()))
        }
        Err(error) if is_absent(&error) && root.sees(STATIC_FILE) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The node's kernel hostname, even from a pod that has a private copy of it. `logged` is the
/// name on the journal's newest entry. While that agrees with this process's own view, hostnamed
/// is left asleep.
pub fn current(root: &Root, logged: Option<&str>) -> io::Result<String> {
    let seen = machine::kernel_hostname(root);
    if !root.is_live() {
        let saved = || SAVED_COPIES.iter().find_map(|path| root.read_text(path).ok());
        return seen.or_else(|error| saved().map(|name| name.trim().into()).ok_or(error));
    }
    let shared = shares_namespace(root).or_else(|| has_changed(seen.as_deref().ok()?).then_some(true));
    if seen.as_ref().is_ok_and(|seen| shared == Some(true) || Some(seen.as_str()) == logged) {
        return seen;
    }
    match (systemd::hostnamed_hostname(root), logged) {
        (Ok(name), _) => Ok(name),
        (Err(_), Some(logged)) => Ok(logged.into()),
        (Err(error), None) if shared == Some(false) => Err(io::Error::other(format!(
            "this process has a hostname of its own, and hostnamed did not give the node's: {error:#}"
        ))),
        (Err(_), None) => seen,
    }
}

/// A private copy of the name never changes.
fn has_changed(seen: &str) -> bool {
    static FIRST: OnceLock<String> = OnceLock::new();
    static CHANGED: AtomicBool = AtomicBool::new(false);
    let differs = FIRST.get_or_init(|| seen.into()) != seen;
    CHANGED.fetch_or(differs, Ordering::Relaxed) || differs
}

/// Whether [`machine::kernel_hostname`] speaks of the node, if that can be told.
fn shares_namespace(root: &Root) -> Option<bool> {
    let proc = root.resolve("/proc").ok()?;
    if !root.is_own() && !process::is_procfs(&proc) {
        return Some(true);
    }
    // PID 1's link takes CAP_SYS_PTRACE.
    match (fs::read_link("/proc/self/ns/uts"), fs::read_link(proc.join("1/ns/uts"))) {
        (Ok(own), Ok(init)) => Some(own == init),
        (own, _) => (root.is_own() || own.is_ok_and(|own| own == Path::new(FIRST_NAMESPACE))).then_some(true),
    }
}
