//! Demonstrations as episodes over z, rewarded by the task, for a replay buffer.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::to_host;
use zpolicy_sim::{End, Placement, Relabelled, Spec, Split, Step, Task, for_each_parallel};
use zpolicy_skills::Stretch;
use zpolicy_skills::demos::{self, Demonstrations, listed};

use super::commands::action_columns;
use super::in_task::whole_states;
use crate::agents::Hierarchy;
use crate::episode::Discount;
use crate::episode::{Choice, Ending, Episode, Observation, Transition};

/// Demonstrations that are relabelled at once, which bounds the memory.
const AT_ONCE: usize = 32;

/// What a learner wants demonstrations for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To mix with its own episodes.
    Replay,
    /// To learn values from them alone.
    Offline,
    /// To imitate, with no rewards.
    Cloning,
}

impl Purpose {
    /// The end of an error's advice, where the learner can do without them.
    fn way_round(self) -> &'static str {
        if self == Self::Replay { ", or set learner.demo_share=0" } else { "" }
    }
}

/// One way to cut a demonstration into skills.
struct Cut {
    /// For each skill, its steps in the demonstration and its z.
    skills: Vec<(Range<usize>, Vec<f32>)>,
    /// The robot's pose before each, and after the last.
    poses: Vec<Vec<f32>>,
}

/// Returns at most about `capacity` skills as transitions. A skill may begin at any row, so each
/// demonstration is cut from as many first rows as there is room for.
pub fn transitions(
    task: &Task,
    hierarchy: &Hierarchy,
    sources: &[Demonstrations],
    capacity: usize,
    discount: Discount,
    purpose: Purpose,
) -> Result<Vec<Episode>> {
    ensure!(
        task.spec().observes_only_vectors() && !task.has_cameras(),
        "demonstrations hold no images or tokens, which the task observes. Set learner.demo_share=0"
    );
    let architecture = &hierarchy.skills.description.architecture;
    let all: Vec<_> =
        sources.iter().flat_map(|source| source.episodes.iter().map(move |shown| (source, shown))).collect();
    let all: Vec<_> = all.into_iter().filter(|(_, shown)| shown.rows() > 1).collect();
    let Some(&(source, shown)) = all.first() else { return Ok(Vec::new()) };
    let rows: usize = all.iter().map(|(_, shown)| shown.rows()).sum();
    let skills = (rows * relabel(task, source, shown, purpose)?.len()).div_ceil(architecture.stride());
    let cuts = if architecture.min_length.is_some() {
        1
    } else {
        (capacity / skills).clamp(1, architecture.stride())
    };
    let mut chosen: Vec<_> =
        all.into_iter().step_by(skills.div_ceil(capacity)).map(|one| (one, Vec::new())).collect();

    // A demonstration that ends before the time limit has succeeded, in a task where one can.
    let can_succeed = discount.success_steps > 0.0 && task.has_success()?;
    let discount =
        Discount { success_steps: if can_succeed { discount.success_steps } else { 0.0 }, ..discount };

    let (mut episodes, mut number) = (Vec::new(), 0);
    for some in chosen.chunks_mut(AT_ONCE) {
        for_each_parallel(some, |_, ((source, shown), stages)| {
            relabel(task, source, shown, purpose).map(|found| *stages = found)
        })?;
        for ((source, shown), stages) in some {
            let stages = std::mem::take(stages);
            for cut in 0..cuts {
                let first = if cuts == 1 {
                    0
                } else {
                    (cut * architecture.stride() / cuts + number) % architecture.stride()
                };
                let cut = Cut::new(task.spec(), hierarchy, source, shown, first, purpose)?;
                for stage in &stages {
                    episodes.extend(cut.episode(task.spec(), hierarchy, stage, discount)?);
                }
            }
            number += 1;
        }
    }
    Ok(episodes)
}

/// Tells whether all of them have rewards and observations, or states that those follow from.
pub fn can_be_replayed(task: &Task, sources: &[Demonstrations]) -> bool {
    let is_whole = |source: &Demonstrations| {
        source.episodes.iter().filter(|shown| shown.rows() > 1).all(|shown| {
            whole_states(task, source, shown).is_some()
                || as_recorded(task.spec(), source, shown, Purpose::Replay).is_ok()
        })
    };
    !sources.is_empty() && task.spec().observes_only_vectors() && sources.iter().all(is_whole)
}

/// The task works the rewards out where the data holds its whole state. Otherwise they are the data's own.
fn relabel(
    task: &Task,
    source: &Demonstrations,
    shown: &demos::Demonstration,
    purpose: Purpose,
) -> Result<Vec<Relabelled>> {
    match whole_states(task, source, shown) {
        Some(rows) => task.relabel(&rows),
        None => as_recorded(task.spec(), source, shown, purpose).map(|only| vec![only]),
    }
    .with_context(|| format!("cannot replay {} of {}", shown.name, source.source))
}

fn as_recorded(
    spec: &Spec,
    source: &Demonstrations,
    shown: &demos::Demonstration,
    purpose: Purpose,
) -> Result<Relabelled> {
    let absent: Vec<_> =
        spec.observation_names().filter(|name| source.column_index(name).is_none()).collect();
    ensure!(
        absent.is_empty(),
        "it lacks {}. Give them in demos.observations{}",
        listed(absent),
        purpose.way_round()
    );
    let columns = Vec::from_iter(spec.observation_names().filter_map(|name| source.column_index(name)));
    let nothing = vec![0.0; shown.rows()];
    let rewards = if purpose != Purpose::Cloning || !shown.outcome.rewards.is_empty() {
        &shown.outcome.rewards
    } else {
        &nothing
    };
    ensure!(
        !rewards.is_empty() && rewards.iter().all(|reward| reward.is_finite()),
        "it has no finite rewards, and {} cannot work them out. Record them{}",
        spec.name,
        if purpose == Purpose::Offline {
            ", or use learner.name=bc, which needs none"
        } else {
            purpose.way_round()
        }
    );
    // Many data sets flag a time limit as an end too.
    let is_terminal = shown.outcome.is_terminal && rewards.len() < spec.horizon;
    // Only a true end needs no observation after it.
    let count = if is_terminal { rewards.len() } else { rewards.len().min(shown.rows() - 1) };
    let step = |row: usize| Step {
        reward: rewards[row],
        end: (is_terminal && row + 1 == count).then_some(End::Terminal),
        success: is_terminal && row + 1 == count,
        ..Step::default()
    };
    let observation = |row: usize| {
        columns.iter().map(|&column| shown.values[[row.min(shown.rows() - 1), column]]).collect()
    };
    Ok(Relabelled {
        observations: (0..=count).map(observation).collect(),
        steps: (0..count).map(step).collect(),
    })
}

impl Cut {
    /// The first skill is chosen at the row `first`.
    fn new(
        spec: &Spec,
        hierarchy: &Hierarchy,
        source: &Demonstrations,
        shown: &demos::Demonstration,
        first: usize,
        purpose: Purpose,
    ) -> Result<Self> {
        if hierarchy.executor.is_none() {
            return Self::flat(spec, source, shown, purpose);
        }
        let (skills, description) = (&hierarchy.skills, &hierarchy.skills.description);
        let (architecture, width) = (&description.architecture, description.columns.len());
        let reader = description.reader(source)?;
        let mut stretch = reader.read(shown, 0..shown.rows());
        let mut spans = skills.cut(&stretch, reader.chosen_from(first), architecture.stride())?;
        // The end is where the reward is, so a last skill that is too short holds its last pose.
        for span in &mut spans {
            span.end = span.end.max(span.start + architecture.min_length.unwrap_or(architecture.length));
        }
        let executed_end = |span: &Range<usize>| span.end.min(span.start + architecture.stride());
        let Some(end) = spans.last().map(executed_end) else {
            return Ok(Self { skills: Vec::new(), poses: Vec::new() });
        };
        let Stretch { poses, before } = reader.read(shown, shown.rows() - 1..shown.rows());
        stretch.poses.extend(poses.repeat(architecture.length));
        stretch.before.extend(before.repeat(architecture.length));

        let z = to_host(&skills.encode_spans(&stretch, &spans)?)?;
        let steps =
            spans.iter().map(|span| reader.chosen_at(span.start)..reader.chosen_at(executed_end(span)));
        let pose = |row: usize| stretch.before[row * before.len()..][..width].to_vec();
        Ok(Self {
            skills: steps.zip(z.chunks(architecture.latent).map(<[f32]>::to_vec)).collect(),
            poses: spans.iter().map(|span| span.start).chain([end]).map(pose).collect(),
        })
    }

    fn flat(
        spec: &Spec,
        source: &Demonstrations,
        shown: &demos::Demonstration,
        purpose: Purpose,
    ) -> Result<Self> {
        let columns = action_columns(spec, source).with_context(|| {
            format!(
                "{} lacks the task's actions, which flat control needs. Record them by `zpolicy demos record`{}",
                source.source, purpose.way_round()
            )
        })?;
        let action = |row: usize| {
            let values = spec.actions.iter().zip(&columns);
            (
                row..row + 1,
                values
                    .map(|(action, &column)| action.actuation.shrink(shown.values[[row, column]]))
                    .collect(),
            )
        };
        Ok(Self {
            skills: (0..shown.rows()).map(action).collect(),
            poses: vec![Vec::new(); shown.rows() + 1],
        })
    }

    /// Returns `None` if the demonstration ends before the first skill.
    fn episode(
        &self,
        spec: &Spec,
        hierarchy: &Hierarchy,
        stage: &Relabelled,
        discount: Discount,
    ) -> Result<Option<Episode>> {
        let (count, mut episode) =
            (stage.steps.len(), Episode::new(Placement { split: Split::Val, episode: 0 }));
        let used = &self.skills[..self.skills.partition_point(|(steps, _)| steps.start < count)];
        let Some((last, _)) = used.last() else { return Ok(None) };
        let end = last.end.min(count);
        let seen: Vec<_> = used
            .iter()
            .map(|(steps, _)| steps.start)
            .chain([end])
            .map(|row| &stage.observations[row][..])
            .collect();
        let mut priors = hierarchy.priors(&self.poses[..seen.len()].concat(), &seen)?.into_iter();
        let mut observation = |index: usize| Observation {
            vector: seen[index].to_vec(),
            prior: priors.next().unwrap_or_default(),
            ..Observation::default()
        };
        for (index, (steps, z)) in used.iter().enumerate() {
            let taken = &stage.steps[steps.start..steps.end.min(count)];
            let rewards = Vec::from_iter(taken.iter().map(|step| step.reward));
            let ends_in_success =
                taken.last().is_some_and(|step| step.success && step.end == Some(End::Terminal));
            episode.segments.push(Transition {
                observation: observation(index),
                choice: Choice { z: z.clone(), label: z.clone(), ..Choice::default() },
                steps: rewards.len(),
                reward: discount.sum_rewards(spec.skill_cost, &rewards, ends_in_success),
                ..Transition::default()
            });
        }
        episode.last = observation(used.len());
        episode.ending =
            if stage.steps[end - 1].end.is_some() { Ending::Terminal } else { Ending::TimeLimit };
        Ok(Some(episode))
    }
}
