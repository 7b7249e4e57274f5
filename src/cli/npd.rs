//! `nodehound npd`, which is `run` with node-problem-detector's flags.

use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ArgAction;
use percent_encoding::percent_decode_str;
use toml::Value;

use super::args::{Common, Run};
use crate::daemon::{self, Options};
use crate::host::Root;
use crate::npd::go;

/// Under this name the binary is the command.
pub const PROGRAM: &str = "node-problem-detector";

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Npd {
    /// Files of log monitors, with commas between them; may be repeated
    #[arg(
        long = "config.system-log-monitor",
        alias = "system-log-monitors",
        value_name = "FILES",
        value_delimiter = ','
    )]
    log_monitors: Vec<String>,
    /// Files of custom-plugin monitors
    #[arg(
        long = "config.custom-plugin-monitor",
        alias = "custom-plugin-monitors",
        value_name = "FILES",
        value_delimiter = ','
    )]
    plugin_monitors: Vec<String>,
    /// Files of statistics monitors, which are skipped: that is node_exporter's job
    #[arg(long = "config.system-stats-monitor", value_name = "FILES", value_delimiter = ',')]
    statistics_monitors: Vec<String>,
    /// The Node's name [default: NODE_NAME, or else the registered name]
    #[arg(long, value_name = "NAME")]
    hostname_override: Option<String>,
    /// The address of /healthz and /conditions
    #[arg(long, default_value = "127.0.0.1", value_parser = address)]
    address: IpAddr,
    /// Their port; 0 turns them off
    #[arg(long, default_value_t = 20256)]
    port: u16,
    /// The address of problem_counter and problem_gauge
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    prometheus_address: IpAddr,
    /// Their port; 0 turns them off
    #[arg(long, value_name = "PORT", default_value_t = 20257)]
    prometheus_port: u16,
    /// Whether to report to the API server
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = go::boolean)]
    enable_k8s_exporter: Option<bool>,
    /// Whether to write Events
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = go::boolean)]
    k8s_exporter_write_events: Option<bool>,
    /// Whether to write Node conditions
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = go::boolean)]
    k8s_exporter_update_node_conditions: Option<bool>,
    /// How often unchanged conditions are written [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = go::duration)]
    k8s_exporter_heartbeat_period: Option<Duration>,
    /// The namespace of the monitors' Events
    #[arg(long, value_name = "NAMESPACE")]
    event_namespace: Option<String>,
    /// The API server, as in https://HOST?inClusterConfig=false&auth=KUBECONFIG
    #[arg(long, value_name = "URL")]
    apiserver_override: Option<String>,
    #[arg(long = "exporter.stackdriver", hide = true)]
    stackdriver: Option<String>,
    /// These tune client-go and klog, and are taken only so that a manifest need not change.
    #[arg(short = 'v', long = "v", hide = true, aliases = [
        "vmodule", "stderrthreshold", "log_dir", "log_file", "log_file_max_size", "log_backtrace_at",
        "apiserver-wait-timeout", "apiserver-wait-interval", "kube-api-qps", "kube-api-burst",
    ])]
    _tuning: Vec<String>,
    #[arg(long = "logtostderr", hide = true, num_args = 0..=1, require_equals = true, aliases = [
        "alsologtostderr", "add_dir_header", "one_output", "skip_headers", "skip_log_headers",
    ])]
    _logging: Vec<String>,
    /// Print the version
    #[arg(long, action = ArgAction::SetTrue)]
    version: bool,
    #[command(flatten)]
    run: Run,
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    match text.trim_matches(['[', ']']) {
        "" => "0.0.0.0",
        "localhost" => "127.0.0.1",
        text => text,
    }
    .parse()
}

impl Npd {
    /// The configuration keys that the flags stand for.
    fn settings(&self) -> Result<Vec<(&'static str, Value)>> {
        let listen =
            |address, port| if port == 0 { "off".into() } else { SocketAddr::new(address, port).to_string() };
        let files =
            [&self.log_monitors, &self.plugin_monitors, &self.statistics_monitors].into_iter().flatten();
        let files: Vec<_> = files.filter(|file| !file.is_empty()).cloned().collect();
        let name = [self.hostname_override.clone(), std::env::var("NODE_NAME").ok()]
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty());
        let given = [
            ("npd.files", (!files.is_empty()).then(|| files.into())),
            ("npd.listen", Some(listen(self.address, self.port).into())),
            ("npd.metrics-listen", Some(listen(self.prometheus_address, self.prometheus_port).into())),
            ("npd.write-events", self.k8s_exporter_write_events.map(Value::from)),
            ("npd.write-conditions", self.k8s_exporter_update_node_conditions.map(Value::from)),
            (
                "npd.heartbeat",
                self.k8s_exporter_heartbeat_period.map(|period| format!("{}s", period.as_secs()).into()),
            ),
            ("npd.event-namespace", self.event_namespace.clone().map(Value::from)),
            ("kubernetes.enabled", self.enable_k8s_exporter.map(Value::from)),
            ("node.name", name.map(Value::from)),
        ];
        let mut settings: Vec<_> = given.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        settings.extend(api_server(self.apiserver_override.as_deref().unwrap_or_default())?);
        Ok(settings)
    }
}

fn api_server(url: &str) -> Result<Vec<(&'static str, Value)>> {
    let (server, query) = url.split_once('?').unwrap_or((url, ""));
    let option = |name: &str| {
        let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
    };
    let flag = |name: &str| match option(name).as_deref().map(go::boolean).transpose() {
        Ok(flag) => Ok(flag),
        Err(cause) => bail!("--apiserver-override: {name}: {cause}"),
    };
    let mut settings = Vec::new();
    if let Some((scheme, rest)) = server.split_once("://") {
        let host = rest.split('/').next().filter(|host| !host.is_empty());
        settings.extend(host.map(|host| ("kubernetes.server", format!("{scheme}://{host}").into())));
    } else {
        ensure!(server.is_empty(), "--apiserver-override must start with https:// or http://");
    }
    if flag("inClusterConfig")? == Some(false) {
        match option("auth").filter(|path| !path.is_empty()) {
            Some(path) => settings.push(("kubernetes.kubeconfig", path.into())),
            None => {
                settings.push(("kubernetes.anonymous", (flag("useServiceAccount")? != Some(true)).into()))
            }
        }
    }
    settings.extend(flag("insecure")?.map(|insecure| ("kubernetes.insecure", insecure.into())));
    Ok(settings)
}

/// In a pod from node-problem-detector's manifest, the probes would take the container for a broken node.
fn is_blind_pod(root: &Root) -> bool {
    let is_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    is_pod && root.is_own() && !root.exists("/run/systemd/system")
}

pub fn run(common: &Common, args: &Npd) -> Result<ExitCode> {
    if args.version {
        super::output::print(concat!("nodehound ", env!("CARGO_PKG_VERSION"), "\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.stackdriver.as_ref().is_some_and(|file| !file.is_empty()) {
        super::output::warn(
            "--exporter.stackdriver is ignored: have Cloud Monitoring scrape the Prometheus port",
        );
    }
    let (root, mut sources) = (args.run.node.live_root()?, args.run.node.sources(common));
    let mut settings = args.settings()?;
    if is_blind_pod(&root) {
        super::output::warn(
            "this pod cannot see its node, so only the monitors run; the chart mounts what nodehound's own diagnosis needs",
        );
        settings.extend([("rules.built-in", false.into()), ("network.send-packets", false.into())]);
    }
    // These come first, so that `--set` wins over a flag's default.
    sources.overrides.splice(..0, settings.into_iter().map(|(key, value)| format!("{key}={value}")));
    daemon::run(Options {
        root,
        sources,
        destination: super::run::destination(common),
        standby: args.run.standby,
    })?;
    Ok(ExitCode::SUCCESS)
}
