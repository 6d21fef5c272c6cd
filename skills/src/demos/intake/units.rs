//! Works out the units of angles and grippers from the settings, and asks where they stay in doubt.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::warnings::Warnings;
use crate::demos::{
    Affine, Column, DataFrame, DemosConfig, Field, Role, Series, Unit, excerpt, listed, meaning,
};

/// Radians: a whole turn, and a little more for joints that stop just past it.
const MAX_ANGLE: f32 = 7.0;
/// Radians from one row to the next. The published work drops MIME demonstrations at this size.
const JUMP: f64 = 1.0;
const MAX_DEGREES: f32 = 400.0;

/// A target's range differs from its pose's by less than this share of their size.
const LEAD: f32 = 0.25;

/// A gripper that runs from 0 to 1 may be measured up to here.
pub const OVERSHOOT: f64 = 1.2;

/// What is in doubt about a data set's angles.
#[derive(Default)]
pub struct Angles {
    /// The unit other than radians that the format allows for joints.
    pub other_unit: Option<&'static str>,
    /// Says where a joint is first too large for radians.
    pub wide: Option<String>,
}

/// Whether an action is named after this pose, as `action.elbow` and `elbow_cmd` are.
fn commands(action: &str, pose: &str) -> bool {
    action.match_indices(pose).any(|(at, _)| {
        !action[..at].ends_with(char::is_alphanumeric)
            && !action[at + pose.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Gives a unit to the poses of this role that have none, and to the actions that are named after them.
pub fn give_unit(all: &mut [Series], role: Role, unit: Unit) {
    let is_pose = |series: &Series| series.role == role && series.facts.unit.is_none();
    let poses = all.iter().filter(|series| is_pose(series)).map(|series| series.name.clone()).collect_vec();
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
    let index = |field: &Field| meaning(field.facts.stored_as.as_ref().unwrap_or(&field.name)).1;
    let is_near = |end: usize| (action.range[end] - pose.range[end]).abs() <= LEAD * size(pose.range);
    (commands(&action.name, &pose.name) || index(action) == index(pose)) && is_near(0) && is_near(1)
}

pub fn apply_settings(all: &mut [Series], config: &DemosConfig) -> Result<()> {
    if config.degrees == Some(true) {
        give_unit(all, Role::Joint, Unit::Degrees);
    }
    let closed = config.gripper_closed;
    if let Some(open) = config.gripper_open.or((closed != 0.0).then_some(1.0)) {
        ensure!(
            open != closed,
            "demos.gripper_open and demos.gripper_closed are both {open}. Make them differ"
        );
        give_unit(all, Role::Gripper, Unit::Opening { closed, open });
    }
    Ok(())
}

impl Angles {
    pub fn check(&mut self, frame: &DataFrame, ranges: &[[f32; 2]], warnings: &mut Warnings) {
        let mut joints = frame.series.iter().zip(ranges).filter(|(series, _)| series.role == Role::Joint);
        if let Some((series, _)) =
            joints.clone().find(|&(series, &range)| series.facts.unit.is_none() && size(range) > MAX_ANGLE)
        {
            let row = series.values.iter().position(|angle| (angle as f32).abs() > MAX_ANGLE).unwrap_or(0);
            self.wide.get_or_insert(format!(
                "{}: {} is {:.1}",
                frame.place(row),
                excerpt(&series.name),
                series.values.get(row)
            ));
            return;
        }
        let jump = joints.find_map(|(Series { name, facts, values, .. }, [low, high])| {
            let most = JUMP / facts.to_standard().scale;
            if facts.unit == Some(Unit::Calibrated) || f64::from(high - low) <= most {
                return None;
            }
            let row = frame.later_rows().find(|&row| (values.get(row) - values.get(row - 1)).abs() > most)?;
            Some(format!("{}, {}", frame.place(row), excerpt(name)))
        });
        if let Some(place) = jump {
            warnings.add_at(place, format!("a joint jumps by over {JUMP} rad from one row to the next"));
        }
    }

    /// Returns what only a setting can settle. It judges all episodes together, since one may never open its hand,
    /// and so that each thing is asked once.
    pub fn settle(
        &self,
        schema: &mut [Field],
        learned: &[Column],
        config: &DemosConfig,
        warnings: &mut Warnings,
    ) -> Vec<String> {
        carry_to_targets(schema, warnings);
        let of_role = |role| schema.iter().filter(move |field| field.role == role);
        if config.degrees == Some(true) && of_role(Role::Joint).count() == 0 {
            warnings.add("demos.degrees has no effect, since no column is a joint");
        }
        if config.gripper_open.is_some() && of_role(Role::Gripper).count() == 0 {
            warnings.add("demos.gripper_open has no effect, since no column is a gripper");
        }
        let mut questions = Vec::new();
        if let (Some(wide), None) = (&self.wide, config.degrees) {
            questions.push(match self.other_unit {
_ if of_role(Role::Joint).any(|joint| size(joint.range) > MAX_DEGREES) => format!(
"{wide}, and some values are too large for any angle. If they are raw servo counts or pixels, set \
                     demos.degrees=false, and scale them in skills.map"),
Some(unit) => format!(
"{wide}, and this robot records {unit}. For degrees set demos.degrees=true. Otherwise set \
                     demos.degrees=false, and scale the joints in skills.map"),
None => format!(
"{wide}, which looks like degrees where radians are expected. Set demos.degrees=true if they are, or \
                     demos.degrees=false to keep them"),
});
        }
        let odd = of_role(Role::Gripper).find(|field| {
            field.facts.unit.is_none()
                && learned.iter().any(|column| column.name == field.name)
                && !is_gripper_range(field.range)
        });
        if let Some(Field { name, range: [low, high], .. }) = odd {
            questions.push(format!(
                "{} runs from {low} to {high}, not from 0 closed to 1 open. Set demos.gripper_open, and \
                 demos.gripper_closed if that is not 0",
                excerpt(name)
            ));
        }
        questions
    }
}

/// A leader arm's joints may have other names than its follower's.
fn carry_to_targets(schema: &mut [Field], warnings: &mut Warnings) {
    let mut poses = schema.to_vec();
    poses.retain(|field| field.role.is_pose() && field.facts.to_standard() != Affine::IDENTITY);
    let mut left = Vec::new();
    for action in schema {
        if action.role == Role::Action && action.facts.unit.is_none() {
            match poses.iter().find(|pose| is_target(action, pose)) {
                Some(pose) => action.facts.unit = pose.facts.unit,
                None => left.push(&action.name),
            }
        }
    }
    if !left.is_empty() && poses.iter().any(|pose| pose.facts.unit == Some(Unit::Degrees)) {
        warnings.add(format!(
            "these actions follow no joint, so they are not converted from degrees: {}",
            listed(left)
        ));
    }
}

/// Whether these lowest and highest values can be those of a gripper that runs from 0 to 1. One that
/// moves only by centimetres is in metres.
fn is_gripper_range([low, high]: [f32; 2]) -> bool {
    let is_in_metres = low < high && high <= 0.15;
    f64::from(low) >= 1.0 - OVERSHOOT && f64::from(high) <= OVERSHOOT && !is_in_metres
}
