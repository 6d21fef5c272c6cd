//! From decoded segments to a robot's actions, by finite differences.

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;
use zpolicy_kernels::fused::{ColumnMap, reference_differences};
use zpolicy_kernels::to_host;

use crate::demos::Role;
use crate::{ActionRule, Description, Skills, SkillsConfig};

/// What skills must know of the robot that performs them.
#[derive(Clone)]
pub struct Robot {
    pub name: String,
    pub rate_hz: f64,
    /// Each action's name, and the speed in rad/s that an action of 1 asks for; `None` for a gripper.
    pub actions: Vec<(String, Option<f32>)>,
}

impl Robot {
    /// For each action, the index of its pose among `columns`. Refuses poses of another robot.
    pub fn find_columns<'a>(
        &self,
        columns: impl Iterator<Item = &'a crate::demos::Column> + Clone,
    ) -> Result<Vec<usize>> {
        let find = |(name, speed): &(String, Option<f32>)| {
            let role = if speed.is_some() { Role::Joint } else { Role::Gripper };
            columns.clone().position(|column| column.name == *name && column.role == role)
        };
        let missing: Vec<_> =
            self.actions.iter().filter(|action| find(action).is_none()).map(|action| &*action.0).collect();
        if !missing.is_empty() {
            let present: Vec<_> =
                columns.filter(|column| column.role.is_pose()).map(|column| &*column.name).collect();
            let (task, missing, present) = (&self.name, missing.join(", "), present.join(", "));
            bail!(
                "they are for another robot: {task} needs {missing}, and they have {present}. Use this robot's demonstrations"
            );
        }
        Ok(self.actions.iter().filter_map(find).collect())
    }
}

/// Turns a batch of z's into motions.
pub struct MotionPlanner {
    rule: ActionRule,
    gain: f32,
    /// For each action, the pose column that it reads.
    order: Tensor,
    map: ColumnMap,
    /// For each action, the action that moves a joint one radian in a step; `None` for a gripper.
    per_radian: std::sync::Arc<[Option<f32>]>,
}

impl MotionPlanner {
    pub fn new(skills: &Skills, robot: &Robot, config: &SkillsConfig) -> Result<Self> {
        let Description { columns, rate_hz, .. } = &skills.description;
        let order = robot.find_columns(columns.iter())?;
        ensure!(
            (rate_hz - robot.rate_hz).abs() < 1e-6,
            "they run at {rate_hz} Hz, and {} at {} Hz. Pretrain them again for this task",
            robot.name,
            robot.rate_hz
        );
        let rate_hz = *rate_hz as f32;
        let bound = |speed: Option<f32>| match config.actions {
            ActionRule::Tracking => speed.map(|_| config.max_speed / rate_hz),
            ActionRule::Published => Some(f32::MAX),
        };
        let entries: Vec<_> =
            order.iter().zip(&robot.actions).map(|(&column, action)| (column, bound(action.1))).collect();
        Ok(Self {
            rule: config.actions,
            gain: config.gain,
            order: Tensor::from_iter(order.iter().map(|&column| column as u32), skills.device())?,
            map: ColumnMap::new(&entries, skills.device())?,
            per_radian: robot.actions.iter().map(|(_, speed)| speed.map(|speed| rate_hz / speed)).collect(),
        })
    }

    /// `poses` is [episodes, length, columns]. `references` [episodes × actions] is where each
    /// episode's reference stands, and is moved to the segment's end. For an episode's first
    /// skill it must be the measured pose.
    pub fn plan(&self, poses: &Tensor, references: &mut [f32], is_first: bool) -> Result<Vec<Motion>> {
        let ((episodes, length, _), actions) = (poses.dims3()?, self.per_radian.len());
        // As published, the first segment is not joined to the robot, so it gives one action less.
        let skipped = usize::from(is_first && self.rule == ActionRule::Published);
        if skipped == 1 {
            references.copy_from_slice(&to_host(
                &poses.get_on_dim(1, 0)?.contiguous()?.index_select(&self.order, 1)?,
            )?);
        }
        let start = Tensor::from_slice(references, (episodes, actions), poses.device())?;
        let changes = to_host(&reference_differences(poses, &start, &self.map)?)?;
        let motion = |(changes, reference): (&[f32], &mut [f32])| {
            let motion = Motion {
                rule: self.rule,
                gain: self.gain,
                per_radian: self.per_radian.clone(),
                reference: reference.to_vec(),
                changes: changes.to_vec(),
                done: skipped * actions,
            };
            changes
                .chunks_exact(actions)
                .for_each(|step| reference.iter_mut().zip(step).for_each(|(at, change)| *at += change));
            motion
        };
        Ok(changes
            .chunks_exact(length * actions)
            .zip(references.chunks_exact_mut(actions))
            .map(motion)
            .collect())
    }
}

/// One decoded segment, which needs no further call to a network.
pub struct Motion {
    rule: ActionRule,
    gain: f32,
    per_radian: std::sync::Arc<[Option<f32>]>,
    reference: Vec<f32>,
    /// [length × actions]. With tracking, a gripper's entry is its openness and not a change.
    changes: Vec<f32>,
    done: usize,
}

impl Motion {
    pub fn is_finished(&self) -> bool {
        self.done == self.changes.len()
    }

    /// `action` comes in holding the measured pose, and leaves holding the next step's action.
    pub fn step(&mut self, action: &mut [f32]) {
        let changes = &self.changes[self.done..][..action.len()];
        for (i, (value, &change)) in action.iter_mut().zip(changes).enumerate() {
            *value = match (self.rule, self.per_radian[i]) {
                (ActionRule::Published, Some(_)) => change,
                (ActionRule::Published, None) => 1.0 - 2.0 * change,
                (ActionRule::Tracking, Some(scale)) => {
                    (change + self.gain * (self.reference[i] - *value)) * scale
                }
                (ActionRule::Tracking, None) => (1.0 - 2.0 * change).signum(),
            };
            self.reference[i] += change;
        }
        self.done += action.len();
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::DecoderKind;
    use crate::pretrain::tests::pretrained;

    /// The skills' columns are a shoulder and a hand, and the robot has them the other way round.
    fn planner(rule: ActionRule, change: impl Fn(&mut Robot)) -> Result<MotionPlanner> {
        let mut skills = pretrained(DecoderKind::Mlp, 0);
        skills.description.columns[1] = crate::demos::Column { name: "hand".into(), role: Role::Gripper };
        let actions = vec![("hand".into(), None), ("shoulder".into(), Some(2.0))];
        let mut robot = Robot { name: "arm".into(), rate_hz: 10.0, actions };
        change(&mut robot);
        MotionPlanner::new(&skills, &robot, &SkillsConfig { actions: rule, ..Default::default() })
    }

    /// Two skills of the same three poses, on a robot that stays at zero.
    fn actions(rule: ActionRule) -> Vec<[f32; 2]> {
        let poses = Tensor::new(&[[[0.1f32, 1.0], [0.5, 0.9], [0.3, 0.0]]], &Device::Cpu).unwrap();
        let (planner, mut reference, mut actions) = (planner(rule, |_| ()).unwrap(), [1.0, 0.0], Vec::new());
        for is_first in [true, false] {
            let motion = &mut planner.plan(&poses, &mut reference, is_first).unwrap()[0];
            while !motion.is_finished() {
                let mut action = [1.0, 0.0];
                motion.step(&mut action);
                actions.push(action.map(|value| (value * 1e4).round() / 1e4));
            }
        }
        actions
    }

    #[test]
    fn tracking_limits_the_reference_and_corrects_half_the_error() {
        // The reference goes to 0.1, 0.25, 0.3, 0.15, 0.3 and 0.3, and one radian a step is 5.
        let expected = [[-1.0, 0.5], [-1.0, 1.0], [1.0, 0.875], [-1.0, 0.0], [-1.0, 1.125], [1.0, 0.75]];
        assert_eq!(actions(ActionRule::Tracking), expected);
    }

    #[test]
    fn the_published_rule_differences_everything_and_joins_later_segments() {
        assert_eq!(
            actions(ActionRule::Published),
            [[1.2, 0.4], [2.8, -0.2], [-1.0, -0.2], [1.2, 0.4], [2.8, -0.2]]
        );
    }

    #[test]
    fn another_robot_or_rate_is_refused_by_name() {
        let error = |change: fn(&mut Robot)| planner(ActionRule::Tracking, change).err().unwrap().to_string();
        assert!(
            error(|robot| robot.actions[1].0 = "knee".into())
                .contains("arm needs knee, and they have shoulder, hand")
        );
        assert!(error(|robot| robot.rate_hz = 20.0).contains("10 Hz, and arm at 20 Hz"));
    }
}
