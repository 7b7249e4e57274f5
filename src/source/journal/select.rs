//! Decides whose entry this is. Only fields that journald itself vouches for, which start with an
//! underscore, can make an entry count. The exception is a tag that an imported monitor asks for.

use crate::model::{Origin, Trust};
use crate::source::programs;
use crate::source::units::Units;

pub const MESSAGE: &[u8] = b"MESSAGE=";
pub const HOSTNAME: &[u8] = b"_HOSTNAME=";

const MAX_ORIGINS: usize = 256;
const KERNEL: OriginId = OriginId(0);
/// Stands for every unit past the limit.
const OVERFLOW: OriginId = OriginId(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OriginId(u8);

/// What a field says about its entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Field {
    #[default]
    Other,
    Message,
    Hostname,
    /// Not yet unpacked. Of the fields that matter, only a message is long enough to be compressed.
    Compressed,
    From(OriginId),
    About(OriginId),
    Tag(u8),
    Init,
    Journald,
    Container,
}

/// The sum of an entry's fields.
#[derive(Clone, Copy, Default)]
pub struct Claims {
    from: Option<OriginId>,
    about: Option<OriginId>,
    init: bool,
    journald: bool,
    container: bool,
    pub tag: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    Followed(OriginId),
    Journald,
    /// Someone who counts only for the entry's tag.
    Other,
}

impl Claims {
    #[inline]
    pub fn add(&mut self, field: Field) {
        match field {
            Field::From(origin) => self.from = Some(origin),
            Field::About(origin) => self.about = Some(origin),
            Field::Init => self.init = true,
            Field::Tag(tag) => self.tag = Some(tag),
            Field::Journald => self.journald = true,
            Field::Container => self.container = true,
            Field::Other | Field::Message | Field::Hostname | Field::Compressed => {}
        }
    }

    pub fn speaker(&self) -> Option<Speaker> {
        if self.journald {
            return Some(Speaker::Journald);
        }
        // Docker's journald log driver files what any container prints under Docker's own unit.
        let origin = self.from.or(self.about.filter(|_| self.init)).filter(|_| !self.container);
        origin.map(Speaker::Followed).or(self.tag.map(|_| Speaker::Other))
    }

    /// Whether systemd wrote the entry about a followed unit.
    pub fn is_about_unit(&self) -> bool {
        self.from.is_none()
    }
}

/// An entry that counts.
pub struct Entry<'a> {
    pub speaker: Speaker,
    pub is_about_unit: bool,
    pub tag: Option<u8>,
    pub message: &'a [u8],
    pub hostname: Option<&'a str>,
    /// Knows the speaker's name.
    pub selector: &'a Selector,
}

impl<'a> Entry<'a> {
    pub fn is_kernels(&self) -> bool {
        self.speaker == Speaker::Followed(KERNEL)
    }

    pub fn program(&self) -> Option<&'a str> {
        match self.speaker {
            Speaker::Followed(_) if self.is_about_unit => Some("systemd"),
            Speaker::Followed(OVERFLOW) | Speaker::Journald | Speaker::Other => None,
            Speaker::Followed(id) => Some(programs::of_unit(&self.selector.origin(id).name)),
        }
    }
}

pub struct Selector {
    units: Units,
    origins: Vec<Origin>,
}

impl Selector {
    pub fn new(units: Units) -> Self {
        Self { units, origins: vec![origin("kernel"), origin("journal")] }
    }

    pub fn origin(&self, id: OriginId) -> &Origin {
        &self.origins[usize::from(id.0)]
    }

    /// `field` is `NAME=value`, or its start.
    pub fn classify(&mut self, field: &[u8]) -> Field {
        match field {
            _ if field.starts_with(MESSAGE) => Field::Message,
            _ if field.starts_with(HOSTNAME) => Field::Hostname,
            _ if field.starts_with(b"CONTAINER_ID=") => Field::Container,
            _ if let Some(tag) = field.strip_prefix(b"SYSLOG_IDENTIFIER=") => {
                let position = self.units.tags.iter().position(|wanted| wanted.as_bytes() == tag);
                position.and_then(|position| position.try_into().ok()).map_or(Field::Other, Field::Tag)
            }
            // SELinux's and AppArmor's denials have this type, which only the kernel can give a record.
            b"_TRANSPORT=kernel" | b"_AUDIT_TYPE=1400" => Field::From(KERNEL),
            b"_TRANSPORT=driver" => Field::Journald,
            b"_PID=1" => Field::Init,
            _ => match (field.strip_prefix(b"_SYSTEMD_UNIT="), field.strip_prefix(b"UNIT=")) {
                (Some(unit), _) => self.followed(unit).map_or(Field::Other, Field::From),
                (_, Some(unit)) => self.followed(unit).map_or(Field::Other, Field::About),
                _ => Field::Other,
            },
        }
    }

    fn followed(&mut self, unit: &[u8]) -> Option<OriginId> {
        let unit = str::from_utf8(unit).ok().filter(|unit| self.units.contains(unit))?;
        let known = self.origins.iter().position(|origin| origin.name == unit);
        let position = known.unwrap_or(self.origins.len());
        if known.is_none() && position < MAX_ORIGINS {
            self.origins.push(origin(unit));
        }
        Some(u8::try_from(position).map_or(OVERFLOW, OriginId))
    }

    /// The followed unit and its lost lines, if this is journald's notice of its rate limit.
    /// Old versions name the unit's cgroup.
    pub fn suppressed<'a>(&self, notice: &'a [u8]) -> Option<(&'a str, u64)> {
        let notice = str::from_utf8(notice.strip_prefix(b"Suppressed ")?).ok()?;
        let (count, path) = notice.split_once(" messages from ")?;
        Some((path.split('/').find(|unit| self.units.contains(unit))?, count.parse().ok()?))
    }
}

fn origin(name: &str) -> Origin {
    Origin { name: name.into(), trust: Trust::Node, pod: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_limit_is_understood_in_both_wordings() {
        let selector = Selector::new(Units::default());
        let lost = |notice: &'static str| selector.suppressed(notice.as_bytes());
        assert_eq!(lost("Suppressed 12 messages from kubelet.service"), Some(("kubelet.service", 12)));
        assert_eq!(
            lost("Suppressed 7 messages from /system.slice/docker.service"),
            Some(("docker.service", 7))
        );
        assert_eq!(lost("Suppressed 7 messages from /system.slice/sshd.service"), None);
    }

    #[test]
    fn units_past_the_limit_share_an_origin() {
        let mut selector = Selector::new(Units::default());
        let ids: Vec<_> =
            (0..300).map(|n| selector.followed(format!("k3s-{n}.service").as_bytes())).collect();
        assert_eq!(selector.origin(ids[253].unwrap()).name, "k3s-253.service");
        assert_eq!(selector.origin(ids[299].unwrap()).name, "journal");
    }
}
