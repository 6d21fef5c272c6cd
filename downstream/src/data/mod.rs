//! All that skills are pretrained on for a task: files, their multiples, and scripted episodes.

mod adapter;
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

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_sim::{Physics, Simulator, Task, TaskConfig};
use zpolicy_skills::demos::{self, Adapter, Demonstrations, DemosConfig, Role, Wanted};
use zpolicy_skills::{Learn, SkillsConfig, Space};

use adapter::Adapting;
pub use adapter::{adapt_skills, limits_from_demonstrations, match_observations};
pub(crate) use commands::has_pose;
pub use footage::has_footage;
pub use frames::learn_to_see;
pub use in_task::{poses_in_task, whole_states};
pub use multiply::{Multiplied, multiply};
pub use relabelling::Purpose;
pub use transitions::Transitions;

use crate::execution::PoseSpace;

const DEFAULT_SCRIPTED: usize = 200;

#[derive(Default)]
pub struct Gathered {
    /// Resampled to `rate_hz`, which is the task's.
    pub sources: Vec<Demonstrations>,
    /// For each source, the control steps that it took to make.
    pub simulated_steps: Vec<u64>,
    pub rate_hz: f64,
    /// The median length before trimming, in control steps. Other tasks' episodes do not count.
    pub typical_steps: usize,
    /// There is one for each file or folder.
    pub adapters: Vec<Adapter>,
    /// These say how the data was adapted, and what of it is left out.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// `skills.scripted`, with `auto` worked out.
pub fn scripted_count(config: &SkillsConfig) -> usize {
    let only_ours = config.multiply == 0 && config.demos.iter().all(|path| demos::is_builtin(path));
    config.scripted.unwrap_or(if only_ours || !config.scripted_tasks.is_empty() {
        DEFAULT_SCRIPTED
    } else {
        0
    })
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
        // In a set of tasks, the demonstrations are those of the first.
        Task::new(&own).and_then(|whole| {
            if whole.has_goals() || whole.spec().members.names.is_empty() {
                Ok(whole)
            } else {
                Task::new(&own.without_set())
            }
        })
    };
    let task = unhurried(&task.name)?;
    let mut gathered = Gathered { rate_hz: task.spec().rate_hz, ..Gathered::default() };
    let mut lengths = Vec::new();
    ensure!(
        reading.columns.is_empty() || config.multiply == 0 && config.space == Space::Joints,
        "demos.columns cannot choose among the columns that skills.multiply or skills.space=hands make. Leave one out"
    );
    ensure!(
        config.learn != Some(Learn::Commands) || config.multiply == 0 && config.space == Space::Joints,
        "skills.learn=commands learns joint targets as they were given. Leave out skills.multiply and skills.space"
    );
    if let Some(source) =
        task.demonstration_source().filter(|_| config.demos.is_empty() && scripted_count(config) == 0)
    {
        bail!(
            "{} learns from demonstrations, which you bring in skills.demos=PATH. {source}",
            task.spec().name
        );
    }
    let adapting = Adapting::new(&task, reading, config, must_fit);
    let images = Vec::from_iter(
        task.images().iter().map(|image| (image.name.clone(), image.shape, image.crop, image.span)),
    );
    let wanted = (!images.is_empty()).then(|| Wanted::new(images)).transpose()?;
    let load = |path: &PathBuf, reads_pictures: bool| {
        demos::load_as_recorded(
            path,
            reading,
            task.spec().rate_hz,
            wanted.as_ref().filter(|_| reads_pictures),
        )
    };
    let cannot_use = |path: &PathBuf| format!("cannot use the demonstrations in {}", path.display());
    if config.multiply > 0 {
        let mut files = Vec::new();
        for path in &config.demos {
            let mut source = load(path, false)?;
            let adapter = adapting.motion(&mut source).with_context(|| cannot_use(path))?;
            let note = relabelling::leave_out_held_out(&task, &mut source, reading)
                .with_context(|| cannot_use(path))?;
            gathered.tell_of(&source, adapter, Vec::from_iter(note));
            files.push(source);
        }
        let (source, made) = simulated::multiplied(&task, &as_one(files, &task)?, config, seed, go_on)?;
        gathered.warnings.extend(made.warning());
        lengths.extend(source.episodes.iter().map(demos::Demonstration::rows));
        gathered.add(source, made.env_steps as u64, &task, config)?;
    } else {
        for path in &config.demos {
            go_on()?;
            let prepared = |reads_pictures| {
                let mut source = load(path, reads_pictures)?;
                let rows = Vec::from_iter(source.episodes.iter().map(demos::Demonstration::stored_rows));
                let mut notes = Vec::new();
                let adapter = adapting.apply(&mut source, &mut notes).with_context(|| cannot_use(path))?;
                anyhow::Ok((source, rows, adapter, notes))
            };
            // Frames that are drawn look as the policy's will, so they come before the data's own.
            let (mut source, rows, adapter, mut notes) =
                match prepared(!task.has_cameras() || !reading.cameras.is_empty())? {
                    (source, ..) if task.has_cameras() && !has_footage(&task, &source) => prepared(true)?,
                    found => found,
                };
            lengths.extend(rows);
            notes.extend(
                relabelling::leave_out_held_out(&task, &mut source, reading)
                    .with_context(|| cannot_use(path))?,
            );
            gathered.tell_of(&source, adapter, notes);
            gathered.add(source, 0, &task, config)?;
        }
    }
    let count = scripted_count(config);
    if count > 0 && config.scripted_tasks.is_empty() && !task.can().expert {
        let (source, steps) = simulated::played(&task, count, config, seed, go_on)?;
        // A hand's quaternion moves in at most three ways.
        let columns = PoseSpace::new(&task, config.space)?.columns;
        let actions = columns
            .iter()
            .filter(|column| !(column.role == Role::Hand && column.name.ends_with(".qw")))
            .count();
        gathered.warnings.extend((actions > config.latent).then(|| {
            format!(
                "random play moves {actions} actions apart, and z has {} numbers. Raise skills.latent",
                config.latent
            )
        }));
        gathered.add(source, steps, &task, config)?;
    } else if count > 0 && config.scripted_tasks.is_empty() {
        let (source, steps) = simulated::scripted(&task, count, seed, go_on)?;
        lengths.extend(source.episodes.iter().map(demos::Demonstration::rows));
        gathered.add(source, steps, &task, config)?;
    }
    for name in config.scripted_tasks.iter().filter(|_| count > 0) {
        let other = unhurried(name).context("skills.scripted_tasks")?;
        let (source, steps) = simulated::scripted(&other, count, seed, go_on)?;
        gathered.add(source, steps, &other, config)?;
    }
    lengths.sort_unstable();
    gathered.typical_steps = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    Ok(gathered)
}

impl Gathered {
    /// Keeps the skills and their prior from reading the desired goal, so that a skill means the same under any.
    pub fn hide_goals(&mut self, task: &Task) {
        let Some(goals) = task.spec().goal_space() else { return };
        let hidden = Vec::from_iter(
            task.spec()
                .observation_names()
                .enumerate()
                .filter(|(column, _)| goals.shows_goal(*column))
                .map(|(_, name)| name),
        );
        let columns = self.sources.iter_mut().flat_map(|source| &mut source.columns);
        columns.filter(|column| hidden.contains(&&column.name)).for_each(|column| column.role = Role::State);
    }

    /// Says of each source whether a replay buffer can take it, and refuses one that it must take and cannot. With
    /// `mixes_rewards`, their rewards must be of the task's kind. Returns whether it can take any.
    pub fn check_for_replay(&mut self, task: &Task, purpose: Purpose, mixes_rewards: bool) -> Result<bool> {
        let mut has_any = false;
        for source in &self.sources {
            let name = &source.source;
            if let Some(obstacle) = relabelling::obstacle(task, source, purpose) {
                ensure!(purpose.is_optional(), "cannot replay {name}: {obstacle}");
                self.warnings
                    .push(format!("{name} can pretrain skills, but is not replayed, since {obstacle}"));
                continue;
            }
            has_any = true;
            let brings_rewards = !source.schema.is_empty() && !relabelling::are_relabelled(task, source);
            if mixes_rewards
                && brings_rewards
                && purpose.needs_rewards()
                && let Some(difference) = outcomes::other_reward(task, source)?
            {
                bail!(
                    "cannot replay {name} beside the task's own episodes: {difference}. Choose the task's reward as the \
                     data has it, by task.reward or task.arguments{}. {}",
                    purpose.way_round(),
                    adapter::IF_RIGHT
                );
            }
        }
        Ok(has_any)
    }

    fn tell_of(&mut self, source: &Demonstrations, adapter: Adapter, notes: Vec<String>) {
        let lines = Vec::from_iter(adapter.lines().into_iter().chain(notes));
        if !lines.is_empty() {
            self.notes.push(format!("{}, as the task gets it:\n  {}", source.source, lines.join("\n  ")));
        }
        self.adapters.push(adapter);
        let has_poses = source.has_poses();
        let holding =
            source.warnings.iter().filter(|warning| !(has_poses && warning.starts_with(demos::NO_POSES)));
        self.warnings.extend(holding.map(|warning| format!("{}: {warning}", source.source)));
    }

    fn add(
        &mut self,
        mut source: Demonstrations,
        steps: u64,
        task: &Arc<Task>,
        config: &SkillsConfig,
    ) -> Result<()> {
        if config.space == Space::Hands {
            in_task::to_hands(task, &mut source)
                .with_context(|| format!("cannot use the demonstrations in {}", source.source))?;
        }
        self.sources.push(source);
        self.simulated_steps.push(steps);
        Ok(())
    }
}

/// The episodes of several sources as one, to be multiplied.
pub fn as_one(sources: Vec<Demonstrations>, task: &Task) -> Result<Demonstrations> {
    let mut sources = sources.into_iter();
    let none = || {
        format!(
            "{} has no demonstrations of its own to multiply. Give some in skills.demos",
            task.spec().name
        )
    };
    let mut all = sources.next().with_context(none)?;
    for source in sources {
        ensure!(
            source.columns == all.columns,
            "{} has other columns than {}. Multiply them one at a time",
            source.source,
            all.source
        );
        all.source =
            [&all.source, &source.source].map(|path| zpolicy_files::without_folder(path)).join(" and ");
        all.credit = all.credit.into_iter().chain(source.credit).reduce(|a, b| format!("{a}; {b}"));
        all.episodes.extend(source.episodes);
    }
    Ok(all)
}
