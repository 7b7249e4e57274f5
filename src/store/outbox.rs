//! The changes that some sink has yet to get, with a cursor for each sink.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Change, ChangeKind};

/// A sink that lags further than this behind all the others loses changes.
const MAX_LAG: usize = 200;
/// A burst may be longer, since no sink has had the chance to take it.
const MAX_CHANGES: usize = 1000;

/// A change and its number. Numbers start at 1.
pub type Numbered = (u64, Arc<Change>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbox {
    /// Oldest first.
    changes: VecDeque<Numbered>,
    newest: u64,
    /// The number of the last change that each sink has delivered, by the sink's name.
    cursors: BTreeMap<String, u64>,
}

impl Outbox {
    /// Keeps changes for exactly these sinks. A new one starts with the next change.
    pub fn serve(&mut self, sinks: &[&str]) {
        let cursor = |sink: &&str| (sink.to_string(), self.cursor(sink));
        self.cursors = sinks.iter().map(cursor).collect();
    }

    pub fn push(&mut self, change: Change) {
        self.newest = self.newest.saturating_add(1);
        self.changes.push_back((self.newest, Arc::new(change)));
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn newest(&self) -> u64 {
        self.newest
    }

    pub fn cursor(&self, sink: &str) -> u64 {
        self.cursors.get(sink).copied().unwrap_or(self.newest)
    }

    pub fn waiting_for(&self, sink: &str) -> impl Iterator<Item = &Numbered> + use<'_> {
        let cursor = self.cursor(sink);
        self.changes.iter().filter(move |(number, _)| *number > cursor)
    }

    pub fn advance(&mut self, sink: &str, delivered: u64) {
        if let Some(cursor) = self.cursors.get_mut(sink) {
            *cursor = delivered.min(self.newest).max(*cursor);
        }
    }

    /// Evidence is most of a change's size, so it goes as soon as the sinks that show it have had it.
    pub fn drop_evidence(&mut self, up_to: u64) {
        let done = self
            .changes
            .iter_mut()
            .filter(|(number, change)| *number <= up_to && !change.problem.evidence.is_empty());
        done.for_each(|(_, change)| Arc::make_mut(change).problem.evidence = Vec::new());
    }

    /// Drops what every sink has delivered, and then what there is no room for. For each change of
    /// the second kind it gives the sink that lags most.
    pub fn trim(&mut self) -> Vec<String> {
        let mut cursors: Vec<_> = self.cursors.iter().map(|(sink, cursor)| (*cursor, sink)).collect();
        cursors.sort();
        let Some((done, slowest)) = cursors.first() else { return Vec::new() };
        self.changes.retain(|(number, _)| number > done);
        let had_by_the_others = cursors.get(1).map_or(self.newest, |(cursor, _)| *cursor);
        let mut losers = Vec::new();
        while self.changes.len() > MAX_LAG {
            let up_to = if self.changes.len() > MAX_CHANGES { self.newest } else { had_by_the_others };
            let spare = || self.changes.iter().take_while(|(number, _)| *number <= up_to);
            let update = spare().position(|(_, change)| change.change == ChangeKind::Updated);
            let Some(index) = update.or_else(|| spare().next().map(|_| 0)) else { break };
            self.changes.remove(index);
            losers.push(slowest.to_string());
        }
        losers
    }
}

#[derive(Deserialize)]
pub struct OutboxV1 {
    changes: VecDeque<Numbered>,
    newest: u64,
    shown: u64,
    delivered: u64,
}

impl From<OutboxV1> for Outbox {
    fn from(OutboxV1 { changes, newest, shown, delivered }: OutboxV1) -> Self {
        Self { changes, newest, cursors: [("output".into(), shown), ("kubernetes".into(), delivered)].into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(kind: ChangeKind) -> Change {
        let problem = r#"{"reason": "A", "severity": "warning", "state": "open", "subject": "", "summary": "",
            "advice": "", "fields": {}, "count": 1, "evidence": [], "explains": []}"#;
        Change::new(kind, serde_json::from_str(problem).unwrap(), "node", jiff::Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_sink_that_is_away_costs_the_others_nothing() {
        let mut outbox = Outbox::default();
        outbox.serve(&["away", "present"]);
        let mut lost = 0;
        for (kind, count) in [(ChangeKind::Opened, 210), (ChangeKind::Updated, 1), (ChangeKind::Resolved, 5)]
        {
            (0..count).for_each(|_| outbox.push(change(kind)));
            lost += outbox.trim().iter().filter(|sink| *sink == "away").count();
            assert_eq!(outbox.waiting_for("present").count(), count);
            outbox.advance("present", outbox.newest());
        }
        assert_eq!((lost, outbox.waiting_for("away").count()), (16, MAX_LAG));
        assert!(outbox.waiting_for("away").all(|(_, change)| change.change != ChangeKind::Updated));
    }

    #[test]
    fn it_is_bounded_even_if_no_sink_takes_anything() {
        let mut outbox = Outbox::default();
        outbox.serve(&["a", "b"]);
        (0..3 * MAX_CHANGES).for_each(|_| outbox.push(change(ChangeKind::Opened)));
        assert_eq!((outbox.trim().len(), outbox.waiting_for("a").count()), (2 * MAX_CHANGES, MAX_CHANGES));
    }
}
