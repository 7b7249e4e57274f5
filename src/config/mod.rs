//! Configuration: fragments, merged and validated.

mod document;
mod fix;
mod load;
mod pod_selector;
mod settings;
mod values;

pub use document::{Document, did_you_mean};
pub use fix::{Fix, FixMode};
pub use load::Sources;
pub use pod_selector::PodSelector;
pub use settings::*;
pub use values::{Silence, duration};
