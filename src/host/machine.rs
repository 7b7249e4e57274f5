//! Which machine this is, and which boot of it.

use std::io;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{Root, process};

pub const KERNEL_HOSTNAME: &str = "/proc/sys/kernel/hostname";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub machine_id: Option<String>,
    pub system_uuid: Option<String>,
}

fn first_line(root: &Root, path: &str) -> Option<String> {
    let text = root.read_text(path).ok()?;
    Some(text.lines().next()?.trim().to_ascii_lowercase()).filter(|line| !line.is_empty())
}

impl Machine {
    pub fn of(root: &Root) -> Self {
        // Sysfs is the same in a pod as on its node, and may not be mounted under the root.
        let own = Root::own();
        let sysfs = if root.is_live() && !root.exists("/sys/class") { &own } else { root };
        Self {
            machine_id: first_line(root, "/etc/machine-id"),
            system_uuid: first_line(sysfs, "/sys/class/dmi/id/product_uuid"),
        }
    }

    /// An ID that either side could not read proves nothing.
    pub fn differs_from(&self, other: &Self) -> bool {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        differ(&self.machine_id, &other.machine_id) || differ(&self.system_uuid, &other.system_uuid)
    }
}

pub fn boot_id(root: &Root) -> Option<String> {
    first_line(root, "/proc/sys/kernel/random/boot_id")
}

/// The time since the node booted.
pub fn uptime(root: &Root) -> Option<Duration> {
    // A node in a container booted when its first process started.
    process::clock(root)?.checked_sub(process::start_time(root, 1).unwrap_or_default())
}

/// How long this kernel has run, including any suspension. Setting the clock does not change it.
pub fn since_kernel_start() -> SignedDuration {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default();
    uptime.try_into().unwrap_or_default()
}

/// The kernel hostname as this process sees it. It is cheap enough to ask for every second.
pub fn kernel_hostname(root: &Root) -> io::Result<String> {
    if root.is_own() {
        return Ok(hostname::get()?.to_string_lossy().into_owned());
    }
    Ok(root.read_text(KERNEL_HOSTNAME)?.trim().into())
}

/// When the wall clock says that the running kernel started. Within a boot, only a step moves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootTime {
    id: String,
    time: Timestamp,
}

impl BootTime {
    pub fn current() -> Option<Self> {
        let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
        let time = Timestamp::now().checked_sub(uptime).ok()?;
        Some(Self { id: boot_id(&Root::own())?, time })
    }

    /// How far the clock was stepped since `earlier` was taken. Across a reboot there is no telling.
    pub fn step_since(&self, earlier: &Self) -> Option<SignedDuration> {
        (self.id == earlier.id).then(|| self.time.duration_since(earlier.time))
    }
}
