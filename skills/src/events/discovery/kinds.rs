//! A skill's kind is the set of objects that it changes, as in Konidaris et al. 2018.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use ndarray::Axis;

use super::Event;
use crate::events::measures::{distance, medians, picked, quantile};
use crate::events::play::Play;
use crate::events::world::{Effect, Kind, Object, Outcome, World};
use crate::measures::evenly;

/// A kind has at least this many events, and this share of as many as the commonest has. Rarer ones are accidents.
pub const MIN_EVENTS: usize = 5;
const MIN_SHARE: f32 = 0.05;
/// An outcome is fixed if this share of the events go where others from the same place went.
const FIXED_SHARE: f32 = 0.6;
const PLACES_KEPT: usize = 32;
/// A skill's approach is cut to this multiple of its kind's median. A longer one holds an attempt that came to nothing.
const LONGEST_APPROACH: f32 = 1.3;

/// Gives the world its kinds, and each event its own.
pub fn classify(play: &Play, world: &mut World, events: &mut [Event]) {
    let mut sets = BTreeMap::<_, Vec<&Event>>::new();
    events.iter().for_each(|event| sets.entry(&event.changed).or_default().push(event));
    let commonest = sets.values().map(Vec::len).max().unwrap_or(0);
    sets.retain(|_, events| events.len() >= MIN_EVENTS.max((MIN_SHARE * commonest as f32) as usize));
    // A kind of several objects may share its motion with that of one, so those come first.
    let all = &*events;
    for (objects, events) in sets.into_iter().sorted_by_key(|(objects, _)| objects.len()) {
        let effect = |&object: &usize| Effect {
            object,
            outcome: outcome(object, &world.objects[object], &events, all),
        };
        let onsets = play.gather(&events.iter().map(|event| (event.episode, event.onset)).collect_vec(), 0);
        let kind = Kind {
            effects: objects.iter().map(effect).collect(),
            motion: world.motions(),
            spot: picked(&(onsets.sum_axis(Axis(0)) / events.len() as f32).to_vec(), &world.robot),
            events: events.len(),
            steps: quantile(events.iter().map(|event| (event.end - event.start) as f32), 0.5) as usize,
        };
        world.kinds.extend(with_motion(kind, world));
    }
    events.iter_mut().for_each(|event| event.recognise(world));
    trim_approaches(world, events);
}

/// Leaves out the part of each skill's start that would mislead the decoder.
fn trim_approaches(world: &World, events: &mut [Event]) {
    for kind in 0..world.kinds.len() {
        let own = events.iter_mut().filter(|event| event.kind == Some(kind)).collect_vec();
        let usual = quantile(own.iter().map(|event| (event.onset - event.start) as f32), 0.5);
        for event in own {
            event.start = event.start.max(event.onset.saturating_sub((LONGEST_APPROACH * usual) as usize));
        }
    }
    // A robot that goes for the object that it has just put down first lets go of it, from the very pose in which it
    // will take it again. That half of the approach would teach it to leave what it is about to grasp. These come
    // last, since they would lower the usual approach, and the others would lose their letting go.
    let carried = |event: &Event| {
        Some(world.kinds[event.kind?].subject()).filter(|&object| !world.objects[object].hand.is_empty())
    };
    let repeats = events.iter().tuple_windows().positions(|(last, event)| {
        last.episode == event.episode && carried(event).is_some() && carried(last) == carried(event)
    });
    for index in repeats.collect_vec() {
        let event = &mut events[index + 1];
        event.start = event.start.midpoint(event.onset);
    }
}

fn outcome(number: usize, object: &Object, events: &[&Event], all: &[Event]) -> Outcome {
    let mut clusters = Vec::<Vec<&Event>>::new();
    for &event in events {
        match clusters.iter_mut().find(|own| object.is_near(&own[0].before[number], &event.before[number])) {
            Some(cluster) => cluster.push(event),
            None => clusters.push(vec![event]),
        }
    }
    let mut pairs = Vec::new();
    let mut explained = 0;
    for cluster in clusters {
        let after = medians(cluster.iter().map(|event| &event.after[number]));
        let alike =
            cluster.into_iter().filter(|event| object.is_near(&event.after[number], &after)).collect_vec();
        if alike.len() > 1 {
            explained += alike.len();
            pairs.push([medians(alike.iter().map(|event| &event.before[number])), after]);
        }
    }
    if explained as f32 >= FIXED_SHARE * events.len() as f32 {
        let alone = all.iter().filter(|event| event.changed == [number]);
        pairs.sort_by_cached_key(|[before, _]| {
            Reverse(alone.clone().filter(|event| object.is_near(&event.after[number], before)).count())
        });
        return Outcome::Fixed(pairs);
    }
    Outcome::Chosen(evenly(events.iter().map(|event| event.after[number].clone()), PLACES_KEPT))
}

/// Puts the handled object first, and takes the motion of an earlier kind that does the same. It drops a kind in which
/// another object ends anywhere, since that was knocked.
fn with_motion(mut kind: Kind, world: &World) -> Option<Kind> {
    let singles = world.kinds.iter().filter(|other| other.effects.len() == 1);
    let scale = picked(&world.scale, &world.robot);
    let scaled = |spot: &[f32]| spot.iter().zip(&scale).map(|(value, scale)| value / scale).collect_vec();
    let apart = |other: &&Kind| distance(&scaled(&kind.spot), &scaled(&other.spot));
    let place_in_kind =
        |other: &Kind| kind.effects.iter().position(|effect| effect.object == other.subject());
    let parts = singles.clone().filter(|other| place_in_kind(other).is_some());
    if let Some(handled) = parts.min_by(|a, b| apart(a).total_cmp(&apart(b))) {
        let first = place_in_kind(handled)?;
        kind.effects.swap(0, first);
        // What else an object that is put anywhere changes, it does by accident.
        handled.places_seen().is_none().then_some(())?;
        kind.motion = handled.motion;
    } else if kind.places_seen().is_some() {
        let family = |kind: &Kind| world.objects[kind.subject()].family;
        let mut kin = singles.filter(|other| other.places_seen().is_some() && family(other) == family(&kind));
        kind.motion = kin.next().map_or(kind.motion, |other| other.motion);
    }
    kind.effects[1..].iter().all(|effect| matches!(effect.outcome, Outcome::Fixed(_))).then_some(kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_halved_and_leave_the_other_approaches_whole() {
        let cube = Object { hand: vec![Vec::new()], ..Object::default() };
        let kind = |object| Kind {
            effects: vec![Effect { object, outcome: Outcome::Chosen(Vec::new()) }],
            ..Kind::default()
        };
        let world = World { objects: vec![cube; 2], kinds: vec![kind(0), kind(1)], ..World::default() };
        let event = |(kind, approach): (usize, usize)| Event {
            start: 100 - approach,
            onset: 100,
            kind: Some(kind),
            ..Event::default()
        };
        let mut events = [(0, 40), (0, 40), (0, 40), (1, 40), (1, 40), (1, 40), (0, 90)].map(event);
        trim_approaches(&world, &mut events);
        assert_eq!(events.map(|event| event.onset - event.start), [40, 20, 20, 40, 20, 20, 52]);
    }
}
