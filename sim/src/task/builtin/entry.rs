//! How a built-in task describes itself.

use std::sync::Arc;

use anyhow::Result;

use crate::config::{Physics, RewardKind, TaskConfig};
use crate::environment::{Capabilities, Spec};
use crate::mujoco::Model;
use crate::package::Package;
use crate::render::DEFAULT_GROUPS;
use crate::robots::mjcf::VisualGeoms;
use crate::scene::SceneSource;
use crate::scene::parts::Parts;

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
#[derive(Clone, Copy)]
pub struct Code {
    pub rate_hz: f64,
    /// The scripted expert needs this many control steps, with time to spare.
    pub horizon: usize,
    pub model: fn(Physics, VisualGeoms) -> String,
    pub parts: fn(&Model, RewardKind) -> Result<Parts>,
}

impl TaskEntry {
    /// Tells whether using it would first download its model.
    pub fn needs_fetching(&self) -> bool {
        matches!(&self.build, Build::File(_, package) if !package.is_fetched())
    }
}

impl SceneSource for Code {
    fn base_spec(&self) -> Spec {
        let can = Capabilities { fast_physics: true, ..Capabilities::default() };
        Spec { rate_hz: self.rate_hz, horizon: self.horizon, can, ..Spec::default() }
    }

    fn parts(&self, model: &Arc<Model>, config: &TaskConfig) -> Result<Parts> {
        (self.parts)(model, config.reward)
    }

    fn xml(&self, physics: Physics) -> Result<String> {
        Ok((self.model)(physics, VisualGeoms::Kept))
    }

    fn visual_model(&self, physics: Physics) -> Result<(Arc<Model>, [u8; 6])> {
        Ok((Model::from_xml(&self.xml(physics)?)?, DEFAULT_GROUPS))
    }

    fn instability_hint(&self, _: Physics) -> &'static str {
        "try task.physics=exact or gentler actions"
    }
}
