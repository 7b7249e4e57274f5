//! The client against a server of the tests' own. The lab's tests call a real containerd.

use std::os::unix::net::UnixListener;

use bytes::Bytes;
use http::{HeaderMap, Response};

use super::*;

/// `RuntimeReady` is true, and `NetworkReady` is false with the reason `R` and the message `no`.
const STATUS: &[u8] = b"\0\0\0\0\x2b\x0a\x29\x0a\x10\x0a\x0cRuntimeReady\x10\x01\x0a\x15\x0a\x0cNetworkReady\x1a\x01R\x22\x02no";

/// `answer` gives the body for a method, or else the status and its message.
fn serve(answer: fn(&str) -> Result<Bytes, (&'static str, &'static str)>) -> (Cri, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(dir.path().join("s")).unwrap();
    let session = async move |stream| {
        let mut connection = h2::server::handshake(tokio::net::UnixStream::from_std(stream).unwrap()).await?;
        while let Some((request, mut respond)) = connection.accept().await.transpose()? {
            match answer(request.uri().path()) {
                Ok(body) => {
                    let mut sending = respond.send_response(Response::new(()), false)?;
                    sending.send_data(body, false)?;
                    let ok = ("grpc-status".parse().unwrap(), "0".parse().unwrap());
                    sending.send_trailers(HeaderMap::from_iter([ok]))?;
                }
                Err((code, text)) => {
                    let head = Response::builder().header("grpc-status", code).header("grpc-message", text);
                    respond.send_response(head.body(()).unwrap(), true)?;
                }
            }
        }
        Ok::<_, h2::Error>(())
    };
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for stream in listener.incoming().flatten() {
            stream.set_nonblocking(true).unwrap();
            _ = runtime.block_on(session(stream));
        }
    });
    (Cri::new(dir.path().join("s"), Duration::from_secs(60)), dir)
}

#[test]
fn an_old_runtime_is_asked_in_v1alpha2() {
    let (cri, _dir) = serve(|method| match method {
        "/runtime.v1alpha2.RuntimeService/Status" => Ok(STATUS.into()),
        _ => Err(("12", "unknown service")),
    });
    let status = cri.status().unwrap();
    assert!(status.condition("RuntimeReady").unwrap().is_true);
    let network = status.condition("NetworkReady").unwrap();
    assert_eq!((network.is_true, &*network.reason, &*network.message), (false, "R", "no"));
    assert_eq!((cri.version(), cri.cgroup_driver()), ("v1alpha2", Ok(None)));
}

#[test]
fn errors_keep_the_runtimes_words() {
    let (cri, _dir) = serve(|method| match method {
        "/runtime.v1.RuntimeService/Status" => Err(("2", "server is not%20initialized yet")),
        _ => Err(("12", "unknown service")),
    });
    assert_eq!(cri.status(), Err(CallError::Failed("server is not initialized yet".into())));
    assert_eq!(cri.has_image("pause"), Err(CallError::Unimplemented("unknown service".into())));
    assert_eq!(cri.version(), "v1");
}

#[test]
fn an_answer_larger_than_the_window_arrives_whole() {
    let (cri, _dir) = serve(|_| {
        let sandbox = |n| PodSandbox { id: format!("{n:064}"), is_stopped: n == 0, ..PodSandbox::default() };
        Ok(grpc::frame(&ListPodSandboxResponse { items: (0..5000).map(sandbox).collect() }))
    });
    let sandboxes = cri.sandboxes(None).unwrap();
    assert_eq!((sandboxes.len(), sandboxes[0].is_stopped, sandboxes[1].is_stopped), (5000, true, false));
}

#[test]
fn a_cut_answer_is_an_error_and_an_empty_one_is_an_absent_image() {
    let (cri, _dir) =
        serve(|method| Ok(if method.contains("Image") { grpc::frame(&()) } else { STATUS[..20].into() }));
    assert_eq!(cri.status(), Err(CallError::Failed("the answer is not one whole gRPC message".into())));
    assert_eq!(cri.has_image("pause"), Ok(false));
}

#[test]
fn a_runtime_that_never_answers_times_out() {
    let dir = tempfile::tempdir().unwrap();
    let (_listener, brief) = (UnixListener::bind(dir.path().join("s")).unwrap(), Duration::from_millis(50));
    assert_eq!(Cri::new(dir.path().join("s"), brief).status(), Err(CallError::TimedOut(brief)));
}
