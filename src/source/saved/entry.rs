//! A file or a member of an archive that is about to be read.

use std::path::PathBuf;

use jiff::Timestamp;

use super::Summary;
use crate::source::bundle::{Owner, node_files};

/// Kubernetes is younger, so an earlier file time was made up by a build tool.
const YEAR_2014: i64 = 1_388_534_400;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub owner: Owner,
    /// The user named it, and should then hear why it was skipped.
    pub is_given: bool,
    /// No line in it is later than this.
    pub written: Timestamp,
    /// How many compressions and archives are around it.
    pub layers: usize,
}

impl Entry {
    pub fn given(name: &str) -> Self {
        Self {
            name: name.into(),
            owner: Owner::of(name),
            is_given: true,
            written: Timestamp::now(),
            layers: 0,
        }
    }

    /// `modified` is in seconds since 1970.
    pub fn modified(self, seconds: i64) -> Self {
        let modified = Timestamp::from_second(seconds).ok().filter(|_| seconds > YEAR_2014);
        Self { written: modified.map_or(self.written, |time| time.min(self.written)), ..self }
    }

    pub fn member(&self, path: &str) -> Self {
        let name = format!("{}:{}", self.name, path.trim_start_matches("./"));
        Self {
            owner: Owner::of(&name),
            name,
            is_given: false,
            written: self.written,
            layers: self.layers + 1,
        }
    }

    /// For a member that is one of a node's files, the name of its tree and its path on the node.
    pub fn place_on_node(&self, member: &str) -> Option<(String, PathBuf)> {
        let member = member.trim_start_matches("./").trim_start_matches('/');
        let (root, path) = node_files::in_tree(member).or_else(|| node_files::relocated(member))?;
        Some((format!("{}/{root}", self.name.replace(':', "/")).trim_end_matches('/').into(), path))
    }

    /// What is known of it before it is read.
    pub fn summary(&self) -> Summary {
        let Owner { directory, program, pod } = self.owner.clone();
        let node = self.owner.node().map(String::from);
        Summary {
            name: self.name.clone(),
            is_given: self.is_given,
            node,
            directory,
            program,
            pod,
            ..Summary::default()
        }
    }
}
