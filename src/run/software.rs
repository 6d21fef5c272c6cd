//! Tells when a task, a learner or a reward runs on other code than its policy was trained on.

use std::collections::BTreeMap;

use itertools::Itertools;
use zpolicy_downstream::LearnerConfig;
use zpolicy_files::{fingerprint, without_folder};
use zpolicy_sim::Task;

pub type Software = BTreeMap<String, String>;

/// Lists the task's packages, and a hash of each of the user's files.
pub fn software(task: &Task, learner: &LearnerConfig) -> Software {
    let files = learner.code().filter_map(|code| {
        Some((without_folder(code.source).to_owned(), format!("{:.12}", fingerprint(&code.file()?)?)))
    });
    task.software().into_iter().chain(files).collect()
}

/// Returns a warning if any package that both have differs.
pub fn changes_in(present: Software, trained_on: &Software) -> Option<String> {
    let change = |(name, now): (String, String)| {
        let was = trained_on.get(&name).filter(|&was| *was != now)?;
        Some(format!("{name} was {was}, and is {now}"))
    };
    let changes = present.into_iter().filter_map(change).join("; ");
    (!changes.is_empty())
        .then(|| format!("the code has changed since training, so results may differ: {changes}"))
}
