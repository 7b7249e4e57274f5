//! `nodehound demo`

use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::args::{Format, SET_VARIABLE};
use super::output;
use crate::demo::{DaemonProcess, SampleNode, sample};
use crate::model::{Change, ChangeKind};
use crate::sink::text::Style;

const TIMEOUT: Duration = Duration::from_secs(20);
const HARDENING: &str = "/etc/sysctl.d/60-hardening.conf";
const FQDN: &str = "worker128.lab.example.com";

struct Stage {
    daemon: DaemonProcess,
    format: Format,
}

impl Stage {
    fn say(&self, text: &str) -> Result<()> {
        match self.format {
            Format::Json => Ok(()),
            _ => output::print(&format!("{}\n\n", Style::for_stdout().bold(&format!("== {text}")))),
        }
    }

    /// Shows what the daemon says, until it has said each of `kinds` about `reason`.
    fn expect(&self, reason: &str, kinds: &[ChangeKind]) -> Result<()> {
        let mut left = kinds.to_vec();
        while let Some(awaited) = left.first() {
            let silent = || format!("the daemon did not report {reason} as {}", awaited.as_str());
            let change = self.daemon.next_change(TIMEOUT).with_context(silent)?;
            self.show(&change)?;
            left.retain(|kind| (*kind, reason) != (change.change, &change.problem.reason));
        }
        Ok(())
    }

    fn show(&self, change: &Change) -> Result<()> {
        match self.format {
            Format::Json => output::print(&(serde_json::to_string(change)? + "\n")),
            _ => output::print(&(Style::for_stdout().change(change) + "\n")),
        }
    }
}

pub fn run(format: Format) -> Result<ExitCode> {
    use ChangeKind::{FixPlanned, Fixed, Opened, Resolved, Updated};

    let node = SampleNode::new().context("cannot lay out the sample node")?;
    let program = std::env::current_exe().context("cannot find this program")?;
    let nodehound = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).args(node.flags()).env_remove("NOTIFY_SOCKET").env_remove(SET_VARIABLE);
        command
    };
    let succeed = |command: &mut Command| {
        let done = command.output().context("cannot run this program")?;
        let said = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
        ensure!(done.status.success(), "{command:?} failed: {said}");
        Ok(())
    };
    let stage = Stage {
        daemon: DaemonProcess::start(&mut nodehound(&["run"])).context("cannot start the daemon")?,
        format,
    };
    stage.say(&format!(
        "The daemon watches a sample node in {}. Nothing outside it is touched.",
        node.dir().display()
    ))?;
    let mut status = Command::new(&program);
    status.args(["status", "--config"]).arg(node.config()).env_remove(SET_VARIABLE);
    if !crate::host::wait_until(TIMEOUT, || succeed(&mut status).is_ok()) {
        succeed(&mut status)?;
    }
    stage.say("The node is healthy, so the daemon says nothing.")?;

    stage.say(
        "Incident 1: a hardening job turns IP forwarding off. Nothing is logged, and the pods are cut off.",
    )?;
    node.write(sample::LINKS, sample::HEALTHY_LINKS)?;
    node.set_forwarding("0")?;
    node.write(HARDENING, "net.ipv4.ip_forward = 0\n")?;
    stage.expect("PodForwardingOff", &[Opened, FixPlanned])?;
    stage.say("The operator follows the advice.")?;
    node.set_forwarding("1")?;
    node.write(HARDENING, "net.ipv4.ip_forward = 1\n")?;
    stage.expect("PodForwardingOff", &[Resolved])?;

    stage.say(&format!("Incident 2: the node takes the name {FQDN} from DNS."))?;
    node.write(sample::KERNEL_HOSTNAME, FQDN)?;
    stage.expect("HostnameDrift", &[Opened, FixPlanned])?;
    stage.say("The kubelet restarts and is refused, over and over. It is still one problem.")?;
    node.log(&include_str!("../../demo/fqdn.log").repeat(400))?;
    stage.expect("HostnameDrift", &[Updated])?;
    stage.say("Repairs are only planned until they are turned on. The operator runs: nodehound fix --yes")?;
    succeed(&mut nodehound(&["fix", "--yes"]))?;
    stage.expect("HostnameDrift", &[Fixed, Resolved])?;

    stage.say("Incident 3: flannel installs a config with no cniVersion, which Kubernetes 1.16 rejects.")?;
    node.write(sample::CONFLIST, sample::VERSIONLESS_CONFLIST)?;
    node.log(include_str!("../../demo/flannel.log"))?;
    stage.expect("CniVersionMissing", &[Opened])?;
    stage.say("The operator runs: nodehound fix --yes")?;
    succeed(&mut nodehound(&["fix", "--yes"]))?;
    stage.expect("CniVersionMissing", &[Fixed, Resolved])?;

    succeed(&mut status)?;
    stage.say(
        "The node is healthy again. Try `nodehound check` on a real one, or `nodehound scan` on its logs.",
    )?;
    Ok(ExitCode::SUCCESS)
}
