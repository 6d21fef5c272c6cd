//! An event runs from one rest of all objects to the next. Its skill begins where the last event ended.

use itertools::Itertools;

use super::columns::{activity, bursts};
use crate::events::measures::distance;
use crate::events::play::Play;
use crate::events::world::{Kind, Places, World};

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub episode: usize,
    /// These rows are the skill's first, the first in which an object moves, and the first in which all rest again.
    pub start: usize,
    pub onset: usize,
    pub end: usize,
    pub before: Places,
    pub after: Places,
    /// These objects end elsewhere.
    pub changed: Vec<usize>,
    /// This is the kind of skill that the robot was performing, if it is like any.
    pub kind: Option<usize>,
    /// Whether it did just what that kind does. Otherwise something was knocked, or it slipped.
    pub is_typical: bool,
}

/// The events have the kinds that the world knows of.
pub fn events_in(play: &Play, world: &World) -> Vec<Event> {
    let places = world.objects.iter().flat_map(|object| &object.place).copied().collect_vec();
    let mut events = Vec::new();
    for (episode, rows) in play.episodes.iter().enumerate() {
        let mut start = 0;
        for burst in bursts(&activity(rows, &places, world), world.rest) {
            let [before, after] =
                [burst.start - 1, burst.end].map(|row| world.places(&play.mean(episode, row, world.window)));
            let is_changed =
                |&object: &usize| !world.objects[object].is_near(&before[object], &after[object]);
            let changed = (0..world.objects.len()).filter(is_changed).collect_vec();
            if changed.is_empty() {
                continue;
            }
            let end = burst.end;
            let onset = (burst.start + 2 * world.window - 1).min(end);
            let start = std::mem::replace(&mut start, end);
            let mut event =
                Event { episode, start, onset, end, before, after, changed, kind: None, is_typical: false };
            event.recognise(world);
            events.push(event);
        }
    }
    events
}

impl Event {
    /// An event of no known set of objects counts for the one that moved furthest, if that has skills of its own.
    pub fn recognise(&mut self, world: &World) {
        let kind_of = |objects: &[usize]| {
            let own = |kind: &Kind| {
                kind.effects.iter().map(|effect| effect.object).sorted().eq(objects.iter().copied())
            };
            world.kinds.iter().position(own)
        };
        let is_as_meant = |&kind: &usize| {
            let intent = world.intent(kind, &self.before, &self.after[world.kinds[kind].subject()]);
            let meant = intent.map(|intent| world.after(&self.before, &intent));
            meant.is_some_and(|meant| {
                self.changed
                    .iter()
                    .all(|&object| world.objects[object].is_near(&meant[object], &self.after[object]))
            })
        };
        let moved =
            |object: usize| distance(&self.before[object], &self.after[object]) / world.objects[object].reach;
        let typical = kind_of(&self.changed).filter(is_as_meant);
        let furthest = self.changed.iter().copied().max_by(|&a, &b| moved(a).total_cmp(&moved(b)));
        let placing = kind_of(furthest.as_slice()).filter(|&kind| world.kinds[kind].places_seen().is_some());
        self.kind = typical.or(placing);
        self.is_typical = typical.is_some();
    }
}
