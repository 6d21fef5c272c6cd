//! Chains skills toward a goal, by A* over the objects' places.
//!
//! z is a code. A kind of fixed outcome has one. A kind that puts its object anywhere has one for each [`Aim`], which
//! keeps the search small. The last code waits.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use zpolicy_kernels::to_host;

use super::Events;
use super::commuting::commuting_plan;
use super::feasibility::Feasibility;
use super::measures::distance;
use super::world::{Goal, Intent, Places, World};

/// A skill costs 1, and this much more for each unit that its log odds lie below `DOUBTFUL`.
const PENALTY: f32 = 3.0;
const DOUBTFUL: f32 = -1.0;
/// Of two plans that are equally long, the one with likelier targets wins, by this weight on their log probabilities.
const PREFERENCE: f32 = 0.05;
/// Mending a near miss costs this much more for each other object that is wrong. By then the task may be content with it.
const POSTPONING: f32 = 0.1;
/// The search goes on from at most this many states, and then heads for the nearest that it has seen, or waits.
const MAX_EXPANSIONS: usize = 600;
/// An object is put aside at the best of this many places.
const PLACES_ASIDE: usize = 8;
/// As a prior, the planner gives another skill the logit of this plus its cost, negated. One that cannot begin has the second.
const DETOUR: f32 = 4.0;
const IMPOSSIBLE: f32 = 20.0;

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Fixed,
    Goal,
    /// From here another kind of skill takes the object to its goal, as a drawer does what lies in it.
    Ready,
    /// This is out of the way, both now and at the goal.
    Aside,
}

/// What the planner makes of one state.
#[derive(Clone, Default)]
pub struct Plan {
    /// Each code has one, and the plan's first has the highest.
    pub logits: Vec<f32>,
    /// The plan's skills in words.
    pub steps: Vec<String>,
    /// If no plan helps, these objects are not at their goals.
    pub out_of_reach: Vec<String>,
}

struct Move {
    code: usize,
    intent: Intent,
    cost: f32,
}

struct Node {
    places: Places,
    cost: f32,
    missing: usize,
    codes: Vec<usize>,
}

impl World {
    fn aims(&self) -> impl Iterator<Item = (usize, Aim)> {
        self.kinds.iter().enumerate().flat_map(|(number, kind)| {
            let aims = if kind.places_seen().is_some() {
                &[Aim::Goal, Aim::Ready, Aim::Aside][..]
            } else {
                &[Aim::Fixed]
            };
            aims.iter().map(move |&aim| (number, aim))
        })
    }

    pub fn codes(&self) -> usize {
        self.aims().count() + 1
    }

    fn code_in_words(&self, code: usize) -> String {
        let Some((kind, aim)) = self.aims().nth(code) else { return "wait".into() };
        let name = self.name_of(&self.kinds[kind]);
        match aim {
            Aim::Fixed => format!("change {name}"),
            Aim::Goal => format!("{name} to its goal"),
            Aim::Ready => format!("{name} on its way"),
            Aim::Aside => format!("{name} aside"),
        }
    }
}

struct Search<'a> {
    events: &'a Events,
    world: &'a World,
    goal: &'a Goal,
    /// A goal is met within this share of its object's tolerance.
    strictness: f32,
    /// For each kind, the places that would not be in the way at the goal, each with its log odds there.
    aside: Vec<Vec<(&'a Vec<f32>, f32)>>,
}

impl Events {
    /// Plans from a decoder's `context`.
    pub fn plan(&self, context: &[f32], goal: &Goal) -> Result<Plan> {
        let places = self.world.places(context);
        let mut search = Search::new(self, &places, goal)?;
        // The episode goes on, so the task asks for more than the tolerance does.
        while search.missing(&places) == 0 && search.strictness > 0.3 {
            search.strictness /= 2.0;
        }
        let codes = search.shortcut(&places)?.map_or_else(|| search.run(&places), Ok)?;
        let mut logits = vec![-IMPOSSIBLE; self.world.codes()];
        for Move { code, cost, .. } in search.moves(&places)? {
            logits[code] = -(DETOUR + cost).min(IMPOSSIBLE);
        }
        logits[codes.first().copied().unwrap_or(self.world.codes() - 1)] = 0.0;
        let unmet =
            (0..places.len()).filter(|&object| codes.is_empty() && !search.is_met(object, &places[object]));
        let out_of_reach = unmet.map(|object| self.world.objects[object].name.clone()).collect_vec();
        let steps = match (&codes[..], &out_of_reach[..]) {
            ([], []) => vec!["wait: every object seems to be at its goal".into()],
            ([], names) => vec![format!("wait: no plan for {}", names.join(", "))],
            _ => codes.into_iter().map(|code| self.world.code_in_words(code)).collect(),
        };
        Ok(Plan { logits, steps, out_of_reach })
    }

    /// Returns what a code means here. It is `None` if that is to wait, or the skill cannot begin.
    pub(super) fn intent_of(&self, code: usize, places: &Places, goal: &Goal) -> Result<Option<Intent>> {
        let moves = Search::new(self, places, goal)?.moves(places)?;
        Ok(moves.into_iter().find(|own| own.code == code).map(|own| own.intent))
    }
}

impl<'a> Search<'a> {
    fn new(events: &'a Events, places: &Places, goal: &'a Goal) -> Result<Self> {
        let world = &events.world;
        let mut search = Self { events, world, goal, strictness: 1.0, aside: Vec::new() };
        for (number, kind) in world.kinds.iter().enumerate() {
            let object = &world.objects[kind.subject()];
            let wanted = |(other, place): (usize, &Vec<f32>)| {
                let is_kin = world.objects[other].family == object.family;
                goal[other].as_ref().filter(|_| is_kin).unwrap_or(place).clone()
            };
            let mut at_goal = places.iter().enumerate().map(wanted).collect_vec();
            let seen = kind.places_seen().unwrap_or_default();
            let mut features = Vec::new();
            for place in seen {
                // Only the target is in question, so the object starts from there too.
                at_goal[kind.subject()].clone_from(place);
                let intent = Intent { kind: number, targets: vec![place.clone()] };
                Feasibility::write_features(world, &at_goal, &intent, &mut features);
            }
            let ranked = seen.iter().zip(search.log_odds(features)?).sorted_by(|a, b| b.1.total_cmp(&a.1));
            search.aside.push(ranked.take(PLACES_ASIDE).collect());
        }
        Ok(search)
    }

    fn log_odds(&self, features: Vec<f32>) -> Result<Vec<f32>> {
        if features.is_empty() {
            return Ok(features);
        }
        to_host(&self.events.feasibility.log_odds(self.world, features, self.events.device())?)
    }

    fn is_met(&self, object: usize, place: &[f32]) -> bool {
        let own = &self.world.objects[object];
        let share = if self.world.is_placed(object) { self.strictness } else { 1.0 };
        self.goal[object].as_ref().is_none_or(|goal| distance(goal, place) <= share * own.tolerance())
    }

    fn is_near_miss(&self, object: usize, places: &Places) -> bool {
        let is_near =
            |goal: &Vec<f32>| distance(goal, &places[object]) < 2.0 * self.world.objects[object].tolerance();
        !self.is_met(object, &places[object]) && self.goal[object].as_ref().is_some_and(is_near)
    }

    fn missing(&self, places: &Places) -> usize {
        places.iter().enumerate().filter(|(object, place)| !self.is_met(*object, place)).count()
    }

    /// Lists the places that an aim may stand for, each with a bound on its log odds.
    fn targets(&self, kind: usize, aim: Aim, places: &Places) -> Vec<(Vec<f32>, f32)> {
        let Self { world, goal, .. } = *self;
        let number = world.kinds[kind].subject();
        let object = &world.objects[number];
        let unbounded = |place: Vec<f32>| (place, f32::INFINITY);
        match (aim, &goal[number]) {
            (Aim::Fixed, _) => vec![unbounded(Vec::new())],
            (Aim::Aside, _) => {
                let elsewhere =
                    self.aside[kind].iter().filter(|(place, _)| !object.is_near(place, &places[number]));
                elsewhere.map(|&(place, odds)| (place.clone(), odds)).collect()
            }
            (_, None) => Vec::new(),
            // Another of its family may have missed its goal a little. What is to stand on that should miss as much.
            (Aim::Goal, Some(wanted)) => {
                let shifted = (0..places.len()).filter(|&other| other != number).filter_map(|other| {
                    let theirs =
                        goal[other].as_ref().filter(|_| world.objects[other].family == object.family)?;
                    let is_neighbour = distance(theirs, wanted) < 2.0 * object.tolerance();
                    let shift = places[other].iter().zip(theirs).map(|(is, wanted)| is - wanted);
                    (is_neighbour && object.is_near(theirs, &places[other]))
                        .then(|| wanted.iter().zip(shift).map(|(value, shift)| value + shift).collect())
                });
                shifted.chain([wanted.clone()]).map(unbounded).collect()
            }
            (Aim::Ready, Some(wanted)) => {
                let effects = world.kinds.iter().flat_map(|kind| &kind.effects);
                // Another start may be one that no skill can reach, such as under a drawer's rim.
                let leading = effects.filter(|effect| effect.object == number).filter_map(|effect| {
                    effect.pairs().iter().find(|[_, after]| object.is_near(after, wanted))
                });
                leading.map(|[before, _]| unbounded(before.clone())).collect()
            }
        }
    }

    /// Lists the skills that can begin, each with its likeliest target.
    fn moves(&self, places: &Places) -> Result<Vec<Move>> {
        let mut candidates = Vec::new();
        let mut features = Vec::new();
        for (code, (kind, aim)) in self.world.aims().enumerate() {
            for (target, bound) in self.targets(kind, aim, places) {
                let Some(intent) = self.world.intent(kind, places, &target) else { continue };
                Feasibility::write_features(self.world, places, &intent, &mut features);
                candidates.push((code, intent, bound));
            }
        }
        let scored = candidates.into_iter().zip(self.log_odds(features)?);
        let scored = scored.map(|((code, intent, bound), odds)| (code, intent, odds.min(bound)));
        let best =
            scored.coalesce(|a, b| if a.0 != b.0 { Err((a, b)) } else { Ok(if b.2 > a.2 { b } else { a }) });
        Ok(best.map(|(code, intent, odds)| Move { code, cost: self.cost(&intent, odds), intent }).collect())
    }

    fn cost(&self, intent: &Intent, odds: f32) -> f32 {
        let is_chosen = self.world.kinds[intent.kind].places_seen().is_some();
        let surprise = if is_chosen { (-odds.max(DOUBTFUL)).exp().ln_1p() } else { 0.0 };
        1.0 + PENALTY * (DOUBTFUL - odds).max(0.0) + PREFERENCE * surprise
    }

    /// Returns a plan in which the order does not matter, if there is one and the model doubts none of it.
    fn shortcut(&self, start: &Places) -> Result<Option<Vec<usize>>> {
        let Some(codes) = commuting_plan(self.world, start, |object, place| self.is_met(object, place))
        else {
            return Ok(None);
        };
        let mut places = start.clone();
        for &code in &codes {
            let next =
                self.moves(&places)?.into_iter().find(|own| own.code == code && own.cost < 1.0 + PENALTY);
            let Some(next) = next else { return Ok(None) };
            places = self.world.after(&places, &next.intent);
        }
        Ok(Some(codes))
    }

    /// Returns the codes of the cheapest plan.
    fn run(&self, start: &Places) -> Result<Vec<usize>> {
        let world = self.world;
        let most = world.kinds.iter().map(|kind| kind.effects.len()).max().unwrap_or(1) as f32;
        let estimate = |node: &Node| (node.cost + node.missing as f32 / most, node.missing);
        let mut open =
            vec![Node { places: start.clone(), cost: 0.0, missing: self.missing(start), codes: Vec::new() }];
        let mut seen = HashSet::new();
        let mut nearest = (f32::INFINITY, Vec::new());
        let order =
            |a: &&Node, b: &&Node| estimate(a).partial_cmp(&estimate(b)).unwrap_or(std::cmp::Ordering::Equal);
        while let Some(index) = open.iter().position_min_by(order).filter(|_| seen.len() < MAX_EXPANSIONS) {
            let Node { places, cost, missing, codes } = open.swap_remove(index);
            if missing == 0 {
                return Ok(codes);
            }
            if !seen.insert(self.signature(&places)) {
                continue;
            }
            // An object that is brought to its goal is worth a few skills.
            let promise = cost + 4.0 * missing as f32;
            if promise < nearest.0 && missing < self.missing(start) {
                nearest = (promise, codes.clone());
            }
            for Move { code, intent, cost: own } in self.moves(&places)? {
                let is_near_miss = self.is_near_miss(world.kinds[intent.kind].subject(), &places);
                let own = own + if is_near_miss { POSTPONING * (missing - 1) as f32 } else { 0.0 };
                let places = world.after(&places, &intent);
                if !seen.contains(&self.signature(&places)) {
                    let codes = [&codes[..], &[code]].concat();
                    open.push(Node { missing: self.missing(&places), places, cost: cost + own, codes });
                }
            }
        }
        Ok(nearest.1)
    }

    /// Tells states apart. All the places that an object is put aside at count as one.
    fn signature(&self, places: &Places) -> Vec<i32> {
        let mut marks = Vec::new();
        for (number, (object, place)) in self.world.objects.iter().zip(places).enumerate() {
            let own = self.world.kinds.iter().zip(&self.aside).filter(|(kind, _)| kind.subject() == number);
            if self.goal[number].is_some() && self.is_met(number, place) {
                marks.push(i32::MAX);
            } else if own.flat_map(|(_, aside)| aside).any(|(aside, _)| *aside == place) {
                marks.push(i32::MIN);
            } else {
                marks.extend(place.iter().map(|value| (value / object.tolerance()).round() as i32));
            }
        }
        marks
    }
}
