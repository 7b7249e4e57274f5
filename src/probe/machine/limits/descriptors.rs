//! Open files, against the kernel's limit and the daemons' own.

use std::{fs, io};

use procfs_core::FromBufRead;
use procfs_core::process::{LimitValue, Limits};

use super::Daemon;
use super::gauge::{Gauge, Gauges};
use crate::host::{Root, is_absent};

/// Starting a pod takes pipes for each plugin, sockets, and FIFOs for its output.
const DESCRIPTORS_FOR_A_POD: u64 = 12;
const FILE_NR: &str = "/proc/sys/fs/file-nr";

pub fn read(root: &Root, daemons: &[Daemon]) -> Gauges {
    let mut gauges = Gauges { read: Vec::from_iter(machine(root)), unread: Vec::new() };
    for daemon in daemons {
        match daemon.pid.map(|pid| of_process(root, daemon, pid)) {
            Some(Ok(gauge)) => gauges.read.extend(gauge),
            Some(Err(error)) if !is_absent(&error) => gauges.unread.push(format!("{}: {error}", daemon.name)),
            _ => {}
        }
    }
    gauges
}

/// Gives nothing if there is no limit, which is how systemd has set it since version 240.
fn machine(root: &Root) -> Option<Gauge> {
    let text = super::kernel_setting(root, FILE_NR)?;
    let numbers: Vec<u64> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [used, _, limit] = numbers[..] else { return None };
    (limit < i64::MAX.unsigned_abs()).then(|| Gauge {
        holder: "the machine".into(),
        setting: "fs.file-max",
        source: FILE_NR.into(),
        used,
        limit,
        reserve: DESCRIPTORS_FOR_A_POD,
        fields: Vec::new(),
    })
}

fn of_process(root: &Root, daemon: &Daemon, pid: u32) -> io::Result<Option<Gauge>> {
    let source = format!("/proc/{pid}/limits");
    // The file is empty for a process that is exiting.
    let Ok(limits) = Limits::from_buf_read(root.read_text(&source)?.as_bytes()) else { return Ok(None) };
    let LimitValue::Value(limit) = limits.max_open_files.soft_limit else { return Ok(None) };
    let dir = root.resolve(format!("/proc/{pid}/fd"))?;
    // From Linux 6.2 the directory's size is the count, which spares the kernel listing thousands of files.
    let used = match fs::metadata(&dir)?.len() {
        count @ 1.. if root.is_running_machine() => count,
        _ => fs::read_dir(dir)?.take_while(Result::is_ok).count() as u64,
    };
    let unit = daemon.unit.iter().map(|unit| ("service", unit.clone()));
    Ok(Some(Gauge {
        holder: daemon.name.into(),
        setting: "LimitNOFILE",
        source,
        used,
        limit,
        reserve: DESCRIPTORS_FOR_A_POD,
        fields: unit.chain([("pid", pid.to_string())]).collect(),
    }))
}
