//! The only door to the API server. It uses nothing that Kubernetes 1.11 lacks.

mod api;
pub mod credentials;
pub mod discovery;
mod error;
mod exec;
pub mod kubeconfig;
#[cfg(test)]
pub mod mock;
pub mod node;
#[cfg(test)]
mod tests;
mod tls;

pub use api::{Api, Patch, Route, Tally, runtime, segment};
pub use error::{Error, Optional};
pub use tls::provider;
