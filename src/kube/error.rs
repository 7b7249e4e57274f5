//! Why a request failed.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use crate::text::clean_line;

const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Debug)]
pub enum Error {
    /// No answer came, so a write may or may not have happened.
    Unreachable(String),
    Refused {
        status: StatusCode,
        message: String,
        retry_after: Option<Duration>,
    },
    /// The answer is too large, or is not what was asked for.
    Unreadable(String),
}

impl Error {
    pub(super) fn refused(status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Self {
        #[derive(serde::Deserialize)]
        struct Status {
            message: String,
        }
        let message = serde_json::from_slice(body)
            .map_or_else(|_| String::from_utf8_lossy(body).into_owned(), |status: Status| status.message);
        Self::Refused { status, message: clean_line(message.trim(), MAX_MESSAGE_BYTES), retry_after }
    }

    /// Keeps the innermost cause, since the layers around it say only that a service failed.
    pub(super) fn unreachable(error: &dyn std::error::Error) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unreachable(clean_line(&cause.to_string(), MAX_MESSAGE_BYTES))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// An outage, unless it is the 503 of one API group whose own server is down.
    pub fn ends_everything(&self) -> bool {
        self.is_outage() && self.code() != Some(503)
    }

    /// Whether the server is away or refuses everything, so that it is worth asking again later.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || matches!(self.code(), Some(401 | 429 | 502..=504))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "no answer from the API server: {cause}"),
            Self::Refused { status, message, .. } if message.is_empty() => write!(f, "{status}"),
            Self::Refused { status, message, .. } => write!(f, "{status}: {message}"),
            Self::Unreadable(cause) => write!(f, "cannot read the API server's answer: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

pub trait Optional<T> {
    /// Turns 404 into `None`.
    fn optional(self) -> Result<Option<T>, Error>;
}

impl<T> Optional<T> for Result<T, Error> {
    fn optional(self) -> Result<Option<T>, Error> {
        match self {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }
}
