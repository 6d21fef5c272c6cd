//! Our runs' policies, and a run folder for someone else's agent.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use zpolicy::internal::{RunFolder, WriterLock};
use zpolicy_kernels::write_atomically;
use zpolicy_plots::{MetricsWriter, draw_run_curve};

use crate::bridge::{bytes, floats, lock, released};

#[pyclass(frozen)]
pub struct Policy(Mutex<zpolicy::Policy>);

#[pymethods]
impl Policy {
    #[new]
    fn new(
        python: Python,
        path: PathBuf,
        settings: Vec<String>,
        endless: bool,
        realtime: bool,
    ) -> PyResult<Self> {
        let settings: Vec<_> = settings.iter().map(String::as_str).collect();
        let pacing = zpolicy::Pacing { endless, realtime };
        released(python, || Ok(Self(Mutex::new(zpolicy::Policy::load_paced(path, &settings, pacing)?))))
    }

    fn recorded_name(&self, name: &str) -> String {
        lock(&self.0).recorded_name(name)
    }

    fn follows_instructions(&self) -> bool {
        lock(&self.0).follows_instructions()
    }

    fn chunk(&self) -> usize {
        lock(&self.0).chunk()
    }

    fn held(&self) -> Option<String> {
        lock(&self.0).held().map(str::to_owned)
    }

    fn describe(&self) -> (Vec<String>, Vec<String>, f64) {
        let policy = lock(&self.0);
        (policy.observations(), policy.actions(), policy.rate_hz())
    }

    fn cameras(&self) -> Vec<(String, [usize; 3])> {
        lock(&self.0).cameras()
    }

    fn instruct(&self, python: Python, sentence: &str) -> PyResult<()> {
        released(python, || lock(&self.0).instruct(sentence))
    }

    fn reset(&self) {
        lock(&self.0).reset();
    }

    fn act(
        &self,
        python: Python,
        observation: &[u8],
        pose: &[u8],
        pictures: Vec<(PyBackedBytes, Vec<usize>)>,
    ) -> PyResult<Option<Vec<u8>>> {
        let pictures = Vec::from_iter(pictures.iter().map(|(pixels, axes)| (&pixels[..], &axes[..])));
        released(python, || {
            Ok(lock(&self.0).act_seeing(&floats(observation), &floats(pose), &pictures)?.map(bytes))
        })
    }
}

#[pyclass(frozen)]
pub struct RunLog {
    folder: RunFolder,
    _lock: WriterLock,
    /// The metrics writer and its column names.
    metrics: Mutex<Option<(MetricsWriter, Vec<String>)>>,
}

#[pymethods]
impl RunLog {
    #[new]
    fn new(python: Python, path: PathBuf) -> PyResult<Self> {
        released(python, || {
            let (folder, _lock) = RunFolder::create(Some(&path), "")?;
            folder.write_manifest(Vec::new(), &Default::default())?;
            Ok(Self { folder, _lock, metrics: Mutex::default() })
        })
    }

    fn write_file(&self, python: Python, name: &str, text: &str) -> PyResult<()> {
        released(python, || write_atomically(&self.folder.file(name), text))
    }

    /// `columns` may have grown since the last row, which this one may replace.
    fn write_row(
        &self,
        python: Python,
        columns: Vec<String>,
        row: Vec<Option<f64>>,
        replaces: bool,
    ) -> PyResult<()> {
        released(python, || {
            let mut metrics = lock(&self.metrics);
            if replaces || metrics.as_ref().is_none_or(|(_, known)| *known != columns) {
                let rows =
                    metrics.as_ref().map_or(0, |(writer, _)| writer.rows()).saturating_sub(replaces.into());
                let names: Vec<_> = columns.iter().map(String::as_str).collect();
                *metrics = Some((MetricsWriter::open(&self.folder.0, &names, rows)?, columns.clone()));
            }
            metrics.iter_mut().try_for_each(|(writer, _)| writer.write(&row))
        })
    }

    fn draw_curve(&self, python: Python) -> PyResult<()> {
        released(python, || draw_run_curve(&self.folder.0, &self.folder.file("curve.png")))
    }
}

#[pyfunction]
pub fn wilson_interval(successes: usize, trials: usize) -> [f64; 2] {
    zpolicy_downstream::wilson_interval(successes.min(trials), trials)
}
