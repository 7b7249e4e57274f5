//! Has systemd run a command that needs a right which this process does not hold.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use zbus::wire::{OwnedObjectPath, Variant};

use super::bus::with_bus;
use super::{UnitState, unit_state};
use crate::host::{Root, wait_until};

const TIMEOUT: Duration = Duration::from_secs(10);
const CAP_NET_ADMIN: u64 = 1 << 12;

type Properties<'a> = [(&'a str, Variant<'a>)];

#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
trait Manager {
    fn start_transient_unit(
        &self,
        name: &str,
        mode: &str,
        properties: &Properties<'_>,
        others: &[(&str, &Properties<'_>)],
    ) -> zbus::Result<OwnedObjectPath>;
    fn reset_failed_unit(&self, name: &str) -> zbus::Result<()>;
}

/// Runs `command` as a unit with that one capability, and waits for its end.
pub fn run_with_net_admin(root: &Root, command: &[String]) -> Result<()> {
    let (program, name) = (
        command.first().context("no command")?,
        format!("nodehound-repair-{:08x}.service", fastrand::u32(..)),
    );
    with_bus(root, TIMEOUT, async |bus| {
        let properties = [
            ("Description", Variant::from("A repair by nodehound")),
            ("Type", Variant::from("oneshot")),
            ("ExecStart", Variant::from(vec![(program.clone(), command.to_vec(), false)])),
            ("CapabilityBoundingSet", Variant::from(CAP_NET_ADMIN)),
            ("NoNewPrivileges", Variant::from(true)),
        ];
        ManagerProxy::new(bus).await?.start_transient_unit(&name, "fail", &properties, &[]).await?;
        Ok(())
    })
    .with_context(|| format!("systemd does not run {program}"))?;

    let mut state = UnitState::default();
    let has_ended = wait_until(TIMEOUT, || {
        unit_state(root, &name).is_ok_and(|present| {
            state = present;
            !state.has_job && matches!(state.active_state.as_str(), "inactive" | "failed")
        })
    });
    ensure!(has_ended, "{program} has not ended in {} s", TIMEOUT.as_secs());
    if state.active_state == "failed" {
        // A failed unit would stay, and make systemd call the node degraded.
        _ = with_bus(root, TIMEOUT, async |bus| {
            Ok(ManagerProxy::new(bus).await?.reset_failed_unit(&name).await?)
        });
        anyhow::bail!(
            "{program} has failed with status {}; see journalctl -u {name}",
            state.exec_main_status
        );
    }
    Ok(())
}
