//! node-problem-detector's routes, and the one by which `nodehound clear` asks for a change.

use http::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::http::{Answer, Door, TEXT};
use super::{Event, Events};
use crate::npd::ConditionRecord;
use crate::sink::board::Board;

/// Gives nothing for a request that is for nodehound's own routes.
pub fn answer<T>(request: &Request<T>, door: Door, board: &Board, events: &Events) -> Option<Answer> {
    let (path, reads) = (request.uri().path(), matches!(*request.method(), Method::GET | Method::HEAD));
    Some(match (door, path) {
        (Door::Socket, _) if request.method() == Method::DELETE => {
            let name = percent_decode_str(path.strip_prefix("/conditions/")?).decode_utf8_lossy();
            match events.try_send(Event::Clear(name.into())) {
                Ok(()) => (StatusCode::ACCEPTED, TEXT, String::new()),
                Err(_) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, "it is busy; try again\n".into()),
            }
        }
        _ if !reads => return None,
        (Door::Socket | Door::Npd, "/conditions") => {
            let show = |ConditionRecord { r#type, status, transition, reason, message, .. }: &_| json!({"type": r#type, "status": status, "transition": transition, "reason": reason, "message": message});
            (
                StatusCode::OK,
                "application/json",
                json!(board.npd.conditions.iter().map(show).collect::<Vec<_>>()).to_string(),
            )
        }
        (Door::Npd, "/healthz") if board.is_stuck() => return None,
        (Door::Npd, "/healthz") => (StatusCode::OK, TEXT, "ok".into()),
        (Door::Npd, _) => (StatusCode::NOT_FOUND, TEXT, "try /healthz or /conditions\n".into()),
        (Door::NpdMetrics, "/metrics") => {
            (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", board.npd.metrics.clone())
        }
        (Door::NpdMetrics, _) => (StatusCode::NOT_FOUND, TEXT, "try /metrics\n".into()),
        (Door::Own | Door::Socket, _) => return None,
    })
}
