//! Works out the units of angles and grippers from the settings, and asks where they stay in doubt.

use anyhow::{Result, ensure};

use super::Intake;
use crate::demos::choose::{excerpt, listed};
use crate::demos::frame::{DataFrame, Series};
use crate::demos::{Affine, Column, Field, Role, Unit, grippers, meaning};

/// Radians: a whole turn, and a little more for joints that stop just past it.
const MAX_ANGLE: f32 = 7.0;
/// Radians from one row to the next. The published work drops MIME demonstrations at this size.
const JUMP: f64 = 1.0;
const MAX_DEGREES: f32 = 400.0;

/// A target's range differs from its pose's by less than this share of their size.
const LEAD: f32 = 0.25;

/// The first value of a joint that is too large for radians.
pub struct WideAngle {
    place: String,
    name: String,
    value: f64,
}

impl WideAngle {
    pub fn within(self, file: &str) -> Self {
        Self { place: format!("{file}, {}", self.place), ..self }
    }
}

/// Whether an action is named after this pose, as `action.elbow` and `elbow_cmd` are.
fn commands(action: &str, pose: &str) -> bool {
    let is_around = |(at, _): (usize, &str)| {
        let before = &action[..at];
        let after = &action[at + pose.len()..];
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    };
    action.match_indices(pose).any(is_around)
}

/// Gives a unit to the poses of this role that have none, and to the actions that are named after them.
pub fn give_unit(all: &mut [Series], role: Role, unit: Unit) {
    let is_pose = |series: &Series| series.role == role && series.facts.unit.is_none();
    let poses = Vec::from_iter(all.iter().filter(|series| is_pose(series)).map(|series| series.name.clone()));
    for series in all {
        if is_pose(series)
            || series.role == Role::Action && poses.iter().any(|pose| commands(&series.name, pose))
        {
            series.facts.unit.get_or_insert(unit);
        }
    }
}

fn size([low, high]: [f32; 2]) -> f32 {
    high.max(-low)
}

/// Whether an action is this pose's target: it has the pose's name or its place in its array, and about its range.
fn is_target(action: &Field, pose: &Field) -> bool {
    let index = |field: &Field| meaning(field.facts.stored_as.as_ref().unwrap_or(&field.column.name)).1;
    let is_near = |end: usize| (action.range[end] - pose.range[end]).abs() <= LEAD * size(pose.range);
    (commands(&action.column.name, &pose.column.name) || index(action) == index(pose))
        && is_near(0)
        && is_near(1)
}

impl Intake<'_> {
    pub(super) fn apply_unit_settings(&self, all: &mut [Series]) -> Result<()> {
        if self.config.degrees == Some(true) {
            give_unit(all, Role::Joint, Unit::Degrees);
        }
        let closed = self.config.gripper_closed;
        if let Some(open) = self.config.gripper_open.or((closed != 0.0).then_some(1.0)) {
            ensure!(
                open != closed,
                "demos.gripper_open and demos.gripper_closed are both {open}. Make them differ"
            );
            give_unit(all, Role::Gripper, Unit::Opening { closed, open });
        }
        Ok(())
    }

    pub(super) fn check_angles(&mut self, frame: &DataFrame, ranges: &[[f32; 2]]) {
        let joints = || frame.series.iter().zip(ranges).filter(|(series, _)| series.role == Role::Joint);
        let is_wide =
            |&(series, &range): &(&Series, _)| series.facts.unit.is_none() && size(range) > MAX_ANGLE;
        if let Some((series, _)) = joints().find(is_wide) {
            let row = series.values.iter().position(|angle| (angle as f32).abs() > MAX_ANGLE).unwrap_or(0);
            self.wide_angle.get_or_insert_with(|| WideAngle {
                place: frame.place(row),
                name: excerpt(&series.name),
                value: series.values.get(row),
            });
            return;
        }
        let jump = |(series, [low, high]): (&Series, &[f32; 2])| {
            let most = JUMP / series.facts.to_standard().scale;
            if series.facts.unit == Some(Unit::Calibrated) || f64::from(high - low) <= most {
                return None;
            }
            let mut later_rows = frame.episodes.iter().flat_map(|(_, rows)| rows.clone().skip(1));
            let row =
                later_rows.find(|&row| (series.values.get(row) - series.values.get(row - 1)).abs() > most)?;
            Some(format!("{}, {}", frame.place(row), excerpt(&series.name)))
        };
        if let Some(place) = joints().find_map(jump) {
            self.warn_at(place, format!("a joint jumps by over {JUMP} rad from one row to the next"));
        }
    }

    /// Judges all episodes together, since one may never open its hand, and so that each thing is asked once.
    pub(super) fn settle_units(&mut self, learned: &[Column]) {
        self.carry_units_to_targets();
        self.questions.extend(self.question_of_angles());
        let has = |role| self.batch.schema.iter().any(|field| field.column.role == role);
        let settings = [
            ("demos.degrees", self.config.degrees == Some(true) && !has(Role::Joint), "joint"),
            ("demos.gripper_open", self.config.gripper_open.is_some() && !has(Role::Gripper), "gripper"),
        ];
        for (key, _, role) in settings.into_iter().filter(|(_, is_idle, _)| *is_idle) {
            self.warn(format!("{key} has no effect, since no column is a {role}"));
        }
        let is_odd = |field: &&Field| {
            let is_unscaled = field.column.role == Role::Gripper && field.facts.unit.is_none();
            is_unscaled && learned.contains(&field.column) && !grippers::fits(field.range)
        };
        if let Some(Field { column, range: [low, high], .. }) = self.batch.schema.iter().find(is_odd) {
            self.questions.push(format!(
                "{} runs from {low} to {high}, not from 0 closed to 1 open. Set demos.gripper_open, and demos.gripper_closed if that is not 0",
                excerpt(&column.name)
            ));
        }
    }

    /// A leader arm's joints may have other names than its follower's.
    fn carry_units_to_targets(&mut self) {
        let is_converted =
            |field: &&Field| field.column.role.is_pose() && field.facts.to_standard() != Affine::IDENTITY;
        let poses = Vec::from_iter(self.batch.schema.iter().filter(is_converted).cloned());
        let mut left = Vec::new();
        for action in &mut self.batch.schema {
            if action.column.role == Role::Action && action.facts.unit.is_none() {
                action.facts.unit =
                    poses.iter().find(|pose| is_target(action, pose)).and_then(|pose| pose.facts.unit);
                left.extend(action.facts.unit.is_none().then(|| action.column.name.clone()));
            }
        }
        if !left.is_empty() && poses.iter().any(|pose| pose.facts.unit == Some(Unit::Degrees)) {
            self.warn(format!(
                "these actions follow no joint, so they are not converted from degrees: {}",
                listed(left)
            ));
        }
    }

    fn question_of_angles(&self) -> Option<String> {
        let WideAngle { place, name, value } =
            self.wide_angle.as_ref().filter(|_| self.config.degrees.is_none())?;
        let mut joints = self.batch.schema.iter().filter(|field| field.column.role == Role::Joint);
        let advice = match self.other_unit {
            _ if joints.any(|joint| size(joint.range) > MAX_DEGREES) => {
                "and some values are too large for any angle. If they are raw servo counts or pixels, set demos.degrees=false, and scale them in skills.map".to_owned()
            }
            Some(unit) => format!("and this robot records {unit}. For degrees set demos.degrees=true. Otherwise set demos.degrees=false, and scale the joints in skills.map"),
            None => "which looks like degrees where radians are expected. Set demos.degrees=true if they are, or demos.degrees=false to keep them".to_owned(),
        };
        Some(format!("{place}: {name} is {value:.1}, {advice}"))
    }
}
