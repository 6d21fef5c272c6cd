//! Recorded positions as states of a task: to show them, to reward them, and to start from them.

use anyhow::Result;

use super::Task;
use crate::environment::{Progress, Snapshot, Step};
use crate::mujoco::{JointKind, Simulation};
use crate::scene::{Assignment, Order, Reads, Scene};

/// Holds a recording as an episode of the task, up to the task's own end.
#[derive(Default)]
pub struct Relabelled {
    /// Each row has one observation, without noise.
    pub observations: Vec<Vec<f32>>,
    /// It has one true state too, unless that is unknown.
    pub states: Vec<Vec<f32>>,
    /// Step `i` leads from row `i` to the next.
    pub steps: Vec<Step>,
    /// These goals are rewarded.
    pub order: Order,
}

fn set_positions(simulation: &mut Simulation, row: &[f32]) {
    simulation.positions_mut().iter_mut().zip(row).for_each(|(position, &value)| *position = value.into());
}

impl Scene {
    /// A row holds the model's positions and then one action. The velocities are differences from
    /// the row before, and the action tells only the grippers.
    fn set_to_row(&self, simulation: &mut Simulation, rows: &[Vec<f32>], row: usize) {
        let now = &rows[row];
        let before = &rows[row.saturating_sub(1)];
        simulation.reset();
        set_positions(simulation, now);
        for joint in self.model.named_joints() {
            let linear = match joint.kind {
                JointKind::Hinge | JointKind::Slide => 1,
                JointKind::Free => 3,
                JointKind::Ball => 0,
            };
            for axis in 0..linear {
                let change = now[joint.position + axis] - before[joint.position + axis];
                simulation.velocities_mut()[joint.velocity + axis] = f64::from(change) * self.spec.rate_hz;
            }
        }
        for (drive, &action) in self.parts.drives.iter().zip(self.action_in(before)) {
            if drive.is_gripper() {
                drive.apply(simulation, action, 0.0);
            }
        }
    }

    fn action_in<'a>(&self, row: &'a [f32]) -> &'a [f32] {
        &row[row.len() - self.spec.actions.len()..]
    }
}

impl Task {
    /// Whether the model's positions settle a state. They miss its [fixtures](Self::fixtures), such as a goal.
    pub fn positions_settle_state(&self) -> bool {
        self.scene().is_ok_and(|scene| !scene.model.has_mocap_bodies() && !scene.model.varies())
    }

    /// Returns the range of the joint that each action drives, if it drives one.
    pub fn joint_ranges(&self) -> Vec<Option<[f64; 2]>> {
        self.scene
            .iter()
            .flat_map(|scene| &scene.parts.drives)
            .map(|drive| Some(drive.joint()?.range))
            .collect()
    }

    /// Returns what a reset sets beside the positions: the mocap bodies' poses, and the randomised properties.
    pub fn fixtures(&self, snapshot: &Snapshot) -> Result<Vec<f64>> {
        Ok(Simulation::in_state(&self.scene()?.model, &snapshot.state)?.fixtures())
    }

    /// Returns a state that has these fixtures, or `None` if they are another task's.
    pub fn with_fixtures(&self, fixtures: &[f64]) -> Result<Option<Snapshot>> {
        let mut simulation = Simulation::new(&self.scene()?.model)?;
        Ok((simulation.fixtures().len() == fixtures.len()).then(|| {
            simulation.set_fixtures(fixtures);
            Snapshot { steps: 0, state: simulation.state(), progress: Progress::default() }
        }))
    }

    /// Returns the state of each row, which begins with `qpos`, and whether the task succeeds in it. Goals
    /// count from the first row. What the rows leave out, such as a mocap body, is as in `start`.
    pub fn pose_recording(
        &self,
        rows: &[Vec<f32>],
        start: Option<&Snapshot>,
    ) -> Result<Vec<(Snapshot, bool)>> {
        let scene = self.scene()?;
        let mut progress = start.map(|start| start.progress).unwrap_or_default();
        let mut simulation = Simulation::new(&scene.model)?;
        if let Some(start) = start {
            simulation.set_state(&start.state)?;
        }
        let mut assignment = scene.assignment(progress);
        let judge = |(steps, row): (usize, &Vec<f32>)| {
            set_positions(&mut simulation, row);
            simulation.refresh_frames();
            let state = simulation.state();
            // A state that MuJoCo refuses, such as one of another scale, can still be shown.
            let is_sound = scene.parts.reads < Reads::Contacts || scene.refresh(&mut simulation).is_ok();
            let success = is_sound && scene.judge(&simulation, &[], 0.0, &mut assignment, false).success;
            progress.goals_met = assignment.met;
            (Snapshot { steps, state, progress }, success)
        };
        Ok(rows.iter().enumerate().map(judge).collect())
    }

    /// `rows` hold the model's positions and then the action taken there. There is one episode for each of `orders`.
    /// With none, a task with goals gets one for each number of them that might already be met, since a recording of
    /// other goals still shows how to meet a later one. Any other task gets one.
    pub fn relabel(&self, rows: &[Vec<f32>], orders: &[Order]) -> Result<Vec<Relabelled>> {
        let scene = self.scene()?;
        let mut simulation = Simulation::new(&scene.model)?;
        let mut potential = 0.0;
        let stage = |order: &Order, met| {
            (
                Assignment { met, ..Assignment::of(order.clone()) },
                Relabelled { order: order.clone(), ..Relabelled::default() },
            )
        };
        let own = scene.assignment(Progress::default()).order;
        let mut stages = match orders {
            [] => Vec::from_iter((0..own.len().max(1)).map(|met| stage(&own, met))),
            _ => orders.iter().map(|order| stage(order, 0)).collect(),
        };
        for row in 0..rows.len() {
            scene.set_to_row(&mut simulation, rows, row);
            scene.refresh(&mut simulation)?;
            let action = scene.action_in(&rows[row.saturating_sub(1)]);
            let [level, reached] =
                [false, true].map(|pays_change| scene.sum_terms(&simulation, action, pays_change, true));
            let reward = level + reached - std::mem::replace(&mut potential, reached);
            for (assignment, episode) in &mut stages {
                if episode.steps.last().is_some_and(|step| step.end.is_some()) {
                    continue;
                }
                if row > 0 {
                    episode.steps.push(scene.judge(&simulation, &[], reward, assignment, true));
                }
                let mut observation = scene.observation(&simulation, &[]);
                scene.orders.observe(assignment, &mut observation);
                episode.observations.push(observation);
                episode.states.push(scene.true_state(&simulation, assignment));
            }
        }
        Ok(stages.into_iter().map(|(_, episode)| episode).collect())
    }

    /// Lists the goals that come to hold along such rows, in the order in which they first do. `fixtures` are the
    /// episode's own, or empty.
    pub fn achieved(&self, rows: &[Vec<f32>], fixtures: &[f64]) -> Result<Order> {
        let scene = self.scene()?;
        let mut simulation = Simulation::new(&scene.model)?;
        let mut order = Order::new();
        let mut from_the_start = 0;
        for row in 0..rows.len() {
            scene.set_to_row(&mut simulation, rows, row);
            if !fixtures.is_empty() {
                simulation.set_fixtures(fixtures);
            }
            scene.refresh(&mut simulation)?;
            let observation = scene.observation(&simulation, &[]);
            for (number, goal) in scene.parts.goals.iter().enumerate() {
                if !order.contains(&number) && (goal.holds)(&simulation, &observation) {
                    order.push(number);
                }
            }
            if row == 0 {
                from_the_start = order.len();
            }
        }
        Ok(order.split_off(from_the_start))
    }

    /// Returns the simulator's state at one of `rows`, which are as for [`Self::relabel`].
    pub fn state_at(&self, rows: &[Vec<f32>], row: usize) -> Result<Vec<f64>> {
        let scene = self.scene()?;
        let mut simulation = Simulation::new(&scene.model)?;
        scene.set_to_row(&mut simulation, rows, row);
        Ok(simulation.state())
    }
}
