//! Decides which of a config file's values may be shown.

use std::net::{IpAddr, SocketAddr};

/// The endings of keys whose values are no secret. Keys are compared in lower case, without `-`, `_` and `.`.
const HARMLESS_ENDINGS: &str = "address addresses backend bridge class device dir dirs directory domain \
    driver endpoint endpoints file format gates group handler host image interface kind labels level master \
    mirrors mode name namespace operator override path plugin plugins policy prefix profile provider proxy \
    reserved runtime scope server slice snapshotter socket strategy suites taints target type unit version \
    versions behavior cgroup cgroups sysctls allocatable";
const HARMLESS_KEYS: &str = "after alias before bindsto capabilityboundingset conflicts cpuaffinity delegate \
    description disable documentation effect evictionhard evictionsoft imports \
    nameserver nameservers partof requiredby requires restart root search state uid user wantedby wants cni";

/// A key with one of these in it is for a credential, whatever it ends with.
const CREDENTIAL_PARTS: &str = "token pass pwd secret credential psk username cookie";
const CREDENTIAL_ENDINGS: &str = "key keys auth pin code salt seed";

const PLAIN_WORDS: &str = "true false yes no on off null none nil auto always never infinity unlimited \
    default enabled disabled server agent worker controller start stop";
const TOP_DIRECTORIES: &str = "bin boot data dev etc home host lib lib64 mnt opt proc root run sbin snap srv \
    sys tmp usr var";
const UNITS: &str = "ns us ms s m h d min % k K M G T Ki Mi Gi Ti KB MB GB";
/// A longer number may be a PIN, unless its key says that it is an amount.
const MAX_PLAIN_DIGITS: usize = 5;
const AMOUNT_PARTS: &str = "max min size limit bytes rate burst timeout period quota";

pub struct Key(String);

impl Key {
    pub fn new(name: &str) -> Self {
        Self(name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect())
    }

    fn has(&self, parts: &str) -> bool {
        parts.split(' ').any(|part| self.0.contains(part))
    }

    fn ends_with(&self, endings: &str) -> bool {
        endings.split(' ').any(|ending| self.0.ends_with(ending))
    }

    pub fn is_credential(&self) -> bool {
        self.has(CREDENTIAL_PARTS) || self.ends_with(CREDENTIAL_ENDINGS)
    }

    /// Whether the value is a command line or a list of variables, each part of which has its own key.
    pub fn holds_arguments(&self) -> bool {
        self.0.starts_with("exec") || self.ends_with("arg args opts options flags command environment env")
    }

    pub fn is_harmless(&self) -> bool {
        !self.is_credential() && (self.ends_with(HARMLESS_ENDINGS) || is_listed(HARMLESS_KEYS, &self.0))
    }

    /// Whether this value may be shown, by the key or by a shape that no secret has.
    pub fn may_show(&self, value: &str) -> bool {
        if value.is_empty() || is_path(value) || is_listed(PLAIN_WORDS, &value.to_ascii_lowercase()) {
            return true;
        }
        let is_plain = |part: &str| self.is_amount(part) || is_address(part) || is_server(part);
        // A shell reads `A=1 B=2` as two variables, and the first one's name says nothing of the second.
        let is_one_value = !value.split_whitespace().skip(1).any(|word| word.contains('='));
        !self.is_credential()
            && ((self.is_harmless() && is_one_value) || value.split(',').map(str::trim).all(is_plain))
    }

    /// `110`, `-999`, `1.5Gi` or `2m30s`.
    fn is_amount(&self, value: &str) -> bool {
        let value = value.trim_start_matches('-');
        let mut units = value.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
        value.starts_with(|c: char| c.is_ascii_digit())
            && units.all(|unit| is_listed(UNITS, unit))
            && (value.bytes().filter(u8::is_ascii_digit).count() <= MAX_PLAIN_DIGITS
                || self.has(AMOUNT_PARTS))
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Base64 can start with a slash too, so the first directory must be one that a node has.
fn is_path(value: &str) -> bool {
    let path = value.strip_prefix("unix://").unwrap_or(value).trim_start_matches('-');
    let top = path.strip_prefix('/').and_then(|rest| rest.split('/').next());
    top.is_some_and(|top| top.is_empty() || is_listed(TOP_DIRECTORIES, top))
        && !path.contains([' ', '=', '+'])
}

fn is_address(value: &str) -> bool {
    value.parse::<IpAddr>().is_ok()
        || value.parse::<SocketAddr>().is_ok()
        || value.parse::<ipnet::IpNet>().is_ok()
}

/// A URL with no user, path or query, since a webhook's secret is its path.
fn is_server(value: &str) -> bool {
    let host = value.strip_prefix("https://").or_else(|| value.strip_prefix("http://"));
    host.is_some_and(|host| !host.trim_end_matches('/').contains(['/', '?', '@', ' ']))
}
