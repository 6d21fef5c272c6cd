//! Angles to radians and grippers to 0 and 1, where the user has said how. Otherwise they are checked.

use anyhow::{Result, ensure};

use super::Intake;
use crate::demos::choose::excerpt;
use crate::demos::frame::{DataFrame, Series};
use crate::demos::{Role, grippers};

/// Radians: a whole turn, and a little more for joints that stop just past it.
const MAX_ANGLE: f32 = 7.0;
/// Radians from one row to the next. The published work drops MIME demonstrations at this size.
const JUMP: f64 = 1.0;
const MAX_DEGREES: f32 = 400.0;

/// Whether an action is named after this pose, as `action.elbow` and `elbow_cmd` are.
pub fn commands(action: &Series, pose: &str) -> bool {
    let is_around = |(at, _): (usize, &str)| {
        let (before, after) = (&action.name[..at], &action.name[at + pose.len()..]);
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    };
    action.role == Role::Action && action.name.match_indices(pose).any(is_around)
}

impl Intake<'_> {
    /// An action is converted as the pose is that it commands.
    pub(super) fn convert_units(&self, all: &mut [Series]) -> Result<()> {
        let convert = |all: &mut [Series], role: Role, change: &dyn Fn(&mut Series)| {
            let is_pose = |series: &Series| series.role == role && !series.has_unit;
            let poses: Vec<_> =
                all.iter().filter(|series| is_pose(series)).map(|series| series.name.clone()).collect();
            let is_chosen = |series: &&mut Series| {
                is_pose(series) || !series.has_unit && poses.iter().any(|pose| commands(series, pose))
            };
            all.iter_mut().filter(is_chosen).for_each(change);
        };
        if self.config.degrees == Some(true) {
            convert(all, Role::Joint, &|series| {
                series.values.iter_mut().for_each(|angle| *angle = angle.to_radians())
            });
        }
        let closed = self.config.gripper_closed;
        if let Some(open) = self.config.gripper_open.or((closed != 0.0).then_some(1.0)) {
            ensure!(
                open != closed,
                "demos.gripper_open and demos.gripper_closed are both {open}. Make them differ"
            );
            convert(all, Role::Gripper, &|series| grippers::rescale(series, [closed, open]));
        }
        Ok(())
    }

    pub(super) fn check_angles(&mut self, frame: &DataFrame, ranges: &[[f32; 2]]) -> Result<()> {
        let joints = || frame.series.iter().zip(ranges).filter(|(series, _)| series.role == Role::Joint);
        let is_wide =
            |&(series, &[low, high]): &(&Series, &[f32; 2])| !series.has_unit && high.max(-low) > MAX_ANGLE;
        if let Some((series, _)) = joints().find(is_wide) {
            if self.config.degrees.is_some() {
                return Ok(());
            }
            let row = series.values.iter().position(|angle| (*angle as f32).abs() > MAX_ANGLE).unwrap_or(0);
            let advice = match frame.other_unit {
                Some(unit) => format!("and this robot records {unit}. For degrees set demos.degrees=true. Otherwise set demos.degrees=false, and scale the joints in skills.map"),
                None if joints().any(|(_, &[low, high])| high.max(-low) > MAX_DEGREES) => {
                    "and some values are too large for any angle. If they are in another unit, such as pixels, set demos.degrees=false".to_owned()
                }
                None => "which looks like degrees where radians are expected. Set demos.degrees=true to convert the joints, or demos.degrees=false to keep them".to_owned(),
            };
            return self.ask(format!(
                "{}: {} is {:.1}, {advice}",
                frame.place(row),
                excerpt(&series.name),
                series.values[row]
            ));
        }
        let jump =
            joints().filter(|(_, [low, high])| f64::from(high - low) > JUMP).find_map(|(series, _)| {
                let mut later_rows = frame.episodes.iter().flat_map(|(_, rows)| rows.clone().skip(1));
                Some((
                    series,
                    later_rows.find(|&row| (series.values[row] - series.values[row - 1]).abs() > JUMP)?,
                ))
            });
        if let Some((series, row)) = jump {
            let (place, name) = (frame.place(row), excerpt(&series.name));
            self.warnings.add_at(format!("{name} jumps by over {JUMP} rad from one row to the next"), place);
        }
        Ok(())
    }

    /// Checks the grippers' ranges over all episodes together, since one episode may never open its hand.
    pub(super) fn check_grippers(&mut self, learned: &[crate::demos::Column]) -> Result<()> {
        let mut columns = self.batch.columns.iter().zip(&self.batch.ranges);
        let odd = columns.find(|&(column, &range)| {
            self.batch.unscaled.contains(&column.name) && learned.contains(column) && !grippers::fits(range)
        });
        let Some((column, [low, high])) = odd else { return Ok(()) };
        self.ask(format!(
            "{} runs from {low} to {high}, not from 0 closed to 1 open. Set demos.gripper_open, and demos.gripper_closed if that is not 0",
            excerpt(&column.name)
        ))
    }
}
