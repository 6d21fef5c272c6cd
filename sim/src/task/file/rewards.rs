//! `[rewards]` and `success`: each term measures one thing, and may then reshape it.

use anyhow::{Context, Result, bail, ensure};
use glam::DVec3;
use serde::Deserialize;

use super::lookup::Lookup;
use super::spec::{Conditions, Name, Number, Span, TaskSpec};
use crate::config::RewardKind;
use crate::scene::GOALS;
use crate::scene::parts::{Condition, Measure, RewardTerm};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Term {
    distance: Option<[Name; 2]>,
    height: Option<Name>,
    upright: Option<Name>,
    contact: Option<[Name; 2]>,
    joint: Option<Name>,
    action: bool,
    success: bool,

    clip: Option<Span>,
    within: Option<Number>,
    above: Option<Number>,
    below: Option<Number>,
    weight: Option<Number>,
    change: bool,
}

impl Term {
    fn raw(&self, spec: &TaskSpec, lookup: &Lookup) -> Result<Measure> {
        let mut named: Vec<Measure> = Vec::new();
        if let Some([from, to]) = &self.distance {
            let (from, to) = (lookup.point(from)?, lookup.point(to)?);
            named.push(Box::new(move |state, _| from.at(state).distance(to.at(state))));
        }
        if let Some(name) = &self.height {
            let point = lookup.point(name)?;
            named.push(Box::new(move |state, _| point.at(state).z));
        }
        if let Some(name) = &self.upright {
            let body = lookup.body(name)?;
            named.push(Box::new(move |state, _| (state.body_orientation(body) * DVec3::Z).z));
        }
        if let Some([first, second]) = &self.contact {
            let (first, second) = (lookup.shapes(first)?, lookup.shapes(second)?);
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
        match (named.pop(), named.is_empty()) {
            (Some(only), true) => Ok(only),
            _ => bail!("give just one of distance, height, upright, contact, joint, action and success"),
        }
    }

    fn measure(&self, spec: &TaskSpec, lookup: &Lookup) -> Result<Measure> {
        let (raw, Self { clip, within, above, below, .. }) = (self.raw(spec, lookup)?, self);
        let is_test = above.is_some() || below.is_some();
        ensure!(
            usize::from(clip.is_some()) + usize::from(within.is_some()) + usize::from(is_test) <= 1,
            "clip, within, and above or below each reshape the measure. Keep one"
        );
        let (least, most) =
            (above.map_or(f64::MIN, |number| number.0), below.map_or(f64::MAX, |number| number.0));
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

/// Every condition must hold. With none, nothing succeeds.
pub fn success(spec: &TaskSpec, lookup: &Lookup) -> Result<Condition> {
    let Some(conditions) = &spec.success else { return Ok(Box::new(|_| false)) };
    all_hold(conditions.get_ref(), spec, lookup)
        .with_context(|| format!("{}, success", lookup.line(conditions)))
}

pub fn all_hold(conditions: &Conditions, spec: &TaskSpec, lookup: &Lookup) -> Result<Condition> {
    let test = |term: &Term| {
        ensure!(
            !(term.action || term.success || term.change) && term.weight.is_none(),
            "a condition takes no action, success, change or weight. Move those to [rewards]"
        );
        ensure!(
            term.contact.is_some() || term.above.is_some() || term.below.is_some(),
            "a condition needs `above` or `below`, unless it is a contact"
        );
        term.measure(spec, lookup)
    };
    let tests = conditions.0.iter().map(test).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |state| !tests.is_empty() && tests.iter().all(|test| test(state, &[]) > 0.5)))
}

/// `sparse`, like a file with no terms, pays 1 for each step of success, or only for each goal.
pub fn rewards(spec: &TaskSpec, lookup: &Lookup, kind: RewardKind) -> Result<Vec<RewardTerm>> {
    let mut terms = Vec::new();
    for (name, term) in &spec.rewards {
        let measure = term.get_ref().measure(spec, lookup).with_context(|| format!("the reward {name}"))?;
        let (weight, pays_change) =
            (term.get_ref().weight.map_or(1.0, |weight| weight.0), term.get_ref().change);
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
