//! Turns decoded segments into a robot's actions by finite differences.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use itertools::Itertools;
use zpolicy_kernels::fused::{ColumnMap, reference_differences};
use zpolicy_kernels::to_host;

use super::link::Wire;
use crate::{ActionRule, Decoded, Link, SkillsConfig};

/// What an action of ±1 means to a robot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// A joint's speed, of this many rad/s.
    Speed(f32),
    /// A position target, this far from the measured pose.
    Target(f32),
    Gripper,
    /// An action of ±1 means the ends of this range. A skill holds the action itself, in the range's units.
    Range([f32; 2]),
}

impl Input {
    /// In an open-loop segment, an undriven gripper stays open and an undriven range centred. A joint's reference stays.
    pub(super) fn idle(self) -> f32 {
        if let Self::Range([low, high]) = self { (low + high) / 2.0 } else { 1.0 }
    }
}

/// Turns poses into actions.
pub struct Tracker {
    /// Otherwise it sends raw differences, as published.
    pub(super) is_tracking: bool,
    pub(super) gain: f32,
    /// Radians that the reference may move in one step.
    pub max_step: f32,
    pub(super) rate_hz: f32,
    pub(super) inputs: Vec<Input>,
}

impl Tracker {
    pub fn new(inputs: impl Iterator<Item = Input>, rate_hz: f64, config: &SkillsConfig) -> Self {
        Self {
            is_tracking: config.actions == ActionRule::Tracking,
            gain: config.gain,
            max_step: config.max_speed / rate_hz as f32,
            rate_hz: rate_hz as f32,
            inputs: inputs.collect(),
        }
    }

    /// One step toward a pose that was not known in advance. `action` comes in holding the measured pose.
    pub fn step_toward(&self, target: &[f32], reference: &mut [f32], action: &mut [f32]) {
        let change = |i: usize| match self.inputs[i] {
            Input::Speed(_) => (target[i] - reference[i]).clamp(-self.max_step, self.max_step),
            Input::Target(_) => target[i] - reference[i],
            _ => target[i],
        };
        self.step(&(0..target.len()).map(change).collect_vec(), reference, action);
    }

    /// An entry of `changes` is a value and not a change for a range, and with tracking for a gripper.
    fn step(&self, changes: &[f32], reference: &mut [f32], action: &mut [f32]) {
        for (i, (value, &change)) in action.iter_mut().zip(changes).enumerate() {
            let goal = match self.inputs[i] {
                Input::Range(_) => change,
                Input::Gripper if self.is_tracking => change,
                _ => reference[i] + change,
            };
            *value = match self.inputs[i] {
                Input::Range([low, high]) if low == high => 0.0,
                Input::Range([low, high]) => (2.0 * change - low - high) / (high - low),
                Input::Target(reach) if self.is_tracking => (goal - *value) / reach,
                Input::Speed(speed) if self.is_tracking => {
                    (change + self.gain * (reference[i] - *value)) * (self.rate_hz / speed)
                }
                Input::Speed(_) | Input::Target(_) => change,
                Input::Gripper if self.is_tracking => (1.0 - 2.0 * change).signum(),
                Input::Gripper => 1.0 - 2.0 * change,
            };
            reference[i] = goal;
        }
    }
}

/// Works out a whole batch of open-loop joint segments at once, on the skills' device.
pub struct FiniteDifferences {
    /// For each action, the pose column that it reads.
    order: Tensor,
    /// [2, actions]: the scales, and the offsets.
    rescaling: Tensor,
    bounds: ColumnMap,
}

impl FiniteDifferences {
    /// `link` leads to the robot's actions.
    pub fn new(link: &Link, tracker: &Tracker, device: &candle_core::Device) -> Result<Self> {
        ensure!(link.wires.len() == tracker.inputs.len(), "the link is another robot's");
        let wires = link
            .wires
            .iter()
            .zip(&tracker.inputs)
            .map(|(wire, input)| wire.unwrap_or(Wire { column: 0, scale: 0.0, offset: input.idle() }));
        let bound = |action: usize| match tracker.inputs[action] {
            Input::Range(_) => None,
            Input::Gripper if tracker.is_tracking => None,
            Input::Speed(_) | Input::Target(_) if link.wires[action].is_none() => Some(0.0),
            Input::Speed(_) if tracker.is_tracking => Some(tracker.max_step),
            _ => Some(f32::MAX),
        };
        let entries = (0..link.wires.len()).map(|action| (action, bound(action))).collect_vec();
        let (scales, offsets): (Vec<_>, Vec<_>) = wires.clone().map(|wire| (wire.scale, wire.offset)).unzip();
        Ok(Self {
            order: Tensor::from_iter(wires.map(|wire| wire.column as u32), device)?,
            rescaling: Tensor::new(vec![scales, offsets], device)?,
            bounds: ColumnMap::new(&entries, device)?,
        })
    }

    /// `references` [episodes × actions] is where each episode's reference stands, and moves as the
    /// motions run. For an episode's first skill it must be the measured pose.
    pub fn plan<'a>(
        &self,
        tracker: &'a Tracker,
        decoded: &Decoded,
        references: &'a mut [f32],
        is_first: bool,
    ) -> Result<Vec<Motion<'a>>> {
        let poses = decoded.poses.contiguous()?.index_select(&self.order, 2)?;
        let poses = poses.broadcast_mul(&self.rescaling.get(0)?)?.broadcast_add(&self.rescaling.get(1)?)?;
        let (episodes, length, actions) = poses.dims3()?;
        // As published, the first segment is not joined to the robot, so it gives one action less.
        let skipped = usize::from(is_first && !tracker.is_tracking);
        if skipped == 1 {
            references.copy_from_slice(&to_host(&poses.get_on_dim(1, 0)?)?);
        }
        let start = Tensor::from_slice(references, (episodes, actions), poses.device())?;
        let changes = to_host(&reference_differences(&poses, &start, &self.bounds)?)?;
        let segments = changes.chunks_exact(length * actions).zip(&decoded.lengths);
        let motion = |((changes, steps), reference): ((&[f32], &usize), &'a mut [f32])| Motion {
            tracker,
            reference,
            changes: changes[..steps * actions].to_vec(),
            done: skipped * actions,
        };
        Ok(segments.zip(references.chunks_exact_mut(actions)).map(motion).collect())
    }
}

/// The steps of a segment, for a simulator that takes them all at once.
pub struct KnownSteps {
    /// The actions are [steps × actions].
    pub commands: Vec<f32>,
    /// A column of [`Input::Target`] holds the target itself, since its action depends on the measured pose.
    pub has_targets: bool,
}

/// One decoded segment, which needs no further call to a network.
pub struct Motion<'a> {
    tracker: &'a Tracker,
    reference: &'a mut [f32],
    /// [steps × actions]
    changes: Vec<f32>,
    done: usize,
}

impl Motion<'_> {
    pub fn is_finished(&self) -> bool {
        self.done == self.changes.len()
    }

    /// Returns all the steps to come, unless a joint takes speeds.
    pub fn known_steps(&self) -> Option<KnownSteps> {
        let inputs = &self.tracker.inputs;
        inputs.iter().all(|input| !matches!(input, Input::Speed(_))).then(|| {
            let changes = &self.changes[self.done..];
            let mut reference = self.reference.to_vec();
            let mut commands = vec![0.0; changes.len()];
            let has_targets = self.tracker.is_tracking;
            for (changes, command) in changes.chunks(inputs.len()).zip(commands.chunks_mut(inputs.len())) {
                self.tracker.step(changes, &mut reference, command);
                for i in (0..inputs.len()).filter(|&i| has_targets && matches!(inputs[i], Input::Target(_))) {
                    command[i] = reference[i];
                }
            }
            KnownSteps { commands, has_targets }
        })
    }

    /// `action` comes in holding the measured pose, and leaves holding the next step's action.
    pub fn step(&mut self, action: &mut [f32]) {
        self.tracker.step(&self.changes[self.done..][..action.len()], self.reference, action);
        self.done += action.len();
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::demos::{Column, Role};

    const POSES: [[f32; 2]; 3] = [[0.1, 1.0], [0.5, 0.9], [0.3, 0.0]];

    /// The skills' columns are a shoulder and a hand. The robot has them the other way round, and an elbow.
    fn parts(rule: ActionRule, map: &[String]) -> (Link, Tracker) {
        let [shoulder, hand, elbow] =
            [("shoulder", Role::Joint), ("hand", Role::Gripper), ("elbow", Role::Joint)]
                .map(|(name, role)| Column { name: name.into(), role });
        let link =
            Link::new(&[shoulder.clone(), hand.clone()], &[hand, shoulder, elbow], "arm", map).unwrap();
        let config = SkillsConfig { actions: rule, ..Default::default() };
        (
            link,
            Tracker::new([Input::Gripper, Input::Speed(2.0), Input::Speed(2.0)].into_iter(), 10.0, &config),
        )
    }

    /// Two skills of the same three poses, on a robot that stays where it is.
    fn actions(rule: ActionRule, map: &[String]) -> Vec<[f32; 3]> {
        let (link, tracker) = parts(rule, map);
        let mut reference = [1.0, 0.0, 0.4];
        let mut actions = Vec::new();
        let differences = FiniteDifferences::new(&link, &tracker, &Device::Cpu).unwrap();
        let decoded = Decoded {
            poses: Tensor::new(&[POSES], &Device::Cpu).unwrap(),
            lengths: vec![3],
            contexts: Vec::new(),
        };
        for is_first in [true, false] {
            let motion = &mut differences.plan(&tracker, &decoded, &mut reference, is_first).unwrap()[0];
            while !motion.is_finished() {
                let mut action = [1.0, 0.0, 0.4];
                motion.step(&mut action);
                actions.push(rounded(action));
            }
        }
        actions
    }

    fn rounded(action: [f32; 3]) -> [f32; 3] {
        action.map(|value| (value * 1e4).round() / 1e4)
    }

    #[test]
    fn tracking_limits_the_reference_and_corrects_half_the_error() {
        // The reference goes to 0.1, 0.25, 0.3, 0.15, 0.3 and 0.3, and one radian a step is 5.
        let expected = [[-1.0, 0.5], [-1.0, 1.0], [1.0, 0.875], [-1.0, 0.0], [-1.0, 1.125], [1.0, 0.75]];
        assert_eq!(
            actions(ActionRule::Tracking, &[]),
            expected.map(|[hand, shoulder]| [hand, shoulder, 0.0])
        );
    }

    #[test]
    fn the_published_rule_differences_everything_and_joins_later_segments() {
        let expected = [[1.2, 0.4], [2.8, -0.2], [-1.0, -0.2], [1.2, 0.4], [2.8, -0.2]];
        assert_eq!(
            actions(ActionRule::Published, &[]),
            expected.map(|[hand, shoulder]| [hand, shoulder, 0.0])
        );
    }

    #[test]
    fn a_mapped_segment_gives_the_same_actions_planned_at_once_or_step_by_step() {
        for map in [["hand=hold", "elbow=0.5-shoulder"], ["hand=1-hand", "shoulder=shoulder/2"]] {
            let map = map.map(String::from);
            let (link, tracker) = parts(ActionRule::Tracking, &map);
            let mut reference = [1.0, 0.0, 0.4];
            let mut step = |pose: &[f32; 2]| {
                let mut target = reference;
                let mut action = [1.0, 0.0, 0.4];
                link.to_robot(pose, &mut target);
                tracker.step_toward(&target, &mut reference, &mut action);
                rounded(action)
            };
            let stepped: Vec<_> = POSES.repeat(2).iter().map(&mut step).collect();
            assert_eq!(stepped, actions(ActionRule::Tracking, &map));
            assert_ne!(stepped, actions(ActionRule::Tracking, &[]));
        }
    }
}
