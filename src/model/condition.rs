//! The Node conditions that nodehound writes.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of a Node condition. Rule files declare them, so users can add their own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Condition(Cow<'static, str>);

impl Condition {
    pub const CNI: Self = Self(Cow::Borrowed("CniProblem"));
    pub const IDENTITY: Self = Self(Cow::Borrowed("NodeIdentityProblem"));
    pub const KUBELET_OR_RUNTIME: Self = Self(Cow::Borrowed("KubeletOrRuntimeProblem"));
    pub const MACHINE: Self = Self(Cow::Borrowed("MachineProblem"));
    /// The conditions that `rules/00-conditions.toml` declares, in its order.
    pub const BUILT_IN: [Self; 4] = [Self::CNI, Self::IDENTITY, Self::KUBELET_OR_RUNTIME, Self::MACHINE];
    pub const UNFIT: Self = Self(Cow::Borrowed("NodeUnfit"));
    pub const NEEDS_REBOOT: Self = Self(Cow::Borrowed("NeedsReboot"));
    /// The conditions for controllers to act on. They follow from the others, so no reason names them.
    pub const FOR_CONTROLLERS: [Self; 2] = [Self::UNFIT, Self::NEEDS_REBOOT];
    /// A source that every condition depends on names this one, since it cannot know the user's.
    pub const EVERY: Self = Self(Cow::Borrowed("*"));

    pub fn new(name: &str) -> Self {
        Self(name.to_owned().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_among(&self, conditions: &[Self]) -> bool {
        conditions.contains(self) || conditions.contains(&Self::EVERY)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
