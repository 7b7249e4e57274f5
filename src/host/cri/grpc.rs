//! Unary gRPC calls over a Unix socket.

use std::path::Path;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use h2::client::SendRequest;
use http::{HeaderMap, Request};
use percent_encoding::percent_decode;
use prost::Message;

use crate::host::call::{CallError, Driver, connect_unix};

/// A message comes after one byte for its compression and four for its length.
const PREFIX_BYTES: usize = 5;
/// The kubelet accepts as much.
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const STATUS_OK: &str = "0";
const STATUS_UNIMPLEMENTED: &str = "12";

pub struct Connection {
    client: SendRequest<Bytes>,
    driver: Driver,
}

impl Connection {
    pub fn open(socket: &Path, timeout: Duration) -> Result<Self, CallError> {
        let driver = Driver::new()?;
        let client = driver.within(timeout, async {
            let stream = connect_unix(socket, timeout).await?;
            let (client, connection) = h2::client::handshake(stream).await.map_err(CallError::failed)?;
            tokio::spawn(connection);
            Ok(client)
        })?;
        Ok(Self { client, driver })
    }

    /// `method` is `PACKAGE.SERVICE/METHOD`.
    pub fn call<R: Message + Default>(
        &self,
        method: &str,
        request: Bytes,
        timeout: Duration,
    ) -> Result<R, CallError> {
        let body = self.driver.within(timeout, exchange(self.client.clone(), method, request))?;
        let mut body = body.as_slice();
        if body.try_get_u8() != Ok(0) || body.try_get_u32().ok() != u32::try_from(body.len()).ok() {
            return Err(CallError::failed("the answer is not one whole gRPC message"));
        }
        R::decode(body).map_err(CallError::failed)
    }
}

pub fn frame(message: &impl Message) -> Bytes {
    let mut framed = Vec::with_capacity(PREFIX_BYTES + message.encoded_len());
    framed.put_u8(0);
    framed.put_u32(u32::try_from(message.encoded_len()).unwrap_or(u32::MAX));
    framed.extend(message.encode_to_vec());
    framed.into()
}

async fn exchange(client: SendRequest<Bytes>, method: &str, message: Bytes) -> Result<Vec<u8>, CallError> {
    let request = Request::post(format!("http://localhost/{method}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("user-agent", "nodehound")
        .body(());
    let mut client = client.ready().await.map_err(CallError::failed)?;
    let (response, mut sending) =
        client.send_request(request.map_err(CallError::failed)?, false).map_err(CallError::failed)?;
    sending.send_data(message, true).map_err(CallError::failed)?;

    let (head, mut receiving) = response.await.map_err(CallError::failed)?.into_parts();
    // A call that fails at once has its status in the headers.
    if let Some(status) = status(&head.headers) {
        return status.map(|()| Vec::new());
    }
    let mut body = Vec::new();
    while let Some(chunk) = receiving.data().await {
        let chunk = chunk.map_err(CallError::failed)?;
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(CallError::NotMade(format!("the answer is larger than {MAX_RESPONSE_BYTES} bytes")));
        }
        receiving.flow_control().release_capacity(chunk.len()).map_err(CallError::failed)?;
        body.extend(chunk);
    }
    let trailers = receiving.trailers().await.map_err(CallError::failed)?.unwrap_or_default();
    status(&trailers).ok_or_else(|| CallError::failed("the answer has no gRPC status"))??;
    Ok(body)
}

fn status(headers: &HeaderMap) -> Option<Result<(), CallError>> {
    let code = headers.get("grpc-status")?.to_str().unwrap_or_default();
    let message = || match headers.get("grpc-message") {
        Some(message) => percent_decode(message.as_bytes()).decode_utf8_lossy().into_owned(),
        None => format!("gRPC status {code}"),
    };
    Some(match code {
        STATUS_OK => Ok(()),
        STATUS_UNIMPLEMENTED => Err(CallError::Unimplemented(message())),
        _ => Err(CallError::Failed(message())),
    })
}
