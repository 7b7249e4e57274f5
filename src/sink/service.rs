//! The status line that `systemctl status nodehound` shows.

use sd_notify::NotifyState;

use super::{Sink, SinkKind, State};
use crate::store::Numbered;

pub const KIND: SinkKind = SinkKind::of_state("service", |_| Ok(Box::new(StatusLine(String::new()))));

struct StatusLine(String);

impl Sink for StatusLine {
    fn deliver(&mut self, state: &State<'_>, _: &[Numbered]) {
        let mut status: String = match state.problems {
            [] if state.is_unjoined => "Waiting for this node to join a cluster".into(),
            [] => "No open problem".into(),
            [only] => format!("{}: {}", only.reason, only.headline()),
            [first, rest @ ..] => format!("{}: {} (and {} more)", first.reason, first.headline(), rest.len()),
        };
        if !state.silenced.is_empty() {
            status += &format!("; {} silenced", state.silenced.len());
        }
        if state.is_reload_refused {
            status += "; the last reload was refused";
        }
        if state.is_ready && self.0 != status {
            _ = sd_notify::notify(&[NotifyState::Status(&status)]);
            self.0 = status;
        }
    }
}
