//! Respells a regular expression of Go's for the regex crate. Go's `\w`, `\d`, `\s` and `\b` are
//! ASCII, it has `\Q…\E` and octal escapes, and it takes `{`, `[`, `&&` and `--` as text in more places.

use regex_syntax::hir::Hir;

const MAX_REPEAT: u32 = 1000;

/// Parses `pattern` with `suffix` appended as text, which is how node-problem-detector anchors it.
pub fn parse_regex(pattern: &str, suffix: &str) -> Result<Hir, String> {
    let respelled = Speller { rest: pattern, out: String::new() }.respell()? + suffix;
    let mut parser = regex_syntax::ParserBuilder::new().utf8(false).build();
    parser.parse(&respelled).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })
}

enum Item {
    Char(char),
    Class(String),
}

struct Speller<'a> {
    rest: &'a str,
    out: String,
}

impl Speller<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<String> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text.into())
    }

    fn put(&mut self, item: Item) {
        match item {
            Item::Char(c) => regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), &mut self.out),
            Item::Class(class) => self.out += &class,
        }
    }

    fn respell(mut self) -> Result<String, String> {
        while let Some(c) = self.next() {
            match c {
                '\\' if self.eat("Q") => {
                    let text = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest).into());
                    self.out += &regex_syntax::escape(&text);
                }
                '\\' if self.eat("b") => self.out += r"(?-u:\b)",
                '\\' if self.eat("B") => self.out += r"(?-u:\B)",
                '\\' if self.eat("A") => self.out += r"\A",
                '\\' if self.eat("z") => self.out += r"\z",
                '\\' => self.escape().map(|item| self.put(item))?,
                '[' => self.class()?,
                '{' => self.repeat()?,
                '(' => self.group()?,
                '.' | '*' | '+' | '?' | '|' | ')' | '^' | '$' => self.out.push(c),
                c => self.put(Item::Char(c)),
            }
        }
        Ok(self.out)
    }

    fn group(&mut self) -> Result<(), String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("Go has no look-ahead and no look-behind".into());
        }
        self.out.push('(');
        if self.eat("?P<") || self.eat("?<") {
            // No name is ever used, and Go allows some that the regex crate does not.
            self.until(">").ok_or("unclosed name of a group")?;
        } else if let Some(flags) = self.rest.strip_prefix('?')
            && !flags.trim_start_matches(['i', 'm', 's', 'U', '-']).starts_with([':', ')'])
        {
            return Err("Go has only the flags i, m, s and U".into());
        } else if let Some(end) = self.rest.find([':', ')']).filter(|_| self.rest.starts_with('?')) {
            self.out += &self.rest[..=end];
            self.rest = &self.rest[end + 1..];
        }
        Ok(())
    }

    fn repeat(&mut self) -> Result<(), String> {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let bounds = self.rest.split_once('}').filter(|(bounds, _)| {
            let (min, max) = bounds.split_once(',').unwrap_or((bounds, ""));
            is_number(min) && (max.is_empty() || is_number(max))
        });
        match bounds {
            Some((bounds, _))
                if bounds.split_terminator(',').any(|n| !matches!(n.parse(), Ok(0..=MAX_REPEAT))) =>
            {
                return Err(format!("a count of repeats is over {MAX_REPEAT}"));
            }
            Some((bounds, rest)) => (self.out, self.rest) = (format!("{}{{{bounds}}}", self.out), rest),
            None => self.put(Item::Char('{')),
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if self.rest.contains(":]") && self.eat("[:") {
                let name = self.until(":]").unwrap_or_default();
                self.out += &format!("[:{name}:]");
                continue;
            }
            let low = self.member()?;
            let is_range = matches!(low, Item::Char(_)) && !self.rest.starts_with("-]") && self.eat("-");
            self.put(low);
            if is_range {
                self.out.push('-');
                self.member().map(|high| self.put(high))?;
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn member(&mut self) -> Result<Item, String> {
        match self.next().ok_or("unclosed character class")? {
            '\\' => self.escape(),
            c => Ok(Item::Char(c)),
        }
    }

    fn escape(&mut self) -> Result<Item, String> {
        let c = self.next().ok_or("it ends in a backslash")?;
        let bad = || format!("Go has no such escape as `\\{c}`");
        let is_octal = |c: char| c.is_digit(8);
        let code = |digits: &str, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        Ok(match c {
            'd' | 'D' => Item::Class(format!("[{negation}0-9]")),
            's' | 'S' => Item::Class(format!(r"[{negation}\t\n\f\r ]")),
            'w' | 'W' => Item::Class(format!("[{negation}0-9A-Za-z_]")),
            'p' | 'P' => {
                let name = if self.eat("{") { self.until("}") } else { self.next().map(String::from) };
                let name = name.ok_or_else(bad)?;
                let letter = if (c == 'P') == name.starts_with('^') { 'p' } else { 'P' };
                Item::Class(format!(r"\{letter}{{{}}}", name.trim_start_matches('^')))
            }
            'x' => {
                let digits = match self.eat("{") {
                    true => self.until("}"),
                    false => [self.next(), self.next()].into_iter().collect(),
                };
                Item::Char(digits.and_then(|digits| code(&digits, 16)).ok_or_else(bad)?)
            }
            '0'..='7' if c == '0' || self.rest.starts_with(is_octal) => {
                let more: String = self.rest.chars().take(2).take_while(|c| is_octal(*c)).collect();
                self.eat(&more);
                Item::Char(code(&format!("{c}{more}"), 8).ok_or_else(bad)?)
            }
            'a' => Item::Char('\x07'),
            'f' => Item::Char('\x0c'),
            'n' => Item::Char('\n'),
            'r' => Item::Char('\r'),
            't' => Item::Char('\t'),
            'v' => Item::Char('\x0b'),
            _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Item::Char(c),
            _ => return Err(bad()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_reads_differently_is_read_as_go_does() {
        for (pattern, matched, unmatched) in [
            (r"^\w+$", "abc_1", "é"),
            (r"^\d$", "7", "٣"),
            (r"a\sb", "a b", "a\x0bb"),
            (r"\bfoo", "éfoo", "afoo"),
            (r"\Qa.b*\E!", "a.b*!", "axbb!"),
            (r"map{x} a{,2}", "map{x} a{,2}", "map{x} aa"),
            (r"^a{2,}$", "aaa", "a"),
            (r"^[a&&b[~~]+$", "&[~", "c"),
            (r"^[]\d-z]+$", "]1-z", "y"),
            (r"^[+--]$", ",", "."),
            (r"^[[:upper:]\S]$", "x", " "),
            (r"\<x\>\101\x42", "<x>AB", "xAB"),
            (r"(?i)ÉCHEC (?P<1>a)(?P<1>b)", "échec AB", "echec ab"),
            (r"(?i:a)b", "Ab", "AB"),
            (r"^\p{Greek}\p{^L}\PL.$", "α12é", "αb2é"),
        ] {
            let regex =
                regex_automata::meta::Builder::new().build_from_hir(&parse_regex(pattern, "").unwrap());
            let regex = regex.unwrap();
            assert!(regex.is_match(matched) && !regex.is_match(unmatched), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for pattern in ["(?=a)", r"(a)\1", "(?x)a", "a{1001}", "[a", "(a", r"a\", r"\Z", r"\xg1", "[z-a]"] {
            assert!(parse_regex(pattern, "").is_err(), "{pattern}");
        }
    }
}
