//! One call to a daemon of the node, with a deadline, from a thread that may block.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::runtime::{Builder, Handle, Runtime};

use super::netlink::Netlink;
use super::{Root, is_absent};

/// The kernel accepts a local connection even for a frozen process, so a longer wait means a firewall.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BODY_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallError {
    /// Nothing listens there.
    Refused(String),
    /// The connection was made, but no answer came in this time.
    TimedOut(Duration),
    /// The daemon does not have that call.
    Unimplemented(String),
    /// The daemon answered with an error, or broke the connection off.
    Failed(String),
    /// The call could not be made, for a cause that says nothing about the daemon.
    NotMade(String),
}

impl fmt::Display for CallError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(timeout) => write!(out, "no answer in {} s", timeout.as_secs()),
            Self::Refused(text) | Self::Unimplemented(text) | Self::Failed(text) | Self::NotMade(text) => {
                out.write_str(text)
            }
        }
    }
}

impl std::error::Error for CallError {}

impl CallError {
    pub(super) fn failed(error: impl ToString) -> Self {
        Self::Failed(error.to_string())
    }

    fn not_made(error: impl ToString) -> Self {
        Self::NotMade(error.to_string())
    }

    fn of_connecting(error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Refused("connection refused".into()),
            _ if is_absent(error) => Self::Refused("the socket does not exist".into()),
            _ => Self::not_made(format!("cannot connect: {error}")),
        }
    }
}

/// Where this process finds a socket of the node. It gives nothing unless the root is a running
/// machine's and shows the socket's directory.
pub fn socket_path(root: &Root, socket: &Path) -> Option<PathBuf> {
    // A pod lacks the link from /var/run to /run.
    let in_run = socket.strip_prefix("/var/run").ok().filter(|_| !root.exists("/var/run"));
    let socket = in_run.map_or_else(|| socket.into(), |rest| Path::new("/run").join(rest));
    (root.is_running_machine() && root.sees(&socket)).then(|| root.resolve(socket).ok())?
}

/// Drives calls. All that they have spawned or opened is gone with it.
pub(super) struct Driver(Runtime);

impl Driver {
    pub fn new() -> Result<Self, CallError> {
        if Handle::try_current().is_ok() {
            return Err(CallError::not_made("this thread may not block"));
        }
        let mut builder = Builder::new_current_thread();
        builder
            .enable_io()
            .max_io_events_per_tick(4)
            .enable_time()
            .build()
            .map(Self)
            .map_err(CallError::not_made)
    }

    pub fn within<T>(
        &self,
        timeout: Duration,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let outcome = self.0.block_on(async { tokio::time::timeout(timeout, call).await });
        outcome.map_err(|_| CallError::TimedOut(timeout))?
    }
}

pub(super) async fn connect_unix(socket: &Path, timeout: Duration) -> Result<UnixStream, CallError> {
    UnixStream::connect(socket).await.map_err(|error| match error.kind() {
        // The queue of a daemon that has stopped accepting connections fills up in the end.
        ErrorKind::WouldBlock => CallError::TimedOut(timeout),
        _ => CallError::of_connecting(&error),
    })
}

/// Connects to an address of the node, if this process is in the node's network namespace.
pub fn connect_tcp(root: &Root, address: SocketAddr) -> Result<TcpStream, CallError> {
    Netlink::of(root).ok_or_else(|| CallError::not_made("nodehound is not on the node's network"))?;
    TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).map_err(|error| CallError::of_connecting(&error))
}

/// Succeeds if a GET of `path` on this connection gives 200.
pub fn get_over_tcp(stream: TcpStream, path: &str, timeout: Duration) -> Result<(), CallError> {
    Driver::new()?.within(timeout, async {
        let stream = stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream));
        get(stream.map_err(CallError::not_made)?, path).await
    })
}

/// The same on a socket that [`socket_path`] has given.
pub fn get_over_unix(socket: &Path, path: &str, timeout: Duration) -> Result<(), CallError> {
    Driver::new()?.within(timeout, async { get(connect_unix(socket, timeout).await?, path).await })
}

async fn get(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    path: &str,
) -> Result<(), CallError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(CallError::failed)?;
    tokio::spawn(connection);
    let request = Request::get(path).header(header::HOST, "localhost").body(Empty::<Bytes>::new());
    let response =
        sender.send_request(request.map_err(CallError::not_made)?).await.map_err(CallError::failed)?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_BODY_BYTES).collect().await;
    if status == StatusCode::OK {
        return Ok(());
    }
    let body = body.map(|body| body.to_bytes()).unwrap_or_default();
    let body = String::from_utf8_lossy(&body);
    // Kubernetes lists every check, and marks those that fail.
    let cause = body.lines().find(|line| line.starts_with("[-]")).or(body.lines().next());
    Err(CallError::Failed(cause.map_or_else(|| status.to_string(), |cause| format!("{status}: {cause}"))))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;

    use super::*;

    const PATIENT: Duration = Duration::from_secs(60);

    fn answer_with(response: &'static str) -> Result<(), CallError> {
        let dir = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(dir.path().join("s")).unwrap();
        std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            (&stream).write_all(response.as_bytes()).unwrap();
        });
        get_over_unix(&dir.path().join("s"), "/_ping", PATIENT)
    }

    #[test]
    fn only_200_is_healthy_and_a_failure_names_the_check() {
        assert_eq!(answer_with("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK"), Ok(()));
        let failed = answer_with("HTTP/1.1 500 Oops\r\n\r\n[+]ping ok\n[-]syncloop failed\n");
        assert_eq!(failed, Err(CallError::failed("500 Internal Server Error: [-]syncloop failed")));
        assert!(matches!(answer_with("nonsense"), Err(CallError::Failed(_))));
    }

    #[test]
    fn silence_is_told_from_a_refusal() {
        let dir = tempfile::tempdir().unwrap();
        let (socket, brief) = (dir.path().join("s"), Duration::from_millis(50));
        let ping = || get_over_unix(&socket, "/_ping", brief).unwrap_err();
        assert_eq!(ping(), CallError::Refused("the socket does not exist".into()));
        let listener = UnixListener::bind(&socket).unwrap();
        assert_eq!(ping(), CallError::TimedOut(brief));
        drop(listener);
        std::fs::remove_file(&socket).and_then(|()| std::fs::write(&socket, "")).unwrap();
        assert_eq!(ping(), CallError::Refused("connection refused".into()));
    }

    #[test]
    fn a_scratch_tree_leads_to_no_socket_and_no_network() {
        let node = crate::host::scratch::Scratch::running("kubeadm");
        assert_eq!(socket_path(&node.root, Path::new("/run/containerd/containerd.sock")), None);
        let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(matches!(connect_tcp(&node.root, own.local_addr().unwrap()), Err(CallError::NotMade(_))));
    }
}
