//! The node's systemd and hostnamed. Every call blocks, for a few seconds at most.

use std::fs;
use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use zbus::wire::{OwnedObjectPath, OwnedVariant};
use zbus::{Connection, Message};

use super::hostname::{self, STATIC_FILE};
use super::write::{self, Access};
use super::{Root, is_absent, machine, process};

const BUS_SOCKETS: [&str; 2] = ["/run/dbus/system_bus_socket", "/var/run/dbus/system_bus_socket"];
const SYSTEMD: &str = "org.freedesktop.systemd1";
const HOSTNAMED: &str = "org.freedesktop.hostname1";
const HOSTNAMED_PATH: &str = "/org/freedesktop/hostname1";
const SYSTEMD_TIMEOUT: Duration = Duration::from_secs(5);
/// Two of these must fit in the 10 s by which the repair at boot may delay the kubelet.
const HOSTNAMED_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnitState {
    pub active_state: String,
    pub sub_state: String,
    /// 0 if there is none.
    pub main_pid: u32,
    pub kill_mode: String,
}

/// The state of a service. One that does not exist is `inactive`.
pub fn unit_state(root: &Root, unit: &str) -> Result<UnitState> {
    with_bus(root, SYSTEMD_TIMEOUT, async |bus| {
        let path: OwnedObjectPath = manager(bus, "LoadUnit", &(unit,)).await?.body().deserialize()?;
        let get = async |interface: &str, name: &str| {
            property(bus, SYSTEMD, path.as_str(), &format!("{SYSTEMD}.{interface}"), name).await
        };
        Ok(UnitState {
            active_state: get("Unit", "ActiveState").await?.try_into()?,
            sub_state: get("Unit", "SubState").await?.try_into()?,
            main_pid: get("Service", "MainPID").await?.try_into()?,
            kill_mode: get("Service", "KillMode").await?.try_into()?,
        })
    })
    .with_context(|| format!("cannot ask systemd about {unit}"))
}

/// Queues a restart if the unit runs, and does not wait for it.
pub fn try_restart(root: &Root, unit: &str) -> Result<()> {
    // "replace" would cancel a stop that someone has queued.
    with_bus(root, SYSTEMD_TIMEOUT, async |bus| {
        manager(bus, "TryRestartUnit", &(unit, "fail")).await.map(drop)
    })
    .with_context(|| format!("cannot restart {unit}"))
}

/// The kernel hostname as hostnamed sees it. Asking starts hostnamed.
pub fn hostnamed_hostname(root: &Root) -> Result<String> {
    with_bus(root, HOSTNAMED_TIMEOUT, async |bus| {
        Ok(property(bus, HOSTNAMED, HOSTNAMED_PATH, HOSTNAMED, "Hostname").await?.try_into()?)
    })
}

/// Sets the name that the node boots with; hostnamed also gives it to the kernel. An empty name
/// removes the pin and leaves the kernel's name alone.
pub fn set_static_hostname(root: &Root, name: &str) -> Result<()> {
    ensure!(root.is_live(), "{} is a copy, not a running node", root.dir().display());
    if name.is_empty() {
        return unpin(root).context("cannot remove the static hostname");
    }
    ensure!(hostname::is_valid(name), "{name:?} is not a valid hostname");
    let asked = ask_hostnamed(root, "SetStaticHostname", name);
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
    let asked = ask_hostnamed(root, "SetHostname", name);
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
    // The second choice, because hostnamed renames the machine to localhost as it does this.
    let current = hostnamed_hostname(root)?;
    ask_hostnamed(root, "SetStaticHostname", "")?;
    ask_hostnamed(root, "SetHostname", &current)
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
    let path = root.resolve(machine::KERNEL_HOSTNAME_FILE)?;
    if process::is_procfs(&path) || !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("only a process on the node itself may do that"));
    }
    write::replace(&path, Access::Inherited, |out| writeln!(out, "{name}"))
}

fn ask_hostnamed(root: &Root, method: &str, name: &str) -> Result<()> {
    with_bus(root, HOSTNAMED_TIMEOUT, async |bus| {
        bus.call_method(Some(HOSTNAMED), HOSTNAMED_PATH, Some(HOSTNAMED), method, &(name, false)).await?;
        Ok(())
    })
}

async fn manager<B>(bus: &Connection, method: &str, body: &B) -> Result<Message>
where
    B: serde::Serialize + zbus::wire::DynamicType,
{
    let interface = Some("org.freedesktop.systemd1.Manager");
    Ok(bus.call_method(Some(SYSTEMD), "/org/freedesktop/systemd1", interface, method, body).await?)
}

async fn property(
    bus: &Connection,
    peer: &str,
    path: &str,
    interface: &str,
    name: &str,
) -> Result<OwnedVariant> {
    let properties = Some("org.freedesktop.DBus.Properties");
    Ok(bus
        .call_method(Some(peer), path, properties, "Get", &(interface, name))
        .await?
        .body()
        .deserialize()?)
}

/// Connects for one piece of work. The socket is found under the root, never through the
/// environment, so that another root cannot reach this machine's bus.
fn with_bus<T: Send>(
    root: &Root,
    timeout: Duration,
    work: impl AsyncFnOnce(&Connection) -> Result<T> + Send,
) -> Result<T> {
    ensure!(root.is_live(), "{} is a copy, not a running node", root.dir().display());
    let socket = BUS_SOCKETS.iter().find(|path| root.exists(path)).context("the node has no D-Bus socket")?;
    let socket = root.resolve(socket)?;
    let run = move || {
        let session = async {
            let stream = tokio::net::UnixStream::connect(socket).await.context("cannot connect to D-Bus")?;
            work(&zbus::connection::Builder::unix_stream(stream.into_std()?).build().await?).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let timed = runtime.block_on(async { tokio::time::timeout(timeout, session).await });
        timed.map_err(|_| anyhow!("no answer in {} s", timeout.as_secs()))?
    };
    if tokio::runtime::Handle::try_current().is_err() {
        return run();
    }
    // Runtimes do not nest.
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, run)?
            .join()
            .map_err(|_| anyhow!("the call panicked"))?
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::host::scratch::Scratch;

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
