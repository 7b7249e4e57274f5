//! Finds the credential that the kubelet uses, or why it has none.

use std::path::{Path, PathBuf};

use base64::Engine;

use super::certificate::{self, Certificate};
use crate::config::Settings;
use crate::host::{Layout, Root, is_absent};
use crate::kube::kubeconfig;

const ROTATED: &str = "kubelet-client-current.pem";
/// A kubelet writes this once it has started with a credential, and a reset removes it.
const RUN_MARKER: &str = "cpu_manager_state";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Credential {
    Certificate(Certificate),
    /// A token or a helper program, which tells no name.
    Other,
    /// The node has not joined, is joining, or has been reset.
    Absent,
    /// The node has joined, and its kubelet fetches the missing kubeconfig again when it starts.
    Renewable,
    /// The kubelet has no API server, or this root does not show its files.
    #[default]
    Unseen,
    /// nodehound cannot read this file, although the kubelet may.
    Unreadable(PathBuf, String),
    /// The node has joined, and the kubelet cannot use one of its files.
    Broken(Defect),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Defect {
    pub part: Part,
    pub path: PathBuf,
    /// What is wrong with the file's content. It is absent if the file is.
    pub damage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Kubeconfig,
    Certificate,
}

#[derive(Default)]
pub struct Credentials {
    pub current: Credential,
    /// The kubeconfig's own certificate, if rotation has replaced it. The kubelet checks it as it starts.
    pub superseded: Option<Certificate>,
    /// Whether the kubelet has a bootstrap kubeconfig with which to ask for a new certificate.
    pub can_bootstrap: bool,
    pub directories: Vec<PathBuf>,
}

impl Credentials {
    pub fn certificate(&self) -> Option<&Certificate> {
        match &self.current {
            Credential::Certificate(certificate) => Some(certificate),
            _ => None,
        }
    }
}

pub fn read(root: &Root, layout: &Layout, settings: &Settings) -> Credentials {
    let kubelet = &layout.kubelet;
    let mut reader = Reader { root, directories: Vec::new() };
    let can_bootstrap = kubelet.bootstrap_kubeconfig.as_ref().is_some_and(|path| root.exists(path));
    let (current, superseded) = match &settings.node.certificate {
        Some(path) => (reader.certificate_file(path), None),
        None if !kubelet.installed => (Credential::Unseen, None),
        None => {
            let rotated = reader.certificate_file(&kubelet.cert_dir.join(ROTATED));
            let named = kubelet.kubeconfig.as_ref().map(|path| match reader.kubeconfig(path) {
                Credential::Absent => without_kubeconfig(root, layout, path, &rotated, can_bootstrap),
                // At a first join the kubelet writes its kubeconfig, and then waits for the certificate.
                Credential::Broken(Defect { damage: None, .. })
                    if can_bootstrap && certificate::dated_files(root, kubelet).is_empty() =>
                {
                    Credential::Absent
                }
                found => found,
            });
            choose(named, rotated, kubelet.rotates_certificates)
        }
    };
    Credentials { current, superseded, can_bootstrap, directories: reader.directories }
}

/// Tells a node that has lost its kubeconfig from one that was reset or has never joined.
fn without_kubeconfig(
    root: &Root,
    layout: &Layout,
    path: &Path,
    rotated: &Credential,
    can_bootstrap: bool,
) -> Credential {
    let kubelet = &layout.kubelet;
    // A reset also removes the kubelet's config, and an image that has never joined holds no marker.
    let is_configured = kubelet.config_file.as_ref().is_none_or(|config| root.exists(config));
    let has_joined = matches!(rotated, Credential::Certificate(_))
        || (is_configured && root.exists(kubelet.root_dir.join(RUN_MARKER)));
    // k3s and RKE2, which have a data directory, write the kubeconfig at each start.
    let is_renewable = can_bootstrap || layout.data_dir.is_some();
    match (has_joined, is_renewable) {
        (false, _) => Credential::Absent,
        (true, true) => Credential::Renewable,
        (true, false) => {
            Credential::Broken(Defect { part: Part::Kubeconfig, path: path.into(), damage: None })
        }
    }
}

/// Chooses between what the kubeconfig names and what rotation has fetched.
fn choose(
    named: Option<Credential>,
    rotated: Credential,
    rotates: bool,
) -> (Credential, Option<Certificate>) {
    use Credential::{Absent, Broken, Certificate, Other, Renewable, Unreadable, Unseen};
    let current = match (named, rotated) {
        // The setting may be in a file that is out of sight, but a newer certificate tells the same.
        (Some(Certificate(named)), Certificate(rotated))
            if rotates || (rotated.node == named.node && rotated.not_after > named.not_after) =>
        {
            let superseded = Some(named).filter(|named| named.path != rotated.path);
            return (Certificate(rotated), superseded);
        }
        (Some(Other), rotated @ Certificate(_)) if rotates => rotated,
        (
            Some(Absent | Renewable | Unseen) | None,
            rotated @ (Certificate(_) | Unreadable(..) | Broken(_)),
        ) => rotated,
        (Some(named), _) => named,
        (None, _) => Unseen,
    };
    (current, None)
}

/// Reads the credential's files, and notes their directories so that they can be watched.
struct Reader<'a> {
    root: &'a Root,
    directories: Vec<PathBuf>,
}

impl Reader<'_> {
    fn text(&mut self, path: &Path) -> Result<String, Credential> {
        self.directories.extend(path.parent().map(PathBuf::from));
        self.root.read_text(path).map_err(|error| match is_absent(&error) {
            true if self.root.is_live() && self.root.sees(path) => Credential::Absent,
            // A copy leaves secrets out, and a pod sees only what is mounted.
            true => Credential::Unseen,
            false => Credential::Unreadable(path.into(), error.to_string()),
        })
    }

    /// In a copy, the tool that made it may have masked the content, so the node is not blamed.
    fn damaged(&self, part: Part, path: &Path, damage: &str) -> Credential {
        match self.root.is_live() {
            true => Credential::Broken(Defect { part, path: path.into(), damage: Some(damage.into()) }),
            false => Credential::Unreadable(path.into(), damage.into()),
        }
    }

    fn kubeconfig(&mut self, path: &Path) -> Credential {
        let config = match self.text(path).map(|text| kubeconfig::parse(&text)) {
            Ok(Ok(config)) => config,
            Ok(Err(error)) => return self.damaged(Part::Kubeconfig, path, &error),
            Err(instead) => return instead,
        };
        if config.auth_infos.is_empty() && config.clusters.is_empty() && self.root.is_live() {
            return self.damaged(Part::Kubeconfig, path, "it names no cluster and no user");
        }
        let user = kubeconfig::user(&config);
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        if let Some(data) = given(user.client_certificate_data) {
            let data: String = data.split_whitespace().collect();
            return self
                .pem(path, &base64::engine::general_purpose::STANDARD.decode(data).unwrap_or_default());
        }
        let Some(file) = given(user.client_certificate) else { return Credential::Other };
        let file = path.with_file_name("").join(file);
        match self.certificate_file(&file) {
            Credential::Absent => {
                Credential::Broken(Defect { part: Part::Certificate, path: file, damage: None })
            }
            found => found,
        }
    }

    fn certificate_file(&mut self, path: &Path) -> Credential {
        self.text(path).map_or_else(|instead| instead, |text| self.pem(path, text.as_bytes()))
    }

    fn pem(&self, path: &Path, bytes: &[u8]) -> Credential {
        let damaged = || self.damaged(Part::Certificate, path, "it holds no valid client certificate");
        certificate::parse(path, bytes).map_or_else(damaged, Credential::Certificate)
    }
}
