//! `[goals]` and `order`: what must be done, one thing after another.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::lookup::Lookup;
use super::rewards::all_hold;
use super::spec::{Conditions, Name, Number, TaskSpec};
use crate::config::TaskConfig;
use crate::scene::orders::find_goals;
use crate::scene::parts::{Goal, Measure};
use crate::scene::wording;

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
    fn test(&self, spec: &TaskSpec, lookup: &Lookup, columns: &[&String]) -> Result<Measure<bool>> {
        match self {
            Self { when: Some(conditions), observed: None, within: None, .. } => {
                let holds = all_hold(conditions, spec, lookup)?;
                Ok(Box::new(move |state, _| holds(state)))
            }
            &Self { when: None, observed: Some(ref values), within: Some(Number(distance)), .. } => {
                ensure!(distance > 0.0 && !values.is_empty(), "it needs a column, and `within` above 0");
                let find = |(name, value): (&Name, &Number)| {
                    let column = columns.iter().position(|column| *column == name.get_ref());
                    column.map(|column| (column, value.0)).with_context(|| {
                        let names =
                            Vec::from_iter(columns.iter().take(100).map(|column| column.as_str())).join(", ");
                        format!("{} is not observed. The columns are {names}", name.get_ref())
                    })
                };
                let wanted = values.iter().map(find).collect::<Result<Vec<_>>>()?;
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
    spec: &TaskSpec,
    lookup: &Lookup,
    columns: &[&String],
    config: &TaskConfig,
) -> Result<Vec<Goal>> {
    if spec.goals.is_empty() {
        ensure!(spec.order.is_empty(), "`order` has nothing to put in order. Add [goals]");
        return Ok(Vec::new());
    }
    ensure!(spec.success.is_none(), "a task with [goals] succeeds by meeting them. Remove `success`");
    let mut entries = Vec::from_iter(&spec.goals);
    entries.sort_by_key(|(name, _)| name.span().start);
    let names = Vec::from_iter(entries.iter().map(|(name, _)| name.get_ref().as_str()));
    let mut goals = Vec::new();
    for (name, entry) in entries {
        let place = || format!("{}, the goal {}", lookup.line(name), name.get_ref());
        let phrases = entry.phrases.clone();
        let held_out_phrases = entry.held_out_phrases.clone();
        let holds = entry.test(spec, lookup, columns).with_context(place)?;
        goals.push(Goal { name: name.get_ref().clone(), holds, phrases, held_out_phrases });
    }
    wording::check(&goals)?;
    let order = match (&config.goals[..], &spec.order[..]) {
        _ if !config.set.is_empty() => (0..goals.len()).collect(),
        ([], []) => (0..goals.len()).collect(),
        ([], order) => find_goals(&names, order.iter().map(|name| name.get_ref().as_str()), "order")?,
        (chosen, _) => find_goals(&names, chosen.iter().map(String::as_str), "task.goals")?,
    };
    let mut goals = Vec::from_iter(goals.into_iter().map(Some));
    Ok(order.into_iter().filter_map(|index| goals[index].take()).collect())
}
