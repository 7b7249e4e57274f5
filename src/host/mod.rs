//! The only door to the node: its files, hostname, processes and systemd.

pub mod call;
pub mod cri;
pub mod discover;
pub mod distributions;
pub mod exec;
pub mod hostname;
pub mod knock;
mod kubelet_config;
mod layout;
pub mod machine;
pub mod machine_config;
mod memory;
pub mod mounts;
pub mod netlink;
pub mod process;
#[cfg(target_env = "gnu")]
pub mod resolver;
mod root;
#[cfg(test)]
pub mod scratch;
pub mod selinux;
mod snapshot;
pub mod suspension;
pub mod systemd;
mod vocabulary;
mod wait;
mod watch;
pub mod write;

pub use kubelet_config::{CgroupDriver, KubeletConfig, Threshold};
pub use layout::{CniLayout, Kubelet, Layout, Naming, Runtime, Version};
pub use root::{Root, is_absent};
pub use snapshot::Snapshot;
pub use vocabulary::vocabulary;
pub use wait::wait_until;
pub use watch::{Wake, Waker, Watcher};

/// Where an operator sets sysctls for the next boot.
pub const SYSCTL_DIR: &str = "/etc/sysctl.d";
pub const SYSCTL_FILE: &str = "/etc/sysctl.conf";
