//! Sets the node's hostnames through hostnamed, and directly where that fails.

use std::fs;
use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::bus::with_bus;
use crate::host::hostname::{self, STATIC_FILE};
use crate::host::write::{self, Access};
use crate::host::{Root, is_absent, machine, process};

/// Two of these must fit in the 10 s by which the repair at boot may delay the kubelet.
const TIMEOUT: Duration = Duration::from_secs(3);

#[zbus::proxy(
    interface = "org.freedesktop.hostname1",
    default_service = "org.freedesktop.hostname1",
    default_path = "/org/freedesktop/hostname1"
)]
trait Hostnamed {
    fn set_hostname(&self, name: &str, interactive: bool) -> zbus::Result<()>;
    fn set_static_hostname(&self, name: &str, interactive: bool) -> zbus::Result<()>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn hostname(&self) -> zbus::Result<String>;
}

/// The kernel hostname as hostnamed sees it. Asking starts hostnamed.
pub fn hostnamed_hostname(root: &Root) -> Result<String> {
    with_bus(root, TIMEOUT, async |bus| Ok(HostnamedProxy::new(bus).await?.hostname().await?))
}

/// Sets the name that the node boots with; hostnamed also gives it to the kernel. An empty name
/// removes the pin and leaves the kernel's name alone.
pub fn set_static_hostname(root: &Root, name: &str) -> Result<()> {
    ensure!(root.is_live(), "{} is a copy, not a running node", root.dir().display());
    if name.is_empty() {
        return unpin(root).context("cannot remove the static hostname");
    }
    ensure!(hostname::is_valid(name), "{name:?} is not a valid hostname");
    let asked = ask_to_set_static(root, name);
    // An old hostnamed does nothing if its cached name is this one.
    if asked.is_ok() && (!root.sees(STATIC_FILE) || is_pinned_as(root, name)) {
        return Ok(());
    }
    write_static(root, name).map_err(|error| both_failed("static", &error, asked))
}

pub fn set_kernel_hostname(root: &Root, name: &str) -> Result<()> {
    ensure!(root.is_live(), "{} is a copy, not a running node", root.dir().display());
    ensure!(hostname::is_valid(name), "{name:?} is not a valid hostname");
    let is_set = || hostname::current(root, None).is_ok_and(|current| current == name);
    if root.is_own() && is_set() {
        return Ok(());
    }
    // hostnamed accepts the call but keeps the static name, if there is one.
    let asked = ask_to_set_kernel(root, name);
    if asked.is_ok() && is_set() {
        return Ok(());
    }
    write_kernel(root, name).map_err(|error| both_failed("kernel", &error, asked))
}

fn is_pinned_as(root: &Root, name: &str) -> bool {
    hostname::read_static(root).is_ok_and(|pinned| pinned.as_deref() == Some(name))
}

fn unpin(root: &Root) -> Result<()> {
    let path = root.resolve(STATIC_FILE)?;
    match fs::remove_file(path) {
        Ok(()) => return Ok(()),
        Err(error) if is_absent(&error) && root.sees(STATIC_FILE) => return Ok(()),
        Err(_) => {}
    }
    // hostnamed is the second choice, because it renames the machine to localhost as it does this.
    let current = hostnamed_hostname(root)?;
    ask_to_set_static(root, "")?;
    ask_to_set_kernel(root, &current)
}

fn both_failed(which: &str, direct: &io::Error, asked: Result<()>) -> anyhow::Error {
    let hostnamed = asked.map_or_else(|error| format!("{error:#}"), |()| "it kept another name".into());
    anyhow!("cannot set the {which} hostname through hostnamed ({hostnamed}) or directly ({direct})")
}

fn write_static(root: &Root, name: &str) -> io::Result<()> {
    if !root.sees(STATIC_FILE) {
        return Err(io::Error::other("the node's /etc is not mounted here"));
    }
    let path = root.resolve(STATIC_FILE)?;
    match write::replace(&path, Access::Inherited, |out| writeln!(out, "{name}")) {
        // In a container the file is a mount point, which cannot be replaced.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => fs::write(&path, format!("{name}\n")),
        written => written,
    }
}

fn write_kernel(root: &Root, name: &str) -> io::Result<()> {
    if root.is_own() {
        return Ok(nix::unistd::sethostname(name)?);
    }
    // The kernel's file renames the writer's machine, under whichever root it is mounted.
    let path = root.resolve(machine::KERNEL_HOSTNAME)?;
    if process::is_procfs(&path) || !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("only a process on the node itself may do that"));
    }
    write::replace(&path, Access::Inherited, |out| writeln!(out, "{name}"))
}

fn ask_to_set_static(root: &Root, name: &str) -> Result<()> {
    with_bus(root, TIMEOUT, async |bus| {
        Ok(HostnamedProxy::new(bus).await?.set_static_hostname(name, false).await?)
    })
}

fn ask_to_set_kernel(root: &Root, name: &str) -> Result<()> {
    with_bus(root, TIMEOUT, async |bus| Ok(HostnamedProxy::new(bus).await?.set_hostname(name, false).await?))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::host::scratch::Scratch;
    use crate::host::systemd::bus::BUS_SOCKETS;
    use crate::host::systemd::try_restart;

    #[test]
    fn a_tree_with_no_bus_has_its_files_written() {
        let node = Scratch::stopped("kubeadm");
        set_static_hostname(&node.root, "a").unwrap();
        set_kernel_hostname(&node.root, "b.example").unwrap();
        assert_eq!(node.root.read_text(STATIC_FILE).unwrap(), "a\n");
        assert_eq!(node.root.metadata(STATIC_FILE).unwrap().permissions().mode() & 0o777, 0o644);
        set_static_hostname(&node.root, "").unwrap();
        assert!(!node.root.exists(STATIC_FILE));
        assert_eq!(machine::kernel_hostname(&node.root).unwrap(), "b.example");
    }

    #[test]
    fn a_copy_and_a_bad_name_are_refused() {
        let node = Scratch::stopped("kubeadm");
        let copy = Root::at(node.root.dir(), false).unwrap();
        for (root, name) in [(&copy, "a"), (&node.root, "a\nb"), (&node.root, &"a".repeat(65))] {
            assert!(set_static_hostname(root, name).is_err() && set_kernel_hostname(root, name).is_err());
        }
        assert_eq!(node.root.read_text(STATIC_FILE).unwrap(), "worker128\n");
    }

    #[test]
    fn links_do_not_lead_to_another_machines_bus_or_name() {
        let (node, other) = (Scratch::stopped("kubeadm"), Scratch::stopped("kubeadm"));
        let _bus = UnixListener::bind(other.path("/bus")).unwrap();
        node.write("/run/dbus/pid", "");
        symlink(other.path("/bus"), node.path(BUS_SOCKETS[0])).unwrap();
        node.remove(STATIC_FILE);
        symlink(other.path(STATIC_FILE), node.path(STATIC_FILE)).unwrap();
        let error = try_restart(&node.root, "kubelet.service").unwrap_err();
        assert_eq!(format!("{error:#}"), "cannot restart kubelet.service: the node has no D-Bus socket");
        assert!(set_static_hostname(&node.root, "a").is_err());
        assert_eq!(other.root.read_text(STATIC_FILE).unwrap(), "worker128\n");
    }

    #[tokio::test]
    async fn a_bus_that_never_answers_is_passed_over_even_inside_a_runtime() {
        let node = Scratch::stopped("kubeadm");
        node.write("/run/dbus/pid", "");
        let _bus = UnixListener::bind(node.path(BUS_SOCKETS[0])).unwrap();
        set_static_hostname(&node.root, "a").unwrap();
        assert_eq!(node.root.read_text(STATIC_FILE).unwrap(), "a\n");
    }
}
