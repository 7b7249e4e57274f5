//! The HTTP routes, on TCP and on a socket in the state directory; also the signals.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Event, Events, lock, routes, spawn};
use crate::config::Settings;
use crate::sink::board::Board;
use crate::store::StateDir;

pub const SOCKET: &str = "status.sock";
/// A further client ends the oldest, so that idle ones cannot shut out a probe.
const MAX_CLIENTS: usize = 16;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 8192;
pub const TEXT: &str = "text/plain; charset=utf-8";
const REBIND: Duration = Duration::from_secs(10);

#[derive(Clone, Default, PartialEq)]
pub struct Listen {
    /// The address of each of [`TCP_DOORS`].
    pub tcp: [Option<SocketAddr>; 3],
    pub state_dir: Option<PathBuf>,
}

impl Listen {
    /// A standby leaves node-problem-detector's ports to the daemon that is at work.
    pub fn addresses(Settings { http, npd, .. }: &Settings, is_standby: bool) -> [Option<SocketAddr>; 3] {
        [http.listen, npd.listen.filter(|_| !is_standby), npd.metrics_listen.filter(|_| !is_standby)]
    }
}

/// Where a request came in.
#[derive(Clone, Copy)]
pub enum Door {
    Own,
    Npd,
    NpdMetrics,
    Socket,
}

const TCP_DOORS: [Door; 3] = [Door::Own, Door::Npd, Door::NpdMetrics];

/// A status, a content type and a body.
pub type Answer = (StatusCode, &'static str, String);

#[derive(Default)]
struct Port {
    bound: Option<(SocketAddr, TcpListener)>,
    /// The address that could not be bound, and has been warned of.
    refused: Option<SocketAddr>,
}

impl Port {
    async fn accept(&self) -> Option<TcpStream> {
        next(self.bound.as_ref().map(|(_, tcp)| tcp.accept())).await.map(|(stream, _)| stream)
    }

    async fn bind(&mut self, wanted: Option<SocketAddr>) {
        self.bound.take_if(|(address, _)| Some(*address) != wanted);
        let Some(address) = wanted.filter(|_| self.bound.is_none()) else { return };
        match TcpListener::bind(address).await {
            Ok(listener) => (self.bound, self.refused) = (Some((address, listener)), None),
            Err(error) if self.refused.replace(address) != Some(address) => {
                log::warn!("cannot listen on {address}: {error}; going on without metrics until it is free");
            }
            Err(_) => {}
        }
    }
}

/// A path to the socket that is short enough for the kernel, while `dir` stays open.
pub fn socket_path(dir: &StateDir, open: &File) -> PathBuf {
    let path = dir.file(SOCKET);
    if path.as_os_str().len() < 100 {
        path
    } else {
        format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd()).into()
    }
}

pub fn start(board: Arc<Mutex<Board>>, listen: watch::Receiver<Listen>, events: Events) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start tokio")?;
    for (kind, event) in [
        (SignalKind::hangup(), (|| Event::Reload) as fn() -> Event),
        (SignalKind::terminate(), || Event::Stop),
        (SignalKind::interrupt(), || Event::Stop),
    ] {
        let mut signals = runtime.block_on(async { signal(kind) }).context("cannot handle signals")?;
        let events = events.clone();
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                while let Err(std::sync::mpsc::TrySendError::Full(_)) = events.try_send(event()) {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        });
    }
    // The first binding is done here, so that the daemon answers as soon as it says it is ready.
    let mut server = Server { board, events, clients: VecDeque::new(), tcp: Default::default(), unix: None };
    let first = listen.borrow().clone();
    runtime.block_on(server.bind(&first));
    spawn("http", move || runtime.block_on(server.serve(listen)))
}

struct Server {
    board: Arc<Mutex<Board>>,
    clients: VecDeque<JoinHandle<()>>,
    events: Events,
    tcp: [Port; 3],
    unix: Option<UnixListener>,
}

/// Never ends if there is no listener.
async fn next<T>(accept: Option<impl Future<Output = std::io::Result<T>>>) -> Option<T> {
    let Some(accept) = accept else { return std::future::pending().await };
    let accepted = accept.await.ok();
    if accepted.is_none() {
        // Out of descriptors, most likely; trying again at once would spin.
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    accepted
}

impl Server {
    async fn serve(mut self, mut listen: watch::Receiver<Listen>) {
        loop {
            let is_unbound = self.tcp.iter().any(|port| port.refused.is_some()) || self.unix.is_none();
            tokio::select! {
                Some(stream) = self.tcp[0].accept() => self.admit(stream, TCP_DOORS[0]),
                Some(stream) = self.tcp[1].accept() => self.admit(stream, TCP_DOORS[1]),
                Some(stream) = self.tcp[2].accept() => self.admit(stream, TCP_DOORS[2]),
                Some((stream, _)) = next(self.unix.as_ref().map(UnixListener::accept)) => self.admit(stream, Door::Socket),
                changed = listen.changed() => if changed.is_err() { return },
                () = tokio::time::sleep(REBIND), if is_unbound => {}
            }
            let wanted = listen.borrow_and_update().clone();
            self.bind(&wanted).await;
            // Lets the new client be heard before a flood of others can end it.
            tokio::task::yield_now().await;
        }
    }

    async fn bind(&mut self, wanted: &Listen) {
        for (port, address) in self.tcp.iter_mut().zip(wanted.tcp) {
            port.bind(address).await;
        }
        if let (None, Some(dir)) = (&self.unix, &wanted.state_dir) {
            let dir = StateDir::new(dir);
            _ = fs::remove_file(dir.file(SOCKET));
            self.unix =
                File::open(dir.path()).and_then(|open| UnixListener::bind(socket_path(&dir, &open))).ok();
            _ = fs::set_permissions(dir.file(SOCKET), fs::Permissions::from_mode(0o600));
        }
    }

    fn admit(&mut self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, door: Door) {
        self.clients.retain(|client| !client.is_finished());
        if self.clients.len() >= MAX_CLIENTS {
            self.clients.pop_front().inspect(|oldest| oldest.abort());
        }
        let (board, events) = (self.board.clone(), self.events.clone());
        let service = hyper::service::service_fn(move |request| {
            let board = lock(&board);
            let response = routes::answer(&request, door, &board, &events)
                .map_or_else(|| respond(&request, &board), response);
            std::future::ready(Ok::<_, Infallible>(response))
        });
        self.clients.push_back(tokio::spawn(async move {
            let mut builder = hyper::server::conn::http1::Builder::new();
            builder.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
            _ = tokio::time::timeout(CLIENT_TIMEOUT, builder.serve_connection(TokioIo::new(stream), service))
                .await;
        }));
    }
}

fn respond<T>(request: &Request<T>, board: &Board) -> Response<String> {
    const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{why}\n"));
    let answer = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "read-only\n".into())
        }
        "/healthz" | "/readyz" | "/problems" if board.is_stuck() => unavailable("the main loop is stuck"),
        "/readyz" if !board.ready && !board.standing_by => unavailable("not every source has been read yet"),
        "/healthz" | "/readyz" => (StatusCode::OK, TEXT, "ok\n".into()),
        "/problems" if board.standing_by => unavailable("standing by for another nodehound"),
        "/problems" if !board.ready => unavailable("not every source has been read yet"),
        "/problems" => (
            StatusCode::OK,
            "application/json",
            serde_json::to_string(&board.report).unwrap_or_default() + "\n",
        ),
        "/metrics" if board.standing_by => (StatusCode::OK, METRICS, "# EOF\n".into()),
        "/metrics" => (StatusCode::OK, METRICS, board.metrics.encode().unwrap_or_default()),
        _ => (StatusCode::NOT_FOUND, TEXT, "try /metrics, /problems, /healthz or /readyz\n".into()),
    };
    response(answer)
}

fn response((status, content_type, body): Answer) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::model::Report;
    use crate::sink::metrics::Metrics;

    #[test]
    fn health_fails_once_the_loop_has_stopped_going_round() {
        let mut board = Board {
            npd: Default::default(),
            beat: Instant::now(),
            ready: true,
            standing_by: false,
            report: Report::default(),
            metrics: Metrics::default(),
        };
        let request = Request::get("/healthz").body(()).unwrap();
        assert_eq!(respond(&request, &board).status(), StatusCode::OK);
        board.beat -= Duration::from_mins(1);
        assert_eq!(respond(&request, &board).status(), StatusCode::SERVICE_UNAVAILABLE);
    }
}
