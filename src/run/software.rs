//! Tells when a task runs on other code than its policy was trained on.

use std::collections::BTreeMap;

use itertools::Itertools;
use zpolicy_sim::Task;

pub type Software = BTreeMap<String, String>;

/// Returns a warning if any package that both have differs.
pub fn changes_in(task: &Task, trained_on: &Software) -> Option<String> {
    let change = |(name, now): (String, String)| {
        let was = trained_on.get(&name).filter(|&was| *was != now)?;
        Some(format!("{name} was {was}, and is {now}"))
    };
    let changes = task.software().into_iter().filter_map(change).join("; ");
    (!changes.is_empty())
        .then(|| format!("the task's code has changed since training, so results may differ: {changes}"))
}
