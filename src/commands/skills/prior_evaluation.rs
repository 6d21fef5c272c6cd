//! Skills on a task's robot, with no trained policy to choose them.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use zpolicy_downstream::{Draws, Hierarchy, PolicyAgent, Rollouts, Score, adapt_skills};
use zpolicy_plots::write_video;
use zpolicy_sim::{Placement, Task};
use zpolicy_skills::Skills;

use crate::config::{Config, Layer};
use crate::process::outcome_with_interval;
use crate::run::Film;

const EPISODES_FILMED: u64 = 2;
/// The film's size in pixels. Drawing the frames takes most of the command's time.
pub const FILM_SIZE: (usize, usize) = (256, 192);

pub struct PriorEvaluation {
    pub task: Arc<Task>,
    pub hierarchy: Hierarchy,
    config: Config,
}

#[derive(Serialize)]
pub struct Scores {
    task: String,
    /// What chose the skills.
    agent: &'static str,
    greedy: Score,
    sampled: Score,
}

impl PriorEvaluation {
    /// An untrained policy that starts from the prior is the prior.
    pub fn new(skills: Skills, chosen: &Layer) -> Result<Self> {
        let mut untrained = Layer::default();
        untrained.set("policy.from_prior", skills.has_prior())?;
        untrained.set("policy.variable_nseg", false)?;
        untrained.set("policy.residual", "none")?;
        let mut config = Config::new(&chosen.clone().under(&untrained))?;
        let skills = adapt_skills(skills, &*Task::new(&config.task)?, &config.demos, &config.skills)?;
        let (task, hierarchy) = config.hierarchy(skills)?;
        Ok(Self { task, hierarchy, config })
    }

    fn sampled(&self) -> Draws {
        Draws::Sampled { seed: self.config.seed }
    }

    pub fn score(&self) -> Result<Scores> {
        let eval = &self.config.eval;
        let score =
            |draws| self.hierarchy.evaluate(&self.task, draws, eval.split(), eval.episodes, || Ok(()));
        Ok(Scores {
            task: self.config.task.name.clone(),
            agent: if self.config.policy.from_prior { "prior" } else { "untrained policy" },
            greedy: score(Draws::Greedy)?,
            sampled: score(self.sampled())?,
        })
    }

    /// The first sampled episodes, one after another.
    pub fn film(&self, path: &Path) -> Result<()> {
        let task = &self.task;
        let mut frames = Vec::new();
        let placements: Vec<_> = (0..EPISODES_FILMED)
            .map(|episode| Placement { split: self.config.eval.split(), episode })
            .collect();
        for episode in
            Rollouts::traced(task).run(&mut PolicyAgent::new(&self.hierarchy, self.sampled()), &placements)?
        {
            frames.extend(Film::of_episode(task, &episode, FILM_SIZE)?.render(task)?);
        }
        write_video(path, &frames, task.spec().rate_hz)
    }
}

impl Scores {
    pub fn lines(&self) -> [String; 3] {
        let who = match self.agent {
            "prior" => "the prior alone",
            _ => "these skills have no prior, so an untrained policy chose them",
        };
        [
            format!("{who}, on {} held-out placements of {}:", self.greedy.episodes, self.task),
            format!("  greedy   {}", outcome_with_interval(&self.greedy)),
            format!("  sampled  {}", outcome_with_interval(&self.sampled)),
        ]
    }
}
