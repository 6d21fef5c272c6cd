//! Environments whose actions are z, and a replay buffer of their skills.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use pyo3::prelude::*;
use zpolicy::internal::over_z;
use zpolicy_downstream::python::{Part, Sampler};
use zpolicy_downstream::{Driven, Outcome};
use zpolicy_sim::{Placement, in_pool};

use crate::arrays::{Bytes, Seen, Skills, array, observations, transitions};
use crate::bridge::{floats, lock, released};

/// It has no sampler once the trainer has taken back one that it lent.
#[pyclass(frozen)]
pub struct Replay(Mutex<Option<Sampler>>);

impl Replay {
    pub fn around(sampler: Sampler) -> Self {
        Self(Mutex::new(Some(sampler)))
    }

    pub fn give_back(&self, owner: &mut Sampler) {
        lock(&self.0).take().into_iter().for_each(|sampler| *owner = sampler);
    }

    fn with<T: Send>(
        &self,
        python: Python,
        work: impl FnOnce(&mut Sampler) -> Result<T> + Send,
    ) -> PyResult<T> {
        released(python, || {
            work(
                lock(&self.0)
                    .as_mut()
                    .context("a replay buffer serves one update. Use the one that update is given")?,
            )
        })
    }
}

#[pymethods]
impl Replay {
    #[staticmethod]
    fn open(python: Python, words: Vec<String>) -> PyResult<(Self, Vec<String>)> {
        released(python, || {
            over_z::replay(&words).map(|(sampler, warnings)| (Self::around(sampler), warnings))
        })
    }

    fn describe(&self, python: Python) -> PyResult<String> {
        self.with(python, |own| Ok(own.reader.layout.to_string()))
    }

    /// Counts its own skills, and the demonstrations'.
    fn sizes(&self, python: Python) -> PyResult<[usize; 2]> {
        self.with(python, |own| Ok([own.replay.own.skills(), own.replay.demonstrations.skills()]))
    }

    fn sample<'py>(
        &self,
        python: Python<'py>,
        count: Option<usize>,
        demo_share: Option<f64>,
        whole_episodes: bool,
    ) -> PyResult<Skills<'py>> {
        Ok(transitions(python, &self.with(python, |own| own.sample(count, demo_share, whole_episodes))?))
    }

    fn all<'py>(&self, python: Python<'py>, part: &str) -> PyResult<Skills<'py>> {
        let part = match part {
            "demonstrations" => Part::Demonstrations,
            "latest" => Part::Latest,
            _ => Part::Own,
        };
        Ok(transitions(python, &self.with(python, |own| Ok(own.all(part)))?))
    }
}

#[pyclass(frozen)]
pub struct SkillEnvironments(Mutex<Driven>);

#[pymethods]
impl SkillEnvironments {
    #[new]
    fn new(python: Python, words: Vec<String>, count: usize) -> PyResult<Self> {
        released(python, || {
            ensure!((1..=4096).contains(&count), "give 1 to 4096 environments, not {count}");
            Ok(Self(Mutex::new(over_z::environments(&words, count)?)))
        })
    }

    fn describe(&self) -> String {
        lock(&self.0).reader.layout.to_string()
    }

    /// Resets each environment that has a seed, and runs the others' z. Episodes that end go into `replay`.
    fn advance<'py>(
        &self,
        python: Python<'py>,
        seeds: Vec<Option<u64>>,
        z: &[u8],
        replay: Option<&Replay>,
    ) -> PyResult<(Seen<'py>, Bytes<'py>)> {
        let placements = seeds.into_iter().map(|seed| seed.map(Placement::from_seed)).collect();
        let Outcome { seen, rows, ended } =
            released(python, || in_pool(|| lock(&self.0).advance(placements, floats(z), replay.is_some())))?;
        if let Some(replay) = replay.filter(|_| !ended.is_empty()) {
            replay.with(python, |own| {
                own.add(&ended);
                Ok(())
            })?;
        }
        Ok((observations(python, &seen), array(python, rows.as_flattened())))
    }
}
