//! Hears of a new hostname within milliseconds.
//!
//! At boot the kubelet starts within a second of getting its name, and only a look before that start shows which
//! name it took. `triggers` still compares the name every second, for nodes whose /proc gives no notice.

use std::io;
use std::os::fd::AsFd;

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Event, Events, spawn};
use crate::host::Root;
use crate::host::machine::{KERNEL_HOSTNAME, kernel_hostname};

pub fn watch(root: Root, events: Events) -> Result<()> {
    spawn("hostname", move || _ = listen(&root, &events))
}

fn listen(root: &Root, events: &Events) -> io::Result<()> {
    let (file, mut name) = (root.open(KERNEL_HOSTNAME)?, kernel_hostname(root)?);
    loop {
        match poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLPRI)], PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        // The kernel also gives notice of each pod's hostname.
        if std::mem::replace(&mut name, kernel_hostname(root)?) != name {
            _ = events.send(Event::HostnameChanged);
        }
    }
}
