//! Cuts the data that programs dump into their messages: Go's structs and maps, JSON, commands and
//! variables. A diagnosis needs the error around them, and a secret in them can have any name.

use std::borrow::Cow;
use std::ops::Range;

use super::REDACTED;

const CUT: &str = "…";
/// The members that say what went wrong, and with which object.
const HARMLESS_MEMBERS: &str = "@timestamp apiversion attempt caller code controller details err error kind \
    level logger message msg name namespace object pod reason severity time timestamp ts type uid";
/// The endings of the keys whose list is a command or an environment.
const COMMAND_KEYS: [&str; 5] = ["args", "argv", "cmd", "command", "env"];
/// The variables that runtimes give to CNI plugins, and the ones that say where a request went.
const HARMLESS_VARIABLES: [&str; 6] =
    ["CNI_", "K8S_POD_", "KUBERNETES_SERVICE_", "HTTP_", "HTTPS_", "NO_PROXY"];
const MAX_DEPTH: usize = 8;

/// `keep` holds the offsets at which a rule matched. The member of a dump that has one of them stays.
pub fn without_dumps<'a>(text: &'a str, keep: &[usize]) -> Cow<'a, str> {
    if memchr::memchr3(b'{', b'[', b'_', text.as_bytes()).is_none() {
        return text.into();
    }
    let mut cutter = Cutter { text, keep, shown: String::with_capacity(text.len()) };
    cutter.prose(0..text.len(), 0);
    cutter.shown.into()
}

struct Cutter<'a> {
    text: &'a str,
    keep: &'a [usize],
    shown: String,
}

impl Cutter<'_> {
    fn is_needed(&self, range: &Range<usize>) -> bool {
        self.keep.iter().any(|at| range.contains(at))
    }

    /// Copies `range`, less the dumps in it.
    fn prose(&mut self, range: Range<usize>, depth: usize) {
        let (mut copied, mut at) = (range.start, range.start);
        while let Some(found) = memchr::memchr3(b'{', b'[', b'=', &self.text.as_bytes()[at..range.end]) {
            let opening = at + found;
            let (before, after) = (&self.text[range.start..opening], &self.text[opening + 1..range.end]);
            at = opening + 1;
            let sign = self.text.as_bytes()[opening];
            let length = match sign {
                b'=' if is_variable(before) => value_length(after),
                b'{' if starts_with_key(after) => group_length(after, b'{', b'}'),
                b'[' if before.ends_with("map") || is_command(before) => group_length(after, b'[', b']'),
                _ => continue,
            };
            let inner = at..at + length;
            if inner.is_empty() || (sign == b'=' && self.is_needed(&inner)) {
                continue;
            }
            self.shown.push_str(&self.text[copied..at]);
            match sign {
                b'=' => self.shown.push_str(REDACTED),
                _ if depth < MAX_DEPTH && (sign == b'{' || self.is_needed(&inner)) => {
                    self.members(inner.clone(), depth + 1);
                }
                _ => self.shown.push_str(CUT),
            }
            (copied, at) = (inner.end, inner.end);
        }
        self.shown.push_str(&self.text[copied..range.end]);
    }

    /// Copies the members of a group that are needed or harmless, and one mark for each run of others.
    fn members(&mut self, group: Range<usize>, depth: usize) {
        let mut start = group.start;
        let mut was_cut = false;
        for end in member_ends(&self.text[group.clone()]) {
            let member = start..group.start + end;
            let text = &self.text[member.clone()];
            let key =
                text.split(':').next().unwrap_or_default().trim_matches([',', ' ', '"', '\\', '\n', '\t']);
            let is_harmless = HARMLESS_MEMBERS.split(' ').any(|known| known.eq_ignore_ascii_case(key));
            let is_kept = is_harmless || self.is_needed(&member);
            if is_kept {
                self.prose(member.clone(), depth);
            } else if !was_cut {
                self.shown
                    .extend([text.get(..1).filter(|first| [",", " "].contains(first)).unwrap_or(""), CUT]);
            }
            (start, was_cut) = (member.end, !is_kept);
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn last_word(text: &str) -> &str {
    &text[text.len() - text.bytes().rev().take_while(|byte| is_word(*byte)).count()..]
}

/// `DB_URL`, but not the kernel's `SRC` or a log's `podUID`.
fn is_variable(before: &str) -> bool {
    let name = last_word(before);
    name.contains('_')
        && !name.contains(|c: char| c.is_ascii_lowercase())
        && !HARMLESS_VARIABLES.iter().any(|known| name.starts_with(known))
}

fn is_command(before: &str) -> bool {
    let Some(key) = before.trim_end_matches(' ').strip_suffix([':', '=']) else { return false };
    let key = last_word(key.trim_end_matches(['"', '\\'])).to_ascii_lowercase();
    COMMAND_KEYS.iter().any(|known| key.ends_with(known))
}

/// `Name:` as Go prints a field, or `"name":` at any depth of escaping.
fn starts_with_key(text: &str) -> bool {
    let mut text = text.trim_start_matches([' ', '\n', '\t', '\\']);
    // A line break inside a quoted string is spelled out.
    if let Some(indented) = text.strip_prefix("n ") {
        text = indented.trim_start_matches([' ', '\\']);
    }
    let word = text.bytes().take_while(|byte| is_word(*byte)).count();
    text.starts_with('"') || (word > 0 && text[word..].starts_with(':'))
}

fn value_length(text: &str) -> usize {
    let quoted = || Some(text.strip_prefix('"')?.find('"')? + 2);
    let bare = || text.find([' ', '\n', '"']).map_or(text, |end| &text[..end]).trim_end_matches('\\').len();
    quoted().unwrap_or_else(bare)
}

/// Yields the bytes that are outside strings. The first quote shows how many backslashes a string's own have.
fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut slashes, mut escaping, mut is_inside) = (0, None, false);
    text.bytes().enumerate().filter(move |(_, byte)| {
        if *byte == b'"' && *escaping.get_or_insert(slashes) == slashes {
            is_inside = !is_inside;
        }
        slashes = if *byte == b'\\' { slashes + 1 } else { 0 };
        !is_inside
    })
}

/// The length up to the closing bracket. Go does not quote a value, which may hold a closing bracket of its
/// own, so a later one that closes nothing belongs to this group too.
fn group_length(text: &str, opening: u8, closing: u8) -> usize {
    let (mut depth, mut end) = (0_usize, None);
    for (at, byte) in outside_strings(text) {
        match depth.checked_sub(1) {
            _ if byte == opening && end.is_some() => break,
            _ if byte == opening => depth += 1,
            Some(less) if byte == closing => depth = less,
            None if byte == closing => end = Some(at),
            _ => {}
        }
    }
    end.unwrap_or(text.len())
}

/// A member ends before a comma or a space that a key follows.
fn member_ends(group: &str) -> Vec<usize> {
    let (mut depth, mut ends) = (0_usize, Vec::new());
    let bytes = group.as_bytes();
    for (at, byte) in outside_strings(group) {
        let is_separator = byte == b',' || (byte == b' ' && at > 0 && !b" ,:\n".contains(&bytes[at - 1]));
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ if depth == 0 && is_separator && starts_with_key(&group[at + 1..]) => ends.push(at),
            _ => {}
        }
    }
    ends.push(group.len());
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_keeps_only_what_names_its_object() {
        for (text, shown) in [
            ("a &Spec{Name:db,Env:[]Var{Var{Name:A,Value:hunter2,},},} b", "a &Spec{Name:db,…} b"),
            ("a {Name:db Sesame:hun}ter2 Kind:x} b", "a {Name:db … Kind:x} b"),
            (r#"a="{\"sesame\":\"}hunter2\",\"name\":\"n\"}" b"#, r#"a="{…,\"name\":\"n\"}" b"#),
            ("a map[sesame:[hunter2]] b", "a map[…] b"),
            (r#"cmd=["sh","[ -f a ] || hunter2"] b"#, "cmd=[…] b"),
            (r#"DB_URL=hunter2 A_B="two hunter2" b"#, "DB_URL=[redacted] A_B=[redacted] b"),
            ("cut short {Sesame:hunter2", "cut short {…"),
        ] {
            assert_eq!(without_dumps(text, &[]), shown);
        }
    }

    #[test]
    fn the_member_that_a_rule_matched_stays() {
        let text = r#"{"level":"error","conf":{"a":"hunter2"},"cause":"disk full {B:hunter2}"}"#;
        let shown = without_dumps(text, &[text.find("disk").unwrap()]);
        assert_eq!(shown, r#"{"level":"error",…,"cause":"disk full {…}"}"#);
    }

    #[test]
    fn ordinary_errors_stay_whole() {
        for text in [
            "running [/sbin/iptables -t nat -N X]: exit status 3",
            "[PUT /endpoint/{id}][429] kubelet[7]: K8S_POD_NAME=a SRC=192.0.2.1 total_vm=3",
        ] {
            assert_eq!(without_dumps(text, &[]), text);
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_can_be_cut(text in r#"([\[\]{}"\\:=, é]|map|A_B|msg|cmd){0,40}"#, keep in 0..60_usize) {
            without_dumps(&text, &[keep]);
        }
    }
}
