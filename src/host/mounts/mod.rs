//! The node's mounts: which one holds a path, how full it is, and whether it answers at all.

mod table;
mod usage;
mod visible;

pub use table::{Mount, MountTable};
pub use usage::{TIMEOUT, Usage, measure};
pub(super) use usage::{Unanswered, fence_off_hung};
