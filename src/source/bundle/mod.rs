//! Understands what the collectors of support bundles write.

pub mod clocks;
mod describe;
mod layout;
pub mod node_files;
mod nodes;
mod objects;

pub use describe::Description;
pub use layout::{Directory, Owner, holds_node_name, holds_yaml_objects};
pub use nodes::{Nodes, first_label};
pub use objects::{Event, FailingContainer, Node, NodeCondition, Object, Pod};

#[cfg(test)]
mod tests;
