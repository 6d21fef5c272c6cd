//! A task file's TOML, as written. `docs/reference/task-file.md` describes each key.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use glam::DVec3;
use serde::Deserialize;
use toml::Spanned;

use super::control::Control;
use super::goals::GoalEntry;
use super::observe::{GoalPoints, Observe};
use super::resets::Resets;
use super::rewards::{Conditions, Term};
use super::values::{Name, Number, OneOrMore, line_at, vector};
use crate::environment::Layout;
use crate::mujoco::Model;
use crate::render::Camera;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    pub model: String,
    #[serde(default = "default_rate_hz")]
    pub rate_hz: f64,
    pub horizon: usize,
    pub success: Option<Spanned<Conditions>>,
    pub failure: Option<Spanned<Conditions>>,
    /// `task.physics=fast` adds this MJCF to the model.
    #[serde(default)]
    pub fast: String,
    #[serde(default)]
    pub order: Vec<Name>,
    #[serde(default)]
    pub goals: BTreeMap<Name, GoalEntry>,
    pub goal_space: Option<GoalPoints>,
    #[serde(default)]
    pub demonstrations: Demonstrations,
    #[serde(default)]
    pub control: Control,
    #[serde(default)]
    pub observe: Observe,
    #[serde(default)]
    pub reset: Resets,
    #[serde(default)]
    pub rewards: BTreeMap<String, Term>,
    #[serde(default)]
    pub camera: View,
    /// The program reads this table with its other settings.
    #[serde(default, rename = "settings")]
    _settings: toml::Table,
}

fn default_rate_hz() -> f64 {
    10.0
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Demonstrations {
    /// This tells a user where to get them.
    pub source: Option<String>,
    pub layouts: Vec<Layout>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct View {
    eye: Option<[Number; 3]>,
    target: Option<[Number; 3]>,
    field_of_view: Option<Number>,
    pub groups: Option<Vec<u8>>,
}

impl View {
    pub fn camera(&self, model: &Model) -> Result<Camera> {
        let target = self.target.map_or(model.centre(), vector);
        let eye = self.eye.map_or(target + model.extent() * DVec3::new(1.4, -1.1, 0.9), vector);
        ensure!(eye.truncate() != target.truncate(), "camera.eye is straight over its target. Move it aside");
        let field_of_view = self.field_of_view.map_or(0.6, |angle| angle.0);
        ensure!((0.01..=3.0).contains(&field_of_view), "camera.field_of_view must be from 0.01 to 3 radians");
        Ok(Camera { eye, target, field_of_view })
    }
}

impl TaskSpec {
    pub fn parse(text: &str) -> Result<Self> {
        let mut spec: Self = toml::from_str(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            let cause = error.message().trim();
            let hint =
                if cause.contains("`settings`") { ". Settings of training go under [settings]" } else { "" };
            anyhow!("line {line}: {cause}{hint}")
        })?;
        ensure!((1..=100_000).contains(&spec.horizon), "horizon must be from 1 to 100000 control steps");
        ensure!((0.01..=10_000.0).contains(&spec.rate_hz), "rate_hz must be from 0.01 to 10000");
        if let Some(GoalPoints { achieved, desired, within }) = &spec.goal_space {
            ensure!(
                spec.success.is_none() && spec.goals.is_empty(),
                "a task with [goal_space] succeeds by meeting that goal. Remove `success` and [goals]"
            );
            let near = Term::near([achieved.clone(), desired.clone()], *within);
            spec.success = Some(Spanned::new(achieved.span(), OneOrMore(vec![near])));
        }
        Ok(spec)
    }
}
