//! Skill files, demonstrations, and skills on a task's robot.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use pyo3::prelude::*;
use zpolicy::internal::configure;
use zpolicy_downstream::gather_demonstrations;
use zpolicy_kernels::{Latent, to_host};

use crate::bridge::{bytes, floats, lock, released};
use crate::simulator::Simulator;

#[pyclass(frozen)]
pub struct Skills(Mutex<zpolicy_skills::Skills>);

#[pymethods]
impl Skills {
    #[new]
    fn new(python: Python, path: PathBuf) -> PyResult<Self> {
        released(python, || Ok(Self(Mutex::new(zpolicy_skills::Skills::read(&path, &Device::Cpu)?))))
    }

    fn describe(&self, python: Python) -> PyResult<String> {
        released(python, || Ok(serde_json::to_string(&lock(&self.0).description)?))
    }

    /// `poses` is [count, length, columns], and `before` [count, context].
    fn encode(&self, python: Python, poses: &[u8], before: &[u8]) -> PyResult<Vec<u8>> {
        released(python, || Ok(bytes(to_host(&lock(&self.0).encode(&floats(poses), &floats(before))?)?)))
    }

    /// `before` is [count, columns]. Returns each row's means and then its deviations, or its logits.
    fn prior(&self, python: Python, before: &[u8], observed: Option<&[u8]>) -> PyResult<Vec<u8>> {
        released(python, || {
            let skills = lock(&self.0);
            ensure!(
                skills.events.is_none(),
                "the prior of skills between events is a plan for a task's goal. SkillVectorEnv gives it"
            );
            let size = skills.latent().size();
            let mut rows =
                skills.prior(&floats(before), observed.map(floats).as_deref())?.parameters()?.to_vec2()?;
            rows.iter_mut().for_each(|row| Latent::spreads_to_deviations(&mut row[size..]));
            Ok(bytes(rows.concat()))
        })
    }

    /// Returns [count, length, columns], and how many poses of each segment count.
    fn decode(
        &self,
        python: Python,
        z: &[u8],
        before: &[u8],
        count: usize,
    ) -> PyResult<(Vec<u8>, Vec<usize>)> {
        released(python, || {
            let z = Tensor::from_vec(floats(z), (count, ()), &Device::Cpu)?;
            let decoded = lock(&self.0).decode(&z, &floats(before))?;
            Ok((bytes(to_host(&decoded.poses)?), decoded.lengths))
        })
    }
}

#[pyclass(frozen)]
pub struct SkillStepper(Mutex<zpolicy_downstream::SkillStepper>);

#[pymethods]
impl SkillStepper {
    /// Makes a stepper for `skills`, or without them for poses in `columns`.
    #[new]
    fn new(
        python: Python,
        simulator: &Simulator,
        skills: Option<&Skills>,
        columns: Vec<String>,
    ) -> PyResult<Self> {
        let Simulator { task, config, .. } = simulator;
        let stepper = || match skills {
            Some(skills) => zpolicy_downstream::SkillStepper::of_skills(
                &lock(&skills.0),
                task,
                task.spec(),
                &config.skills,
            ),
            None => zpolicy_downstream::SkillStepper::of_columns(&columns, task, &config.skills),
        };
        released(python, || Ok(Self(Mutex::new(stepper().context("cannot use these skills")?))))
    }

    fn absent(&self) -> Vec<String> {
        lock(&self.0).absent().to_vec()
    }

    fn reset(&self) {
        lock(&self.0).reset();
    }

    fn start_skill(
        &self,
        python: Python,
        skills: &Skills,
        z: &[u8],
        pose: &[u8],
        seen: &[u8],
    ) -> PyResult<()> {
        released(python, || {
            lock(&self.0).start_skill(&lock(&skills.0), &floats(z), &floats(pose), &floats(seen))
        })
    }

    fn start_poses(&self, poses: &[u8]) {
        lock(&self.0).start_poses(floats(poses));
    }

    fn act(&self, python: Python, pose: &[u8], seen: &[u8]) -> PyResult<Option<Vec<u8>>> {
        released(python, || Ok(lock(&self.0).act(floats(pose), &floats(seen))?.map(bytes)))
    }
}

/// The columns' names, each episode as [rows, columns], and warnings.
type Tables = (Vec<String>, Vec<Vec<u8>>, Vec<String>);

/// What pretraining would learn from.
#[pyfunction]
pub fn demonstrations(python: Python, words: Vec<String>) -> PyResult<Tables> {
    released(python, || {
        let config = configure(&words)?;
        let gathered =
            gather_demonstrations(&config.task, &config.demos, &config.skills, config.seed, false, &|| {
                Ok(())
            })?;
        let first = gathered
            .sources
            .first()
            .context("there are no demonstrations. Set skills.demos or skills.scripted")?;
        let names = Vec::from_iter(first.learned_columns().into_iter().map(|column| column.name));
        let mut episodes = Vec::new();
        for source in &gathered.sources {
            let find = |name: &String| {
                source
                    .column_index(name)
                    .with_context(|| format!("{} lacks {name}, which {} has", source.source, first.source))
            };
            let order = names.iter().map(find).collect::<Result<Vec<_>>>()?;
            for episode in &source.episodes {
                let rows = episode.values.rows().into_iter();
                episodes.push(bytes(rows.flat_map(|row| order.iter().map(move |&column| row[column]))));
            }
        }
        Ok((names, episodes, gathered.warnings))
    })
}
