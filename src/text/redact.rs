//! Hides the secrets that their name or their shape gives away.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::LazyRegex;

pub const REDACTED: &str = "[redacted]";

/// The names under which credentials are kept, at the end of a key or a flag.
macro_rules! credential {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            r"(?:token|pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie|key-data|[_-]key",
            r"|(?:api|access|private|secret|shared)key|(?:\b|_)(?:pass|pwd|psk|auth)|(?-i:Pass|Pwd|Psk|Auth))",
            $after
        )
    };
}

const NAMES: &[&str] = &["token", "pass", "pwd", "psk", "secret", "key", "credential", "auth", "cookie"];

/// The parameters of requests to the API server and to registries that a diagnosis can use.
const HARMLESS_PARAMETERS: &str = "allowWatchBookmarks fieldManager fieldSelector labelSelector limit ns \
    resourceVersion resourceVersionMatch scope sendInitialEvents service timeout timeoutSeconds watch";

/// A pattern that hides its group `secret` or `word`. It runs only on text that has one of the words.
type Secret = (LazyRegex, &'static [&'static str]);

const fn secret(pattern: &'static str, words: &'static [&'static str]) -> Secret {
    (LazyRegex::new(pattern), words)
}

static SECRETS: [Secret; 14] = [
    secret(
        r"(?i)\b(?:bearer|basic) (?<secret>[a-z0-9._~+/=-]{16,})|\b(?<word>eyJ[\w-]{8,}\.[\w-]{8,}[\w.-]*)",
        &["bearer", "basic ", "eyj"],
    ),
    // A parameter of a URL may be a signature under any name.
    secret(r#"(?:[?&]|\\u0026)(?<parameter>[\w.-]+)=(?<secret>[^&\s"'\\]*[^&\s"'\\:])"#, &["?"]),
    // A quoted value, at any depth of escaping.
    secret(
        credential!("(?i)", r#"\\*["']?\s*[:=]\s*\\*"(?<secret>(?:[^"\\\n]|\\+[^"\\\n]|\\"[^,}\s\\])+)"#),
        NAMES,
    ),
    secret(credential!("(?i)", r#"["']?\s*[:=]\s*'(?<secret>[^'\n]+)"#), NAMES),
    secret(credential!("(?i)", r#"["']? ?= ?(?<secret>[^\s"'\\]+)"#), NAMES),
    // A flag's value is the next word, or the next string in a list.
    secret(
        credential!(r#"(?i)(?:^|[\s"\[])--[\w-]*?"#, r#"(?: +|\\*", ?\\*")(?<secret>[^\s"'\\-][^\s"'\\]*)"#),
        NAMES,
    ),
    // YAML. In a sentence, as in "cannot get token: forbidden", a plain word is the error and stays.
    secret(
        concat!(
            credential!(r"(?i)(?m:^)[\s\d|+-]*[\w.-]*?", r#": +(?<secret>[^\s"']+)|"#),
            credential!("", r#": +(?<word>[^\s"'\\]*\d[^\s"'\\]{3,}|[^\s"'\\]{3,}\d)"#)
        ),
        NAMES,
    ),
    // Go prints a struct's field or a map's entry with no space after the colon.
    secret(
        credential!(r"(?i)(?:^|[{\[, ])[\w-]*?", r#":(?:\[(?<word>[^\]\n]+)|(?<secret>[^\s"'\\,}\]/]+))"#),
        NAMES,
    ),
    secret(
        r"://(?:[^/\s:@]*:)?(?<secret>[^/\s]+)@(?<digest>sha256:)?|\w:(?<word>\S+)@(?:tcp|unix)\(",
        &["@"],
    ),
    secret(r"(?i)-----BEGIN [a-z ]*PRIVATE KEY-----(?<secret>[^-]+)", &["private key"]),
    // The ID of kubeadm's bootstrap token is public, and the rest is not.
    secret(
        r#"(?:^|[\s"'=])[a-z0-9]{6}\.(?<secret>[a-z0-9]{16})(?:$|[^\w.:/-])"#,
        &["token", "join", "bootstrap"],
    ),
    // k3s's and RKE2's token has the hash of the cluster's CA before its user and password.
    secret(r#"\bK10\w+::(?:\w+:)?(?<secret>[^\s"'\\]+)"#, &["k10"]),
    secret(
        r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|dckr_pat_|AKIA)(?<secret>[\w-]{8,})",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xox", "akia"],
    ),
    // The kubelet repeats the command of a hook or a probe, which may have a password anywhere in it.
    secret(
        r#"(?s)command '(?<secret>.+)' exited with|(?:hook \(\[|command timed out: \\*")(?<word>.+)(?:\]\) for|" timed)"#,
        &["command '", "hook ([", "command timed out"],
    ),
];

/// Most text has none of the words, which one search shows.
static ANY_WORD: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let words = SECRETS.iter().flat_map(|(_, words)| *words).map(|word| regex::escape(word));
    Regex::new(&words.collect::<Vec<_>>().join("|"))
});

/// Hides tokens, keys and passwords.
pub fn redact(text: &str) -> Cow<'_, str> {
    let (lower, mut text) = (text.to_ascii_lowercase(), Cow::from(text));
    if ANY_WORD.as_ref().is_ok_and(|any| !any.is_match(lower.as_bytes())) {
        return text;
    }
    for (regex, words) in &SECRETS {
        if !words.iter().any(|word| lower.contains(word)) {
            continue;
        }
        let Some(regex) = regex.get() else { return REDACTED.into() };
        let (mut shown, mut copied) = (Vec::new(), 0);
        for secret in regex.captures_iter(text.as_bytes()).filter_map(|found| to_hide(&found)) {
            shown.extend([&text.as_bytes()[copied..secret.start], REDACTED.as_bytes()].concat());
            copied = secret.end;
        }
        if copied > 0 {
            shown.extend(&text.as_bytes()[copied..]);
            text = String::from_utf8_lossy(&shown).into_owned().into();
        }
    }
    text
}

fn to_hide(found: &Captures<'_>) -> Option<std::ops::Range<usize>> {
    let secret = found.name("secret").or(found.name("word"))?;
    let is_listed = |name: &[u8]| HARMLESS_PARAMETERS.split(' ').any(|known| known.as_bytes() == name);
    // Text is cleaned more than once on its way out, so what is hidden already must stay as it is.
    let is_harmless = matches!(secret.as_bytes(), b"true" | b"false" | b"redacted" | b"[redacted")
        || found.name("digest").is_some()
        || found.name("parameter").is_some_and(|name| is_listed(name.as_bytes()));
    (!is_harmless).then(|| secret.range())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_in_every_spelling() {
        for text in [
            r#"{"k8s_auth_token": "hunter2hunter2", "a": 1}"#,
            r#"err="conf {\"password\":\"two words hunter2\"}""#,
            r#"{"etcd_key": "a\"hunter2"}"#,
            "--token=hunter2 --v=2",
            "kubeadm join --token hunter2 --v=2",
            "password = hunter2",
            "a: b\n  password:  plainhunter\n  passwd: hunter2",
            "login with password: hunter2 failed",
            "{'password': 'two hunter2'}",
            "password=ab&hunter2",
            "https://u:pa@hunter2@proxy/",
            "kubeadm join with abcdef.hunter2hunter2xx",
            "    client-key-data: hunter2hunter2",
            "Authorization: Bearer hunter2hunter2hunter2",
            "bad eyJhbGciOiJSUzI1.eyJhunter2hunter2.sig",
            "Get https://admin:hunter2@proxy:3128/",
            "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
            "token abcdef.hunter2hunter2xx is invalid",
            "cfg={User:admin Password:hunter2 Port:1}",
            "Header:map[Authorization:[Token hunter2] X-Auth-Token:[hunter2]]",
            "Get https://b.example/x?X-Amz-Signature=hunter2&anything=hunter2: EOF",
            "clone https://hunter2@git.example/a",
            "redis://:hunter2@redis:6379",
            "root:hunter2@tcp(db:3306)/k3s",
            r#"{"auth":"hunter2==","psk":"hunter2","dbPass":"hunter2"}"#,
            "DB_PASS=hunter2 MYSQL_PWD=hunter2 passphrase=hunter2",
            r#"["--password","hunter2"]"#,
            "joining with K10abc::server:hunter2",
            "pushed with ghp_hunter2hunter2",
            "command 'psql hunter2' exited with 1: no",
            "Exec lifecycle hook ([psql hunter2]) for Container",
        ] {
            let shown = redact(text);
            assert!(!shown.contains("hunter") && shown.contains(REDACTED), "{shown}");
            assert_eq!(redact(&shown), shown);
        }
        assert_eq!(redact("Get https://a:bc@proxy/"), "Get https://a:[redacted]@proxy/");
    }

    #[test]
    fn ordinary_errors_stay_whole() {
        for text in [
            "error parsing configuration list: no 'plugins' key",
            "the token has expired",
            r#"failed to fetch token: serviceaccounts "flannel" not found"#,
            "cannot get secret: forbidden",
            r#"sync failed key="kube-system/coredns""#,
            "Get https://192.0.2.1/api/v1/nodes?fieldSelector=metadata.name%3Dw&limit=500: EOF",
            "initializing source docker://pause@sha256:0a1b",
            "--anonymous-auth=false bypass=all",
            r#"User "system:bootstrap:abcdef" cannot get resource"#,
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
