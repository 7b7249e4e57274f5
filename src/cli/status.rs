//! `nodehound status`

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::args::{Common, FailOn};
use super::output;
use crate::config::Settings;
use crate::daemon::{SOCKET, socket_path};
use crate::model::Report;
use crate::store::StateDir;

const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub fn run(common: &Common, fail_on: FailOn) -> Result<ExitCode> {
    let report = wait_for_answer(&common.settings()?)?;
    output::report(&report, &output::on_node(&report), common.format(), fail_on)
}

/// The report of the daemon that has this state directory, and of no other that may have the port.
pub fn of_state_dir(settings: &Settings) -> Result<Report> {
    let mut settings = settings.clone();
    settings.http.listen = None;
    wait_for_answer(&settings)
}

fn wait_for_answer(settings: &Settings) -> Result<Report> {
    let start = Instant::now();
    loop {
        let answer = ask(settings)?;
        let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
        match head.split(' ').nth(1) {
            Some("200") => return serde_json::from_str(body).context("the daemon's answer makes no sense"),
            // One that has just started needs a moment to read its sources.
            Some("503") if start.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(50)),
            Some("503") => bail!("the daemon cannot answer: {}", body.trim()),
            _ => bail!("something else than nodehound answers on http.listen"),
        }
    }
}

/// Through the socket in the state directory, which only root may enter, or else over TCP.
fn ask(settings: &Settings) -> Result<String> {
    let dir = StateDir::new(&settings.state_dir);
    let by_socket = File::open(dir.path()).and_then(|open| UnixStream::connect(socket_path(&dir, &open)));
    let by_socket =
        by_socket.and_then(|stream| stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| get(stream)));
    let by_tcp = |mut address: SocketAddr| {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| get(stream))
    };
    by_socket
        .or_else(|error| settings.http.listen.and_then(|address| by_tcp(address).ok()).ok_or(error))
        .or_else(|error| {
            let also = settings.http.listen.map(|address| format!(" or {address}")).unwrap_or_default();
            bail!(
                "no daemon answers on {}{also}: {error}; `nodehound check` works without one",
                dir.file(SOCKET).display()
            )
        })
}

fn get(mut stream: impl Read + Write) -> io::Result<String> {
    stream.write_all(b"GET /problems HTTP/1.0\r\n\r\n")?;
    io::read_to_string(stream.take(MAX_ANSWER_BYTES))
}
