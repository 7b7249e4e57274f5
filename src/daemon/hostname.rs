//! Hears of a new hostname within milliseconds.
//!
//! At boot the kubelet starts within a second of getting its name, and only a look before that start shows which
//! name it took.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Event, Events, spawn};
use crate::host::Root;
use crate::host::machine::{KERNEL_HOSTNAME, kernel_hostname};

/// A /proc that is not the kernel's gives no notice.
const POLL_MILLIS: u16 = 1000;

pub fn watch(root: Root, events: Events) -> Result<()> {
    let (notices, mut name) = (root.open(KERNEL_HOSTNAME).ok(), kernel_hostname(&root).ok());
    let timeout = match notices.is_some() && root.is_running_machine() {
        true => PollTimeout::NONE,
        false => POLL_MILLIS.into(),
    };
    spawn("hostname", move || {
        loop {
            let mut files: Vec<_> =
                notices.iter().map(|file| PollFd::new(file.as_fd(), PollFlags::POLLPRI)).collect();
            if poll(&mut files, timeout).is_err() {
                std::thread::sleep(Duration::from_millis(POLL_MILLIS.into()));
            }
            // The kernel also gives notice of each pod's hostname.
            if std::mem::replace(&mut name, kernel_hostname(&root).ok()) != name {
                _ = events.send(Event::HostnameChanged);
            }
        }
    })
}
