//! The serving certificate of a kubelet that asks the cluster for one.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::{AlertDescription, ClientConfig, ClientConnection, RootCertStore};

use crate::host::{Snapshot, call};
use crate::model::{Check, Fault, Outcome, ProbeReport, Wait};
use crate::probe::liveness::Process;

pub const MISSING: &str = "KubeletServingCertMissing";
const ROW: &str = "serving certificate";
const ISSUED: &str = "kubelet-server-current.pem";
const TIMEOUT: Duration = Duration::from_secs(2);
/// The kubelet logs each handshake that is broken off, so the answer is kept for this long.
const ASK_AGAIN: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Serving {
    /// The start of the process that was last asked, when that was, and whether it had a certificate.
    asked: Option<(Duration, Instant, bool)>,
}

impl Serving {
    pub fn judge(&mut self, node: &Snapshot, process: &Process, report: &mut ProbeReport) {
        let kubelet = &node.layout.kubelet;
        if !kubelet.config.server_tls_bootstrap {
            if kubelet.config.is_complete && process.has_read(node, &kubelet.config_files) {
                report.passed.push(MISSING.into());
            }
            return;
        }
        let (path, port) = (kubelet.cert_dir.join(ISSUED), kubelet.config.port);
        let has_one = if node.root.exists(&path) { Ok(true) } else { self.ask(node, process, port) };
        report.checked.push(match has_one {
            Ok(true) => {
                report.passed.push(MISSING.into());
                Check::new(ROW, Outcome::Pass, "the kubelet has one")
            }
            Ok(false) => {
                let detail =
                    format!("{} does not exist, and port {port} refuses TLS handshakes", path.display());
                report.faults.push(Fault::new(MISSING).evidence(ROW, &detail).wait(Wait::Reason));
                Check::new(ROW, Outcome::Fail, detail)
            }
            Err(error) => {
                report.unknown.push(MISSING.into());
                Check::new(ROW, Outcome::Unknown, format!("port {port}: {error}"))
            }
        });
    }

    fn ask(&mut self, node: &Snapshot, process: &Process, port: u16) -> anyhow::Result<bool> {
        match self.asked {
            Some((started, at, has_one)) if started == process.started && at.elapsed() < ASK_AGAIN => {
                Ok(has_one)
            }
            _ => {
                // A kubelet that is bound to one address is bound to the node's.
                let connect = |ip| call::connect_tcp(&node.root, SocketAddr::new(ip, port));
                let node_ip = node.layout.kubelet.config.node_ips.first();
                let stream =
                    connect(Ipv4Addr::LOCALHOST.into()).or_else(|error| connect(*node_ip.ok_or(error)?))?;
                let has_one = presents_certificate(stream)?;
                self.asked = Some((process.started, Instant::now(), has_one));
                Ok(has_one)
            }
        }
    }
}

/// The client trusts nobody, so the handshake ends as soon as the kubelet shows any certificate.
fn presents_certificate(mut stream: TcpStream) -> anyhow::Result<bool> {
    let builder = ClientConfig::builder_with_provider(crate::kube::provider().into())
        .with_safe_default_protocol_versions()?;
    let config = builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    let mut connection = ClientConnection::new(Arc::new(config), stream.peer_addr()?.ip().into())?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let Err(error) = connection.complete_io(&mut stream) else { return Ok(true) };
    match io::Error::downcast::<rustls::Error>(error)? {
        rustls::Error::AlertReceived(AlertDescription::InternalError) => Ok(false),
        rustls::Error::InvalidCertificate(_) => Ok(true),
        other => Err(other.into()),
    }
}
