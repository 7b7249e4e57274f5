//! The facts that a probe hands to a repair.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

trait Facts: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + Debug + Send + Sync + PartialEq> Facts for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// What a repair would act on, such as a file and its hash. The probe chooses the type, and a
/// repair recognises its faults by it. A target is never shown or stored.
#[derive(Clone, Debug)]
pub struct Target(Arc<dyn Facts>);

impl Target {
    pub fn new(facts: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self(Arc::new(facts))
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(&*other.0)
    }
}
