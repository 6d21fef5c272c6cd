//! Demonstrations as the task would have observed and rewarded them, step by step.

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::Stream;
use zpolicy_sim::{End, Order, Relabelled, Spec, Step, Task};
use zpolicy_skills::Description;
use zpolicy_skills::demos::{Demonstration, Demonstrations, DemosConfig, LastRow, listed_in_runs};

use super::adapter::IF_RIGHT;
use super::footage::{Footage, has_footage};
use super::in_task::{achieved, are_relabelled, whole_states};
use super::outcomes::is_terminal;

/// What a learner wants demonstrations for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To mix with its own episodes.
    Replay,
    /// The same, with rewards that follow from the goals alone.
    Hindsight,
    /// To learn values from them alone.
    Offline,
    /// To imitate, with no rewards.
    Cloning,
}

impl Purpose {
    /// Whether the learner can do without them.
    pub(super) fn is_optional(self) -> bool {
        matches!(self, Self::Replay | Self::Hindsight)
    }

    /// The end of an error's advice.
    pub(super) fn way_round(self) -> &'static str {
        if self.is_optional() { ", or set learner.demo_share=0" } else { "" }
    }

    pub(super) fn needs_rewards(self) -> bool {
        matches!(self, Self::Replay | Self::Offline)
    }
}

/// Holds one demonstration under each order of goals that it is replayed for.
#[derive(Default)]
pub struct Replayed {
    pub stages: Vec<Relabelled>,
    /// Each row has one, if the policy reads images.
    pub frames: Vec<Vec<u8>>,
}

/// Says what they lack to be replayed, and how to mend that.
pub fn obstacle(task: &Task, source: &Demonstrations, purpose: Purpose) -> Option<String> {
    let spec = task.spec();
    let needed = match purpose {
        Purpose::Hindsight => Vec::from_iter(spec.recorded_names()),
        _ => Vec::from_iter(spec.observation_names()),
    };
    let absent = Vec::from_iter(needed.into_iter().filter(|name| source.column_index(name).is_none()));
    let is_paid = |shown: &Demonstration| {
        let rewards = &shown.outcome.rewards;
        shown.rows() < 2 || !rewards.is_empty() && rewards.iter().all(|reward| reward.is_finite())
    };
    if spec.tokens.len() > usize::from(spec.instructions.is_some()) {
        Some(
            "it has none of the tokens that the task observes. Learn from the task's own episodes".to_owned(),
        )
    } else if !task.images().is_empty() && !has_footage(task, source) {
        Some(format!(
            "it has no pictures, and no states of {} to draw them from. Give demonstrations that have either",
            spec.name
        ))
    } else if are_relabelled(task, source) {
        None
    } else if !absent.is_empty() && spec.recorded_names().all(|name| source.column_index(name).is_some()) {
        Some("it has no goals. To take them from its own rows, set recipe=offline-goals, or learner.hindsight=1".to_owned())
    } else if !absent.is_empty() {
        Some(format!("it lacks {}. Give them in demos.observations", listed_in_runs(&absent)))
    } else {
        let unpaid = source.episodes.iter().find(|shown| purpose.needs_rewards() && !is_paid(shown))?;
        let which = if source.episodes.iter().any(|shown| shown.rows() > 1 && is_paid(shown)) {
            &unpaid.name
        } else {
            "it"
        };
        let cloning =
            if purpose == Purpose::Offline { ", or use learner.name=bc, which needs none" } else { "" };
        Some(format!(
            "{which} has no finite rewards, and {} cannot work them out. Record them{cloning}",
            spec.name
        ))
    }
}

/// Removes the episodes that perform an order of `task.held_out`, or were told to. Returns a note of those.
pub fn leave_out_held_out(
    task: &Task,
    source: &mut Demonstrations,
    reading: &DemosConfig,
) -> Result<Option<String>> {
    let Some(orders) = task.orders().filter(|_| !task.config().held_out.is_empty()) else { return Ok(None) };
    let is_kept = |shown: &Demonstration| {
        let told = shown.instruction.as_ref().and_then(|sentence| task.order_in(sentence));
        let known = Vec::from_iter(achieved(task, source, shown)?.into_iter().chain(told));
        ensure!(
            !known.is_empty() || reading.skip_check,
            "{} holds neither all the states of {} nor an instruction in its words, so it may perform an order of \
             task.held_out. Record them by `zpolicy demos record` or `zpolicy play`. {IF_RIGHT}",
            shown.name,
            task.spec().name
        );
        Ok(!known.iter().any(|order| orders.is_held_out(order)))
    };
    let flags = source.episodes.iter().map(is_kept).collect::<Result<Vec<_>>>()?;
    source.retain(&flags);
    ensure!(
        !source.episodes.is_empty(),
        "every demonstration performs an order of task.held_out. Hold fewer out"
    );
    let count = flags.len() - source.episodes.len();
    Ok((count > 0).then(|| {
        format!("{count} of {} episodes are of an order of task.held_out, and are left out", flags.len())
    }))
}

/// In a set, a demonstration is replayed for what it achieved, and for the start of that. Values are also learned from
/// the orders that it follows only in part.
fn orders_for(
    task: &Task,
    rows: &[Vec<f32>],
    purpose: Purpose,
    stream: &mut Stream,
) -> Result<Option<Vec<Order>>> {
    let Some(set) = task.orders() else { return Ok(None) };
    let own = task.achieved(rows, &[])?;
    let mut orders = vec![own.clone()];
    if own.len() > 1 {
        orders.push(own[..1 + stream.below(own.len() - 1)].to_vec());
    }
    if purpose != Purpose::Cloning {
        orders.push(own.into_iter().filter(|_| stream.below(2) == 0).collect());
        orders.push(set.trained()[stream.below(set.trained().len())].clone());
    }
    orders.retain(|order| !order.is_empty() && !set.is_held_out(order));
    Ok(Some(orders))
}

/// The task works the rewards out where the data holds its whole state. Otherwise they are the data's own.
/// There must be no [`obstacle`], and the data must have the columns that the `skills` add.
pub fn relabel(
    task: &Task,
    source: &Demonstrations,
    shown: &Demonstration,
    skills: &Description,
    purpose: Purpose,
) -> Result<Replayed> {
    let replay = || {
        let mut stages = match whole_states(task, source, shown) {
            Some(rows) => match orders_for(task, &rows, purpose, &mut Stream::new(0, &shown.name, 0))? {
                Some(orders) if orders.is_empty() => Vec::new(),
                orders => task.relabel(&rows, &orders.unwrap_or_default())?,
            },
            None => vec![as_recorded(task.spec(), source, shown, purpose)],
        };
        if let Some(own) = stages.first_mut() {
            add_last_step(own, shown, purpose);
        }
        let mut frames = Vec::new();
        let added =
            Vec::from_iter(skills.added_columns().iter().filter_map(|name| source.column_index(name)));
        for (row, vector) in stages.iter_mut().flat_map(|stage| stage.observations.iter_mut().enumerate()) {
            vector.extend(added.iter().map(|&column| shown.values[[row.min(shown.rows() - 1), column]]));
        }
        if skills.estimator.is_none() && !task.images().is_empty() {
            let mut footage = Footage::of(task, source, shown)?;
            for row in 0..stages.iter().map(|stage| stage.observations.len()).max().unwrap_or(0) {
                frames.push(footage.frame(row.min(shown.rows() - 1))?);
            }
        }
        anyhow::Ok(Replayed { stages, frames })
    };
    replay().with_context(|| format!("cannot replay {} of {}", shown.name, source.source))
}

/// Without the state after it, a last action can still be imitated. It also has its reward, if it is flagged as a
/// success and the data's earlier rewards are the task's.
fn add_last_step(stage: &mut Relabelled, shown: &Demonstration, purpose: Purpose) {
    let has_ended = stage.steps.last().is_some_and(|step| step.end.is_some());
    if shown.last_row != LastRow::Step || stage.steps.len() + 1 != shown.rows() || has_ended {
        return;
    }
    let outcome = &shown.outcome;
    let is_alike = stage.steps.iter().zip(&outcome.rewards).all(|(step, reward)| step.reward == *reward);
    let is_success = outcome.has_ended() && outcome.success == Some(true) && is_alike;
    let step = match outcome.rewards.get(stage.steps.len()) {
        Some(&reward) if is_success => {
            Step { reward, success: true, end: Some(End::Terminal), ..Step::default() }
        }
        _ if purpose == Purpose::Cloning => Step::default(),
        _ => return,
    };
    stage.steps.push(step);
    stage.observations.extend(stage.observations.last().cloned());
    stage.states.extend(stage.states.last().cloned());
}

fn as_recorded(spec: &Spec, source: &Demonstrations, shown: &Demonstration, purpose: Purpose) -> Relabelled {
    let columns = Vec::from_iter(spec.observation_names().filter_map(|name| source.column_index(name)));
    // Hindsight gives every row its goal. Until then a whole goal that the data lacks is where the episode ends.
    let lacking = spec.observation_size() - columns.len();
    let goal =
        Vec::from_iter(columns.iter().take(lacking).map(|&column| shown.values[[shown.rows() - 1, column]]));
    let outcome = &shown.outcome;
    let is_terminal = is_terminal(shown, spec.horizon);
    // Only a true end needs no observation after it.
    let count = if is_terminal { shown.steps() } else { shown.rows() - 1 };
    let step = |row: usize| {
        let is_last = is_terminal && row + 1 == count;
        let has_ended =
            is_last || purpose.needs_rewards() && outcome.earlier_ends.binary_search(&row).is_ok();
        Step {
            reward: outcome.rewards.get(row).copied().filter(|reward| reward.is_finite()).unwrap_or(0.0),
            end: has_ended.then_some(End::Terminal),
            success: row + 1 == count && outcome.success == Some(true),
            ..Step::default()
        }
    };
    let observation = |row: usize| {
        let values = shown.values.row(row.min(shown.rows() - 1));
        columns.iter().map(|&column| values[column]).chain(goal.iter().copied()).collect()
    };
    Relabelled {
        observations: (0..=count).map(observation).collect(),
        steps: (0..count).map(step).collect(),
        ..Relabelled::default()
    }
}
