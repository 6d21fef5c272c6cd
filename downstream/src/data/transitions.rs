//! Demonstrations as episodes over z, rewarded by the task, for a replay buffer.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::each;
use zpolicy_sim::{ActionColumn, End, Relabelled, Spec, Step, Task, for_each_parallel};
use zpolicy_skills::Stretch;
use zpolicy_skills::demos::{Demonstration, Demonstrations};

use super::alone::add_phrases;
use super::commands::{action_columns, check_own};
use super::frames::add_estimates;
use super::relabelling::{Purpose, Replayed, obstacle, relabel};
use crate::agents::Hierarchy;
use crate::batches::ReplayBuffer;
use crate::distributed::ProcessGroup;
use crate::episode::{Choice, Discount, Ending, Episode, Observation, Transition};

/// Demonstrations that are relabelled at once, which bounds the memory.
const AT_ONCE: usize = 32;

/// One way to cut a demonstration into skills.
struct Cut {
    /// For each skill, its steps in the demonstration and its z, or for an editor its poses.
    skills: Vec<(Range<usize>, Choice)>,
    /// The decoder's context before each, and after the last. It begins with the robot's pose.
    contexts: Vec<Vec<f32>>,
}

/// What has been made of the demonstrations. Each counts once, however often it is cut and relabelled.
#[derive(Default)]
pub struct Tally {
    pub episodes: usize,
    pub steps: usize,
    /// These steps come after the task's own end, or nothing was recorded after them.
    pub unused_steps: usize,
    pub ends: usize,
    pub successes: usize,
    pub reward: f64,
    /// Whether any skill at all is rewarded.
    pub is_paid: bool,
}

impl std::fmt::Display for Tally {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { episodes, steps, unused_steps, ends, successes, reward, .. } = self;
        let ended = match ends {
            0 => "no true end".to_owned(),
            _ => format!("{ends} ends of which {successes} are successes"),
        };
        write!(
            formatter,
            "the replay buffer holds {episodes} demonstrations: {steps} steps, {ended}, and a reward of {reward:.2}"
        )?;
        if *unused_steps > 0 {
            write!(
                formatter,
                ". {unused_steps} more steps have no state after them, or come after the task's end"
            )?;
        }
        Ok(())
    }
}

/// Puts all the demonstrations into `replay`, a few at a time, and lets the policy's normaliser see them. It lets go of
/// each as it does, since there may be no room for both forms. `go_on` hears how many are done, and of how many.
pub fn fill_replay(
    replay: &mut ReplayBuffer,
    mut sources: Vec<Demonstrations>,
    task: &Task,
    hierarchy: &mut Hierarchy,
    discount: Discount,
    purpose: Purpose,
    go_on: &mut dyn FnMut(usize, usize) -> Result<()>,
) -> Result<Tally> {
    sources.retain(|source| obstacle(task, source, purpose).is_none());
    let description = &hierarchy.skills.description;
    let mut waiting = VecDeque::new();
    add_phrases(&mut sources, Some(&description.phrases))?;
    for source in &mut sources {
        hierarchy.skills.estimator.iter().try_for_each(|estimator| add_estimates(task, source, estimator))?;
        let episodes = std::mem::take(&mut source.episodes).into_iter().enumerate();
        let source = &*source;
        let used = episodes.filter(|(index, shown)| shown.steps() > 0 && !source.held_out.contains(index));
        waiting.extend(used.map(|(_, shown)| (source, shown, Replayed::default())));
    }

    // A skill may begin at any row, so each demonstration is cut in as many ways as the buffer has room for.
    let architecture = &hierarchy.skills.description.architecture;
    let stride = architecture.stride();
    let mut cuts = 1;
    if let Some((source, shown, _)) = waiting.front().filter(|_| architecture.min_length.is_none()) {
        let rows: usize = waiting.iter().map(|(_, shown, _)| shown.rows()).sum();
        let stages = relabel(task, source, shown, description, purpose)?.stages.len().max(1);
        cuts = (replay.config.replay / (rows * stages).div_ceil(stride)).clamp(1, stride);
    }

    let count = waiting.len();
    let mut tally = Tally::default();
    let mut made = 0;
    for done in (0..count).step_by(AT_ONCE) {
        go_on(done, count)?;
        let mut some = Vec::from_iter(waiting.drain(..AT_ONCE.min(count - done)));
        for_each_parallel(&mut some, |_, (source, shown, replayed)| {
            relabel(task, source, shown, &hierarchy.skills.description, purpose)
                .map(|found| *replayed = found)
        })?;
        let all_cuts = each(hierarchy.skills.device(), &some, |index, (source, shown, _)| {
            let first =
                |cut: usize| if cuts == 1 { 0 } else { (cut * stride / cuts + done + index) % stride };
            (0..cuts)
                .map(|cut| Cut::new(task.spec(), hierarchy, source, shown, first(cut), purpose))
                .collect::<Result<Vec<_>>>()
        })?;
        let mut episodes = Vec::new();
        for ((source, shown, Replayed { stages, frames }), own_cuts) in some.into_iter().zip(all_cuts) {
            ensure!(
                !hierarchy.policy.reads_state() || stages.iter().all(|stage| !stage.states.is_empty()),
                "{} lacks the true state, which a critic or an auxiliary task reads. Leave those out{}",
                source.source,
                purpose.way_round()
            );
            tally.add(&shown, stages.first());
            for cut in own_cuts {
                for (index, stage) in stages.iter().enumerate() {
                    let tokens = tokens(task, &shown, (stage, index == 0), (made + episodes.len()) as u64)?;
                    episodes.extend(cut.episodes(
                        task.spec(),
                        hierarchy,
                        (stage, &frames, &tokens),
                        discount,
                    )?);
                }
            }
        }
        made += episodes.len();
        tally.is_paid |=
            episodes.iter().flat_map(|episode| &episode.segments).any(|skill| skill.reward > 0.0);
        hierarchy
            .policy
            .update_normaliser(episodes.iter().flat_map(Episode::observations), ProcessGroup::alone());
        episodes.iter().for_each(|episode| replay.demonstrations.add(episode));
    }
    Ok(tally)
}

impl Tally {
    fn add(&mut self, shown: &Demonstration, stage: Option<&Relabelled>) {
        let steps = stage.map_or(&[][..], |stage| &stage.steps);
        let ends = steps.iter().filter(|step| step.end.is_some());
        self.episodes += usize::from(!steps.is_empty());
        self.steps += steps.len();
        self.unused_steps += shown.steps().saturating_sub(steps.len());
        self.ends += ends.clone().count();
        self.successes += ends.filter(|step| step.success).count();
        self.reward += steps.iter().map(|step| f64::from(step.reward)).sum::<f64>();
    }
}

/// Returns a demonstration's own instruction, unless it is replayed for another order than its own. Otherwise one is
/// generated from `seed`.
fn tokens(
    task: &Task,
    shown: &Demonstration,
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
        shown: &Demonstration,
        first: usize,
        purpose: Purpose,
    ) -> Result<Self> {
        if hierarchy.executor.is_none() {
            return Self::flat(spec, source, shown, purpose);
        }
        let skills = &hierarchy.skills;
        let description = &skills.description;
        let architecture = &description.architecture;
        let width = description.columns.len();
        let reader = description.reader(source)?;
        let mut stretch = reader.read(shown, 0..shown.rows());
        let mut spans = skills.cut(&stretch, reader.chosen_from(first), architecture.stride())?;
        // The end is where the reward is, so a last skill that is too short holds its last pose.
        for span in &mut spans {
            span.end = span.end.max(span.start + architecture.min_length.unwrap_or(architecture.length));
        }
        let executed_end = |span: &Range<usize>| span.end.min(span.start + architecture.stride());
        let Some(end) = spans.last().map(executed_end) else {
            return Ok(Self { skills: Vec::new(), contexts: Vec::new() });
        };
        let Stretch { poses, before } = reader.read(shown, shown.rows() - 1..shown.rows());
        stretch.poses.extend(poses.repeat(architecture.length));
        stretch.before.extend(before.repeat(architecture.length));

        let choices: Vec<_> = if hierarchy.editor.is_some() {
            let poses =
                |span: &Range<usize>| stretch.poses[span.start * width..executed_end(span) * width].to_vec();
            spans
                .iter()
                .map(|span| Choice { z: vec![0.0; width], segment: poses(span), ..Choice::default() })
                .collect()
        } else {
            let z = skills.encode_spans(&stretch, &spans)?.to_vec2()?;
            z.into_iter().map(|z| Choice { z, ..Choice::default() }).collect()
        };
        let steps =
            spans.iter().map(|span| reader.chosen_at(span.start)..reader.chosen_at(executed_end(span)));
        let context = |row: usize| stretch.before[row * before.len()..][..before.len()].to_vec();
        Ok(Self {
            skills: steps.zip(choices).collect(),
            contexts: spans.iter().map(|span| span.start).chain([end]).map(context).collect(),
        })
    }

    fn flat(spec: &Spec, source: &Demonstrations, shown: &Demonstration, purpose: Purpose) -> Result<Self> {
        let columns = action_columns(spec, source).with_context(|| {
            format!(
                "{} lacks the task's actions, which flat control needs. Record them by `zpolicy demos record`{}",
                source.source, purpose.way_round()
            )
        })?;
        let skill = |row: usize| {
            let action = |(action, &column): (&ActionColumn, &usize)| {
                let stored = shown.values[[row, column]];
                check_own(action, stored, &shown.name, row).map(|()| action.actuation.shrink(stored))
            };
            let z = spec.actions.iter().zip(&columns).map(action).collect::<Result<_>>()?;
            Ok((row..row + 1, Choice { z, ..Choice::default() }))
        };
        Ok(Self {
            skills: (0..shown.rows()).map(skill).collect::<Result<_>>()?,
            contexts: vec![Vec::new(); shown.rows() + 1],
        })
    }

    /// Returns one episode, and one more after each true end that the demonstration goes on from. There is none if it
    /// ends before the first skill.
    fn episodes(
        &self,
        spec: &Spec,
        hierarchy: &Hierarchy,
        (stage, frames, tokens): (&Relabelled, &[Vec<u8>], &[u32]),
        discount: Discount,
    ) -> Result<Vec<Episode>> {
        let count = stage.steps.len();
        let used = &self.skills[..self.skills.partition_point(|(steps, _)| steps.start < count)];
        let Some((last, _)) = used.last() else { return Ok(Vec::new()) };
        let end = last.end.min(count);
        let rows = Vec::from_iter(used.iter().map(|(steps, _)| steps.start).chain([end]));
        let seen = Vec::from_iter(rows.iter().map(|&row| &stage.observations[row][..]));
        let description = &hierarchy.skills.description;
        let poses =
            self.contexts[..seen.len()].iter().flat_map(|row| row.iter().take(description.columns.len()));
        let mut priors = hierarchy.priors(&Vec::from_iter(poses.copied()), &seen)?.into_iter();
        let edits = hierarchy.editor.is_some();
        // What was done stands for an editor's proposals, and after the end, what was done last.
        let proposal = |index: usize| {
            let index = index.min(self.skills.len() - 1);
            description.outline(&self.skills[index].1.segment, &self.contexts[index]).collect()
        };
        let mut observation = |index: usize| Observation {
            vector: seen[index].to_vec(),
            prior: priors.next().unwrap_or_default(),
            context: if edits { self.contexts[index].clone() } else { Vec::new() },
            proposals: if edits { proposal(index) } else { Vec::new() },
            images: frames.get(rows[index]).cloned().unwrap_or_default(),
            tokens: tokens.to_vec(),
            state: stage
                .states
                .get(rows[index])
                .filter(|_| hierarchy.policy.reads_state())
                .cloned()
                .unwrap_or_default(),
            plan: Vec::new(),
            out_of_reach: Vec::new(),
        };
        let mut episodes = Vec::new();
        let mut segments = Vec::new();
        let mut now = observation(0);
        for (index, (steps, choice)) in used.iter().enumerate() {
            let taken = &stage.steps[steps.start..steps.end.min(count)];
            let ending = taken.iter().position(|step| step.end.is_some());
            let taken = ending.map_or(taken, |last| &taken[..=last]);
            let rewards = Vec::from_iter(taken.iter().map(|step| step.reward));
            let is_success = |step: &Step| step.success && step.end == Some(End::Terminal);
            segments.push(Transition {
                observation: std::mem::replace(&mut now, observation(index + 1)),
                choice: choice.clone(),
                steps: rewards.len(),
                reward: discount.sum_rewards(spec.skill_cost, &rewards, taken.last().is_some_and(is_success)),
                ..Transition::default()
            });
            if ending.is_some() || index + 1 == used.len() {
                episodes.push(Episode {
                    segments: std::mem::take(&mut segments),
                    last: now.clone(),
                    success: taken.last().is_some_and(|step| step.success),
                    ending: if ending.is_some() { Ending::Terminal } else { Ending::TimeLimit },
                    ..Episode::default()
                });
            }
        }
        Ok(episodes)
    }
}
