//! Renders a reason's words: chooses among `{if …}` blocks, then fills `{field}` and `{field|fallback}`.

use std::borrow::Cow;

use crate::model::Fields;
use crate::text::printable;

/// These values of the node are whole commands or lists of paths, so each of their words is quoted by itself.
const WORD_LISTS: [&str; 9] = [
    "crictl",
    "ctr",
    "kubelet_log",
    "kubelet_settings",
    "restart_kubelet",
    "restart_runtime",
    "runtime_log",
    "start_runtime",
    "stop_runtime",
];
/// Fallbacks are filled by recursion, and a template is a user's input.
const MAX_FALLBACK_DEPTH: usize = 4;

pub fn render_summary(template: &str, fields: &Fields) -> String {
    prose(&choose(template, fields), fields)
}

/// In a command, a value becomes one word that is not an option, whatever it holds.
pub fn render_advice(template: &str, fields: &Fields) -> String {
    let word = |name: &str| {
        let value = fields.get(name).filter(|value| !value.starts_with('-'))?;
        if WORD_LISTS.contains(&name) {
            shlex::try_join(value.split(' ')).ok().map(Cow::from)
        } else {
            shlex::try_quote(value).ok()
        }
    };
    let render = |line: &str| match line.trim_start().strip_prefix("$ ") {
        Some(command) => format!("$ {}", printable(&fill(command, &word, 0))),
        // A value at the start of a line of prose must not turn it into a command.
        None => prose(line, fields).trim_start_matches(['$', ' ']).into(),
    };
    choose(template, fields).trim().lines().map(render).collect::<Vec<_>>().join("\n")
}

fn prose(template: &str, fields: &Fields) -> String {
    printable(&fill(template, &|name| fields.get(name).map(Cow::from), 0)).into_owned()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Evaluates `field`, `field = one, another` or `field != one, another`. Other text is no condition.
fn holds(condition: &str, fields: &Fields) -> Option<bool> {
    let (name, wanted) = condition.split_once('=').map_or((condition, None), |(name, all)| (name, Some(all)));
    let (name, is_negated) = name.strip_suffix('!').map_or((name, false), |name| (name, true));
    let is_wanted = |value: &String| wanted.is_none_or(|all| all.split(',').any(|one| one.trim() == value));
    is_name(name.trim()).then(|| fields.get(name.trim()).is_some_and(is_wanted) != is_negated)
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    /// No branch has applied so far.
    Waiting,
    Shown,
    /// An earlier branch applied.
    Done,
}

/// Applies a marker to the open blocks, and gives nothing if the text is no marker.
fn apply_marker(marker: &str, blocks: &mut Vec<Block>, fields: &Fields) -> Option<()> {
    let branch = |applies| if applies { Block::Shown } else { Block::Waiting };
    if let Some(condition) = marker.strip_prefix("if ") {
        blocks.push(branch(holds(condition, fields)?));
    } else if marker == "end" {
        blocks.pop()?;
    } else {
        let applies = marker == "else" || holds(marker.strip_prefix("else if ")?, fields)?;
        let block = blocks.last_mut()?;
        *block = if *block == Block::Waiting { branch(applies) } else { Block::Done };
    }
    Some(())
}

/// Keeps the branches that apply. It runs before any value is filled in, so a value cannot be a marker.
fn choose(template: &str, fields: &Fields) -> String {
    let (mut chosen, mut blocks) = (String::new(), Vec::new());
    let mut starts_line = true;
    for part in template.split_inclusive('}') {
        let is_shown = blocks.iter().all(|block| *block == Block::Shown);
        // A marker that stands alone on its line leaves no empty line behind.
        let part = if starts_line { part.strip_prefix('\n').unwrap_or(part) } else { part };
        let braces = part.strip_suffix('}').and_then(|part| part.rsplit_once('{'));
        let before = braces.filter(|(_, marker)| apply_marker(marker, &mut blocks, fields).is_some());
        let before = before.map(|(before, _)| before);
        starts_line = before.is_some_and(|text| text.ends_with('\n') || (text.is_empty() && starts_line));
        if is_shown {
            chosen.push_str(before.unwrap_or(part));
        }
    }
    chosen
}

/// Splits the text after an opening brace into a name, its fallback and what follows the placeholder.
fn placeholder(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let mut depth = 1_usize;
    let end = text.find(|c| {
        depth = depth + usize::from(c == '{') - usize::from(c == '}');
        depth == 0
    })?;
    let (inside, rest) = (&text[..end], &text[end + 1..]);
    let (name, fallback) = inside.split_once('|').map_or((inside, None), |(name, or)| (name, Some(or)));
    is_name(name).then_some((name, fallback, rest))
}

fn fill<'a>(template: &str, value: &dyn Fn(&str) -> Option<Cow<'a, str>>, depth: usize) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{') {
        filled.push_str(before);
        let Some((name, fallback, after)) = placeholder(after).filter(|_| depth <= MAX_FALLBACK_DEPTH) else {
            filled.push('{');
            rest = after;
            continue;
        };
        let absent = || fallback.map_or_else(|| name.to_uppercase(), |text| fill(text, value, depth + 1));
        filled.push_str(&value(name).unwrap_or_else(|| absent().into()));
        rest = after;
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(template: &str, value: &str) -> String {
        render_advice(template, &Fields::from([("path".into(), value.into())]))
    }

    #[test]
    fn absent_fields_fall_back_and_other_braces_stay() {
        assert_eq!(advice(r#"{path} {a|b} {c} {"x":{}} {.spec}"#, "/p"), r#"/p b C {"x":{}} {.spec}"#);
        assert_eq!(
            advice(r#"{"x":{path}} {if $1 > 2} {else} {end} {"#, "/p"),
            r#"{"x":/p} {if $1 > 2} ELSE END {"#
        );
    }

    #[test]
    fn a_fallback_may_hold_placeholders() {
        assert_eq!(advice("$ ls {a|{path|c}/d} {a|{b|c}}", "x y"), "$ ls 'x y'/d c");
        assert!(advice(&format!("{}x{}", "{a|".repeat(5000), "}".repeat(5000)), "").contains('x'));
    }

    #[test]
    fn the_first_branch_that_applies_is_shown() {
        let template = "Top\n{if path = a, b}\n$ one\n{else if path = c}\n{if other}\nnever\n{end}\ntwo\n\
                        {else}\nthree {path}\n{end}\nBottom{if path}, inline{end}\nLast";
        for (value, branch) in [("a", "$ one"), ("b", "$ one"), ("c", "two"), ("d", "three d")] {
            assert_eq!(advice(template, value), format!("Top\n{branch}\nBottom, inline\nLast"));
        }
        assert_eq!(advice("{if path != a}1{end}{if path != a, b}2{end}{if other != a}3{end}", "b"), "13");
        assert_eq!(render_summary("It exits{if fatal}: {fatal}{end}", &Fields::new()), "It exits");
    }

    #[test]
    fn a_value_cannot_change_a_command() {
        assert_eq!(advice("$ cat {path}", "a; rm $(x)"), "$ cat 'a; rm $(x)'");
        assert_eq!(advice("$ cat {path|FILE}", "--force"), "$ cat FILE");
        assert_eq!(advice("{path} is bad", "$ reboot"), "reboot is bad");
        assert_eq!(advice("see {path}", "a\n$ reboot {path}"), r"see a\n$ reboot {path}");
        assert_eq!(advice("{if path}{path} b{end}", "{else}"), "{else} b");
    }

    #[test]
    fn a_command_of_the_node_keeps_its_words_apart() {
        let fields = Fields::from([("crictl".into(), "/a;b/crictl -r unix:///run/a.sock".into())]);
        assert_eq!(render_advice("$ {crictl} ps", &fields), "$ '/a;b/crictl' -r unix:///run/a.sock ps");
    }
}
