//! Picks single attributes out of a message, so that one which a new kernel has added does no harm.

use std::net::IpAddr;

use netlink_packet_core::{DefaultNla, NlasIterator, parse_ip};

use super::emit;

const HEADER_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    /// The attributes that follow a header of this size.
    pub fn after(header_bytes: usize, payload: &'a [u8]) -> Self {
        Self(payload.get(header_bytes..).unwrap_or_default())
    }

    pub fn all(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        NlasIterator::new(self.0).map_while(Result::ok).filter_map(|attribute| {
            let (kind, length) = (attribute.kind(), usize::from(attribute.length()));
            Some((kind, attribute.into_inner().get(HEADER_BYTES..length)?))
        })
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.all().find(|(found, _)| *found == kind).map(|(_, value)| value)
    }

    pub fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }

    pub fn array<const N: usize>(self, kind: u16) -> Option<[u8; N]> {
        self.bytes(kind)?.try_into().ok()
    }

    pub fn u8(self, kind: u16) -> Option<u8> {
        self.array(kind).map(u8::from_ne_bytes)
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        self.array(kind).map(u32::from_ne_bytes)
    }

    /// nftables gives its numbers in network byte order.
    pub fn be32(self, kind: u16) -> Option<u32> {
        self.array(kind).map(u32::from_be_bytes)
    }

    pub fn ip(self, kind: u16) -> Option<IpAddr> {
        parse_ip(self.bytes(kind)?).ok()
    }

    /// An absent text is empty.
    pub fn text(self, kind: u16) -> String {
        c_text(self.bytes(kind).unwrap_or_default())
    }
}

/// The text before the first NUL.
pub fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

pub fn push(request: &mut Vec<u8>, kind: u16, value: &[u8]) {
    request.extend(emit(&DefaultNla::new(kind, value.into())));
}
