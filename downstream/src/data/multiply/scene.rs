//! The hands and the loose objects of a task, as frames in the world.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use zpolicy_sim::{ActionColumn, Environment, Hands, Task};
use zpolicy_skills::demos::{Demonstration, Demonstrations};

use crate::data::in_task::poses_in_task;
use crate::execution::Frame;

pub struct Moment {
    pub hands: Vec<Frame>,
    /// Whether each hand is closed.
    pub closed: Vec<bool>,
    /// The first `loose` have free joints. The rest are landmarks, such as a goal.
    pub objects: Vec<Frame>,
    pub loose: usize,
    pub goal_holds: bool,
}

pub struct Scene {
    pub kinematics: Hands,
    /// For each hand, its gripper's place among the actions.
    pub grippers: Vec<Option<usize>>,
    /// Where each object's position starts in a snapshot's state.
    objects: Vec<usize>,
}

impl Scene {
    pub fn new(task: &Task) -> Result<Self> {
        let kinematics = task.hands()?;
        let grippers = kinematics.traits().iter().map(|hand| hand.gripper).collect_vec();
        // A state starts with the time.
        let objects = task
            .position_names()
            .iter()
            .positions(|name| name.ends_with(".x"))
            .map(|at| 1 + at)
            .collect_vec();
        ensure!(
            !objects.is_empty() && grippers.iter().any(Option::is_some),
            "{} has nothing to grasp. Set task.name to a task in which a gripper carries an object",
            task.spec().name
        );
        Ok(Self { kinematics, grippers, objects })
    }

    pub fn hands(&mut self, pose: &[f32]) -> Vec<Frame> {
        let mut values = vec![0.0; 7 * self.grippers.len()];
        self.kinematics.measure(pose, &mut values);
        values.chunks(7).map(Frame::of_hand).collect()
    }

    pub fn objects(&mut self, environment: &dyn Environment) -> Result<Vec<Frame>> {
        self.objects_in(&environment.snapshot().context("this environment hides its objects")?.state)
    }

    fn objects_in(&mut self, state: &[f64]) -> Result<Vec<Frame>> {
        let frame = |&start: &usize| Frame::of_object(std::array::from_fn(|i| state[start + i] as f32));
        let landmarks = self.kinematics.landmarks(state)?.into_iter();
        Ok(self
            .objects
            .iter()
            .map(frame)
            .chain(landmarks.map(|(position, rotation)| Frame { position, rotation }))
            .collect())
    }

    /// Returns one moment for each row.
    pub fn moments(
        &mut self,
        task: &Task,
        source: &Demonstrations,
        episode: &Demonstration,
    ) -> Result<Vec<Moment>> {
        let spec = task.spec();
        let advice = format!("of {}. Set task.name to the task that they show", spec.name);
        let find = |ActionColumn { name, .. }: &ActionColumn| {
            source
                .column_index(name)
                .with_context(|| format!("they are for another robot: they lack {name} {advice}"))
        };
        let columns: Vec<_> = spec.actions.iter().map(find).try_collect()?;
        let states = poses_in_task(task, source, episode)?.with_context(|| {
            let missing = task
                .position_names()
                .into_iter()
                .filter(|name| source.column_index(name).is_none())
                .join(", ");
            format!("they lack the positions {missing} {advice}")
        })?;
        let moments = states.into_iter().zip(episode.values.rows()).map(|((snapshot, goal_holds), row)| {
            let pose = columns.iter().map(|&column| row[column]).collect_vec();
            let closed = self.grippers.iter().map(|slot| slot.is_some_and(|slot| pose[slot] < 0.5)).collect();
            let objects = self.objects_in(&snapshot.state)?;
            let loose = self.objects.len();
            Ok(Moment { hands: self.hands(&pose), closed, objects, loose, goal_holds })
        });
        moments.collect()
    }
}
