//! Reads a client certificate. Its key often sits in the same file, and is never parsed or kept.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use x509_parser::pem::Pem;

use crate::host::{Kubelet, Root};

const MAX_EARLIER: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    /// The file that holds it, which is the kubeconfig if the certificate is embedded there.
    pub path: PathBuf,
    /// The NAME of `system:node:NAME`. RKE's certificate has none.
    pub node: Option<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

pub fn parse(path: &Path, bytes: &[u8]) -> Option<Certificate> {
    let pem = Pem::iter_from_buffer(bytes).map_while(Result::ok).find(|pem| pem.label == "CERTIFICATE")?;
    let certificate = pem.parse_x509().ok()?;
    let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    let node = name.and_then(|name| name.strip_prefix("system:node:"));
    // "No expiry" is written as the end of year 9999, which is past the last Timestamp.
    let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
    Some(Certificate {
        path: path.into(),
        node: node.filter(|node| (1..=253).contains(&node.len())).map(String::from),
        not_before: time(certificate.validity().not_before.timestamp()),
        not_after: time(certificate.validity().not_after.timestamp()),
    })
}

/// The dated files that rotation leaves and a reset removes, newest first.
pub fn dated_files(root: &Root, kubelet: &Kubelet) -> Vec<PathBuf> {
    let names = root.list(&kubelet.cert_dir).unwrap_or_default();
    let dated = names.iter().rev().filter(|name| name.as_encoded_bytes().starts_with(b"kubelet-client-2"));
    dated.take(MAX_EARLIER).map(|name| kubelet.cert_dir.join(name)).collect()
}

/// The name that the node's certificates had before `name`, and when the first for `name` was issued.
pub fn earlier_name(root: &Root, kubelet: &Kubelet, name: &str) -> Option<(String, Timestamp)> {
    let read = |path: PathBuf| parse(&path, root.read_text(&path).ok()?.as_bytes());
    let mut since = None;
    for certificate in dated_files(root, kubelet).into_iter().filter_map(read) {
        match certificate.node {
            Some(node) if node == name => since = Some(certificate.not_before),
            node => return node.zip(since),
        }
    }
    None
}
