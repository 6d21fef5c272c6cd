//! `[rewards]`, `success` and `failure`: each term measures one thing, and may then reshape it.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use glam::{DQuat, DVec3};
use serde::Deserialize;

use super::lookup::Lookup;
use super::spec::{Conditions, Name, Number, Span, TaskSpec};
use crate::config::RewardKind;
use crate::kinematics::turn_between;
use crate::mujoco::{Contact, Geom, Simulation};
use crate::scene::GOALS;
use crate::scene::parts::{Condition, Measure, Reads, RewardTerm};

/// Two contacts squeeze an object if the cosine between their normals is below this.
const OPPOSED: f64 = -0.5;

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

    fn raw(&self, spec: &TaskSpec, lookup: &Lookup) -> Result<Measure> {
        let mut named: Vec<Measure> = Vec::new();
        if let Some([from, to]) = &self.distance {
            let from = lookup.point(from)?;
            let to = lookup.point(to)?;
            named.push(Box::new(move |state, _| from.at(state).distance(to.at(state))));
        }
        if let Some(name) = &self.height {
            let point = lookup.point(name)?;
            named.push(Box::new(move |state, _| point.at(state).z));
        }
        if let Some(name) = &self.upright {
            let axes = lookup.axes(name)?;
            named.push(Box::new(move |state, _| (axes.of(state) * DVec3::Z).z));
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
                let twins =
                    (0..ways).map(|way| DQuat::from_rotation_z(TAU * f64::from(way) / f64::from(ways)));
                twins
                    .map(|twin| turn_between(from.of(state) * twin, to.of(state)).length())
                    .fold(TAU, f64::min)
            }));
        }
        if let Some(name) = &self.speed {
            let body = lookup.body(name)?;
            lookup.needs(Reads::Contacts);
            named.push(Box::new(move |state, _| state.body_velocity(body).0.length()));
        }
        if let Some([hand, object]) = &self.grasp {
            let name = hand;
            let hand = lookup.shapes(hand)?;
            let object = lookup.shapes(object)?;
            let links =
                Vec::from_iter(hand.iter().map(|&geom| lookup.model.link_of(lookup.model.body_of(geom))));
            ensure!(
                links.iter().any(|link| *link != links[0]),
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
            let position = lookup.joint(name)?.position;
            named.push(Box::new(move |state, _| state.positions()[position]));
        }
        if self.action {
            ensure!(!self.change, "an action has no change to pay. Remove `change`");
            named.push(Box::new(|_, action| {
                let squares = action.iter().map(|value| f64::from(value.clamp(-1.0, 1.0)).powi(2));
                squares.sum::<f64>() / action.len() as f64
            }));
        }
        if self.success {
            ensure!(spec.success.is_some(), "the task has no `success`. Add one above the first table");
            let holds = success(spec, lookup)?;
            named.push(Box::new(move |state, _| holds(state).into()));
        }
        if self.failure {
            ensure!(spec.failure.is_some(), "the task has no `failure`. Add one above the first table");
            let holds = failure(spec, lookup)?;
            named.push(Box::new(move |state, _| holds(state).into()));
        }
        match (named.pop(), named.is_empty()) {
            (Some(only), true) => Ok(only),
            _ => bail!(
                "give just one of distance, height, upright, angle, speed, contact, grasp, joint, sensor, action, success and failure"
            ),
        }
    }

    /// Tells whether its value is always 0 or 1.
    fn is_test(&self) -> bool {
        let is_flag = self.contact.is_some() || self.grasp.is_some() || self.success || self.failure;
        is_flag || self.above.is_some() || self.below.is_some()
    }

    /// Words a condition for someone who is to meet it.
    fn in_words(&self) -> String {
        let is = if self.not { "is not" } else { "is" };
        let one = |name: &Option<Name>, what: &str| Some(format!("the {what} of {}", name.as_ref()?));
        let two = |names: &Option<[Name; 2]>, what: &str| {
            names.as_ref().map(|[from, to]| format!("the {what} from {from} to {to}"))
        };
        let quantities = [
            (two(&self.distance, "distance"), " m"),
            (one(&self.height, "height"), " m"),
            (one(&self.upright, "cosine of the tilt"), ""),
            (two(&self.angle, "angle"), " rad"),
            (one(&self.speed, "speed"), " m/s"),
            (one(&self.joint, "position"), ""),
            (one(&self.sensor, "reading"), ""),
            (self.action.then(|| "the mean square of the actions".to_owned()), ""),
        ];
        let quantity = quantities.into_iter().find_map(|(words, unit)| Some((words?, unit)));
        let words = match (quantity, &self.contact, &self.grasp) {
            (Some((quantity, unit)), ..) => {
                let bounds = [("above", &self.above), ("below", &self.below)].into_iter();
                let bounds = bounds.filter_map(|(side, at)| Some(format!("{side} {}{unit}", at.as_ref()?.0)));
                format!("{quantity} {is} {}", Vec::from_iter(bounds).join(" and "))
            }
            (_, Some([first, second]), _) => format!("{first} {is} touching {second}"),
            (.., Some([hand, object])) => format!("{hand} {is} grasping {object}"),
            _ => format!("{} {is} met", if self.success { "success" } else { "failure" }),
        };
        self.when.iter().fold(words, |words, when| format!("{words} while {}", in_words(when, "and")))
    }

    fn measure(&self, spec: &TaskSpec, lookup: &Lookup) -> Result<Measure> {
        let mut measure = self.reshaped(spec, lookup)?;
        if self.not {
            ensure!(
                self.is_test(),
                "`not` turns a condition over. Add `above` or `below`, or use a negative weight"
            );
            measure = Box::new(move |state, action| 1.0 - measure(state, action));
        }
        if let Some(conditions) = &self.when {
            let holds = all_hold(conditions, spec, lookup).context("its `when`")?;
            measure = Box::new(move |state, action| if holds(state) { measure(state, action) } else { 0.0 });
        }
        Ok(measure)
    }

    fn reshaped(&self, spec: &TaskSpec, lookup: &Lookup) -> Result<Measure> {
        let raw = self.raw(spec, lookup)?;
        let Self { clip, within, above, below, .. } = self;
        let is_test = above.is_some() || below.is_some();
        ensure!(
            usize::from(clip.is_some()) + usize::from(within.is_some()) + usize::from(is_test) <= 1,
            "clip, within, and above or below each reshape the measure. Keep one"
        );
        let least = above.map_or(f64::MIN, |number| number.0);
        let most = below.map_or(f64::MAX, |number| number.0);
        Ok(match (*clip, *within) {
            (Some(Span([low, high])), _) => {
                ensure!(low < high, "clip needs a range, as [lowest, highest]");
                Box::new(move |state, action| raw(state, action).clamp(low, high) - low)
            }
            (_, Some(Number(scale))) => {
                ensure!(scale > 0.0, "within must be above 0");
                Box::new(move |state, action| 1.0 - (raw(state, action).abs() / scale).tanh())
            }
            _ if is_test => {
                ensure!(least < most, "nothing is both above {least} and below {most}. Swap them");
                Box::new(move |state, action| {
                    let value = raw(state, action);
                    (value > least && value < most).into()
                })
            }
            _ => raw,
        })
    }
}

/// Tells whether two links of the hand press on the object from opposite sides.
fn grasps(state: &Simulation, hand: &[Geom], object: &[Geom]) -> bool {
    let pressing = |Contact { geoms: [a, b], normal, .. }| {
        let (finger, inward) =
            [(a, b, normal), (b, a, -normal)].into_iter().find_map(|(own, other, inward)| {
                (hand.contains(&own) && object.contains(&other)).then_some((own, inward))
            })?;
        Some((state.model().link_of(state.model().body_of(finger)), inward))
    };
    let touches = Vec::from_iter(state.contacts().filter_map(pressing));
    touches.iter().any(|a| touches.iter().any(|b| a.0 != b.0 && a.1.dot(b.1) < OPPOSED))
}

/// Any one condition is a failure.
pub fn failure(spec: &TaskSpec, lookup: &Lookup) -> Result<Condition> {
    let Some(conditions) = &spec.failure else { return Ok(Box::new(|_| false)) };
    let tests = tests(conditions.get_ref(), spec, lookup)
        .with_context(|| format!("{}, failure", lookup.line(conditions)))?;
    Ok(Box::new(move |state| tests.iter().any(|test| test(state, &[]) > 0.5)))
}

/// Every condition must hold. With none, nothing succeeds.
pub fn success(spec: &TaskSpec, lookup: &Lookup) -> Result<Condition> {
    let Some(conditions) = &spec.success else { return Ok(Box::new(|_| false)) };
    all_hold(conditions.get_ref(), spec, lookup)
        .with_context(|| format!("{}, success", lookup.line(conditions)))
}

pub fn all_hold(conditions: &Conditions, spec: &TaskSpec, lookup: &Lookup) -> Result<Condition> {
    let tests = tests(conditions, spec, lookup)?;
    Ok(Box::new(move |state| !tests.is_empty() && tests.iter().all(|test| test(state, &[]) > 0.5)))
}

fn tests(conditions: &Conditions, spec: &TaskSpec, lookup: &Lookup) -> Result<Vec<Measure>> {
    let test = |term: &Term| {
        ensure!(
            !(term.action || term.success || term.failure || term.change) && term.weight.is_none(),
            "a condition takes no action, success, failure, change or weight. Move those to [rewards]"
        );
        ensure!(term.is_test(), "a condition needs `above` or `below`, unless it is a contact or a grasp");
        term.measure(spec, lookup)
    };
    conditions.0.iter().map(test).collect()
}

/// `sparse`, like a file with no terms, pays 1 for each step of success, or only for each goal.
pub fn rewards(spec: &TaskSpec, lookup: &Lookup, kind: RewardKind) -> Result<Vec<RewardTerm>> {
    let mut terms = Vec::new();
    for (name, term) in &spec.rewards {
        let measure = term.get_ref().measure(spec, lookup).with_context(|| format!("the reward {name}"))?;
        let weight = term.get_ref().weight.map_or(1.0, |weight| weight.0);
        let pays_change = term.get_ref().change;
        terms.push(RewardTerm { name: name.clone(), weight, pays_change, measure });
    }
    if !spec.goals.is_empty() {
        ensure!(!spec.rewards.contains_key(GOALS), "the reward `{GOALS}` is the task's own. Rename yours");
        terms.retain(|_| kind != RewardKind::Sparse);
    } else if kind == RewardKind::Sparse || terms.is_empty() {
        ensure!(spec.success.is_some(), "nothing would be paid. Add `success`, or use terms under [rewards]");
        let holds = success(spec, lookup)?;
        terms = vec![RewardTerm::level("success", 1.0, move |state| holds(state).into())];
    }
    Ok(terms)
}

/// `conjunction` is "and" if all must hold, and "or" if any.
pub fn in_words(conditions: &Conditions, conjunction: &str) -> String {
    Vec::from_iter(conditions.0.iter().map(Term::in_words)).join(&format!(", {conjunction} "))
}
