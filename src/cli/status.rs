//! `nodehound status`

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::args::{Common, FailOn};
use super::output;
use super::socket::{self, Answer, TIMEOUT};
use crate::config::Settings;
use crate::daemon::SOCKET;
use crate::model::Report;
use crate::store::StateDir;

const REQUEST: &str = "GET /problems";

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
    let Answer { status, body } = socket::patiently(|| ask(settings))?;
    match status {
        Some(200) => serde_json::from_str(&body).context("the daemon's answer makes no sense"),
        Some(503) => bail!("the daemon cannot answer: {}", body.trim()),
        _ => bail!("something else than nodehound answers on http.listen"),
    }
}

/// Through the socket in the state directory, which only root may enter, or else over TCP.
fn ask(settings: &Settings) -> Result<Answer> {
    let dir = StateDir::new(&settings.state_dir);
    let by_tcp = |mut address: SocketAddr| {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| socket::exchange(stream, REQUEST))
    };
    socket::ask(&dir, REQUEST)
        .or_else(|error| settings.http.listen.and_then(|address| by_tcp(address).ok()).ok_or(error))
        .or_else(|error| {
            let also = settings.http.listen.map(|address| format!(" or {address}")).unwrap_or_default();
            bail!(
                "no daemon answers on {}{also}: {error}; `nodehound check` works without one",
                dir.file(SOCKET).display()
            )
        })
}
