//! Every learner that `learner.name` can choose.

use anyhow::{Context, Result};

use super::{LearnerEntry, a3c, added, appo, cloning, dqn, edit, iql, planner, ppo, python, reinforce, sac};
use crate::python::Code;

/// The first is the default.
pub static LEARNERS: &[LearnerEntry] = &[
    reinforce::ENTRY,
    ppo::ENTRY,
    sac::ENTRY,
    edit::ENTRY,
    dqn::ENTRY,
    iql::ENTRY,
    cloning::BC,
    cloning::DAGGER,
    planner::ENTRY,
    appo::ENTRY,
    a3c::ENTRY,
];

/// Lists the built-in ones, and then any that a program has added.
pub fn learners() -> impl Iterator<Item = &'static LearnerEntry> {
    LEARNERS.iter().chain(added::entries())
}

/// Lists those that declare settings and needs: the built-in ones, and the entry of all that are in Python.
pub fn declared_learners() -> impl DoubleEndedIterator<Item = &'static LearnerEntry> {
    LEARNERS.iter().chain([&python::ENTRY])
}

pub fn find_learner(name: &str) -> Result<&'static LearnerEntry> {
    if Code::parse(name).is_some() {
        return Ok(&python::ENTRY);
    }
    learners().find(|learner| learner.name == name).with_context(|| format!("there is no learner `{name}`"))
}
