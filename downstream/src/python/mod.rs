//! The user's own Python, as a learner or a reward. The Python package is its host, and no other program has one.

mod arrays;
mod sampler;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use candle_core::{Device, Tensor};
use serde_json::{Value, json};
use zpolicy_kernels::State;

pub use arrays::{Observations, Reader, Transitions};
pub use sampler::{Part, Sampler};

/// A class or a function, named as `FILE.py:NAME` or `MODULE:NAME`.
pub struct Code<'a> {
    pub source: &'a str,
    pub name: &'a str,
}

/// An instance of it. Each call's `seed` seeds Python's generators, so that no checkpoint needs them.
pub trait Object: Send + Sync {
    /// Returns z as [rows × latent]. `noise` has that shape too.
    fn act(&self, seen: Observations, noise: Vec<f32>, seed: u32) -> Result<Vec<f32>>;

    /// Returns its metrics.
    fn update(&self, replay: &mut Sampler, steps: usize, seed: u32) -> Result<Vec<(String, f64)>>;

    /// Returns a reward for each row.
    fn reward(&self, skills: Transitions, seed: u32) -> Result<Vec<f32>>;

    fn save(&self) -> Result<Vec<u8>>;

    fn load(&self, saved: &[u8]) -> Result<()>;
}

impl dyn Object {
    pub fn save_as(&self, name: &str, state: &mut State) -> Result<()> {
        let bytes = self.save()?;
        let count = bytes.len();
        state.0.insert(name.to_owned(), Tensor::from_vec(bytes, count, &Device::Cpu)?);
        Ok(())
    }

    /// It stays new if `state` lacks it, as when a run starts from another learner's.
    pub fn load_from(&self, name: &str, state: &State) -> Result<()> {
        state.0.get(name).map_or(Ok(()), |bytes| self.load(&bytes.to_vec1()?))
    }
}

/// It takes the facts that [`Code::open`] lists.
pub type Host = fn(Value) -> Result<Box<dyn Object>>;

static HOST: OnceLock<Host> = OnceLock::new();

pub fn set_host(host: Host) {
    HOST.get_or_init(|| host);
}

/// The user's code raised an exception or cannot be run, for which neither training nor the skills are to blame.
#[derive(Debug)]
pub struct Raised(pub String);

impl std::fmt::Display for Raised {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Raised {}

impl<'a> Code<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_name = |word: &str| {
            word.starts_with(|first: char| !first.is_numeric())
                && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        };
        let (source, name) = text.rsplit_once(':')?;
        (is_name(name) && (source.ends_with(".py") || source.split('.').all(is_name)))
            .then_some(Self { source, name })
    }

    fn text(&self) -> String {
        format!("{}:{}", self.source, self.name)
    }

    /// Returns the folder in which the user named it. Stored settings alone give it none.
    fn folder(&self) -> Option<PathBuf> {
        zpolicy_sim::folder_where_named(&self.text())
    }

    /// Returns its file, unless it is a module's.
    pub fn file(&self) -> Option<PathBuf> {
        let path = Path::new(self.source);
        let at_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        self.source.ends_with(".py").then_some(self.folder()?.join(at_home.as_deref().unwrap_or(path)))
    }

    /// `key` is the setting that names it, and `arguments` are `name=value`.
    pub fn open(
        &self,
        key: &str,
        arguments: &[String],
        reader: &Reader,
        seed: u64,
    ) -> Result<Box<dyn Object>> {
        let text = self.text();
        let folder = self.folder().ok_or_else(|| {
            Raised(format!(
                "these stored settings would run the Python code {text:?}, which you have not named. If you trust it, \
                 name it once by `zpolicy config {key}=CODE`, filled in from that, in the folder that holds it"
            ))
        })?;
        let host = HOST.get().ok_or_else(|| {
            Raised(format!(
                "{key}={text} is Python, which only the Python package runs. Install that with `pip install .`, and use \
                 `python -m zpolicy` in place of this program"
            ))
        })?;
        host(json!({
            "key": key, "source": self.source, "file": self.file(), "name": self.name, "folder": folder,
            "arguments": arguments, "seed": seed, "layout": reader.layout,
        }))
    }
}
