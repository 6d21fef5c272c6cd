//! Runs the user's learners and rewards for the trainer, through `zpolicy/_host.py`.

use anyhow::Result;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::Value;
use zpolicy_downstream::python::{Object, Observations, Raised, Sampler, Transitions};

use crate::arrays::{array, observations, transitions};
use crate::bridge::floats;
use crate::over_z::Replay;

struct Hosted(Py<PyAny>);

/// The host turns each exception into a message for the user.
fn attached<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    Python::attach(|python| work(python).map_err(|error| Raised(error.value(python).to_string()).into()))
}

pub fn open(facts: Value) -> Result<Box<dyn Object>> {
    let hosted = attached(|python| {
        Ok(python.import("zpolicy._host")?.call_method1("Host", (facts.to_string(),))?.unbind())
    })?;
    Ok(Box::new(Hosted(hosted)))
}

impl Hosted {
    fn bytes<'py>(&self, python: Python<'py>, verb: &str, given: impl PyCallArgs<'py>) -> PyResult<Vec<u8>> {
        Ok(self.0.bind(python).call_method1(verb, given)?.cast::<PyBytes>()?.as_bytes().to_vec())
    }
}

impl Object for Hosted {
    fn act(&self, seen: Observations, noise: Vec<f32>, seed: u32) -> Result<Vec<f32>> {
        let z = attached(|python| {
            self.bytes(python, "act", (observations(python, &seen), array(python, &noise), seed))
        })?;
        Ok(floats(&z))
    }

    fn update(&self, replay: &mut Sampler, steps: usize, seed: u32) -> Result<Vec<(String, f64)>> {
        attached(|python| {
            let lent = Bound::new(python, Replay::around(replay.take()))?;
            let metrics = self.0.bind(python).call_method1("update", (&lent, steps, seed));
            lent.get().give_back(replay);
            metrics?.extract()
        })
    }

    fn reward(&self, skills: Transitions, seed: u32) -> Result<Vec<f32>> {
        Ok(floats(&attached(|python| self.bytes(python, "reward", (transitions(python, &skills), seed)))?))
    }

    fn save(&self) -> Result<Vec<u8>> {
        attached(|python| self.bytes(python, "save", ()))
    }

    fn load(&self, saved: &[u8]) -> Result<()> {
        attached(|python| self.0.bind(python).call_method1("load", (saved,)).map(drop))
    }
}
