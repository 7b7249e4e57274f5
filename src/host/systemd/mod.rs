//! The node's systemd and hostnamed. Every call blocks, for a few seconds at most.

mod bus;
mod hostnamed;
mod transient;
mod units;

pub use hostnamed::{hostnamed_hostname, set_kernel_hostname, set_static_hostname};
pub use transient::run_with_net_admin;
pub use units::{UnitState, try_restart, unit_state};
