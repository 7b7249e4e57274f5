//! Works out which of the host names in saved logs are the same machine.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::text::clean_line;

const MAX_HOSTS: usize = 5000;
const OTHER_HOSTS: &str = "(other hosts)";

pub type HostId = usize;

#[derive(Default)]
pub struct Hosts {
    /// By the name in lower case. Lines that name no host are under the empty name.
    ids: BTreeMap<String, HostId>,
    names: Vec<String>,
}

impl Hosts {
    pub fn id(&mut self, name: Option<&str>) -> HostId {
        let mut name = name.unwrap_or_default();
        let mut key = name.to_ascii_lowercase();
        if self.ids.len() >= MAX_HOSTS && !self.ids.contains_key(&key) {
            (name, key) = (OTHER_HOSTS, OTHER_HOSTS.into());
        }
        *self.ids.entry(key).or_insert_with(|| {
            self.names.push(clean_line(name, 253));
            self.names.len() - 1
        })
    }

    pub fn name(&self, host: HostId) -> Option<&str> {
        self.names.get(host).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// For each host, the host that stands for its machine. A short name and the only FQDN that
    /// begins with it are one machine whose name has drifted. Lines that name no host belong to
    /// the only machine, if there is only one.
    pub fn machines(&self) -> Vec<HostId> {
        let mut machines: Vec<_> = (0..self.names.len()).collect();
        for (short, id) in self.ids.iter().filter(|(name, _)| !name.is_empty() && !name.contains('.')) {
            let prefix = format!("{short}.");
            let longer = self.ids.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
            if let [(_, only)] =
                longer.filter(|(name, _)| name.parse::<IpAddr>().is_err()).collect::<Vec<_>>()[..]
            {
                machines[*only] = *id;
            }
        }
        let mut named = self.ids.iter().filter(|(name, _)| !name.is_empty()).map(|(_, id)| machines[*id]);
        if let (Some(first), Some(unnamed)) = (named.next(), self.ids.get(""))
            && named.all(|other| other == first)
        {
            machines[*unnamed] = first;
        }
        machines
    }
}
