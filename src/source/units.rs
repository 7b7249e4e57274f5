//! Which systemd units are the kubelet and the container runtime.

use crate::config::Settings;
use crate::host::Layout;
use crate::host::distributions::is_node_unit;

const MAX_DISCOVERED: usize = 16;
/// A kubelet that was started by hand can be in one of these, which also hold any user's programs.
const SHARED_UNITS: [&str; 5] =
    ["ssh.service", "sshd.service", "cron.service", "crond.service", "atd.service"];

/// The units that are followed: the distributions' own, the configured ones and the discovered ones.
#[derive(Clone, Debug, Default)]
pub struct Units {
    configured: Vec<String>,
    discovered: Vec<String>,
    /// The `SYSLOG_IDENTIFIER`s whose entries are passed on whole, from any unit.
    pub tags: Vec<String>,
}

impl Units {
    pub fn new(settings: &Settings) -> Self {
        let node = &settings.node;
        let names = settings.journal.units.iter().chain(&node.kubelet_unit).chain(&node.runtime_unit);
        Self { configured: names.cloned().collect(), discovered: Vec::new(), tags: Vec::new() }
    }

    /// Adds the units that hold this node's kubelet and runtime. Returns whether any is new.
    pub fn adapt(&mut self, layout: &Layout) -> bool {
        let before = self.discovered.len();
        for unit in layout.kubelet.unit.iter().chain(&layout.runtime.unit) {
            if !self.contains(unit)
                && !SHARED_UNITS.contains(&unit.as_str())
                && self.discovered.len() < MAX_DISCOVERED
            {
                self.discovered.push(unit.clone());
            }
        }
        self.discovered.len() > before
    }

    pub fn has_configured(&self) -> bool {
        !self.configured.is_empty() || !self.tags.is_empty()
    }

    /// As with `systemctl`, a configured name may leave `.service` out.
    pub fn contains(&self, unit: &str) -> bool {
        let is_named = |name: &String| name == unit || Some(name.as_str()) == unit.strip_suffix(".service");
        is_node_unit(unit) || self.configured.iter().chain(&self.discovered).any(is_named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discovered_unit_stays_followed_unless_users_share_it() {
        let (mut units, mut layout) = (Units::default(), Layout::default());
        (layout.kubelet.unit, layout.runtime.unit) =
            (Some("agent.service".into()), Some("cron.service".into()));
        assert!(units.adapt(&layout));
        assert!(!units.adapt(&layout) && !units.adapt(&Layout::default()));
        assert!(units.contains("agent.service") && !units.contains("cron.service"));
    }

    #[test]
    fn a_configured_name_may_leave_the_suffix_out() {
        let mut settings = Settings::default();
        settings.journal.units = vec!["agent".into()];
        settings.node.runtime_unit = Some("runtime.scope".into());
        let units = Units::new(&settings);
        assert!(units.contains("agent.service") && units.contains("runtime.scope"));
        assert!(units.contains("crio.service") && !units.contains("agent.scope"));
    }
}
