//! Calls on the node's system bus, from threads that block.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::{Builder, Handle, Runtime};
use zbus::Connection;

use crate::host::Root;

pub const BUS_SOCKETS: [&str; 2] = ["/run/dbus/system_bus_socket", "/var/run/dbus/system_bus_socket"];

/// Connects for one piece of work, so a restart of the bus needs no handling. The socket is found
/// under the root, never through the environment, so another root cannot reach this machine's bus.
pub fn with_bus<T: Send>(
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
        runtime()?.block_on(async {
            let timed = tokio::time::timeout(timeout, session).await;
            // The connection's cancelled reader holds the socket until the runtime has had one more turn.
            tokio::task::yield_now().await;
            timed.map_err(|_| anyhow!("no answer in {} s", timeout.as_secs()))?
        })
    };
    if Handle::try_current().is_err() {
        return run();
    }
    // A thread that is inside another runtime may not block on this one.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().map_err(|_| anyhow!("the call panicked"))?
    })
}

/// One runtime serves every call. It has no thread, and is driven by whichever thread is calling.
fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
