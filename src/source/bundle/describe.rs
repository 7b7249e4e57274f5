//! Takes Nodes and their Events from what `kubectl describe nodes` prints.

use jiff::fmt::rfc2822;
use jiff::{SignedDuration, Timestamp};

use super::objects::{Event, Node, NodeCondition, Object};

/// `Fri, 19 Dec 2025 11:54:17 +0000` has this many words.
const WORDS_IN_TIME: usize = 6;

#[derive(Default)]
pub struct Description {
    /// The Node that is being described, and the line of its name.
    node: Option<(u64, Node)>,
    /// The newest time so far. The ages of Events are counted back from it.
    saved: Option<Timestamp>,
    objects: Vec<(u64, Object)>,
}

impl Description {
    /// Whether these first lines of a text start the description of a Node.
    pub fn starts_in(head: &[&[u8]]) -> bool {
        head.array_windows().any(|[first, second]| first.starts_with(b"Name:") && second.starts_with(b"Role"))
    }

    /// Returns whether the line became part of an object, so that it must not be read as a log's too.
    pub fn take(&mut self, line: &[u8], number: u64) -> bool {
        let line = String::from_utf8_lossy(line);
        let words: Vec<_> = line.split_whitespace().collect();
        if let ["Name:", name] = words[..] {
            self.finish_node();
            self.node = Some((number, Node { name: name.into(), ..Node::default() }));
            return true;
        }
        let Some((_, node)) = &mut self.node else { return false };
        match words[..] {
            ["InternalIP:" | "Hostname:" | "InternalDNS:", address] => node.addresses.push(address.into()),
            ["PodCIDR:", _] => node.has_pod_cidr = true,
            ["RenewTime:", ref renewed @ ..] => self.saved = self.saved.max(time(renewed)),
            [_, "True" | "False" | "Unknown", ..] => {
                let Some(condition) = condition(&words) else { return false };
                self.saved = self.saved.max(condition.heartbeat).max(condition.since);
                node.conditions.push(condition);
            }
            ["Normal" | "Warning", ..] => {
                let Some(event) = self.saved.and_then(|saved| event(&words, saved)) else { return false };
                self.objects.push((number, Object::Event(Event { node: Some(node.name.clone()), ..event })));
            }
            _ => return false,
        }
        true
    }

    fn finish_node(&mut self) {
        let node = self.node.take().filter(|(_, node)| !node.conditions.is_empty());
        self.objects.extend(node.map(|(number, node)| (number, Object::Node(node))));
    }

    /// Each object, with the line that it starts on.
    pub fn finish(mut self) -> Vec<(u64, Object)> {
        self.finish_node();
        self.objects
    }
}

fn time(words: &[&str]) -> Option<Timestamp> {
    rfc2822::DateTimeParser::new().parse_timestamp(words.join(" ")).ok()
}

/// `TYPE STATUS HEARTBEAT TRANSITION REASON MESSAGE`
fn condition(words: &[&str]) -> Option<NodeCondition> {
    let ([kind, status], rest) = words.split_first_chunk()?;
    let (heartbeat, rest) = rest.split_at_checked(WORDS_IN_TIME)?;
    let (since, rest) = rest.split_at_checked(WORDS_IN_TIME)?;
    let (reason, message) = rest.split_first()?;
    Some(NodeCondition {
        kind: (*kind).into(),
        status: (*status).into(),
        reason: (*reason).into(),
        message: message.join(" "),
        heartbeat: time(heartbeat).filter(|time| time.as_second() > 0),
        since: Some(time(since)?),
    })
}

/// `TYPE REASON AGE [(xCOUNT over AGE)] FROM[, NODE] MESSAGE`
fn event(words: &[&str], saved: Timestamp) -> Option<Event> {
    let ago = |text: &str| saved.checked_sub(age(text)?).ok();
    let ([kind, reason, last], rest) = words.split_first_chunk()?;
    let (count, first, rest) = match rest {
        [count, "over", first, rest @ ..] => {
            (count.strip_prefix("(x")?.parse().ok()?, first.strip_suffix(')')?, rest)
        }
        _ => (1, *last, rest),
    };
    let (program, message) = match rest {
        [program, _node, message @ ..] if program.ends_with(',') => (program.trim_end_matches(','), message),
        [program, message @ ..] => (*program, message),
        [] => return None,
    };
    Some(Event {
        program: program.into(),
        text: format!("{kind} {reason} {}", message.join(" ")),
        first: Some(ago(first)?),
        last: Some(ago(last)?),
        count,
        ..Event::default()
    })
}

/// Such as `45s`, `6m45s` or `2d3h`.
fn age(text: &str) -> Option<SignedDuration> {
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::civil::date(2000, 1, 1)).ok()
}
