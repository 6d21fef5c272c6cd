//! Makes the adapter between a data set and a task, checks it against the task, and applies it.

mod actions;
mod compared;
mod limits;
mod observations;
mod orders;
mod ranges;
mod skill_file;
mod starts;
mod targets;
mod units;

use anyhow::Result;
use zpolicy_files::without_folder;
use zpolicy_sim::{RewardKind, Task};
use zpolicy_skills::demos::{Adapter, Demonstrations, DemosConfig, NO_CLOCK, NO_POSES, Unit};
use zpolicy_skills::{Condition, SkillsConfig, Space, find_decoder};

use super::commands::{self, action_columns};
use super::in_task::are_relabelled;
use super::simulated::scripted_count;
use super::{alone, frames, in_task, last_states, outcomes};
use compared::Compared;
pub use compared::IF_RIGHT;
pub use limits::{limit_with_room, limits_from_demonstrations};
pub use observations::match_observations;
pub use skill_file::adapt_skills;
use starts::Starts;

pub struct Adapting<'a> {
    task: &'a Task,
    reading: &'a DemosConfig,
    config: &'a SkillsConfig,
    /// Whether the data must be of this task's robot. Skills that are pretrained apart may be of any.
    must_fit: bool,
    starts: Starts<'a>,
}

impl<'a> Adapting<'a> {
    pub fn new(task: &'a Task, reading: &'a DemosConfig, config: &'a SkillsConfig, must_fit: bool) -> Self {
        Self { task, reading, config, must_fit, starts: Starts::of(task) }
    }

    /// Whether poses are learned in standard units. Otherwise the task takes its actions in units of its own.
    fn has_joints(&self) -> bool {
        self.task.spec().has_pose() || !self.must_fit && self.task.can().model
    }

    /// Gives demonstrations the task's columns and units, and works out from them what its skills and its prior read.
    /// Adds what a user should know of that to `notes`.
    pub fn apply(&self, source: &mut Demonstrations, notes: &mut Vec<String>) -> Result<Adapter> {
        let &Self { task, reading, config, must_fit, .. } = self;
        let spec = task.spec();
        let mut adapter = Adapter { source: without_folder(&source.source).into(), ..Adapter::default() };
        if !task.can().is_simulated() {
            alone::hold_out(source, config.held_out);
        }
        if task.can().only_data {
            return alone::adopt(spec, source, &mut adapter).map(|()| adapter);
        }
        if task.can().model {
            last_states::complete(source);
        }
        if config.multiply > 0 {
            // Multiplying reads only the robot's motion.
            source.check_units()?;
            adapter.converted = units::of_kinds(source, [true; 2]);
            adapter.convert_units(source);
            actions::adopt_recorded(task, source, config);
            return Ok(adapter);
        }
        let choices = actions::adopt_choices(spec, source)?;
        if self.has_joints() {
            source.check_units()?;
        } else {
            actions::adopt_direct(spec, source, must_fit && config.map.is_empty())?;
        }
        actions::adopt_recorded(task, source, config);
        let is_dump = !self.has_joints() && action_columns(spec, source).is_some();
        // A task that knows its data sets' layouts knows that they are at its rate. So is a dump of its actions.
        source.warnings.retain(|warning| {
            if warning.contains(NO_CLOCK) {
                spec.layouts.is_empty() && !is_dump
            } else {
                !(is_dump && warning.starts_with(NO_POSES))
            }
        });

        let has_poses = source.has_poses();
        let learns_commands = commands::learns_commands(spec, source, config)
            || config.is_flat() && spec.has_pose() && reading.absolute_actions == Some(true);
        let stored_tell_more =
            !task.positions_settle_state() && observations::are_all_there(spec, source, reading);
        let is_observed = in_task::has_states(task, source)
            && has_poses
            && !learns_commands
            && reading.observations.is_empty()
            && !stored_tell_more;
        // Skills that are pretrained apart keep the data's names, unless the task is plainly theirs.
        let is_for_task = must_fit
            || learns_commands
            || stored_tell_more
            || !task.can().model
            || !reading.observations.is_empty();
        let is_matched = is_for_task && !is_observed;
        let advice = observations::advice(spec, &observations::observed_names(source));
        if is_matched {
            observations::wire(spec, source, reading, &mut adapter)?;
        }
        adapter.converted = self.choose_units(source, &adapter)?;
        let is_checked = (must_fit || !task.can().model) && !reading.skip_check;
        if is_checked {
            let compared = self.starts.compare(source, &adapter)?;
            source.warnings.extend(ranges::check(&spec.name, &compared, source.episodes.len())?);
        }

        adapter.convert_units(source);
        if is_checked && must_fit && !spec.has_pose() && config.map.is_empty() {
            targets::check(source, &actions::wire(spec, source, config)?, &adapter.observations)?;
        }
        frames::keep_targets(source, config)?;
        if is_matched {
            notes.extend(observations::rewire(source, &adapter, reading)?);
        }
        if learns_commands {
            commands::to_targets(spec, source, reading, &advice)?;
        } else if is_for_task && !has_poses && source.chosen.is_empty() {
            commands::poses_from_observations(spec, source)?;
        }
        if must_fit && config.space == Space::Joints {
            let wires = actions::wire(spec, source, config)?;
            if is_checked {
                notes.extend(limits::check(task, source, &wires)?);
            }
            // Several data sets may each have their own names, and skills have one set.
            let shares_skills = config.demos.len() + scripted_count(config) > 1 && config.map.is_empty();
            // Skills of a data set alone have the task's names too, and may be refitted to these.
            let is_renamed = config.is_flat() || shares_skills || config.condition == Some(Condition::Senses);
            if !spec.has_pose() && is_renamed {
                actions::rewire(source, &wires)?;
            }
            adapter.actions = if choices.is_empty() { wires } else { choices };
        }

        notes.extend(outcomes::guess_successes(source));
        if task.config().reward == RewardKind::Sparse && !are_relabelled(task, source) {
            notes.push(outcomes::make_sparse(source, spec.success_stays));
        }
        if config.trim {
            notes.extend(in_task::trim(task, source)?);
        }
        let usually_reads = find_decoder(&config.decoder)?.reads_history;
        let reads = config.condition.map_or(usually_reads, |condition| condition != Condition::Pose);
        if is_observed && (config.prior_steps > 0 || reads) {
            in_task::observe(task, source)?;
        }
        Ok(adapter)
    }

    /// Chooses which of the data's known units to convert. A model's joints take radians. Another simulator does not say
    /// what it takes, so its limits and its first observations decide, for the angles and for the grippers.
    fn choose_units(&self, source: &Demonstrations, wired: &Adapter) -> Result<Vec<(String, Unit)>> {
        let &Self { task, reading, config, .. } = self;
        let all = units::of_kinds(source, [true; 2]);
        if self.has_joints() || all.is_empty() {
            return Ok(all);
        }
        if task.can().real && config.map.is_empty() {
            // A real robot is taken to use the units that it recorded in, since it is not moved to find out.
            return Ok(Vec::new());
        }
        if !config.map.is_empty() {
            // The user's rules start from the units that the user's settings give.
            return Ok(units::of_kinds(source, [true, reading.gripper_open.is_some()]));
        }
        let actions = actions::wire(task.spec(), source, config).unwrap_or_default();
        let mut best = (f32::INFINITY, Vec::new());
        for kinds in units::KINDS {
            let adapter = Adapter { converted: units::of_kinds(source, kinds), ..wired.clone() };
            let of_actions = actions.iter().filter_map(|wire| {
                let range = units::conversion(&adapter.converted, &wire.data)
                    .of_range(source.field(&wire.data)?.range);
                Some(units::misfit(task.spec(), &wire.task, range))
            });
            let compared = self.starts.compare(source, &adapter)?;
            let score = of_actions.sum::<f32>() + compared.iter().map(Compared::misfit).sum::<f32>();
            if score < best.0 {
                best = (score, adapter.converted);
            }
        }
        Ok(best.1)
    }
}
