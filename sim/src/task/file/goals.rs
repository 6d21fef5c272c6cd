//! `[goals]` and `order`: what must be done, one thing after another.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::lookup::Lookup;
use super::rewards::Conditions;
use super::values::{Name, Number};
use crate::config::TaskConfig;
use crate::scene::{Goal, Measure, find_goals, wording};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoalEntry {
    when: Option<Conditions>,
    /// The goal holds when these observed columns come `within` a Euclidean distance of these values.
    observed: Option<BTreeMap<Name, Number>>,
    within: Option<Number>,
    #[serde(default)]
    phrases: Vec<String>,
    #[serde(default)]
    held_out_phrases: Vec<String>,
}

impl GoalEntry {
    fn test(&self, lookup: &Lookup, columns: &[String]) -> Result<Measure<bool>> {
        match self {
            Self { when: Some(conditions), observed: None, within: None, .. } => {
                let holds = conditions.all_hold(lookup)?;
                Ok(Box::new(move |state, _| holds(state)))
            }
            &Self { when: None, observed: Some(ref values), within: Some(Number(distance)), .. } => {
                ensure!(distance > 0.0 && !values.is_empty(), "it needs a column, and `within` above 0");
                let find = |(name, value): (&Name, &Number)| {
                    let column =
                        columns.iter().position(|column| column == name.get_ref()).with_context(|| {
                            format!(
                                "{name} is not observed. The columns are {}",
                                columns.iter().take(100).join(", ")
                            )
                        })?;
                    anyhow::Ok((column, value.0))
                };
                let wanted: Vec<_> = values.iter().map(find).try_collect()?;
                Ok(Box::new(move |_, seen| {
                    let squares =
                        wanted.iter().map(|&(column, value)| (f64::from(seen[column]) - value).powi(2));
                    squares.sum::<f64>().sqrt() < distance
                }))
            }
            _ => bail!("give either `when`, or both `observed` and `within`"),
        }
    }
}

/// Builds the goals in `task.goals`, or else those in the file's `order`. With neither, or for a set, it builds all.
pub fn build(
    entries: &BTreeMap<Name, GoalEntry>,
    order: &[Name],
    lookup: &Lookup,
    columns: &[String],
    config: &TaskConfig,
) -> Result<Vec<Goal>> {
    if entries.is_empty() {
        ensure!(order.is_empty(), "`order` has nothing to put in order. Add [goals]");
        return Ok(Vec::new());
    }
    ensure!(lookup.success.is_none(), "a task with [goals] succeeds by meeting them. Remove `success`");

    let mut goals = Vec::new();
    for (name, entry) in entries.iter().sorted_by_key(|(name, _)| name.span().start) {
        goals.push(Goal {
            name: name.to_string(),
            holds: entry
                .test(lookup, columns)
                .with_context(|| format!("{}, the goal {name}", lookup.line(name)))?,
            observed: entry
                .observed
                .iter()
                .flatten()
                .map(|(name, value)| (name.to_string(), value.0 as f32))
                .collect(),
            phrases: entry.phrases.clone(),
            held_out_phrases: entry.held_out_phrases.clone(),
        });
    }
    wording::check(&goals)?;
    let order = match &config.goals[..] {
        _ if !config.set.is_empty() => return Ok(goals),
        [] if order.is_empty() => return Ok(goals),
        [] => find_goals(&goals, order.iter().map(Name::get_ref), "order")?,
        chosen => find_goals(&goals, chosen, "task.goals")?,
    };
    let mut goals = goals.into_iter().map(Some).collect_vec();
    Ok(order.into_iter().filter_map(|index| goals[index].take()).collect())
}
