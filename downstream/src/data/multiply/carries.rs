//! What a demonstration comes down to: which hands carried which object, how, and where to.

use std::ops::Range;

use itertools::Itertools;

use super::scene::Moment;
use super::tuning::Tuning;
use crate::execution::Frame;

/// Metres that an object must go with a closed hand to count as held. A grasp has settled by then.
const CARRIED: f32 = 0.025;
/// Metres that it may slip in the hand on the way.
const SLIP: f32 = 0.02;
/// Metres from another object within which it counts as put on or beside that one.
const BESIDE: f32 = 0.15;
/// Seconds that are kept after the goal first holds. People wander after that.
const AFTER_GOAL: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct Carry {
    pub object: usize,
    /// For each hand that takes part, its frame in the object's.
    pub grasps: Vec<Option<Frame>>,
    /// The object's greatest height above where it stood, in metres.
    pub rise: f32,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug)]
pub enum Destination {
    /// It is still held at the end, by no landmark, shifted and turned by this much in the world's axes.
    Held(Frame),
    /// The object is brought to this frame, relative to the object `beside` or else to the world.
    Brought { at: Frame, beside: Option<usize>, is_released: bool },
}

/// Rows in which one hand is closed on an object.
struct Hold {
    hand: usize,
    object: usize,
    rows: Range<usize>,
    grasp: Frame,
}

/// Returns the carries in time order, ignoring pauses, detours and grasps that moved nothing.
pub fn find_carries(moments: &[Moment], rate_hz: f64, tuning: Tuning) -> Vec<Carry> {
    let moments = until_goal(moments, (AFTER_GOAL * rate_hz).round() as usize);
    let hands = moments.first().map_or(0, |moment| moment.hands.len());
    let mut holds = (0..hands).flat_map(|hand| find_holds(moments, hand, tuning)).collect_vec();
    holds.sort_by_key(|hold| hold.rows.start);
    let are_joint = |a: &Hold, b: &Hold| a.object == b.object && b.rows.start < a.rows.end;
    holds.chunk_by(are_joint).map(|holds| carry(moments, holds, tuning.scale)).collect()
}

/// Cuts the longest stretch in which the goal holds to `rows`, and drops what follows.
fn until_goal(moments: &[Moment], rows: usize) -> &[Moment] {
    let longest = runs(moments, |moment| moment.goal_holds).max_by_key(Range::len);
    longest.map_or(moments, |run| &moments[..run.end.min(run.start + rows + 1)])
}

fn runs(moments: &[Moment], test: impl Fn(&Moment) -> bool) -> impl Iterator<Item = Range<usize>> {
    let rows = moments.iter().positions(test).map(|row| row..row + 1);
    rows.coalesce(|run, next| if run.end == next.start { Ok(run.start..next.end) } else { Err((run, next)) })
}

fn find_holds(moments: &[Moment], hand: usize, tuning: Tuning) -> impl Iterator<Item = Hold> {
    runs(moments, move |moment| moment.closed[hand]).filter_map(move |rows| {
        let (first, later) = moments[rows.clone()].split_first()?;
        let (object, grasp) = (0..first.loose).find_map(|object| {
            let grasp = |moment: &Moment| moment.objects[object].inverse() * moment.hands[hand];
            let gone =
                |moment: &Moment| moment.objects[object].position.distance(first.objects[object].position);
            let settled = later.iter().position(|moment| gone(moment) > CARRIED * tuning.scale)?;
            let before = grasp(&moments[rows.start + settled]);
            let after = grasp(&later[settled]);
            let kept = if tuning.has_fixed_jaw { grasp(first) } else { after };
            (before.position.distance(after.position) < SLIP * tuning.scale).then_some((object, kept))
        })?;
        Some(Hold { hand, object, rows, grasp })
    })
}

fn carry(moments: &[Moment], holds: &[Hold], scale: f32) -> Carry {
    let object = holds[0].object;
    let first = holds[0].rows.start;
    let end = holds.iter().map(|hold| hold.rows.end).fold(first, usize::max);
    let mut grasps = vec![None; moments[first].hands.len()];
    holds.iter().for_each(|hold| grasps[hold.hand] = Some(hold.grasp));
    let from = moments[first].objects[object];
    let last = &moments[end - 1].objects;
    let heights =
        moments[first..end].iter().map(|moment| moment.objects[object].position.z - from.position.z);

    let is_released = end < moments.len();
    let distance = |other: usize| last[other].position.distance(last[object].position);
    let candidates = if is_released { 0 } else { moments[first].loose }..last.len();
    let near = candidates.filter(|&other| other != object && distance(other) < BESIDE * scale);
    let beside = near.min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
    let destination = if is_released || beside.is_some() {
        let at = beside.map_or(last[object], |other| last[other].inverse() * last[object]);
        Destination::Brought { at, beside, is_released }
    } else {
        let rotation = last[object].rotation * from.rotation.inverse();
        Destination::Held(Frame { position: last[object].position - from.position, rotation })
    };
    Carry { object, grasps, rise: heights.fold(0.0, f32::max), destination }
}
