//! A robot's pose as skills name it: its joints or its hands, and then whatever else it controls.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use zpolicy_sim::{ActionColumn, Actuation, Hands, Spec, Task};
use zpolicy_skills::demos::{Column, Role};
use zpolicy_skills::{Input, Space};

pub struct PoseSpace {
    pub columns: Vec<Column>,
    /// For hand poses: the task, and idle solvers for the threads to borrow.
    hands: Option<(Arc<Task>, Mutex<Vec<Hands>>)>,
    /// For hand poses: the actions that are no joint of an arm, such as the grippers.
    others: Vec<usize>,
}

impl PoseSpace {
    pub fn of_joints(spec: &Spec) -> Self {
        let column = |action: &ActionColumn| Column {
            name: action.name.clone(),
            role: match action.actuation {
                Actuation::Velocity { .. } | Actuation::Target { .. } => Role::Joint,
                Actuation::Gripper => Role::Gripper,
                Actuation::Direct { .. } => Role::Action,
            },
        };
        Self { columns: spec.actions.iter().map(column).collect(), hands: None, others: Vec::new() }
    }

    pub fn new(task: &Arc<Task>, space: Space) -> Result<Self> {
        let joints = Self::of_joints(task.spec());
        if space == Space::Joints {
            return Ok(joints);
        }
        let own = joints.columns;
        let hands = task.hands()?;
        let joints = Vec::from_iter(hands.traits().into_iter().flat_map(|hand| hand.joints));
        let others = Vec::from_iter((0..own.len()).filter(|index| !joints.contains(index)));
        let columns = hands.columns().into_iter().map(|name| Column { name, role: Role::Hand });
        let columns = columns.chain(others.iter().map(|&index| own[index].clone())).collect();
        Ok(Self { columns, hands: Some((task.clone(), Mutex::new(vec![hands]))), others })
    }

    /// `pose` is in the order of the actions.
    pub fn measure(&self, pose: &[f32]) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.columns.len() - self.others.len()];
        if !self.with_hands(|hands| hands.measure(pose, &mut values))? {
            return Ok(pose.to_vec());
        }
        values.extend(self.others.iter().map(|&index| pose[index]));
        Ok(values)
    }

    /// The pose, in the order of the actions, that leads from `pose` toward `target` in this space.
    pub fn approach(&self, target: Vec<f32>, pose: &[f32], max_step: f32) -> Result<Vec<f32>> {
        let mut next = pose.to_vec();
        let (wanted, rest) = target.split_at(target.len() - self.others.len());
        if !self.with_hands(|hands| hands.follow(wanted, &mut next, max_step))? {
            return Ok(target);
        }
        self.others.iter().zip(rest).for_each(|(&index, &value)| next[index] = value);
        Ok(next)
    }

    /// Returns whether this space has hands.
    fn with_hands(&self, work: impl FnOnce(&mut Hands)) -> Result<bool> {
        let Some((task, idle)) = &self.hands else { return Ok(false) };
        let idle = || idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let taken = idle().pop();
        let mut hands = taken.map_or_else(|| task.hands(), Ok)?;
        work(&mut hands);
        idle().push(hands);
        Ok(true)
    }
}

pub fn inputs(spec: &Spec) -> impl Iterator<Item = Input> {
    spec.actions.iter().map(|column| match column.actuation {
        Actuation::Velocity { max_speed } => Input::Speed(max_speed),
        Actuation::Target { reach, .. } => Input::Target(reach),
        Actuation::Gripper => Input::Gripper,
        Actuation::Direct { range } => Input::Range(range),
    })
}
