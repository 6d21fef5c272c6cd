//! A learner in Python. It acts and takes its own gradient steps, and zpolicy keeps its replay buffer.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zpolicy_kernels::{Scalar, stateful};
use zpolicy_skills::own_settings::keys_of;

use super::{Build, LearnerConfig, LearnerEntry, Need};
use crate::agents::{Guest, Hierarchy};
use crate::batches::{Hindsight, ReplayBuffer, ReplayConfig};
use crate::python::{Code, Raised, Sampler};
use crate::update::{Gradients, Learner, UpdateContext};

pub const ENTRY: LearnerEntry = LearnerEntry {
    needs: &[Need::OwnNetworks],
    has_kl: false,
    settings: keys_of::<Settings>,
    equip,
    ..LearnerEntry::new("FILE.py:CLASS", &[], build)
};

const MAX_METRICS: usize = 64;
/// The columns of `metrics.csv` that zpolicy writes, or that begin so.
const TAKEN: [&str; 8] =
    ["episodes", "env_steps", "offline_steps", "seconds", "return", "success", "score", "skills_used"];
const TAKEN_STARTS: [&str; 5] = ["val_", "prior_", "info/", "set/", "steps_per"];

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// Keywords for the class, such as `alpha=0.1`.
    #[schemars(extend("keywords" = true, "fixed" = true))]
    arguments: Vec<String>,
    #[serde(flatten)]
    replay: ReplayConfig,
    n_step: usize,
    hindsight: f32,
    hindsight_skills: Option<usize>,
}

struct InPython {
    guest: Arc<Guest>,
    replay: ReplayBuffer,
    n_step: usize,
}

stateful!(InPython, own => { "replay": own.replay });

fn equip(config: &LearnerConfig, hierarchy: &mut Hierarchy, seed: u64) -> Result<()> {
    let Settings { arguments, .. } = config.own.read()?;
    let code = Code::parse(&config.name).context("the learner names no code")?;
    let reader = hierarchy.reader()?;
    let object = code.open("learner.name", &arguments, &reader, seed)?;
    hierarchy.guest = Some(Arc::new(Guest { object, reader }));
    hierarchy.wants_prior = true;
    Ok(())
}

fn build(Build { own, policy, guest, .. }: Build) -> Result<Box<dyn Learner>> {
    let Settings { replay, n_step, hindsight, hindsight_skills, .. } = own.read()?;
    let mut replay = ReplayBuffer::new(replay);
    replay.hindsight = Hindsight::new(policy.space.goals.as_ref(), hindsight, hindsight_skills);
    Ok(Box::new(InPython { guest: guest.context("it is not equipped")?.clone(), replay, n_step }))
}

/// Returns the column for one of the learner's metrics.
fn column(name: String) -> Result<&'static str> {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(column) = known.get(&*name) {
        return Ok(column);
    }
    let is_plain = name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_alphanumeric() || "_-./ ".contains(letter));
    let is_taken = TAKEN.contains(&&*name) || TAKEN_STARTS.iter().any(|start| name.starts_with(start));
    ensure!(
        is_plain && !is_taken && known.len() < MAX_METRICS,
        Raised(format!(
            "the learner's update returned the metric {name:?}. Give up to {MAX_METRICS} names that zpolicy does not use, \
             of letters, digits and _, such as q_loss"
        ))
    );
    let column = &*name.leak();
    known.insert(column);
    Ok(column)
}

impl Learner for InPython {
    fn prepare(&mut self, context: &UpdateContext) -> Result<usize> {
        self.replay.add(&context.batch.episodes);
        Ok(1)
    }

    /// All the class's steps count as one here, which has only metrics.
    fn gradients(&mut self, context: &UpdateContext, _: usize) -> Result<Gradients> {
        let &UpdateContext { policy, batch, discount, group, .. } = context;
        let steps = self.replay.config.steps_for(&batch.episodes, group);
        let mut stream = context.stream("replay");
        let seed = stream.seed();
        let mut sampler = Sampler {
            replay: std::mem::take(&mut self.replay),
            reader: self.guest.reader.clone(),
            normaliser: policy.normaliser().clone(),
            discount,
            n_step: self.n_step,
            latest: batch.episodes.len(),
            stream,
        };
        let metrics = self.guest.object.update(&mut sampler, steps, seed);
        self.replay = sampler.replay;
        let mut gradients = Gradients::new([], &[])?;
        for (name, value) in metrics? {
            ensure!(value.is_finite(), "the learner's {name} is {value}. Lower its learning rate");
            gradients = gradients.with_metric(column(name)?, value);
        }
        Ok(gradients)
    }

    fn apply(&mut self, _: &UpdateContext, _: &Gradients) -> Result<Scalar> {
        Ok(Scalar::default())
    }

    fn has_own_optimiser(&self) -> bool {
        true
    }

    fn replay(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replay)
    }
}
