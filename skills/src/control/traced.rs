//! The link and the tracker, as operations that an export can trace. Each tensor is one row.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use zpolicy_kernels::trace::{Traced, row};

use super::link::Wire;
use super::{Input, Link, Tracker};

impl Link {
    /// As [`Self::to_skills`].
    pub fn traced_to_skills(&self, robot: &Tensor, usual: &[f32]) -> Result<Tensor> {
        let reader = |column: usize| {
            let mut wires = self.wires.iter().enumerate();
            wires.find_map(|(at, wire)| Some((at, wire.filter(|wire| wire.column == column)?)))
        };
        let readers = Vec::from_iter((0..usual.len()).map(reader));
        let part = |of: fn(Wire) -> f32| row(readers.iter().map(|own| own.map_or(1.0, |(_, wire)| of(wire))));
        let values = robot.columns(readers.iter().map(|own| own.map_or(0, |(at, _)| at)))?;
        let read = values.minus(&part(|wire| wire.offset)?)?.over(&part(|wire| wire.scale)?)?;
        Ok(row(readers.iter().map(|own| own.is_some().into()))?.choosing(&read, &row(usual.to_vec())?)?)
    }

    /// As [`Self::to_robot`].
    pub fn traced_to_robot(&self, skills: &Tensor, held: &Tensor) -> Result<Tensor> {
        let part = |of: fn(Wire) -> f32| row(self.wires.iter().map(|wire| wire.map_or(0.0, of)));
        let values = skills.columns(self.wires.iter().map(|wire| wire.map_or(0, |wire| wire.column)))?;
        let driven = values.times(&part(|wire| wire.scale)?)?.plus(&part(|wire| wire.offset)?)?;
        Ok(part(|_| 1.0)?.choosing(&driven, held)?)
    }
}

impl Tracker {
    /// Returns what an open-loop segment gives the columns that it does not drive.
    pub fn traced_idle(&self, reference: &Tensor) -> Result<Tensor> {
        let is_joint =
            self.inputs.iter().map(|input| matches!(input, Input::Speed(_) | Input::Target(_)).into());
        Ok(row(is_joint)?.choosing(reference, &row(self.inputs.iter().map(|input| input.idle()))?)?)
    }

    /// As [`Self::step_toward`]. Returns the action, and the new reference. A direct action stays in its own units, and
    /// none is clipped yet.
    pub fn traced_step(&self, target: &Tensor, reference: &Tensor, pose: &Tensor) -> Result<[Tensor; 2]> {
        ensure!(self.is_tracking, "skills.actions=published cannot be exported. Set skills.actions=tracking");
        let each = |of: &dyn Fn(Input) -> f32| row(self.inputs.iter().copied().map(of));
        let is_speed = each(&|input| matches!(input, Input::Speed(_)).into())?;
        let change = target.minus(reference)?.clipped(-self.max_step, self.max_step)?;
        let goal = is_speed.choosing(&reference.plus(&change)?, target)?;

        let per_step =
            each(&|input| if let Input::Speed(speed) = input { self.rate_hz / speed } else { 0.0 })?;
        let speeds = change.plus(&reference.minus(pose)?.scaled(self.gain.into(), 0.0)?)?.times(&per_step)?;
        let reaches = each(&|input| if let Input::Target(reach) = input { reach } else { 1.0 })?;
        let steps = target.minus(pose)?.over(&reaches)?;
        let grips = target.exceeds(&row([0.5])?)?.scaled(-2.0, 1.0)?;
        let action = each(&|input| matches!(input, Input::Target(_)).into())?.choosing(&steps, target)?;
        let action = each(&|input| (input == Input::Gripper).into())?.choosing(&grips, &action)?;
        Ok([is_speed.choosing(&speeds, &action)?, goal])
    }
}
