//! Which pods are followed.

use globset::{Glob, GlobSet};

use super::Pods;
use crate::model::PodRef;

#[derive(Debug)]
pub struct PodSelector {
    pub is_enabled: bool,
    namespaces: GlobSet,
    names: GlobSet,
    pub bad_glob: Option<String>,
}

impl PodSelector {
    pub fn new(settings: &Pods) -> Self {
        let mut bad_glob = None;
        let mut compile = |patterns: &[String]| {
            let good = |pattern: &String| {
                Glob::new(pattern).map_err(|error| bad_glob = Some(error.to_string())).ok()
            };
            GlobSet::new(patterns.iter().filter_map(good)).unwrap_or_default()
        };
        let (namespaces, names) = (compile(&settings.namespaces), compile(&settings.names));
        Self { is_enabled: settings.enabled, namespaces, names, bad_glob }
    }

    pub fn wants(&self, pod: &PodRef) -> bool {
        self.is_enabled && (self.namespaces.is_match(&pod.namespace) || self.names.is_match(&pod.name))
    }
}
