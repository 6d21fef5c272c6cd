//! Who acts in an evaluation or a replay, and under which settings.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use zpolicy_downstream::checkpoint::Checkpoint;
use zpolicy_downstream::{Agent, Counters, Draws, Hierarchy, PolicyAgent, RandomAgent, ScriptedAgent};
use zpolicy_kernels::{Device, TensorFile};
use zpolicy_sim::Task;

use crate::config::{Change, Config, Layer, SplitName, preset_or_file, split_words};
use crate::process::{Log, warn};
use crate::run::{Request, Trained, Which, find_checkpoint, trained};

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
    /// Which of a run's checkpoints: last, best, or its episodes or offline steps [default: last]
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
                path: path.unwrap_or_default().into(),
                file: preset_or_file(self.config.as_deref())?,
                overrides,
            }),
        }
    }

    pub fn load(&self, request: &Request, device: &Device) -> Result<Actor> {
        if let Some(baseline) = self.agent {
            return Actor::baseline(baseline, request);
        }
        let (file, checkpoint) = find_checkpoint(&request.path, self.checkpoint, &mut Log::default())?;
        Actor::policy(file, &checkpoint, request, device)
    }
}

enum Kind {
    Policy(Box<Hierarchy>),
    Baseline(Baseline),
}

pub struct Actor {
    pub config: Config,
    pub task: Arc<Task>,
    /// How its settings differ from the checkpoint's, or for a baseline from the defaults.
    pub changes: Vec<Change>,
    /// Tells apart runs whose settings are the same but whose skill files or first weights are not.
    pub origin: String,
    /// A policy's checkpoint, and how far it was trained.
    pub checkpoint: Option<(PathBuf, Counters)>,
    kind: Kind,
}

impl Actor {
    fn baseline(baseline: Baseline, request: &Request) -> Result<Self> {
        let chosen = request.file.clone().under(&request.overrides);
        let defaults = Config::new(&chosen.only(|key| key.name == "task.name"))?;
        let mut config = Config::new(&chosen)?;
        // A baseline gets the time that a policy of these settings would.
        config.task.horizon = config.chosen_horizon();
        let task = Task::new(&config.task)?;
        ensure!(
            !task.can().real || matches!(baseline, Baseline::Scripted),
            "{} is real, so it takes no random actions. Give a trained run",
            task.spec().name
        );
        let actor = Self::new(config, task, &defaults, String::new(), Kind::Baseline(baseline))?;
        actor.config.check_task_can_follow(&actor.task, &request.overrides)?;
        let about_task = request.overrides.only(|key| key.name.starts_with("task."));
        actor.config.idle_settings(&actor.task, &about_task)?.iter().for_each(warn);
        Ok(actor)
    }

    pub fn policy(
        file: PathBuf,
        checkpoint: &Checkpoint,
        request: &Request,
        device: &Device,
    ) -> Result<Self> {
        let Trained { task, hierarchy, config, saved, code_changes } = trained(checkpoint, request, device)?;
        let mut origin =
            TensorFile { header: Default::default(), tensors: checkpoint.tensors.part("skills") }.checksum();
        origin.extend(code_changes);
        // A checkpoint does not keep the weights that its run began from, so their return stands for them.
        if saved.train.init_from.is_some() {
            origin += &checkpoint.header.before.mean_return.to_string();
        }
        let actor = Self::new(config, task, &saved, origin, Kind::Policy(Box::new(hierarchy)))?;
        Ok(Self { checkpoint: Some((file, checkpoint.header.standing.counters)), ..actor })
    }

    fn new(mut config: Config, task: Arc<Task>, base: &Config, origin: String, kind: Kind) -> Result<Self> {
        if config.eval.split == SplitName::Train {
            warn("training placements are never evaluated, so the val split is used");
            config.eval.split = SplitName::Val;
        }
        Ok(Self { task, changes: config.changes_from(base)?, config, origin, checkpoint: None, kind })
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Policy(_) if self.config.eval.plan => "planning",
            Kind::Policy(_) if self.config.eval.sample => "sampled",
            Kind::Policy(_) => "greedy",
            Kind::Baseline(Baseline::Random) => "random",
            Kind::Baseline(Baseline::Scripted) => "scripted",
        }
    }

    pub fn agent(&self) -> Result<Box<dyn Agent + '_>> {
        let seed = self.config.seed;
        Ok(match &self.kind {
            Kind::Policy(hierarchy) => {
                let draws = if self.config.eval.sample { Draws::Sampled { seed } } else { Draws::Greedy };
                let mut agent = PolicyAgent::new(hierarchy, draws);
                if self.config.eval.plan {
                    ensure!(
                        hierarchy.editor.is_none(),
                        "eval.plan searches over z, which `edit` leaves to its critics. Leave it out"
                    );
                    agent.wrappers.push(self.config.learner.planning(&self.task, &hierarchy.skills, seed)?);
                }
                Box::new(agent)
            }
            Kind::Baseline(Baseline::Random) => Box::new(RandomAgent { seed }),
            Kind::Baseline(Baseline::Scripted) => Box::new(ScriptedAgent),
        })
    }
}
