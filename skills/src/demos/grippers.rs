//! Grippers as 1 open and 0 closed, from what each robot records.

use itertools::Itertools;

use super::{BAXTER, Intake, OVERSHOOT, Role, Series, Unit, Values};

/// Metres that one finger travels.
const RETHINK_TRAVEL: f64 = 0.020833;
pub const FRANKA_TRAVEL: f64 = 0.04;
/// In simulation Rethink's fingers close past each other's zero and record no command, so the
/// gripper counts as closed when their positions differ by less than this many metres.
const OPEN_GAP: f64 = 0.02;
/// Seconds that the simulated fingers take to reach their open rest after a reset.
const SETTLING_TIME: f64 = 0.25;

pub const PERCENT: Unit = Unit::Opening { closed: 0.0, open: 100.0 };

pub fn is_finger(name: &str) -> bool {
    ["_l_finger_joint", "_r_finger_joint", "_finger_joint1", "_finger_joint2"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// A gripper for each pair of Rethink's or Franka's fingers. `simulated` holds MuJoCo's times.
pub fn from_fingers(series: &[Series], simulated: Option<&[f64]>) -> Vec<Series> {
    let find = |name: String| series.iter().find(|series| series.name == name);
    let gripper = |first: &Series| {
        let (hand, values) = if let Some(hand) = first.name.strip_suffix("_finger_joint1") {
            (hand, share(&first.values, FRANKA_TRAVEL))
        } else {
            let hand = first.name.strip_suffix("_l_finger_joint")?;
            match simulated {
                Some(times) => (hand, openness(times, first, find(format!("{hand}_r_finger_joint"))?)),
                None => (hand, share(&first.values, RETHINK_TRAVEL)),
            }
        };
        let name = match hand {
            "l_gripper" => "left_gripper".to_owned(),
            "r_gripper" => "right_gripper".to_owned(),
            _ if hand.contains("gripper") => hand.to_owned(),
            _ => format!("{hand}_gripper"),
        };
        find(name.clone()).is_none().then(|| Series::with_unit(name, Role::Gripper, values))
    };
    series.iter().filter_map(gripper).sorted_by(|a, b| a.name.cmp(&b.name)).collect()
}

pub fn share(positions: &Values, open: f64) -> Vec<f64> {
    positions.iter().map(|position| (position / open).clamp(0.0, 1.0)).collect()
}

/// Returns the gripper's openness. While the fingers settle, it takes the state that they settle into.
fn openness(times: &[f64], left: &Series, right: &Series) -> Vec<f64> {
    let settled = times.iter().position(|&time| time >= SETTLING_TIME).unwrap_or(0);
    let rows = (0..times.len()).map(|row| row.max(settled));
    rows.map(|row| f64::from(left.values.get(row) - right.values.get(row) >= OPEN_GAP)).collect()
}

/// Baxter's software counts a gripper from 0 closed to 100 open. Returns whether these are Baxter's.
pub fn rescale_baxters(series: &mut [Series], intake: &mut Intake) -> bool {
    let is_baxters = |series: &Series| BAXTER.contains(&&*series.name);
    let mut joints = series.iter().filter(|series| series.role == Role::Joint).peekable();
    if joints.peek().is_none() || !joints.all(is_baxters) {
        return false;
    }
    if intake.config.gripper_open.is_some() {
        return true;
    }
    let grippers =
        series.iter_mut().filter(|series| series.role == Role::Gripper && is_baxters(series)).collect_vec();
    let values = || grippers.iter().flat_map(|series| series.values.iter());
    let highest = values().fold(0.0, f64::max);
    let count = |above: f64, up_to: f64| values().filter(|&value| above < value && value <= up_to).count();
    // A few outliers must not set the range. Grippers that are left unscaled are asked about later.
    let is_often_open = 10 * count(50.0, f64::MAX) > count(f64::MIN, f64::MAX);
    if highest <= 100.0 * OVERSHOOT && (is_often_open || count(OVERSHOOT, f64::MAX) > count(0.0, OVERSHOOT)) {
        grippers.into_iter().for_each(|gripper| gripper.facts.unit = Some(PERCENT));
    } else if highest > 0.0 && highest <= OVERSHOOT {
        for gripper in grippers {
            gripper.values =
                gripper.values.iter().map(|value| if value > 1.0 { 1.0 } else { value }).collect();
        }
        intake.warn("its grippers stay near 1 or below, so 1 is taken as open, and not Baxter's 100");
    }
    true
}
