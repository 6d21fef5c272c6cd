//! A data set's own rewards and ends, beside a task's.

use anyhow::Result;
use itertools::{Itertools, izip};
use zpolicy_sim::{Placement, Split, Task};
use zpolicy_skills::demos::{Demonstration, Demonstrations, End};

use super::commands::action_columns;

/// Rewards with more levels than this are dense.
const FEW_LEVELS: usize = 5;
const TRIED_EPISODES: usize = 3;
const TRIED_STEPS: usize = 40;

fn rewards(source: &Demonstrations) -> impl Iterator<Item = f32> + Clone {
    source.episodes.iter().flat_map(|episode| &episode.outcome.rewards).copied()
}

/// Returns the distinct values in rising order, or `None` if they are many.
fn levels(values: impl Iterator<Item = f32>) -> Option<Vec<f32>> {
    let mut levels = Vec::new();
    for value in values {
        if !levels.contains(&value) {
            levels.push(value);
        }
        if levels.len() > FEW_LEVELS {
            return None;
        }
    }
    levels.sort_by(f32::total_cmp);
    Some(levels)
}

/// Tells whether an episode truly ended. Many data sets flag a time limit as an end too.
pub fn is_terminal(episode: &Demonstration, horizon: usize) -> bool {
    let is_success = episode.outcome.success == Some(true);
    match episode.outcome.end {
        End::Terminal => true,
        End::Done => episode.steps() < horizon || is_success && episode.steps() > horizon,
        End::TimeLimit | End::Unmarked => false,
    }
}

/// Where the data does not say which of its ends are successes, only a sparse reward can: it rises at the last step.
/// Returns a note of that.
pub fn guess_successes(source: &mut Demonstrations) -> Option<String> {
    let [low, high] = levels(rewards(source))?[..] else { return None };
    let mut successes = 0;
    for Demonstration { outcome, .. } in &mut source.episodes {
        let is_paid = match outcome.rewards[..] {
            [only] => only == high,
            [first, .., last] => first == low && last == high,
            [] => false,
        };
        if is_paid && outcome.has_ended() && outcome.success.is_none() {
            outcome.success = Some(true);
            successes += 1;
        }
    }
    (successes > 0).then(|| {
        format!("it flags no success, so {successes} episodes that end on the sparse reward count as one")
    })
}

/// Pays 1 for each step that succeeds, in place of the data's own rewards. Its flags tell which do, or else the higher
/// of two rewards. Otherwise an episode is taken to stop once it succeeds. Returns a note of that.
pub fn make_sparse(source: &mut Demonstrations, success_stays: bool) -> String {
    let high = levels(rewards(source)).filter(|levels| levels.len() == 2).map(|levels| levels[1]);
    let is_judged = high.is_some() || source.episodes.iter().any(|shown| shown.outcome.success.is_some());
    let flags_each_step = source.episodes.iter().any(|shown| shown.outcome.first_success.is_some());
    let mut untimed = 0;
    for shown in source.episodes.iter_mut().filter(|shown| shown.steps() > 0) {
        let steps = shown.steps();
        let outcome = &mut shown.outcome;
        let ends_well = outcome.success.unwrap_or(!is_judged);
        // Where each step has a flag, a success that never came to hold held from the start.
        let first = outcome.first_success.or((flags_each_step && ends_well).then_some(0));
        let high = high.filter(|high| outcome.success != Some(false) && outcome.rewards.contains(high));
        let holds = |step: usize| match (first, high) {
            (Some(first), _) => step == first.min(steps - 1) || step > first && ends_well,
            (None, Some(high)) => outcome.rewards.get(step) == Some(&high),
            (None, None) => step + 1 == steps && ends_well,
        };
        // One that ran to a time limit may have succeeded at any step.
        if ends_well && outcome.end == End::TimeLimit && first.is_none() && high.is_none() {
            outcome.rewards.clear();
            untimed += 1;
            continue;
        }
        outcome.rewards = (0..steps).map(holds).map(f32::from).collect();
        // A last step that has no state after it can only count as an end.
        let ends = |&step: &usize| success_stays || step + 1 == shown.times.len();
        let last = outcome.rewards.iter().position(|&paid| paid == 1.0).filter(ends);
        outcome.success = Some(last.is_some() || outcome.rewards[steps - 1] == 1.0);
        if let Some(last) = last {
            shown.end_at(last + 1);
            shown.outcome.end = End::Terminal;
        }
    }
    let successes = source.episodes.iter().filter(|shown| shown.outcome.success == Some(true)).count();
    if untimed > 0 {
        format!(
            "{untimed} episodes run to a time limit, and do not tell when they succeed, so task.reward=sparse cannot pay \
             them. Record a flag of success for each step, or with that reward"
        )
    } else if is_judged {
        format!("task.reward=sparse pays for success alone, which {successes} episodes reach")
    } else {
        "it tells of no success, so task.reward=sparse pays each episode for its last step".to_owned()
    }
}

/// Returns what the task pays for the first actions of the first demonstrations.
fn tried_rewards(task: &Task, source: &Demonstrations) -> Result<Vec<f32>> {
    let spec = task.spec();
    let columns = action_columns(spec, source);
    let mut environment = task.environment()?;
    let mut rewards = Vec::new();
    for (shown, episode) in source.episodes.iter().take(TRIED_EPISODES).zip(0..) {
        environment.reset(Placement { split: Split::Demonstration { seed: 0 }, episode })?;
        for row in shown.values.rows().into_iter().take(TRIED_STEPS.min(shown.steps())) {
            let mut action = vec![0.0; spec.actions.len()];
            for (value, own, &column) in izip!(&mut action, &spec.actions, columns.iter().flatten()) {
                *value = own.actuation.shrink(row[column]);
            }
            let step = environment.step(&action)?;
            rewards.push(step.reward);
            if step.end.is_some() {
                break;
            }
        }
    }
    Ok(rewards)
}

/// Says how the data's rewards are of another kind than the task's, if they plainly are.
pub fn other_reward(task: &Task, source: &Demonstrations) -> Result<Option<String>> {
    Ok(difference(rewards(source), &tried_rewards(task, source)?)
        .map(|(own, paid)| format!("its rewards are {own}, and {} pays {paid}", task.spec().name)))
}

/// Describes the data's rewards and the task's, if they differ in kind.
fn difference(shown: impl Iterator<Item = f32> + Clone, tried: &[f32]) -> Option<(String, String)> {
    let is_near = |a: f32, b: f32| (a - b).abs() <= 1e-4 * (1.0 + a.abs());
    let Some(own) = levels(shown.clone()) else {
        let [only] = levels(tried.iter().copied())?[..] else { return None };
        let is_rare = 100 * shown.clone().filter(|&reward| is_near(reward, only)).count() < shown.count();
        return (only.fract() == 0.0 && is_rare)
            .then(|| ("dense".to_owned(), format!("{only} at every step that was tried")));
    };
    let foreign = tried
        .iter()
        .copied()
        .filter(|&reward| !own.iter().any(|&level| is_near(level, reward)))
        .collect_vec();
    // An expert may never have seen what the task pays for a mistake.
    let are_common = own.len() > 1 && 2 * foreign.len() > tried.len();
    let differs = !own.is_empty() && (levels(foreign.iter().copied()).is_none() || are_common);
    let own = own.iter().join(" and ");
    differs.then(|| (format!("only {own}"), format!("others, such as {}", foreign[0])))
}

#[cfg(test)]
mod tests {
    use zpolicy_skills::demos::{LastRow, Outcome};

    use super::*;

    #[test]
    fn rewards_differ_only_if_their_kinds_do() {
        let dense = Vec::from_iter((1..200).map(|step| -0.01 * step as f32));
        let differ = |shown: &[f32], tried: &[f32]| difference(shown.iter().copied(), tried).is_some();
        assert!(
            differ(&[0.0, 0.0, 1.0], &dense) && differ(&dense, &[0.0; 9]) && differ(&[0.0, 1.0], &[-1.0; 9])
        );
        assert!(
            !differ(&dense, &[-7.5, -8.0])
                && !differ(&[0.0, 1.0], &[0.0; 9])
                && !differ(&[1.0], &[0.0, 0.0, 1.0])
        );
    }

    #[test]
    fn a_sparse_reward_is_paid_where_the_data_tells_of_success_and_nowhere_if_it_cannot() {
        let paid = |outcome: Outcome, success_stays| {
            let values = ndarray::Array2::zeros((5, 1));
            let last_row = LastRow::State;
            let shown =
                Demonstration { times: vec![0.0; 5], values, outcome, last_row, ..Default::default() };
            let source = &mut Demonstrations { episodes: vec![shown], ..Default::default() };
            make_sparse(source, success_stays);
            let Outcome { rewards, end, .. } = source.episodes.remove(0).outcome;
            (rewards, end)
        };
        let dense = Outcome { rewards: vec![0.1, 0.2, 0.3, 0.4], end: End::TimeLimit, ..Outcome::default() };
        let flagged = Outcome { success: Some(true), first_success: Some(1), ..dense.clone() };
        assert_eq!(paid(flagged.clone(), false), (vec![0.0, 1.0, 1.0, 1.0], End::TimeLimit));
        assert_eq!(paid(flagged, true), (vec![0.0, 1.0], End::Terminal));
        let levels = Outcome { rewards: vec![-1.0, -1.0, 0.0, -1.0], ..dense.clone() };
        assert_eq!(paid(levels, false), (vec![0.0, 0.0, 1.0, 0.0], End::TimeLimit));
        assert_eq!(
            paid(Outcome { success: Some(false), ..dense.clone() }, true),
            (vec![0.0; 4], End::TimeLimit)
        );
        assert_eq!(paid(Outcome { success: Some(true), ..dense.clone() }, false), (vec![], End::TimeLimit));
        let stopped = Outcome { end: End::Unmarked, ..dense };
        assert_eq!(paid(stopped.clone(), true), (vec![0.0, 0.0, 0.0, 1.0], End::Terminal));
        assert_eq!(paid(stopped, false), (vec![0.0, 0.0, 0.0, 1.0], End::Unmarked));
    }
}
