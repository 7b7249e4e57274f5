//! Embeds every file in `rules/`, with its entries as JSON and what its patterns' matches must hold.
//! Working those out would take most of each command's start-up. It also orders a release's code.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "src/classify/literals.rs"]
mod literals;
#[path = "src/classify/phrases.rs"]
mod phrases;
#[path = "src/classify/starts.rs"]
#[allow(dead_code, reason = "only the program searches")]
mod starts;

/// `benches/hot-code` writes it.
const HOT_CODE: &str = "packaging/hot-code.txt";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rules");
    let mut names = Vec::new();
    for entry in fs::read_dir("rules")? {
        names.extend(entry?.file_name().into_string().ok().filter(|name| name.ends_with(".toml")));
    }
    names.sort();
    let (mut files, mut rows, mut known) = (String::new(), BTreeMap::new(), phrases::Phrases::new());
    let mut variants = BTreeMap::<String, String>::new();
    for name in names {
        let text = fs::read_to_string(format!("rules/{name}"))?;
        let file: toml::Table = text.parse().map_err(|error| format!("rules/{name}: {error}"))?;
        writeln!(files, "({:?}, {text:?}, {:?}),", format!("rules/{name}"), without_examples(&file)?)?;
        if let Some(given) = file.get("phrases") {
            known.extend(given.clone().try_into::<phrases::Phrases>()?);
        }
        for entry in file.get("variant").and_then(toml::Value::as_array).into_iter().flatten() {
            let text = |key| entry.get(key)?.as_str();
            let (reason, variant) =
                text("reason").zip(text("name")).ok_or("a variant needs a reason and a name")?;
            let constant = variant.to_uppercase().replace('-', "_");
            let constants =
                variants.entry(snake_case(if reason == "*" { "AnyReason" } else { reason })).or_default();
            writeln!(constants, "pub const {constant}: Variant = Variant({variant:?});")?;
        }
        for pattern in patterns(&file) {
            let pattern = phrases::expand(pattern, &known)
                .map_err(|phrase| format!("rules/{name}: no phrase {phrase}"))?;
            let row = row(&pattern).map_err(|error| format!("rules/{name}: {pattern}: {error}"))?;
            rows.insert(pattern, row);
        }
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    order_code(&out)?;
    let module =
        |(reason, constants)| format!("pub mod {reason} {{\nuse crate::model::Variant;\n{constants}}}\n");
    fs::write(out.join("variants.rs"), variants.iter().map(module).collect::<String>())?;
    fs::write(out.join("rules.rs"), format!("&[{files}]"))?;
    Ok(fs::write(out.join("patterns.rs"), format!("&[{}]", rows.into_values().collect::<String>()))?)
}

/// The kernel maps a program 64 KiB at a time, so what an idle daemon runs has to lie together.
fn order_code(out: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={HOT_CODE}");
    if env::var("PROFILE")? != "release" || env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let (mut files, mut functions) = (String::new(), String::new());
    for glob in fs::read_to_string(HOT_CODE)?.lines() {
        match glob.ends_with(".o") {
            true => writeln!(files, "*libc.a:{glob}(.text .text.*)")?,
            false => writeln!(functions, "*(.text.{glob} .text.unlikely.{glob})")?,
        }
    }
    // ring's ciphers are in assembly, and which of them run depends on the processor.
    let script = format!(
        "SECTIONS {{ .text.hot : {{\n{files}*ring*:*(.text)\n{functions}}} }} INSERT BEFORE .text;\n"
    );
    fs::write(out.join("order.ld"), script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", out.join("order.ld").display());
    Ok(())
}

fn without_examples(file: &toml::Table) -> serde_json::Result<String> {
    let mut file = serde_json::to_value(file)?;
    let rules = file.get_mut("rule").and_then(serde_json::Value::as_array_mut).into_iter().flatten();
    for rule in rules.filter_map(serde_json::Value::as_object_mut) {
        rule.retain(|key, _| key != "matches" && key != "ignores");
    }
    Ok(file.to_string())
}

/// The pattern with its literals and its starts, in Rust.
fn row(pattern: &str) -> Result<String, String> {
    let hir = literals::parse(pattern)?;
    let literals: String =
        literals::required(&hir).iter().map(|it| format!("b\"{}\",", it.escape_ascii())).collect();
    let starts = starts::Starts::of(&hir).map_or("None".into(), |starts::Starts { width, words, sieve }| {
        format!("Some(Starts {{ width: {width}, words: Cow::Borrowed(&{words:?}), sieve: {sieve:?} }})")
    });
    Ok(format!("({pattern:?}, &[{literals}], {starts}),\n"))
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (before, letter) in ['A'].into_iter().chain(name.chars()).zip(name.chars()) {
        if letter.is_ascii_uppercase() && !before.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

fn patterns(file: &toml::Table) -> Vec<&str> {
    let entries = file.values().filter_map(toml::Value::as_array).flatten();
    let values =
        entries.flat_map(|entry| ["pattern", "requires", "unless", "extract"].map(|key| entry.get(key)));
    let items = values
        .flatten()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.filter_map(toml::Value::as_str).collect()
}
