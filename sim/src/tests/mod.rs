//! Tests that build whole tasks, and the helpers that they share.

mod builtin;
mod cameras;
mod drafts;
mod experts;
mod hands;
mod manipulation;
mod published;
mod task_file;
mod urdf;
mod warp;

use crate::task::builtin::Build;
use crate::{
    End, Environment, Physics, Placement, RewardKind, Split, Step, TASKS, Task, TaskConfig, TaskEntry,
};

/// Lists the tasks of our own robots, which have experts.
fn scripted_tasks() -> impl Iterator<Item = &'static TaskEntry> {
    TASKS.iter().filter(|task| matches!(task.build, Build::Code(_)))
}

/// Leaves out play, which always starts at home and has no goal.
fn tasks_with_goals() -> impl Iterator<Item = &'static TaskEntry> {
    scripted_tasks().filter(|task| task.name != "baxter-play")
}

fn environment(config: TaskConfig) -> Box<dyn Environment> {
    Task::new(&config).unwrap().environment().unwrap()
}

fn named(name: &str) -> TaskConfig {
    TaskConfig { name: name.into(), ..Default::default() }
}

fn observation(environment: &dyn Environment) -> Vec<f32> {
    let mut observation = Vec::new();
    environment.observe(&mut observation);
    observation
}

fn start(environment: &mut dyn Environment, split: Split, episode: u64) -> Vec<f32> {
    environment.reset(Placement { split, episode }).unwrap();
    observation(environment)
}

/// Returns the expert's actions and what each step answered.
fn run_expert(environment: &mut dyn Environment, episode: u64) -> Vec<(Vec<f32>, Step)> {
    start(environment, Split::Val, episode);
    let mut steps: Vec<(Vec<f32>, Step)> = Vec::new();
    while steps.last().is_none_or(|(_, step)| step.end.is_none()) {
        let mut action = pose(environment);
        environment.expert_action(&mut action).unwrap();
        let step = environment.step(&action).unwrap();
        steps.push((action, step));
    }
    steps
}

fn pose(environment: &dyn Environment) -> Vec<f32> {
    let mut pose = vec![0.0; environment.spec().actions.len()];
    environment.measure_pose(&mut pose);
    pose
}
