//! `[rewards]`, `success` and `failure`: each term measures one thing, and may then reshape it.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use glam::{DQuat, DVec3};
use itertools::Itertools;
use serde::Deserialize;

use super::lookup::Lookup;
use super::values::{Name, Number, OneOrMore, Span};
use crate::config::RewardKind;
use crate::kinematics::turn_between;
use crate::mujoco::{Contact, Geom, Simulation};
use crate::scene::{Condition, GOALS, Measure, Reads, RewardTerm};

/// Two contacts squeeze an object if the cosine between their normals is below this.
const OPPOSED: f64 = -0.5;

pub type Conditions = OneOrMore<Term>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Term {
    distance: Option<[Name; 2]>,
    height: Option<Name>,
    upright: Option<Name>,
    angle: Option<[Name; 2]>,
    speed: Option<Name>,
    contact: Option<[Name; 2]>,
    grasp: Option<[Name; 2]>,
    joint: Option<Name>,
    sensor: Option<Name>,
    action: bool,
    success: bool,
    failure: bool,
    /// For `angle`: the first body looks the same after this many equal turns about its z axis.
    symmetry: Option<u8>,

    clip: Option<Span>,
    within: Option<Number>,
    above: Option<Number>,
    below: Option<Number>,
    not: bool,
    when: Option<Conditions>,
    weight: Option<Number>,
    change: bool,
}

impl Term {
    pub fn near(points: [Name; 2], within: Number) -> Self {
        Self { distance: Some(points), below: Some(within), ..Self::default() }
    }

    fn raw(&self, lookup: &Lookup) -> Result<Measure> {
        let mut named: Vec<Measure> = Vec::new();
        if let Some([from, to]) = &self.distance {
            let from = lookup.point(from)?;
            let to = lookup.point(to)?;
            named.push(Box::new(move |state, _| from.to(to, state).length()));
        }
        if let Some(name) = &self.height {
            let point = lookup.point(name)?;
            named.push(Box::new(move |state, _| point.at(state).z));
        }
        if let Some(name) = &self.upright {
            let axes = lookup.axes(name)?;
            named.push(Box::new(move |state, _| (axes(state) * DVec3::Z).z));
        }
        let ways = self.symmetry.unwrap_or(1);
        ensure!(
            ways > 0 && (self.angle.is_some() || self.symmetry.is_none()),
            "`symmetry` is 1 or more, beside `angle`"
        );
        if let Some([from, to]) = &self.angle {
            let from = lookup.axes(from)?;
            let to = lookup.axes(to)?;
            named.push(Box::new(move |state, _| {
                (0..ways)
                    .map(|way| DQuat::from_rotation_z(TAU * f64::from(way) / f64::from(ways)))
                    .map(|twin| turn_between(from(state) * twin, to(state)).length())
                    .fold(TAU, f64::min)
            }));
        }
        if let Some(name) = &self.speed {
            let body = lookup.body(name)?;
            lookup.needs(Reads::Contacts);
            named.push(Box::new(move |state, _| state.body_velocity(body).0.length()));
        }
        if let Some([name, object]) = &self.grasp {
            let hand = lookup.shapes(name)?;
            let object = lookup.shapes(object)?;
            let mut links = hand.iter().map(|&geom| lookup.model.link_of(lookup.model.body_of(geom)));
            ensure!(
                !links.all_equal(),
                "{}: {name} has no fingers to grasp with. Name the hand first, and then the object",
                lookup.line(name)
            );
            named.push(Box::new(move |state, _| grasps(state, &hand, &object).into()));
        }
        if let Some(name) = &self.sensor {
            let slots = lookup.sensor(name)?;
            named.push(Box::new(move |state, _| match &state.sensor_values()[slots.clone()] {
                [only] => *only,
                several => several.iter().map(|value| value * value).sum::<f64>().sqrt(),
            }));
        }
        if let Some([first, second]) = &self.contact {
            let first = lookup.shapes(first)?;
            let second = lookup.shapes(second)?;
            named.push(Box::new(move |state, _| state.touching(&first, &second).into()));
        }
        if let Some(name) = &self.joint {
            let joint = lookup.joint(name)?;
            named.push(Box::new(move |state, _| state.joint_position(joint)));
        }
        if self.action {
            ensure!(!self.change, "an action has no change to pay. Remove `change`");
            named.push(Box::new(|_, action| {
                let squares = action.iter().map(|value| f64::from(value.clamp(-1.0, 1.0)).powi(2));
                squares.sum::<f64>() / action.len() as f64
            }));
        }
        for (is_named, key, condition) in
            [(self.success, "success", &lookup.success), (self.failure, "failure", &lookup.failure)]
        {
            if is_named {
                let holds = condition
                    .clone()
                    .with_context(|| format!("the task has no `{key}`. Add one above the first table"))?;
                named.push(Box::new(move |state, _| holds(state).into()));
            }
        }
        named.into_iter().exactly_one().ok().context(
            "give just one of distance, height, upright, angle, speed, contact, grasp, joint, sensor, action, success and failure",
        )
    }

    /// Tells whether its value is always 0 or 1.
    fn is_test(&self) -> bool {
        let is_flag = self.contact.is_some() || self.grasp.is_some() || self.success || self.failure;
        is_flag || self.above.is_some() || self.below.is_some()
    }

    /// Words a condition for someone who is to meet it.
    fn in_words(&self) -> String {
        let is = if self.not { "is not" } else { "is" };
        let bounded = |quantity: String, unit: &str| {
            let mut bounds = [("above", self.above), ("below", self.below)]
                .into_iter()
                .filter_map(|(side, at)| Some(format!("{side} {}{unit}", at?.0)));
            format!("the {quantity} {is} {}", bounds.join(" and "))
        };
        let words = match self {
            Self { distance: Some([from, to]), .. } => bounded(format!("distance from {from} to {to}"), " m"),
            Self { height: Some(name), .. } => bounded(format!("height of {name}"), " m"),
            Self { upright: Some(name), .. } => bounded(format!("cosine of the tilt of {name}"), ""),
            Self { angle: Some([from, to]), .. } => bounded(format!("angle from {from} to {to}"), " rad"),
            Self { speed: Some(name), .. } => bounded(format!("speed of {name}"), " m/s"),
            Self { joint: Some(name), .. } => bounded(format!("position of {name}"), ""),
            Self { sensor: Some(name), .. } => bounded(format!("reading of {name}"), ""),
            Self { contact: Some([first, second]), .. } => format!("{first} {is} touching {second}"),
            Self { grasp: Some([hand, object]), .. } => format!("{hand} {is} grasping {object}"),
            // No condition measures anything else.
            _ => String::new(),
        };
        self.when.iter().fold(words, |words, when| format!("{words} while {}", when.in_words("and")))
    }

    fn measure(&self, lookup: &Lookup) -> Result<Measure> {
        let raw = self.raw(lookup)?;
        let Self { clip, within, above, below, not, .. } = *self;
        let is_bounded = above.is_some() || below.is_some();
        let least = above.map_or(f64::MIN, |number| number.0);
        let most = below.map_or(f64::MAX, |number| number.0);
        let reshape: Box<dyn Fn(f64) -> f64 + Send + Sync> = match (clip, within, is_bounded) {
            (None, None, false) => Box::new(|value| value),
            (Some(Span([low, high])), None, false) => {
                ensure!(low < high, "clip needs a range, as [lowest, highest]");
                Box::new(move |value| value.clamp(low, high) - low)
            }
            (None, Some(Number(scale)), false) => {
                ensure!(scale > 0.0, "within must be above 0");
                Box::new(move |value| 1.0 - (value.abs() / scale).tanh())
            }
            (None, None, true) => {
                ensure!(least < most, "nothing is both above {least} and below {most}. Swap them");
                Box::new(move |value| (value > least && value < most).into())
            }
            _ => bail!("clip, within, and above or below each reshape the measure. Keep one"),
        };
        ensure!(
            !not || self.is_test(),
            "`not` turns a condition over. Add `above` or `below`, or use a negative weight"
        );
        let when = self.when.as_ref().map(|when| when.all_hold(lookup)).transpose().context("its `when`")?;
        Ok(Box::new(move |state, action| {
            if when.as_ref().is_some_and(|holds| !holds(state)) {
                return 0.0;
            }
            let value = reshape(raw(state, action));
            if not { 1.0 - value } else { value }
        }))
    }
}

/// Tells whether two links of the hand press on the object from opposite sides.
fn grasps(state: &Simulation, hand: &[Geom], object: &[Geom]) -> bool {
    let model = state.model();
    let pressing = state.contacts().filter(|contact| contact.is_between(hand, object));
    let touches = pressing
        .map(|Contact { geoms: [a, b], normal, .. }| {
            let (finger, inward) =
                if hand.contains(&a) && object.contains(&b) { (a, normal) } else { (b, -normal) };
            (model.link_of(model.body_of(finger)), inward)
        })
        .collect_vec();
    touches.iter().tuple_combinations().any(|(a, b)| a.0 != b.0 && a.1.dot(b.1) < OPPOSED)
}

impl Conditions {
    /// An empty list never holds.
    pub fn all_hold(&self, lookup: &Lookup) -> Result<Condition> {
        let tests = self.tests(lookup)?;
        Ok(Arc::new(move |state| !tests.is_empty() && tests.iter().all(|test| test(state, &[]) > 0.5)))
    }

    pub fn any_holds(&self, lookup: &Lookup) -> Result<Condition> {
        let tests = self.tests(lookup)?;
        Ok(Arc::new(move |state| tests.iter().any(|test| test(state, &[]) > 0.5)))
    }

    fn tests(&self, lookup: &Lookup) -> Result<Vec<Measure>> {
        let test = |term: &Term| {
            ensure!(
                !(term.action || term.success || term.failure || term.change) && term.weight.is_none(),
                "a condition takes no action, success, failure, change or weight. Move those to [rewards]"
            );
            ensure!(
                term.is_test(),
                "a condition needs `above` or `below`, unless it is a contact or a grasp"
            );
            term.measure(lookup)
        };
        self.0.iter().map(test).collect()
    }

    /// `conjunction` is "and" if all must hold, and "or" if any.
    pub fn in_words(&self, conjunction: &str) -> String {
        self.0.iter().map(Term::in_words).join(&format!(", {conjunction} "))
    }
}

/// `sparse`, like a file with no terms, pays 1 for each step of success, or only for each goal.
pub fn build(
    given: &BTreeMap<String, Term>,
    has_goals: bool,
    lookup: &Lookup,
    kind: RewardKind,
) -> Result<Vec<RewardTerm>> {
    let mut terms = Vec::new();
    for (name, term) in given {
        terms.push(RewardTerm {
            name: name.clone(),
            weight: term.weight.map_or(1.0, |weight| weight.0),
            pays_change: term.change,
            measure: term.measure(lookup).with_context(|| format!("the reward {name}"))?,
        });
    }
    if kind == RewardKind::Sparse {
        terms.clear();
    }
    if has_goals {
        ensure!(!given.contains_key(GOALS), "the reward `{GOALS}` is the task's own. Rename yours");
    } else if terms.is_empty() {
        let holds = lookup
            .success
            .as_ref()
            .context("nothing would be paid. Add `success`, or use terms under [rewards]")?;
        terms.push(RewardTerm::about(holds)("success", 1.0, |holds, state| holds(state).into()));
    }
    Ok(terms)
}
