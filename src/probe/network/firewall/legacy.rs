//! Reads legacy iptables' tables. Only those that the kernel lists are asked for, since asking creates one.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use super::extension;
use super::rule::{Action, Field, IPV4, IPV6, Rule, Test, number, width};
use super::ruleset::{Base, Contents, IPTABLES_CHAINS, Table};
use crate::host::Root;
use crate::host::netlink::attribute::c_text;

const GET_INFO: i32 = 64;
const GET_ENTRIES: i32 = 65;
const NAME_BYTES: usize = 32;
/// `struct ipt_getinfo` is a name, and then words: the valid hooks, 5 entry points, 5 policies, a count and a size.
const INFO_BYTES: usize = NAME_BYTES + 13 * 4;
/// The entries follow a name and a size, at the alignment of their counters.
const ENTRIES_OFFSET: usize = (NAME_BYTES + 4).next_multiple_of(align_of::<u64>());
/// A match and a target both start with their size, their name and their revision.
const EXTENSION_HEADER_BYTES: usize = 32;
const MAX_TABLE_BYTES: usize = 24 << 20;
const VERDICT_DROP: i32 = -1;
const VERDICT_ACCEPT: i32 = -2;
const VERDICT_RETURN: i32 = -5;

/// A table's outline, which nearly every change of its rules alters.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    family: u8,
    info: Vec<u8>,
}

pub fn outlines(root: &Root) -> io::Result<Vec<Outline>> {
    let mut outlines = Vec::new();
    for (family, file) in [(IPV4, "ip_tables_names"), (IPV6, "ip6_tables_names")] {
        let names = match root.read_text(format!("/proc/1/net/{file}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            names => names?,
        };
        for name in names.lines().filter(|name| name.len() < NAME_BYTES) {
            let mut info = name.as_bytes().to_vec();
            info.resize(INFO_BYTES, 0);
            ask(family, GET_INFO, &mut info)?;
            outlines.push(Outline { family, info });
        }
    }
    Ok(outlines)
}

/// `bytes` is an outline and then the table's entries.
pub fn exercise(family: u8, bytes: &[u8]) -> Option<Contents> {
    let (info, entries) = bytes.split_at_checked(INFO_BYTES)?;
    let outline = Outline { family, info: info.into() };
    outline.parse(Table { is_legacy: true, family, name: outline.name() }, entries)
}

impl Outline {
    fn word(&self, index: usize) -> usize {
        let bytes = self.info.get(NAME_BYTES + 4 * index..).and_then(<[u8]>::first_chunk::<4>);
        bytes.map_or(0, |bytes| u32::from_ne_bytes(*bytes) as usize)
    }

    pub fn name(&self) -> String {
        c_text(&self.info)
    }

    pub fn size(&self) -> usize {
        self.word(12)
    }

    pub fn read(&self) -> io::Result<Contents> {
        let name = self.name();
        if self.size() > MAX_TABLE_BYTES {
            return Err(io::Error::other(format!("the legacy table {name} is too large to read")));
        }
        let mut buffer = vec![0; ENTRIES_OFFSET + self.size()];
        buffer[..name.len()].copy_from_slice(name.as_bytes());
        buffer[NAME_BYTES..NAME_BYTES + 4].copy_from_slice(&(self.size() as u32).to_ne_bytes());
        ask(self.family, GET_ENTRIES, &mut buffer)?;
        let table = Table { is_legacy: true, family: self.family, name };
        self.parse(table, &buffer[ENTRIES_OFFSET..])
            .ok_or_else(|| io::Error::other("a legacy table cannot be parsed"))
    }

    fn parse(&self, table: Table, bytes: &[u8]) -> Option<Contents> {
        let hooks = || (0_u8..5).filter(|hook| (self.word(0) >> *hook) & 1 != 0);
        let mut starts: BTreeMap<_, _> = hooks()
            .map(|hook| (self.word(1 + usize::from(hook)), IPTABLES_CHAINS[usize::from(hook)].to_owned()))
            .collect();
        // A chain of the user's starts after an entry that only holds its name.
        let mut offset = 0;
        while offset < bytes.len() {
            let entry = Entry::at(bytes, offset, self.family)?;
            offset += entry.size;
            if entry.target.name == "ERROR" {
                starts.insert(offset, c_text(entry.target.info));
            }
        }
        let mut contents = Contents { table, bases: Vec::new(), chains: BTreeMap::new() };
        let (mut offset, mut chain) = (0, "");
        while offset < bytes.len() {
            let entry = Entry::at(bytes, offset, self.family)?;
            chain = starts.get(&offset).map_or(chain, String::as_str);
            let action = entry.action(self.family, &starts);
            if hooks().any(|hook| self.word(6 + usize::from(hook)) == offset) {
                contents.bases.extend(Base::of_iptables(&contents.table, chain, action == Action::Drop));
            } else if entry.target.name != "ERROR" {
                let rules = contents.chains.entry(chain.into()).or_default();
                rules.push(Rule {
                    number: rules.len() as u32 + 1,
                    handle: 0,
                    tests: entry.tests(self.family)?,
                    action,
                });
            }
            offset += entry.size;
        }
        Some(contents)
    }
}

/// `struct ipt_entry` or `struct ip6t_entry`.
struct Entry<'a> {
    header: &'a [u8],
    matches: &'a [u8],
    target: Extension<'a>,
    size: usize,
}

struct Extension<'a> {
    name: String,
    revision: u32,
    info: &'a [u8],
}

fn short(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

impl<'a> Extension<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let info = bytes.get(EXTENSION_HEADER_BYTES..short(bytes, 0)?)?;
        Some(Self { name: c_text(bytes.get(2..31)?), revision: (*bytes.get(31)?).into(), info })
    }
}

impl<'a> Entry<'a> {
    fn at(table: &'a [u8], offset: usize, family: u8) -> Option<Self> {
        let (offsets_at, header_bytes) = if family == IPV4 { (88, 112) } else { (140, 168) };
        let bytes = table.get(offset..)?;
        let (target_at, size) = (short(bytes, offsets_at)?, short(bytes, offsets_at + 2)?);
        let target = Extension::parse(bytes.get(target_at..size)?)?;
        Some(Self {
            header: bytes.get(..header_bytes)?,
            matches: bytes.get(header_bytes..target_at)?,
            target,
            size,
        })
    }

    /// The flags and the inversions. IPv6 has a byte for the traffic class before them.
    fn flags(&self, family: u8) -> (u8, u8) {
        let at = if family == IPV4 { 82 } else { 131 };
        (self.header[at], self.header[at + 1])
    }

    fn tests(&self, family: u8) -> Option<Vec<Test>> {
        let (size, source, destination) = if family == IPV4 { (4, 12, 16) } else { (16, 8, 24) };
        let (flags, inverted) = self.flags(family);
        let value = |at: usize, length: usize| self.header.get(at..at + length).map(number);
        let names = 4 * size;
        let fields = [
            (Field::Header(source), 0, 2 * size, size, 0x08),
            (Field::Header(destination), size, 3 * size, size, 0x10),
            (Field::InName, names, names + 32, 16, 0x01),
            (Field::OutName, names + 16, names + 48, 16, 0x02),
        ];
        let mut tests = Vec::new();
        for (field, at, mask_at, length, bit) in fields {
            let (mask, is_negated) = (value(mask_at, length)?, inverted & bit != 0);
            if mask != 0 || is_negated {
                tests.push(Test::equals(field, mask, value(at, length)? & mask, is_negated));
            }
        }
        if let Some(protocol) = u8::try_from(short(self.header, names + 64)?).ok().filter(|it| *it != 0) {
            tests.push(Test::equals(Field::Protocol, width(1), number(&[protocol]), inverted & 0x40 != 0));
        }
        // In IPv4 this flag asks for fragments.
        tests.extend((family == IPV4 && flags & 1 != 0).then(Test::unknown));
        let mut rest = self.matches;
        while !rest.is_empty() {
            let found = Extension::parse(rest)?;
            tests.extend(extension::tests(&found.name, found.revision, found.info));
            rest = rest.get(EXTENSION_HEADER_BYTES + found.info.len()..)?;
        }
        tests.shrink_to_fit();
        Some(tests)
    }

    fn action(&self, family: u8, starts: &BTreeMap<usize, String>) -> Action {
        let Extension { name, revision, info } = &self.target;
        if !name.is_empty() {
            return extension::action(name, *revision, info, family);
        }
        let is_goto = self.flags(family).0 & (if family == IPV4 { 2 } else { 4 }) != 0;
        match info.first_chunk().map(|verdict| i32::from_ne_bytes(*verdict)) {
            Some(VERDICT_DROP) => Action::Drop,
            Some(VERDICT_ACCEPT) => Action::Accept,
            Some(VERDICT_RETURN) => Action::Return,
            // A rule without a target jumps to the next one.
            Some(offset @ 0..) => match starts.get(&(offset as usize)) {
                Some(chain) if is_goto => Action::Goto(chain.as_str().into()),
                Some(chain) => Action::Jump(chain.as_str().into()),
                None => Action::Continue,
            },
            _ => Action::Unknown,
        }
    }
}

/// Any socket of the family takes these options, and this one is never bound or used.
#[allow(unsafe_code, reason = "no crate wraps a getsockopt whose buffer is also its request")]
fn ask(family: u8, option: i32, buffer: &mut [u8]) -> io::Result<()> {
    let (domain, level) = match family {
        IPV4 => (AddressFamily::Inet, libc::IPPROTO_IP),
        _ => (AddressFamily::Inet6, libc::IPPROTO_IPV6),
    };
    let socket: OwnedFd = socket(domain, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut length = libc::socklen_t::try_from(buffer.len()).map_err(io::Error::other)?;
    // SAFETY: The kernel touches at most `length` bytes of the buffer, which is borrowed for the call.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, option, buffer.as_mut_ptr().cast(), &mut length)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
