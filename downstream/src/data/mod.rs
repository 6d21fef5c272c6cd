//! All that skills are pretrained on for a task: files, their multiples, and scripted episodes.

mod adapter;
mod alone;
mod commands;
mod drawn_frames;
mod footage;
mod frames;
mod in_task;
mod last_states;
mod multiply;
mod outcomes;
pub mod recording;
mod relabelling;
mod simulated;
mod transitions;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use zpolicy_files::without_folder;
use zpolicy_sim::{Physics, Simulator, Task, TaskConfig};
use zpolicy_skills::demos::{
    self, Adapter, Demonstration, Demonstrations, DemosConfig, NO_POSES, Role, Wanted,
};
use zpolicy_skills::{SkillsConfig, Space};

use crate::execution::PoseSpace;
use adapter::{Adapting, IF_RIGHT};
pub use adapter::{adapt_skills, limits_from_demonstrations, match_observations};
pub use alone::{add_phrases, describe_data};
pub use footage::has_footage;
pub use frames::learn_to_see;
pub use in_task::{poses_in_task, whole_states};
pub use multiply::{Multiplied, multiply};
pub use relabelling::Purpose;
use simulated::Simulating;
pub use simulated::scripted_count;
pub use transitions::fill_replay;

#[derive(Default)]
pub struct Gathered {
    /// Resampled to `rate_hz`, which is the task's.
    pub sources: Vec<Demonstrations>,
    pub rate_hz: f64,
    /// The median length before trimming, in control steps. Other tasks' episodes do not count.
    pub typical_steps: usize,
    /// There is one for each file or folder.
    pub adapters: Vec<Adapter>,
    /// These say how the data was adapted, and what of it is left out.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Returns the task as demonstrators have it. They get the time that they need, however long the policy's episodes are.
pub fn as_demonstrated(task: &TaskConfig) -> TaskConfig {
    TaskConfig {
        horizon: None,
        delay: 0,
        end_on_success: false,
        weights: Vec::new(),
        physics: Physics::Fast,
        simulator: Simulator::Mujoco,
        ..task.clone()
    }
}

/// Gathers the demonstrations. `must_fit` refuses those of another robot. It stops if `go_on` fails.
pub fn gather_demonstrations(
    task: &TaskConfig,
    reading: &DemosConfig,
    config: &SkillsConfig,
    seed: u64,
    must_fit: bool,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Gathered> {
    let unhurried = |name: &str| {
        let own = if name == task.name {
            task.clone()
        } else {
            TaskConfig { goals: Vec::new(), ..task.without_set() }
        };
        let own = TaskConfig { name: name.into(), ..as_demonstrated(&own) };
        let whole = Task::new(&own)?;
        // In a set of tasks, the demonstrations are those of the first, unless another simulator scripts them all.
        let scripts_all = config.demos.is_empty() && whole.can().expert && whole.can().whole_segments;
        if whole.has_goals() || !whole.spec().members.is_set() || scripts_all {
            Ok(whole)
        } else {
            Task::new(&own.without_set())
        }
    };
    let task = &unhurried(&task.name)?;
    let rate_hz = task.spec().rate_hz;
    let paths = task.demonstration_files(&config.demos, scripted_count(config), go_on)?;
    let scripts = scripted_count(config) > 0 && !task.can().play;
    let multiplies = config.multiply > 0;
    if let Some(source) = task.demonstration_source().filter(|_| config.demos.is_empty() && !scripts) {
        bail!(
            "{} learns from demonstrations, which you bring in skills.demos=PATH. {source}",
            task.spec().name
        );
    }
    // Columns that are made here can only be chosen once they are there.
    let mut reading = reading.clone();
    let late_choice = if multiplies || config.space == Space::Hands {
        std::mem::take(&mut reading.columns)
    } else {
        Vec::new()
    };
    let adapting = Adapting::new(task, &reading, config, must_fit);
    let images = task
        .images()
        .iter()
        .map(|image| (image.name.clone(), image.shape, image.crop, image.span))
        .collect_vec();
    let wanted = (!images.is_empty() && !multiplies).then(|| Wanted::new(images)).transpose()?;
    let mut gathered = Gathered { rate_hz, ..Gathered::default() };
    let mut lengths = Vec::new();
    let mut to_multiply = Vec::new();
    for path in &paths {
        go_on()?;
        let cannot_use = || format!("cannot use the demonstrations in {}", path.display());
        let prepared = |reads_pictures| {
            let mut source =
                demos::load_as_recorded(path, &reading, rate_hz, wanted.as_ref().filter(|_| reads_pictures))?;
            let rows = source.episodes.iter().map(Demonstration::stored_rows).collect_vec();
            let mut notes = Vec::new();
            let adapter = adapting.apply(&mut source, &mut notes).with_context(cannot_use)?;
            anyhow::Ok((source, rows, adapter, notes))
        };
        // Frames that are drawn look as the policy's will, so they come before the data's own.
        let (mut source, rows, adapter, mut notes) =
            match prepared(!task.has_cameras() || !reading.cameras.is_empty())? {
                (source, ..) if task.has_cameras() && !has_footage(task, &source) => prepared(true)?,
                found => found,
            };
        notes.extend(relabelling::leave_out_held_out(task, &mut source, &reading).with_context(cannot_use)?);
        gathered.tell_of(&source, adapter, notes);
        if multiplies {
            to_multiply.push(source);
        } else {
            lengths.extend(rows);
            gathered.add(source, task, config)?;
        }
    }

    let simulating = Simulating { config, seed, go_on };
    if multiplies {
        let (source, made) = simulating.multiplied(task, as_one(to_multiply, task)?)?;
        gathered.warnings.extend(made.warning());
        lengths.extend(source.episodes.iter().map(Demonstration::rows));
        gathered.add(source, task, config)?;
    }
    if scripts && !config.scripted_tasks.is_empty() {
        for name in &config.scripted_tasks {
            let other = unhurried(name).context("skills.scripted_tasks")?;
            gathered.add(simulating.scripted(&other)?, &other, config)?;
        }
    } else if scripts && task.can().expert {
        let made = simulating.scripted(task)?;
        lengths.extend(made.episodes.iter().map(Demonstration::rows));
        gathered.add(made, task, config)?;
    } else if scripts {
        gathered.add(simulating.played(task)?, task, config)?;
        // A hand's quaternion moves in at most three ways.
        let columns = PoseSpace::new(task, config.space)?.columns;
        let actions = columns
            .iter()
            .filter(|column| !(column.role == Role::Hand && column.name.ends_with(".qw")))
            .count();
        if let Some(latent) = config.latent.filter(|&latent| latent < actions) {
            gathered.warnings.push(format!(
                "random play moves {actions} actions apart, and z has {latent} numbers. Raise skills.latent"
            ));
        }
    }
    for source in gathered.sources.iter_mut().filter(|_| !late_choice.is_empty()) {
        source.choose(&late_choice).context(
            "demos.columns chooses among the columns that skills.multiply and skills.space=hands make",
        )?;
    }
    lengths.sort_unstable();
    gathered.typical_steps = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    Ok(gathered)
}

impl Gathered {
    /// Keeps the skills and their prior from reading the desired goal, so that a skill means the same under any.
    pub fn hide_goals(&mut self, task: &Task) {
        let hidden = task
            .spec()
            .observation_names()
            .enumerate()
            .filter_map(|(column, name)| task.spec().shows_goal(column).then_some(name))
            .collect_vec();
        let columns = self.sources.iter_mut().flat_map(|source| &mut source.columns);
        columns.filter(|column| hidden.contains(&&column.name)).for_each(|column| column.role = Role::State);
    }

    /// Works out `learner.patience=auto`. It is 0 if no demonstration is known to succeed.
    pub fn patience(&self) -> usize {
        let episodes = self.sources.iter().flat_map(|source| &source.episodes);
        let successes = episodes.filter(|shown| shown.outcome.success == Some(true));
        let lengths = successes.map(Demonstration::rows).sorted().collect_vec();
        lengths.get(lengths.len() / 2).map_or(0, |rows| 2 * rows)
    }

    /// Tells whether any source has all that the policy observes.
    pub fn can_be_cloned(&self, task: &Task) -> bool {
        self.sources.iter().any(|source| relabelling::obstacle(task, source, Purpose::Cloning).is_none())
    }

    /// Says of each source whether a replay buffer can take it, and refuses one that it must take and cannot. With
    /// `mixes_rewards`, their rewards must be of the task's kind. Returns whether it can take any.
    pub fn check_for_replay(&mut self, task: &Task, purpose: Purpose, mixes_rewards: bool) -> Result<bool> {
        let mut has_any = false;
        for source in &self.sources {
            let name = &source.source;
            if let Some(obstacle) = relabelling::obstacle(task, source, purpose) {
                ensure!(purpose.is_optional(), "cannot replay {name}: {obstacle}");
                self.warnings.push(format!(
                    "{name} can pretrain skills, but no critic learns from it, since {obstacle}"
                ));
                continue;
            }
            has_any = true;
            let brings_rewards = !source.schema.is_empty() && !in_task::are_relabelled(task, source);
            if mixes_rewards
                && task.can().is_simulated()
                && brings_rewards
                && purpose.needs_rewards()
                && let Some(difference) = outcomes::other_reward(task, source)?
            {
                bail!(
                    "cannot replay {name} beside the task's own episodes: {difference}. Choose the task's reward as the \
                     data has it, by task.reward or task.arguments{}. {IF_RIGHT}",
                    purpose.way_round()
                );
            }
        }
        Ok(has_any)
    }

    fn tell_of(&mut self, source: &Demonstrations, adapter: Adapter, notes: Vec<String>) {
        let lines = adapter.lines().into_iter().chain(notes).collect_vec();
        if !lines.is_empty() {
            self.notes.push(format!("{}, as the task gets it:\n  {}", source.source, lines.join("\n  ")));
        }
        self.adapters.push(adapter);
        let holding =
            source.warnings.iter().filter(|warning| !(warning.starts_with(NO_POSES) && source.has_poses()));
        self.warnings.extend(holding.map(|warning| format!("{}: {warning}", source.source)));
    }

    fn add(&mut self, mut source: Demonstrations, task: &Arc<Task>, config: &SkillsConfig) -> Result<()> {
        if config.space == Space::Hands {
            in_task::to_hands(task, &mut source)
                .with_context(|| format!("cannot use the demonstrations in {}", source.source))?;
        }
        self.sources.push(source);
        Ok(())
    }
}

/// The episodes of several sources as one, to be multiplied.
pub fn as_one(sources: Vec<Demonstrations>, task: &Task) -> Result<Demonstrations> {
    let mut sources = sources.into_iter();
    let Some(mut all) = sources.next() else {
        bail!("{} has no demonstrations of its own to multiply. Give some in skills.demos", task.spec().name)
    };
    for source in sources {
        ensure!(
            source.columns == all.columns,
            "{} has other columns than {}. Multiply them one at a time",
            source.source,
            all.source
        );
        all.source = format!("{} and {}", without_folder(&all.source), without_folder(&source.source));
        all.credit = all.credit.into_iter().chain(source.credit).reduce(|a, b| format!("{a}; {b}"));
        all.episodes.extend(source.episodes);
    }
    Ok(all)
}
