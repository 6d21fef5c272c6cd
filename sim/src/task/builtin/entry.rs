//! How a built-in task describes itself.

use anyhow::Result;

use crate::config::{Physics, RewardKind, TaskConfig};
use crate::environment::{Capabilities, Spec};
use crate::mujoco::{Model, ModelFiles};
use crate::package::Package;
use crate::scene::{Parts, RATE_HZ, Scene, Source};

pub struct TaskEntry {
    pub name: &'static str,
    pub summary: &'static str,
    pub(crate) build: Build,
}

pub enum Build {
    Code(Code),
    /// This holds a task file's text, and the package that has its model.
    File(&'static str, Package),
}

/// Defines a task in Rust, by a function that writes its MJCF and one that builds its parts.
pub struct Code {
    /// The scripted expert needs this many control steps, with time to spare.
    pub horizon: usize,
    pub model: fn(Physics) -> String,
    pub parts: fn(&Model, RewardKind) -> Result<Parts>,
}

impl TaskEntry {
    /// Tells whether using it would first download its model.
    pub fn needs_fetching(&self) -> bool {
        matches!(&self.build, Build::File(_, package) if !package.is_fetched())
    }
}

impl Code {
    pub fn scene(&self, name: String, config: &TaskConfig) -> Result<Scene> {
        let files = ModelFiles::of_text((self.model)(config.physics)).into();
        let source = Source { files, patch: String::new(), is_stripped: true };
        let model = source.compile()?;
        let parts = (self.parts)(&model, config.reward)?;
        let can = Capabilities { fast_physics: true, ..Capabilities::default() };
        let base = Spec { name, rate_hz: RATE_HZ, horizon: self.horizon, can, ..Spec::default() };
        Scene::new(base, source, model, parts, config)
    }
}
