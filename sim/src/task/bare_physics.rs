//! MuJoCo's stepping with nothing around it: the limit that benchmarks compare training with.

use anyhow::{Context, Result, ensure};

use super::Task;
use crate::environment::Snapshot;
use crate::mujoco::Simulation;
use crate::scene::Drive;

/// Replays one recorded episode through `mj_step` alone.
pub struct BarePhysics {
    simulation: Simulation,
    substeps: usize,
    start: Vec<f64>,
    /// Each control step has its `ctrl` and its `qfrc_applied`.
    inputs: Vec<(Vec<f64>, Vec<f64>)>,
    last_positions: Vec<f64>,
}

impl BarePhysics {
    /// `snapshots` are an episode's first state and its state after each step.
    pub fn new(task: &Task, snapshots: &[Snapshot]) -> Result<Self> {
        let scene = task.scene()?;
        ensure!(
            !scene.parts.drives.iter().any(Drive::is_servo),
            "bare physics cannot repeat the servos of a task file. Time a built-in task"
        );
        ensure!(scene.warp.is_none(), "bare physics is native MuJoCo's. Set task.simulator=mujoco");
        let (start, later) = snapshots.split_first().context("the episode is empty")?;
        let mut simulation = Simulation::new(&scene.model)?;
        let mut inputs = Vec::new();
        for snapshot in later {
            simulation.set_state(&snapshot.state)?;
            inputs.push((simulation.controls().to_vec(), simulation.applied_forces_mut().to_vec()));
        }
        let last_positions = simulation.positions().to_vec();
        Ok(Self { simulation, substeps: scene.substeps, start: start.state.clone(), inputs, last_positions })
    }

    pub fn run(&mut self) -> Result<()> {
        self.simulation.set_state(&self.start)?;
        for (controls, forces) in &self.inputs {
            self.simulation.controls_mut().copy_from_slice(controls);
            self.simulation.applied_forces_mut().copy_from_slice(forces);
            self.simulation.step(self.substeps)?;
        }
        ensure!(
            self.simulation.positions() == self.last_positions,
            "bare stepping left the recorded episode"
        );
        Ok(())
    }
}
