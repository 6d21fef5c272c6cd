//! Plans for skills whose order does not matter, such as switches. A search over orders would drown in them.
//!
//! Such a plan is a subset of the kinds. They are decided one at a time, and a choice is dropped as soon as an object
//! that no later kind changes is wrong.

use itertools::Itertools;

use super::world::{Places, World};

/// It gives up after this many choices.
const MAX_CHOICES: usize = 200_000;

/// Returns the fewest kinds that meet the goal, each performed once. It needs a world whose outcomes are all fixed.
pub fn commuting_plan(
    world: &World,
    start: &Places,
    is_met: impl Fn(usize, &[f32]) -> bool,
) -> Option<Vec<usize>> {
    if world.kinds.iter().any(|kind| kind.places_seen().is_some()) {
        return None;
    }
    let changes =
        |kind: usize, object: usize| world.kinds[kind].effects.iter().any(|effect| effect.object == object);
    // The next kinds are those of the object that has the fewest left, so that objects are settled early.
    let mut order = Vec::new();
    let left = |object, order: &[usize]| {
        (0..world.kinds.len()).filter(|kind| changes(*kind, object) && !order.contains(kind)).collect_vec()
    };
    while let Some(next) = (0..start.len())
        .map(|object| left(object, &order))
        .filter(|left| !left.is_empty())
        .min_by_key(Vec::len)
    {
        order.extend(next);
    }
    // Each object is settled once this many kinds are decided.
    let settled = (0..start.len())
        .map(|object| order.iter().rposition(|&kind| changes(kind, object)).map_or(0, |last| last + 1))
        .collect_vec();

    let mut best: Option<Vec<usize>> = None;
    let mut stack = vec![(0, start.clone(), Vec::new())];
    for _ in 0..MAX_CHOICES {
        let Some((decided, places, plan)) = stack.pop() else { break };
        let is_wrong = |object: usize| settled[object] == decided && !is_met(object, &places[object]);
        if (0..places.len()).any(is_wrong) || best.as_ref().is_some_and(|best| best.len() <= plan.len()) {
            continue;
        }
        let Some(&kind) = order.get(decided) else {
            best = Some(plan);
            continue;
        };
        if let Some(intent) = world.intent(kind, &places, &[]) {
            stack.push((decided + 1, world.after(&places, &intent), [&plan[..], &[kind]].concat()));
        }
        stack.push((decided + 1, places, plan));
    }
    best
}
