//! Tests on a real node. They need root and an installed lab: see README.md in this directory.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers fail a test by panicking"
)]

mod harness;

mod browser;
mod chart;
mod clock;
mod cluster;
mod cni;
mod crashes;
mod fleet;
mod forgery;
mod history;
mod identity;
mod journal;
mod kubeadm;
mod liveness;
mod machine;
mod network;
mod npd;
mod packages;
mod pod_logs;
mod preflight;
mod quiet;
mod repairs;
mod service;
mod soak;
mod survival;
