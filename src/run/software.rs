//! Tells when a task runs on other code than its policy was trained on.

use std::collections::BTreeMap;

use zpolicy_sim::{MUJOCO_VERSION, Task};

pub type Software = BTreeMap<String, String>;

pub fn software_of(task: &Task) -> Software {
    let mut software = task.spec().software.clone();
    if task.can().model {
        software.insert("mujoco".into(), MUJOCO_VERSION.into());
    }
    software
}

/// Returns a warning if any package that both have differs.
pub fn changes_in(task: &Task, trained_on: &Software) -> Option<String> {
    let change = |(name, now): (String, String)| {
        let was = trained_on.get(&name).filter(|&was| *was != now)?;
        Some(format!("{name} was {was}, and is {now}"))
    };
    let changes = Vec::from_iter(software_of(task).into_iter().filter_map(change));
    (!changes.is_empty()).then(|| {
        format!("the task's code has changed since training, so results may differ: {}", changes.join("; "))
    })
}
