//! Demonstrations as episodes over z, rewarded by the task, for a replay buffer.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::to_host;
use zpolicy_sim::{End, Placement, Relabelled, Spec, Split, Task, for_each_parallel};
use zpolicy_skills::Stretch;
use zpolicy_skills::demos::{self, Demonstrations};

use super::commands::action_columns;
use super::relabelling::{Purpose, Replayed, relabel};
use crate::agents::Hierarchy;
use crate::episode::Discount;
use crate::episode::{Choice, Ending, Episode, Observation, Transition};

/// Demonstrations that are relabelled at once, which bounds the memory.
const AT_ONCE: usize = 32;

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
    let architecture = &hierarchy.skills.description.architecture;
    let all: Vec<_> =
        sources.iter().flat_map(|source| source.episodes.iter().map(move |shown| (source, shown))).collect();
    let all: Vec<_> = all.into_iter().filter(|(_, shown)| shown.rows() > 1).collect();
    let Some(&(source, shown)) = all.first() else { return Ok(Vec::new()) };
    let rows: usize = all.iter().map(|(_, shown)| shown.rows()).sum();
    let skills =
        (rows * relabel(task, source, shown, purpose)?.stages.len().max(1)).div_ceil(architecture.stride());
    let cuts = if architecture.min_length.is_some() {
        1
    } else {
        (capacity / skills).clamp(1, architecture.stride())
    };
    let mut chosen: Vec<_> =
        all.into_iter().step_by(skills.div_ceil(capacity)).map(|one| (one, Replayed::default())).collect();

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
            let Replayed { stages, frames } = std::mem::take(stages);
            ensure!(
                !hierarchy.policy.reads_state() || stages.iter().all(|stage| !stage.states.is_empty()),
                "{} lacks the true state, which a critic or an auxiliary task reads. Leave those out{}",
                source.source,
                purpose.way_round()
            );
            for cut in 0..cuts {
                let first = if cuts == 1 {
                    0
                } else {
                    (cut * architecture.stride() / cuts + number) % architecture.stride()
                };
                let cut = Cut::new(task.spec(), hierarchy, source, shown, first, purpose)?;
                for (index, stage) in stages.iter().enumerate() {
                    let tokens = tokens(task, shown, (stage, index == 0), episodes.len() as u64)?;
                    episodes.extend(cut.episode(
                        task.spec(),
                        hierarchy,
                        (stage, &frames, &tokens),
                        discount,
                    )?);
                }
            }
            number += 1;
        }
    }
    Ok(episodes)
}

/// Returns a demonstration's own instruction, unless it is replayed for another order than its own. Otherwise one is
/// generated from `seed`.
fn tokens(
    task: &Task,
    shown: &demos::Demonstration,
    (stage, is_own): (&Relabelled, bool),
    seed: u64,
) -> Result<Vec<u32>> {
    let Some(instructions) = &task.spec().instructions else { return Ok(Vec::new()) };
    let generated = (!stage.order.is_empty()).then(|| task.sentence(&stage.order, seed)).flatten();
    let sentence = shown
        .instruction
        .clone()
        .filter(|_| is_own || generated.is_none())
        .or(generated)
        .or(task.spec().given_instruction());
    let sentence = sentence.with_context(|| {
        format!("{} has no instruction, which the policy reads. Set task.instruction", shown.name)
    })?;
    instructions.tokens(&sentence).with_context(|| format!("the instruction of {}", shown.name))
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
        (stage, frames, tokens): (&Relabelled, &[Vec<u8>], &[u32]),
        discount: Discount,
    ) -> Result<Option<Episode>> {
        let (count, mut episode) =
            (stage.steps.len(), Episode::new(Placement { split: Split::Val, episode: 0 }));
        let used = &self.skills[..self.skills.partition_point(|(steps, _)| steps.start < count)];
        let Some((last, _)) = used.last() else { return Ok(None) };
        let end = last.end.min(count);
        let rows = Vec::from_iter(used.iter().map(|(steps, _)| steps.start).chain([end]));
        let seen = Vec::from_iter(rows.iter().map(|&row| &stage.observations[row][..]));
        let mut priors = hierarchy.priors(&self.poses[..seen.len()].concat(), &seen)?.into_iter();
        let mut observation = |index: usize| Observation {
            vector: seen[index].to_vec(),
            prior: priors.next().unwrap_or_default(),
            images: frames.get(rows[index]).cloned().unwrap_or_default(),
            tokens: tokens.to_vec(),
            state: stage
                .states
                .get(rows[index])
                .filter(|_| hierarchy.policy.reads_state())
                .cloned()
                .unwrap_or_default(),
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
