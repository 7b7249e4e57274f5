//! Tests that drive the real binary, on scratch files. They need neither root nor a cluster.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers fail a test by panicking"
)]

mod harness;

mod advice;
mod bundles;
mod collect;
mod daemon;
mod diagnosis;
mod drop_ins;
mod errors;
mod exports;
mod followed_files;
mod fuzzed;
mod html;
mod incidents;
mod kernel_and_addons;
mod lab_logs;
mod network_copies;
mod npd;
mod outages;
mod packaging;
mod preflight;
mod quotes;
mod repairs;
mod rules;
mod saved_firewalls;
mod saved_logs;
mod scripts;
mod secrets;
mod silence;
mod stored;
mod timeline;
