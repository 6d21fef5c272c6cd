//! ROS joint states, from any kind of file. Each message names its own joints.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::demos::{DataFrame, Intake, MAX_COLUMNS, MAX_VALUES, Role, Series, grippers, labels};

#[derive(Default)]
struct Joint {
    name: String,
    /// Whether these are the positions that the joint was told to take.
    is_command: bool,
    /// Seconds from the file's first stamp, and positions, of the messages that name it.
    times: Vec<f64>,
    positions: Vec<f64>,
    /// The line of each of those messages, if the file is text.
    lines: Vec<usize>,
}

impl Joint {
    /// Makes a frame with this joint's clock.
    fn frame(&self, series: Vec<Series>) -> DataFrame {
        DataFrame { times: Some(self.times.clone()), lines: self.lines.clone(), ..DataFrame::new("", series) }
    }

    /// ROS gives every joint in radians or metres. That does not say where a gripper is open.
    fn series(&self, values: Vec<f64>) -> Series {
        let role = labels::role(&self.name, Role::Joint);
        let new = if role == Role::Gripper { Series::new } else { Series::with_unit };
        match self.is_command {
            true => new(format!("action.{}", self.name), Role::Action, values),
            false => new(self.name.clone(), role, values),
        }
    }
}

#[derive(Default)]
pub struct JointStates {
    joints: Vec<Joint>,
    places: HashMap<(String, bool), usize>,
    origin: Option<i128>,
}

impl JointStates {
    /// Adds a measured position, or with `is_command` one that a controller wanted. `stamp` is in nanoseconds, which a
    /// float cannot hold exactly.
    pub fn add(
        &mut self,
        name: String,
        is_command: bool,
        position: f64,
        stamp: i128,
        line: Option<usize>,
    ) -> Result<()> {
        let place = *self.places.entry((name, is_command)).or_insert_with_key(|(name, _)| {
            self.joints.push(Joint { name: name.clone(), is_command, ..Joint::default() });
            self.joints.len() - 1
        });
        ensure!(place < MAX_COLUMNS, "it names over {MAX_COLUMNS} joints. Check that it holds joint states");
        let joint = &mut self.joints[place];
        joint.times.push((stamp - *self.origin.get_or_insert(stamp)) as f64 / 1e9);
        joint.positions.push(position);
        joint.lines.extend(line);
        Ok(())
    }

    pub fn finish(self, intake: &mut Intake) -> Result<()> {
        let joints = self.joints;
        // Grippers publish apart from the arms, so every joint is put on the clock of the busiest arm joint.
        let lead = joints
            .iter()
            .rev()
            .max_by_key(|joint| (joint.series(Vec::new()).role == Role::Joint, joint.times.len()));
        let lead = lead.context("it holds no message. Record the topic again")?;
        ensure!(
            lead.times.len() * joints.len() <= MAX_VALUES,
            "it has over {MAX_VALUES} values. Split the recording"
        );
        let mut series = Vec::new();
        for joint in &joints {
            let own = joint.frame(vec![joint.series(joint.positions.clone())]);
            own.check_times()?;
            own.ranges(&own.series)?;
            if joint.times == lead.times {
                series.extend(own.series);
            } else {
                let latest =
                    |time| joint.positions[joint.times.partition_point(|own| own <= time).saturating_sub(1)];
                series.push(joint.series(lead.times.iter().map(latest).collect()));
            }
        }
        grippers::rescale_baxters(&mut series, intake);
        series.extend(grippers::from_fingers(&series, None));
        intake.add(lead.frame(series))
    }
}
