//! node-problem-detector's `health-checker`, without its repair.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::{Logging, Verdict, parse_flags};
use crate::config::Settings;
use crate::host::call::{self, CallError};
use crate::host::cri::Cri;
use crate::host::{Root, systemd};
use crate::model::{Line, LineSink};
use crate::npd::logs::Pattern;
use crate::npd::{Status, go};
use crate::source::journal::JournalFollower;
use crate::source::{Follower, Start};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Component {
    Kubelet,
    KubeProxy,
    Cri,
    Docker,
}

#[derive(Debug, clap::Parser)]
#[command(args_override_self = true, disable_help_flag = true)]
struct Flags {
    #[arg(long, default_value = "kubelet")]
    component: Component,
    #[arg(long, alias = "systemd-service", default_value = "")]
    service: String,
    #[arg(long, default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set, value_parser = go::boolean)]
    enable_repair: bool,
    #[arg(long, default_value = "unix:///var/run/containerd/containerd.sock")]
    cri_socket_path: String,
    #[arg(long, default_value = "2s", value_parser = go::duration)]
    cri_timeout: Duration,
    #[arg(long, default_value = "0", value_parser = go::duration)]
    loopback_time: Duration,
    #[arg(long, default_value = "10s", value_parser = go::duration)]
    health_check_timeout: Duration,
    #[arg(long, value_delimiter = ',')]
    log_pattern: Vec<String>,
    #[arg(long = "crictl-path")]
    _crictl_path: Option<String>,
    #[arg(long = "cooldown-time")]
    _cooldown_time: Option<String>,
    #[command(flatten)]
    _logging: Logging,
}

#[derive(Debug)]
pub struct HealthChecker {
    flags: Flags,
    /// Each with the number of lines at which it fails.
    log_patterns: Vec<(u64, Pattern)>,
}

/// Respells a pattern of `grep -i`, in which these characters are operators only after a backslash.
fn from_grep(pattern: &str) -> String {
    let (mut respelled, mut chars) = (String::from("(?i)"), pattern.chars());
    while let Some(c) = chars.next() {
        let is_operator = |c: char| "+?|(){}".contains(c);
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some(escaped)) if is_operator(escaped) => respelled.push(escaped),
            (_, Some(escaped)) => respelled.extend([c, escaped]),
            _ if is_operator(c) => respelled.extend(['\\', c]),
            _ => respelled.push(c),
        }
    }
    respelled
}

impl HealthChecker {
    pub fn new(arguments: &[String]) -> Result<Self, String> {
        let flags: Flags = parse_flags("health-checker", arguments)?;
        let parse = |text: &String| {
            let bad = |cause: &str| format!("health-checker: --log-pattern={text}: {cause}");
            let counted = text
                .split_once(':')
                .and_then(|(count, source)| Some((count.parse().ok().filter(|count| *count > 0)?, source)));
            let (count, source) = counted.ok_or_else(|| bad("expected COUNT:PATTERN"))?;
            Ok((count, Pattern::anywhere(&from_grep(source)).map_err(|cause| bad(&cause))?))
        };
        Ok(Self { log_patterns: flags.log_pattern.iter().map(parse).collect::<Result<_, String>>()?, flags })
    }

    fn names(&self) -> (&'static str, &str) {
        let (component, usual) = match self.flags.component {
            Component::Kubelet => ("kubelet", "kubelet"),
            Component::KubeProxy => ("kube-proxy", "kube-proxy"),
            Component::Cri => ("cri", "containerd"),
            Component::Docker => ("docker", "docker"),
        };
        (component, if self.flags.service.is_empty() { usual } else { &self.flags.service })
    }

    pub fn asks_for_repair(&self) -> bool {
        self.flags.enable_repair
    }

    /// The reasons under which our own probes report the same failure.
    pub fn causes(&self) -> &'static [&'static str] {
        match self.flags.component {
            Component::Kubelet => &["KubeletStopped", "KubeletHung", "KubeletCrashLoop", "KubeletNotServing"],
            Component::KubeProxy => &["KubeProxyFailing"],
            Component::Cri | Component::Docker => {
                &["RuntimeStopped", "RuntimeHung", "RuntimeCrashLoop", "RuntimeUnreachable"]
            }
        }
    }

    pub(super) fn run(&self, root: &Root, timeout: Duration) -> Verdict {
        let ((component, service), repair) = (self.names(), self.flags.enable_repair);
        let answers = self.answers(root, timeout.min(self.flags.health_check_timeout));
        match answers.and_then(|answers| Ok(answers && self.has_quiet_log(root, timeout)?)) {
            Ok(true) => Verdict::new(Status::False, ""),
            Ok(false) => Verdict::new(
                Status::True,
                format!("{component}:{service} was found unhealthy; repair flag : {repair}"),
            ),
            Err(error) => {
                Verdict::new(Status::Unknown, format!("error checking {component} health: {error:#}"))
            }
        }
    }

    fn answers(&self, root: &Root, timeout: Duration) -> Result<bool> {
        const UNSEEN: &str = "the runtime's socket is not mounted";
        let answer = match self.flags.component {
            Component::Kubelet => get("KUBELET_PORT", "10248", "/healthz", timeout)?,
            Component::KubeProxy => get("KUBEPROXY_PORT", "10256", "/livez", timeout)?,
            Component::Cri => {
                let socket = Path::new(self.flags.cri_socket_path.trim_start_matches("unix://"));
                Cri::at(root, socket, timeout.min(self.flags.cri_timeout))
                    .context(UNSEEN)?
                    .sandboxes(None)
                    .map(drop)
            }
            Component::Docker => {
                let socket = call::socket_path(root, Path::new(DOCKER_SOCKET)).context(UNSEEN)?;
                call::get_over_unix(&socket, "/containers/json?limit=1", timeout)
            }
        };
        match answer {
            Err(CallError::NotMade(cause)) => bail!(cause),
            answer => Ok(answer.is_ok()),
        }
    }

    fn has_quiet_log(&self, root: &Root, timeout: Duration) -> Result<bool> {
        if self.log_patterns.is_empty() {
            return Ok(true);
        }
        let (service, window) = (self.names().1, self.flags.loopback_time);
        let unit = if service.contains('.') { service.into() } else { format!("{service}.service") };
        let recent = Timestamp::now().checked_sub(window).ok().filter(|_| !window.is_zero());
        let started = systemd::unit_state(root, &unit).ok().and_then(|state| state.changed_at);
        let since = started.max(recent).context("systemd does not tell when it started")?;
        let mut settings = Settings::default();
        settings.journal.units.push(unit.clone());
        let mut journal = JournalFollower::new(root, &settings, Start { position: None, since });
        let mut tally =
            Tally { unit, patterns: &self.log_patterns, counts: vec![0; self.log_patterns.len()] };
        let began = Instant::now();
        while journal.read(&mut tally) {
            ensure!(began.elapsed() < timeout, "its log is too long to read in time");
        }
        Ok(self.log_patterns.iter().zip(tally.counts).all(|((limit, _), count)| count < *limit))
    }
}

fn get(
    port_variable: &str,
    usual_port: &str,
    path: &str,
    timeout: Duration,
) -> Result<Result<(), CallError>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let port: u16 = variable(port_variable)
        .as_deref()
        .unwrap_or(usual_port)
        .parse()
        .with_context(|| format!("bad {port_variable}"))?;
    let addresses: Vec<SocketAddr> = match variable("HOST_ADDRESS") {
        Some(host) => {
            (host.trim_matches(['[', ']']), port).to_socket_addrs().context("bad HOST_ADDRESS")?.collect()
        }
        None => vec![([127, 0, 0, 1], port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()],
    };
    let stream = addresses.iter().find_map(|address| TcpStream::connect_timeout(address, timeout).ok());
    let refused = || CallError::Refused("no connection".into());
    Ok(stream.ok_or_else(refused).and_then(|stream| call::get_over_tcp(stream, path, timeout)))
}

/// Counts one unit's lines that match each pattern.
struct Tally<'a> {
    unit: String,
    patterns: &'a [(u64, Pattern)],
    counts: Vec<u64>,
}

impl LineSink for Tally<'_> {
    fn first_candidate(&self, _: &[u8]) -> Option<usize> {
        Some(0)
    }

    fn line(&mut self, line: Line<'_>) {
        if line.origin.name == self.unit {
            let text = String::from_utf8_lossy(line.text);
            for ((_, pattern), count) in self.patterns.iter().zip(&mut self.counts) {
                *count += u64::from(pattern.is_match(&text));
            }
        }
    }
}
