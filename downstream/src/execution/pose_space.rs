//! A robot's pose as skills name it: its joints or its hands, and then whatever else it controls.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use zpolicy_sim::{ActionColumn, Actuation, Hands, Spec, Task};
use zpolicy_skills::demos::{Column, Role};
use zpolicy_skills::{Input, Space};

pub struct PoseSpace {
    pub columns: Vec<Column>,
    /// `None` in the space of joints.
    arms: Option<Arms>,
}

struct Arms {
    task: Arc<Task>,
    /// The threads borrow these solvers.
    idle: Mutex<Vec<Hands>>,
    /// The actions that are no joint of an arm, such as the grippers.
    others: Vec<usize>,
}

impl Arms {
    fn solve(&self, work: impl FnOnce(&mut Hands)) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = idle().pop();
        let mut hands = taken.map_or_else(|| self.task.hands(), Ok)?;
        work(&mut hands);
        idle().push(hands);
        Ok(())
    }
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
        Self { columns: spec.actions.iter().map(column).collect(), arms: None }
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
        Ok(Self { columns, arms: Some(Arms { task: task.clone(), idle: vec![hands].into(), others }) })
    }

    /// `pose` is in the order of the actions.
    pub fn measure(&self, pose: &[f32]) -> Result<Vec<f32>> {
        let Some(arms) = &self.arms else { return Ok(pose.to_vec()) };
        let mut values = vec![0.0; self.columns.len() - arms.others.len()];
        arms.solve(|hands| hands.measure(pose, &mut values))?;
        values.extend(arms.others.iter().map(|&index| pose[index]));
        Ok(values)
    }

    /// The pose, in the order of the actions, that leads from `pose` toward `target` in this space.
    pub fn approach(&self, target: Vec<f32>, pose: &[f32], max_step: f32) -> Result<Vec<f32>> {
        let Some(arms) = &self.arms else { return Ok(target) };
        let mut next = pose.to_vec();
        let (wanted, rest) = target.split_at(target.len() - arms.others.len());
        arms.solve(|hands| hands.follow(wanted, &mut next, max_step))?;
        arms.others.iter().zip(rest).for_each(|(&index, &value)| next[index] = value);
        Ok(next)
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
