//! nodehound's parts, exposed for its tests, benchmarks and fuzz targets. This is no public API.
#![doc(hidden)]

pub mod classify;
pub mod cli;
pub mod collect;
pub mod config;
pub mod daemon;
pub mod demo;
pub mod diagnose;
pub mod engine;
pub mod fix;
pub mod fleet;
pub mod host;
pub mod kube;
pub mod model;
pub mod npd;
pub mod probe;
pub mod scan;
pub mod sink;
pub mod source;
pub mod store;
pub mod text;
