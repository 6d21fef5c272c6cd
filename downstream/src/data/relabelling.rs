//! Demonstrations as the task would have observed and rewarded them, step by step.

use anyhow::{Context, Result, ensure};
use zpolicy_kernels::Stream;
use zpolicy_sim::{End, Order, Relabelled, Spec, Step, Task};
use zpolicy_skills::demos::{self, Demonstrations, listed};

use super::footage::{Footage, has_footage};
use super::in_task::whole_states;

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
    pub(super) fn way_round(self) -> &'static str {
        if self == Self::Replay { ", or set learner.demo_share=0" } else { "" }
    }
}

/// Holds one demonstration under each order of goals that it is replayed for.
#[derive(Default)]
pub struct Replayed {
    pub stages: Vec<Relabelled>,
    /// Each row has one, if the policy reads images.
    pub frames: Vec<Vec<u8>>,
}

/// Tells whether all of them have rewards and observations, or states that those follow from.
pub fn can_be_replayed(task: &Task, sources: &[Demonstrations]) -> bool {
    let is_whole = |source: &Demonstrations| {
        (task.images().is_empty() || has_footage(task, source))
            && source.episodes.iter().filter(|shown| shown.rows() > 1).all(|shown| {
                whole_states(task, source, shown).is_some()
                    || as_recorded(task.sensed(), source, shown, Purpose::Replay).is_ok()
            })
    };
    !sources.is_empty() && !has_own_tokens(task.spec()) && sources.iter().all(is_whole)
}

fn has_own_tokens(spec: &Spec) -> bool {
    spec.tokens.len() > usize::from(spec.instructions.is_some())
}

/// Removes the episodes that perform an order of `task.held_out`.
pub fn leave_out_held_out(task: &Task, source: &mut Demonstrations) -> Result<()> {
    let Some(orders) = task.orders() else { return Ok(()) };
    let is_kept = |shown| {
        whole_states(task, source, shown)
            .map_or(Ok(true), |rows| anyhow::Ok(!orders.is_held_out(&task.achieved(&rows)?)))
    };
    let flags = source.episodes.iter().map(is_kept).collect::<Result<Vec<_>>>()?;
    source.retain(&flags);
    ensure!(
        !source.episodes.is_empty(),
        "every demonstration in {} performs an order of task.held_out. Hold fewer out",
        source.source
    );
    Ok(())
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
    let (own, mut orders) = (task.achieved(rows)?, Vec::new());
    if own.len() > 1 {
        orders.push(own[..1 + stream.below(own.len() - 1)].to_vec());
    }
    if purpose != Purpose::Cloning {
        orders.push(own.iter().copied().filter(|_| stream.below(2) == 0).collect());
        orders.push(set.trained()[stream.below(set.trained().len())].clone());
    }
    Ok(Some(
        [own]
            .into_iter()
            .chain(orders)
            .filter(|order| !order.is_empty() && !set.is_held_out(order))
            .collect(),
    ))
}

/// The task works the rewards out where the data holds its whole state. Otherwise they are the data's own.
pub fn relabel(
    task: &Task,
    source: &Demonstrations,
    shown: &demos::Demonstration,
    purpose: Purpose,
) -> Result<Replayed> {
    let replay = || {
        ensure!(
            !has_own_tokens(task.spec()),
            "it has none of the tokens that the task observes. Set learner.demo_share=0"
        );
        let mut stages = match whole_states(task, source, shown) {
            Some(rows) => match orders_for(task, &rows, purpose, &mut Stream::new(0, &shown.name, 0))? {
                Some(orders) if orders.is_empty() => Vec::new(),
                orders => task.relabel(&rows, &orders.unwrap_or_default())?,
            },
            None => vec![as_recorded(task.sensed(), source, shown, purpose)?],
        };
        let mut frames = Vec::new();
        if !task.images().is_empty() {
            let mut footage = Footage::of(task, source, shown)?;
            for row in 0..stages.iter().map(|stage| stage.observations.len()).max().unwrap_or(0) {
                let frame = footage.frame(row.min(shown.rows() - 1))?;
                match task.encode(&frame)? {
                    Some(seen) => stages
                        .iter_mut()
                        .filter_map(|stage| stage.observations.get_mut(row))
                        .for_each(|vector| vector.extend(&seen)),
                    None => frames.push(frame),
                }
            }
        }
        Ok(Replayed { stages, frames })
    };
    replay().with_context(|| format!("cannot replay {} of {}", shown.name, source.source))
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
        ..Relabelled::default()
    })
}
