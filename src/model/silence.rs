//! A silence that an operator has set for a limited time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Outcome};

/// It is stored, and is part of the JSON output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    pub reason: String,
    /// Without one, it covers every subject of the reason.
    pub subject: Option<String>,
    pub since: Timestamp,
    /// When it expires, or when it was ended.
    pub until: Timestamp,
    pub author: String,
    pub comment: String,
}

impl Silence {
    /// The name of its row among what was checked.
    pub const ROW: &str = "silence";

    pub fn is_active(&self, at: Timestamp) -> bool {
        at < self.until
    }

    pub fn covers(&self, reason: &str, subject: &str) -> bool {
        self.reason == reason && self.subject.as_ref().is_none_or(|own| own == subject)
    }

    /// `REASON` or `REASON:SUBJECT`, as the command takes it.
    pub fn scope(&self) -> String {
        self.subject
            .as_ref()
            .map_or_else(|| self.reason.clone(), |subject| format!("{}:{subject}", self.reason))
    }

    /// It stands beside the verdict, since "no open problem" says nothing of what is silenced.
    pub fn row(&self) -> Check {
        Check::new(Self::ROW, Outcome::Found, self)
    }
}

impl std::fmt::Display for Silence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} until {}, by {}", self.scope(), self.until.strftime("%F %TZ"), self.author)?;
        if self.comment.is_empty() { Ok(()) } else { write!(f, ": {}", self.comment) }
    }
}
