//! Understands what the collectors of support bundles write.

mod layout;

pub use layout::Owner;
