//! Shows a config file's keys and layout, and of its values only those that are known to be harmless.
//!
//! JSON, YAML, TOML, units and environment files are all keys and values between punctuation, so one
//! scanner serves them, broken files included. Whatever it cannot place is a value with no key, and is hidden.

mod harmless;
#[cfg(test)]
mod tests;

use harmless::Key;

use super::REDACTED;

const MAX_KEY_BYTES: usize = 100;

/// Gives as many lines as `text` has.
pub fn mask_values(text: &str) -> String {
    let mut masker = Masker::default();
    text.split_inclusive('\n').for_each(|line| masker.line(line));
    masker.shown
}

#[derive(Default)]
struct Masker<'a> {
    shown: String,
    key: &'a str,
    /// Each open bracket's key, which holds again for the next item of a list.
    open: Vec<(char, &'a str)>,
    /// The last word, if it was a flag whose value is still to come.
    flag: &'a str,
    is_continued: bool,
}

impl<'a> Masker<'a> {
    fn line(&mut self, line: &'a str) {
        let mut rest = line.trim_end();
        let ending = &line[rest.len()..];
        let start = rest.trim_start();
        if self.open.is_empty() && is_section(start) {
            self.key = "";
            return self.shown.push_str(line);
        }
        if !self.is_continued && !start.starts_with("- ") {
            self.key = self.list_key();
        }
        self.is_continued = rest.ends_with('\\');
        while let Some(first) = rest.chars().next() {
            rest = &rest[self.token(first, rest)..];
        }
        self.shown.push_str(ending);
    }

    fn list_key(&self) -> &'a str {
        self.open.last().filter(|(bracket, _)| *bracket == '[').map_or("", |(_, key)| key)
    }

    /// Shows the token that `rest` starts with, and gives its length.
    fn token(&mut self, first: char, rest: &'a str) -> usize {
        match first {
            '[' | '{' => self.open.push((first, self.key)),
            ']' | '}' => self.key = self.open.pop().map_or("", |(_, key)| key),
            ',' => self.key = self.list_key(),
            '#' | ';' => self.key = "",
            '-' if rest == "-" || rest == "---" || rest.starts_with("- ") => {
                return self.copy(rest.split(' ').next().unwrap_or(rest));
            }
            '|' | '>' if rest.len() <= 2 => return self.copy(rest),
            '"' | '\'' => return self.string(first, rest),
            _ if first.is_whitespace() || first == '\u{feff}' || rest == "\\" => {}
            _ if rest.starts_with("export ") => return self.copy("export "),
            _ => return self.bare(rest),
        }
        self.copy(&rest[..first.len_utf8()])
    }

    fn copy(&mut self, text: &str) -> usize {
        self.shown.push_str(text);
        text.len()
    }

    fn string(&mut self, quote: char, rest: &'a str) -> usize {
        let Some(end) = closing_quote(quote, rest) else {
            self.shown.extend([&rest[..1], if rest.len() > 1 { REDACTED } else { "" }]);
            return rest.len();
        };
        let (inner, after) = (&rest[1..end], rest[end + 1..].trim_start());
        if after.starts_with([':', '=']) && inner.len() <= MAX_KEY_BYTES {
            (self.key, self.flag) = (inner, "");
            return self.copy(&rest[..rest.len() - after.len() + 1]);
        }
        self.shown.push(quote);
        self.value(inner);
        self.shown.push(quote);
        end + 1
    }

    fn bare(&mut self, rest: &'a str) -> usize {
        let is_in_value = self.shown.trim_end_matches([' ', '\t']).ends_with([':', '=']);
        if let Some((key, length)) = bare_key(rest).filter(|_| !is_in_value && !is_flag(rest)) {
            (self.key, self.flag) = (key, "");
            return self.copy(&rest[..length]);
        }
        let in_brackets = rest.find([',', ']', '}']).filter(|_| !self.open.is_empty());
        let end = in_brackets.into_iter().chain(rest.find(" #")).min().unwrap_or(rest.len());
        let value = &rest[..end];
        let value =
            Some(value.trim_end_matches(['\\', ' '])).filter(|value| !value.is_empty()).unwrap_or(value);
        self.value(value);
        value.len()
    }

    fn value(&mut self, value: &'a str) {
        let key = Key::new(self.key);
        if !key.is_credential() && (key.holds_arguments() || is_flag(value)) {
            return value.split_inclusive(' ').for_each(|word| self.argument(word));
        }
        self.shown.push_str(if key.may_show(value) { value } else { REDACTED });
    }

    /// One word of a command line, such as `--v=2`, `/usr/bin/kubelet` or `KUBELET_ARGS=--node-ip=192.0.2.1`.
    fn argument(&mut self, word: &'a str) {
        let mut rest = word.trim_start_matches(['"', '\'']);
        self.shown.push_str(&word[..word.len() - rest.len()]);
        let trimmed = rest.trim_end_matches(['"', '\'', ' ']);
        let ending = &rest[trimmed.len()..];
        rest = trimmed;
        let mut key = Key::new(std::mem::take(&mut self.flag));
        while !key.is_credential()
            && let Some((name, length)) = bare_key(rest)
        {
            rest = &rest[self.copy(&rest[..length])..];
            key = Key::new(name);
            if !key.holds_arguments() {
                break;
            }
        }
        let is_name = |text: &str| text.bytes().all(|byte| is_key_byte(byte) || b"${}".contains(&byte));
        let is_syntax = !key.is_credential() && (is_flag(rest) || rest.starts_with('$')) && is_name(rest);
        if is_syntax {
            self.flag = rest;
        }
        self.shown.extend([if is_syntax || key.may_show(rest) { rest } else { REDACTED }, ending]);
    }
}

/// `[Service]`, or TOML's `[plugins."io.containerd.grpc.v1.cri"]`.
fn is_section(line: &str) -> bool {
    let name = line.trim_start_matches('[');
    line.starts_with('[')
        && line.ends_with(']')
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !name.contains([',', '{', '='])
}

fn is_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or_else(|| word.strip_prefix('-').filter(|name| name.len() == 1));
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.-/".contains(&byte)
}

fn closing_quote(quote: char, text: &str) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (at, found) if found == quote => return Some(at),
            _ => {}
        }
    }
}

/// The key that `text` starts with, and its length with its `:` or `=`.
fn bare_key(text: &str) -> Option<(&str, usize)> {
    let (key, after) = text.split_at(text.bytes().take_while(|byte| is_key_byte(*byte)).count());
    let after = after.trim_start_matches(' ');
    let is_key = match after.as_bytes() {
        [b':'] | [b':', b' ' | b'\t', ..] => true,
        [b'=', b'=', ..] => false,
        // Base64 ends with this sign too.
        [b'='] => key.contains(['_', '-']) || Key::new(key).holds_arguments() || Key::new(key).is_harmless(),
        [b'=', ..] => true,
        _ => false,
    };
    (is_key && (1..=MAX_KEY_BYTES).contains(&key.len())).then_some((key, text.len() - after.len() + 1))
}
