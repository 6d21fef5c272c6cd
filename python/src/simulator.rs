//! A task's environments, side by side.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use pyo3::prelude::*;
use serde_json::json;
use zpolicy::internal::{Config, configure};
use zpolicy_sim::{End, Environment, Notice, Placement, Step, Task, for_each_parallel};

use crate::bridge::{bytes, floats, lock, released};

#[pyclass(frozen)]
pub struct Simulator {
    pub task: Arc<Task>,
    pub config: Config,
    environments: Mutex<Vec<Box<dyn Environment>>>,
}

#[pymethods]
impl Simulator {
    #[new]
    fn new(python: Python, words: Vec<String>, count: usize) -> PyResult<Self> {
        released(python, || {
            ensure!((1..=4096).contains(&count), "give 1 to 4096 environments, not {count}");
            let config = configure(&words)?;
            let task = Task::new(&config.task)?;
            let environments = (0..count).map(|_| task.environment()).collect::<Result<_>>()?;
            Ok(Self { task, config, environments: Mutex::new(environments) })
        })
    }

    fn describe(&self) -> String {
        let spec = self.task.spec();
        let ends = |end: f32| Vec::from_iter(spec.actions.iter().map(|action| action.actuation.stretch(end)));
        let described = json!({
            "name": spec.name,
            "observations": Vec::from_iter(spec.observation_names()),
            "actions": spec.action_names(),
            "cameras": zpolicy_downstream::image_shapes(spec),
            "low": ends(-1.0),
            "high": ends(1.0),
            "rate_hz": spec.rate_hz,
            "horizon": spec.horizon,
            "has_score": self.task.has_goals(),
            "skill_cost": spec.skill_cost,
        });
        described.to_string()
    }

    /// Resets each environment that has a seed, and steps the others. Returns a row for each: the
    /// reward, success, terminated, truncated, the score, the pose and the observation.
    fn advance(&self, python: Python, seeds: Vec<Option<u64>>, actions: &[u8]) -> PyResult<Vec<u8>> {
        released(python, || {
            let columns = &self.task.spec().actions;
            let actions = floats(actions);
            let mut environments = lock(&self.environments);
            ensure!(
                seeds.len() == environments.len() && actions.len() == seeds.len() * columns.len(),
                "each environment needs one seed or None, and one action"
            );
            let mut envs = Vec::new();
            for ((environment, given), seed) in
                environments.iter_mut().zip(actions.chunks(columns.len())).zip(&seeds)
            {
                let action = Vec::from_iter(
                    columns.iter().zip(given).map(|(column, &value)| column.actuation.shrink(value)),
                );
                environment.expect(match *seed {
                    Some(seed) => Notice::Reset(Placement::from_seed(seed)),
                    None => Notice::Steps { commands: &action, has_targets: false },
                });
                envs.push((environment, action, Vec::new()));
            }
            for_each_parallel(&mut envs, |index, (environment, action, row)| {
                let Step { reward, success, score, end, .. } = match seeds[index] {
                    Some(seed) => {
                        environment.reset(Placement::from_seed(seed))?;
                        Step::default()
                    }
                    None => environment.step(action)?,
                };
                row.push(reward);
                row.extend([success, end == Some(End::Terminal), end == Some(End::TimeLimit)].map(f32::from));
                row.push(score.unwrap_or_default());
                row.resize(5 + columns.len(), 0.0);
                environment.measure_pose(&mut row[5..]);
                environment.observe(row);
                Ok(())
            })?;
            Ok(bytes(envs.into_iter().flat_map(|(_, _, row)| row)))
        })
    }

    /// Returns each environment's images, end to end.
    fn frames(&self, python: Python) -> PyResult<Vec<u8>> {
        released(python, || {
            let mut environments = lock(&self.environments);
            let mut frames =
                Vec::from_iter(environments.iter_mut().map(|environment| (environment, Vec::new())));
            for_each_parallel(&mut frames, |_, (environment, frame)| {
                environment.images().map(|own| *frame = own)
            })?;
            Ok(frames.into_iter().flat_map(|(_, frame)| frame).collect())
        })
    }

    fn instructions(&self) -> Vec<String> {
        lock(&self.environments).iter().filter_map(|environment| environment.instruction()).collect()
    }

    /// Red, green and blue bytes, row by row from the top.
    fn draw(&self, python: Python, index: usize, width: u16, height: u16) -> PyResult<Vec<u8>> {
        released(python, || {
            let renderer = self.task.renderer()?;
            let snapshot = lock(&self.environments).get(index).and_then(|environment| environment.snapshot());
            Ok(renderer
                .draw(&snapshot.context("there is no such environment")?, width.into(), height.into())?
                .pixels)
        })
    }
}

#[pyfunction]
pub fn task_names() -> Vec<&'static str> {
    zpolicy_sim::task_names()
}
