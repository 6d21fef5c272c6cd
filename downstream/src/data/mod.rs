//! All that skills are pretrained on for a task: files, their multiples, and scripted episodes.

mod commands;
mod direct;
mod drawn_frames;
mod footage;
mod frames;
mod in_task;
mod matching;
mod multiply;
pub mod recording;
mod relabelling;
mod simulated;
mod transitions;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use zpolicy_sim::{Physics, Simulator, Task, TaskConfig};
use zpolicy_skills::demos::{self, Column, Demonstrations, DemosConfig, Role, Wanted};
use zpolicy_skills::{Condition, Learn, Link, SkillsConfig, Space, find_decoder};

pub use footage::has_footage;
pub use frames::learn_to_see;
pub use in_task::{poses_in_task, whole_states};
pub use matching::{adopt_names, match_observations};
pub use multiply::{Multiplied, multiply};
pub use relabelling::{Purpose, can_be_replayed};
pub use transitions::transitions;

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

/// Gathers the demonstrations. `must_fit` refuses those of another robot. It stops if `go_on` fails.
pub fn gather_demonstrations(
    task: &TaskConfig,
    reading: &DemosConfig,
    config: &SkillsConfig,
    seed: u64,
    must_fit: bool,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Gathered> {
    // Demonstrators get the time that they need, however long the policy's episodes are.
    let unhurried = |name: &str| {
        let own = if name == task.name {
            task.clone()
        } else {
            TaskConfig { goals: Vec::new(), ..task.without_set() }
        };
        let own = TaskConfig {
            name: name.into(),
            horizon: None,
            delay: 0,
            end_on_success: false,
            weights: Vec::new(),
            physics: Physics::Fast,
            simulator: Simulator::Mujoco,
            ..own
        };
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
    let (mut gathered, mut lengths) =
        (Gathered { rate_hz: task.spec().rate_hz, ..Gathered::default() }, Vec::new());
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
    // A task with no joints has no use for the data's poses, so their units are not asked about.
    let has_joints = matching::has_pose(task.spec()) || !must_fit && task.can().model;
    let as_stored = DemosConfig {
        degrees: reading.degrees.or(Some(false)),
        gripper_open: reading.gripper_open.or(Some(1.0)),
        ..reading.clone()
    };
    let images = Vec::from_iter(
        task.images().iter().map(|image| (image.name.clone(), image.shape, image.crop, image.span)),
    );
    let wanted = (!images.is_empty()).then(|| Wanted::new(images)).transpose()?;
    let load = |path: &PathBuf, reads_pictures: bool| {
        let (reading, wanted) =
            (if has_joints { reading } else { &as_stored }, wanted.as_ref().filter(|_| reads_pictures));
        let mut source = demos::load_with_pictures(path, reading, task.spec().rate_hz, wanted)?;
        frames::keep_targets(&mut source, config).with_context(|| source.source.clone())?;
        direct::adopt_choices(task.spec(), &mut source).with_context(|| source.source.clone())?;
        if !has_joints && source.chosen.is_empty() && commands::action_columns(task.spec(), &source).is_some()
        {
            let poses = source.columns.iter_mut().filter(|column| column.role.is_pose());
            for (column, index) in poses.zip(0..) {
                // LeRobot's state is the environment's observation.
                let name = if source.format == "lerobot" {
                    format!("observation.state.{index}")
                } else {
                    column.name.clone()
                };
                *column = Column { name, role: Role::Observation };
            }
        }
        direct::adopt_recorded(&task, &mut source, config);
        anyhow::Ok(source)
    };
    if config.multiply > 0 {
        let files = config.demos.iter().map(|path| load(path, false)).collect::<Result<Vec<_>>>()?;
        files.iter().for_each(|source| gathered.warn_of(source));
        let (source, made) = simulated::multiplied(&task, &as_one(files, &task)?, config, seed, go_on)?;
        gathered.warnings.extend(made.warning());
        lengths.extend(source.episodes.iter().map(demos::Demonstration::rows));
        gathered.add(source, made.env_steps as u64, &task, config)?;
    } else {
        for path in &config.demos {
            go_on()?;
            let prepared = |reads_pictures| {
                let mut source = load(path, reads_pictures)?;
                let rows = Vec::from_iter(source.episodes.iter().map(demos::Demonstration::rows));
                prepare(&task, &mut source, reading, config, must_fit)
                    .with_context(|| format!("cannot use the demonstrations in {}", source.source))?;
                anyhow::Ok((source, rows))
            };
            // Frames that are drawn look as the policy's will, so they come before the data's own.
            let (mut source, rows) = match prepared(!task.has_cameras() || !reading.cameras.is_empty())? {
                (source, _) if task.has_cameras() && !has_footage(&task, &source) => prepared(true)?,
                found => found,
            };
            lengths.extend(rows);
            relabelling::leave_out_held_out(&task, &mut source)?;
            // A task that knows its data sets' layouts knows that they are at its rate. So is a dump of
            // a task that has no poses, whose rows are its actions.
            let is_dump = !has_joints && commands::action_columns(task.spec(), &source).is_some();
            source.warnings.retain(|warning| match warning.contains(demos::NO_CLOCK) {
                true => task.spec().layouts.is_empty() && !is_dump,
                false => !(is_dump && warning.starts_with(demos::NO_POSES)),
            });
            gathered.warn_of(&source);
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

    fn warn_of(&mut self, source: &Demonstrations) {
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

/// Gives demonstrations the task's names, and works out from them what its skills and its prior read.
fn prepare(
    task: &Arc<Task>,
    source: &mut Demonstrations,
    reading: &DemosConfig,
    config: &SkillsConfig,
    must_fit: bool,
) -> Result<()> {
    let spec = task.spec();
    if must_fit && !matching::has_pose(spec) && source.chosen.is_empty() && config.map.is_empty() {
        direct::check(spec, source)?;
    }
    let has_poses = source.has_poses();
    let learns_commands = commands::learns_commands(spec, source, config);
    let has_states =
        source.episodes.first().and_then(|episode| in_task::states_in_task(task, source, episode)).is_some();
    let stored: Vec<_> = matching::observed_names(source).into_iter().map(str::to_owned).collect();
    let stored_tell_more =
        !task.positions_settle_state() && matching::has_every_observation(spec, source, reading);
    let is_observed =
        has_states && has_poses && !learns_commands && reading.observations.is_empty() && !stored_tell_more;
    // Skills that are pretrained apart keep the data's names, unless the task is plainly theirs.
    let is_for_task = must_fit
        || learns_commands
        || stored_tell_more
        || !task.can().model
        || !reading.observations.is_empty();
    if is_for_task && !is_observed {
        matching::match_observations(spec, source, reading)?;
    }
    if learns_commands {
        commands::to_targets(task, source, reading, &Vec::from_iter(stored.iter().map(String::as_str)))?;
    } else if is_for_task && !has_poses && source.chosen.is_empty() {
        commands::poses_from_observations(task, source)?;
    }
    if must_fit && config.space == Space::Joints {
        Link::new(
            &source.learned_columns(),
            &PoseSpace::new(task, Space::Joints)?.columns,
            &spec.name,
            &config.map,
        )?;
    }
    if config.trim {
        in_task::trim(task, source)?;
    }
    let usually_reads = find_decoder(&config.decoder)?.reads_history;
    let reads = config.condition.map_or(usually_reads, |condition| condition != Condition::Pose);
    if is_observed && (config.prior_steps > 0 || reads) {
        in_task::observe(task, source)?;
    }
    Ok(())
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
