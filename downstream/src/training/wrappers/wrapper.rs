//! How something takes part in each update of any learner.

use anyhow::Result;
use zpolicy_kernels::State;

use crate::agents::Hierarchy;
use crate::distributed::ProcessGroup;
use crate::episode::{Batch, Counters};
use crate::training::Setup;
use crate::update::{Metrics, UpdateContext};

/// A batch, and all that it may change.
pub struct Lesson<'a> {
    pub setup: &'a Setup,
    pub hierarchy: &'a mut Hierarchy,
    pub batch: &'a mut Batch,
    pub counters: Counters,
    pub group: &'a ProcessGroup,
}

impl Lesson<'_> {
    pub fn context(&self) -> UpdateContext<'_> {
        self.setup.context(self.hierarchy, self.batch, self.counters, self.group)
    }
}

/// It gives `None` for a run that has no use for the wrapper.
pub type Builder = fn(&Setup, &Hierarchy) -> Result<Option<Box<dyn Wrapper>>>;

pub trait Wrapper {
    /// Takes its turn before the learner's, for which it may change the batch. Returns its own metrics.
    fn learn(&mut self, lesson: &mut Lesson) -> Result<Metrics>;

    /// Saves what the hierarchy does not hold.
    fn save(&self, _: &mut State) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &State) -> Result<()> {
        Ok(())
    }
}
