//! Who acts in an evaluation or a replay, and under which settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{Agent, Draws, RandomAgent, Rollouts, Score, ScriptedAgent, Trainer, evaluate};
use zpolicy_kernels::Device;
use zpolicy_sim::{Split, Task};

use crate::config::{Change, Config, Layer, SplitName, preset_or_file, split_words};
use crate::console::{Log, note};
use crate::run::{Which, find_checkpoint};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Baseline {
    Random,
    Scripted,
}

/// The arguments that `eval` and `replay` share.
#[derive(clap::Args)]
pub struct ActorArguments {
    /// A run folder or a file, then any settings
    #[arg(value_name = "PATH | KEY=VALUE")]
    words: Vec<String>,
    /// Use a baseline agent in place of a policy
    #[arg(long, ignore_case = true, conflicts_with = "checkpoint")]
    pub agent: Option<Baseline>,
    /// Which of a run's checkpoints: last, best, or its number of episodes [default: last]
    #[arg(long, value_name = "last|best|N")]
    pub checkpoint: Option<Which>,
    /// The list of placements [default: val]
    #[arg(long, value_name = "val|test")]
    split: Option<String>,
    /// Sample z and the stop, as training does
    #[arg(long)]
    sample: bool,
    /// The seed of the agent's draws [default: the run's]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Settings that lie over the checkpoint's, but under those given on any command line
    #[arg(long, value_name = "FILE.toml")]
    config: Option<String>,
}

/// What the user asked for, ready to be laid over a checkpoint's settings.
pub struct Request {
    pub path: Option<PathBuf>,
    pub file: Layer,
    pub overrides: Layer,
}

impl ActorArguments {
    pub fn request(&self) -> Result<Request> {
        let (path, mut overrides) = match &self.words[..] {
            // A policy needs a path first, so this is a folder such as lr=0.1.
            [first, rest @ ..]
                if first
                    .split_once('=')
                    .is_some_and(|(name, _)| !name.contains('.') || name.contains('/'))
                    && self.agent.is_none() =>
            {
                (Some(first.as_str()), Layer::from_words(rest)?)
            }
            words => split_words(words)?,
        };
        overrides.set_if_given("eval.split", self.split.as_deref())?;
        overrides.set_if_given("eval.sample", self.sample.then_some(true))?;
        overrides.set_if_given("seed", self.seed)?;
        match (path, self.agent) {
            (None, None) => bail!("give a run folder, a checkpoint, or --agent random|scripted"),
            (Some(path), Some(_)) => bail!(
                "--agent takes no run, so {path} has no use. Choose the task with task.name=NAME, or --config RUN/config.toml"
            ),
            _ => Ok(Request {
                path: path.map(PathBuf::from),
                file: preset_or_file(self.config.as_deref())?,
                overrides,
            }),
        }
    }
}

pub struct Trained {
    pub trainer: Trainer,
    config: Config,
    saved: Config,
}

/// The request's overrides win, then the checkpoint's, then the request's file, then the
/// checkpoint's other settings.
pub fn trained(checkpoint: &Checkpoint, request: &Request, device: &Device) -> Result<Trained> {
    let saved = Config::new(&Layer::from_json(&checkpoint.header.config)?)?;
    let file = request.file.only(|key| !checkpoint.header.overridden.contains(&key.name) && !key.is_path());
    let mut config = saved.changed(&file.under(&request.overrides))?;
    if let Some(change) =
        config.changes_from(&saved)?.iter().find(|change| change.is_fixed && change.key != "seed")
    {
        bail!("cannot change {change}, since the checkpoint was trained with it. Leave it out");
    }
    let mut trainer = config.trainer(checkpoint.skills(device)?)?;
    for warning in config.idle_settings(trainer.task(), &request.overrides) {
        note(&format!("warning: {warning}"));
    }
    trainer
        .load(&checkpoint.tensors, checkpoint.header.standing.counters)
        .context("cannot load the checkpoint")?;
    Ok(Trained { trainer, config, saved })
}

/// A run's last checkpoint on the `test` placements, under exact physics.
pub fn score_on_test(run: &Path, device: &Device) -> Result<Score> {
    let request = Request {
        path: None,
        file: Layer::from_toml("task.physics = 'exact'")?,
        overrides: Layer::default(),
    };
    let (_, mut checkpoint) = find_checkpoint(run, None, &mut Log::default())?;
    checkpoint.header.overridden.clear();
    let Trained { trainer, config, .. } = trained(&checkpoint, &request, device)?;
    let (mut rollouts, mut agent) = (Rollouts::new(trainer.task()), trainer.agent(Draws::Greedy, false));
    evaluate(&mut rollouts, &mut agent, Split::Test, config.eval.episodes, || Ok(()))
}

enum Mind {
    Policy(Box<Trainer>),
    Baseline(Baseline),
}

pub struct Actor {
    pub config: Config,
    pub task: Arc<Task>,
    /// From the checkpoint's settings, or for a baseline from the defaults.
    pub changes: Vec<Change>,
    /// Tells apart runs whose settings are the same but whose skill files or first weights are not.
    pub origin: String,
    mind: Mind,
}

impl Actor {
    pub fn baseline(baseline: Baseline, request: &Request) -> Result<Self> {
        let chosen = request.file.clone().under(&request.overrides);
        let defaults = Config::new(&chosen.only(|key| key.name == "task.name"))?;
        let mut config = Config::new(&chosen)?;
        // A baseline gets the time that a policy of these settings would.
        config.task.horizon =
            config.task.horizon.or(config.policy.max_skills.map(|count| count * config.skills.length));
        Self::new(config, &defaults, String::new(), Mind::Baseline(baseline))
    }

    pub fn policy(checkpoint: &Checkpoint, request: &Request, device: &Device) -> Result<Self> {
        let Trained { trainer, config, saved } = trained(checkpoint, request, device)?;
        let origin = checkpoint.header.before.mean_return.to_string();
        Self::new(config, &saved, origin, Mind::Policy(Box::new(trainer)))
    }

    fn new(mut config: Config, base: &Config, origin: String, mind: Mind) -> Result<Self> {
        if config.eval.split == SplitName::Train {
            note("warning: training placements are never evaluated, so the val split is used");
            config.eval.split = SplitName::Val;
        }
        let task = match &mind {
            Mind::Policy(trainer) => trainer.task().clone(),
            Mind::Baseline(_) => Task::new(&config.task)?,
        };
        Ok(Self { task, changes: config.changes_from(base)?, config, origin, mind })
    }

    pub fn name(&self) -> &'static str {
        match self.mind {
            Mind::Policy(_) if self.config.eval.plan => "planning",
            Mind::Policy(_) if self.config.eval.sample => "sampled",
            Mind::Policy(_) => "greedy",
            Mind::Baseline(Baseline::Random) => "random",
            Mind::Baseline(Baseline::Scripted) => "scripted",
        }
    }

    pub fn agent(&self) -> Box<dyn Agent + '_> {
        let seed = self.config.seed;
        match &self.mind {
            Mind::Policy(trainer) => {
                let draws = if self.config.eval.sample { Draws::Sampled { seed } } else { Draws::Greedy };
                Box::new(trainer.agent(draws, self.config.eval.plan))
            }
            Mind::Baseline(Baseline::Random) => Box::new(RandomAgent::new(seed)),
            Mind::Baseline(Baseline::Scripted) => Box::new(ScriptedAgent),
        }
    }
}
