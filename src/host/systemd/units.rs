//! Asks systemd about a service, or to restart it.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use zbus::wire::OwnedObjectPath;

use super::bus::with_bus;
use crate::host::Root;

const TIMEOUT: Duration = Duration::from_secs(5);

#[zbus::proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
trait Manager {
    fn load_unit(&self, name: &str) -> zbus::Result<OwnedObjectPath>;
    fn try_restart_unit(&self, name: &str, mode: &str) -> zbus::Result<OwnedObjectPath>;
}

#[zbus::proxy(interface = "org.freedesktop.systemd1.Unit", default_service = "org.freedesktop.systemd1")]
trait Unit {
    #[zbus(property(emits_changed_signal = "false"))]
    fn load_state(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn active_state(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn sub_state(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn job(&self) -> zbus::Result<(u32, OwnedObjectPath)>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn unit_file_state(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn freezer_state(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn state_change_timestamp(&self) -> zbus::Result<u64>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn active_enter_timestamp(&self) -> zbus::Result<u64>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn active_exit_timestamp(&self) -> zbus::Result<u64>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn inactive_enter_timestamp(&self) -> zbus::Result<u64>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn inactive_exit_timestamp(&self) -> zbus::Result<u64>;
}

#[zbus::proxy(interface = "org.freedesktop.systemd1.Service", default_service = "org.freedesktop.systemd1")]
trait Service {
    #[zbus(property(emits_changed_signal = "false"), name = "MainPID")]
    fn main_pid(&self) -> zbus::Result<u32>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn kill_mode(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn result(&self) -> zbus::Result<String>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn n_restarts(&self) -> zbus::Result<u32>;
    #[zbus(property(emits_changed_signal = "false"))]
    fn exec_main_status(&self) -> zbus::Result<i32>;
}

/// The words are systemd's, as `systemctl show` prints them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnitState {
    /// `loaded`, `not-found`, `masked` and so on.
    pub load_state: String,
    pub active_state: String,
    /// `running`, `dead`, `auto-restart` and so on.
    pub sub_state: String,
    /// Whether a start, a stop or a restart of it is queued or under way.
    pub has_job: bool,
    /// `enabled`, `disabled`, `static` and so on. It is empty for a unit with no file.
    pub unit_file_state: String,
    /// `running`, `freezing`, `frozen` or `thawing`. systemd has it from release 246.
    pub freezer_state: Option<String>,
    /// The last change of its state, if there has been one since the boot.
    pub changed_at: Option<Timestamp>,
    /// 0 if there is none.
    pub main_pid: u32,
    pub kill_mode: String,
    /// How its last run ended: `success`, `exit-code`, `signal`, `oom-kill`, `start-limit-hit` and so on.
    pub result: String,
    /// The automatic restarts since it was last started by hand. systemd has it from release 235.
    pub restarts: Option<u32>,
    /// The exit status of its last main process, or the number of the signal that ended it.
    pub exec_main_status: i32,
}

/// The state of a service. One that does not exist is `inactive` and `not-found`.
pub fn unit_state(root: &Root, name: &str) -> Result<UnitState> {
    with_bus(root, TIMEOUT, async |bus| {
        let path = ManagerProxy::new(bus).await?.load_unit(name).await?;
        let (unit, service) = (UnitProxy::new(bus, &path).await?, ServiceProxy::new(bus, &path).await?);
        // A restart moves on between two questions, so its job is looked for before and after the state.
        let had_job = unit.job().await?.0 != 0;
        Ok(UnitState {
            load_state: unit.load_state().await?,
            active_state: unit.active_state().await?,
            sub_state: unit.sub_state().await?,
            has_job: had_job || unit.job().await?.0 != 0,
            // systemd fails to give this where it cannot read a unit's links.
            unit_file_state: unit.unit_file_state().await.unwrap_or_default(),
            freezer_state: unit.freezer_state().await.ok(),
            changed_at: changed_at(&unit).await?,
            main_pid: service.main_pid().await?,
            kill_mode: service.kill_mode().await?,
            result: service.result().await?,
            restarts: service.n_restarts().await.ok(),
            exec_main_status: service.exec_main_status().await?,
        })
    })
    .with_context(|| format!("cannot ask systemd about {name}"))
}

async fn changed_at(unit: &UnitProxy<'_>) -> Result<Option<Timestamp>> {
    let micros = match unit.state_change_timestamp().await {
        Ok(micros) => micros,
        // CentOS 7's systemd has only the times of these four transitions.
        Err(_) => (unit.active_enter_timestamp().await?.max(unit.active_exit_timestamp().await?))
            .max(unit.inactive_enter_timestamp().await?.max(unit.inactive_exit_timestamp().await?)),
    };
    let micros = i64::try_from(micros).ok().filter(|micros| *micros > 0);
    Ok(micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()))
}

/// Queues a restart if the unit runs, and does not wait for it.
pub fn try_restart(root: &Root, name: &str) -> Result<()> {
    with_bus(root, TIMEOUT, async |bus| {
        // The mode "replace" would cancel a stop that someone has queued.
        ManagerProxy::new(bus).await?.try_restart_unit(name, "fail").await?;
        Ok(())
    })
    .with_context(|| format!("cannot restart {name}"))
}
