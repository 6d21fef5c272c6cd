//! A task file's TOML, as written. `docs/reference/task-file.md` describes each key.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use glam::DVec3;
use serde::Deserialize;
use toml::Spanned;

use super::control::Control;
use super::goal_space::GoalPoints;
use super::goals::GoalEntry;
use super::observe::Observe;
use super::placing::{Apart, Placing};
use super::rewards::Term;
use crate::config::Physics;
use crate::environment::Layout;
use crate::render::DEFAULT_GROUPS;

/// Names something in the model, and keeps its place in the file for errors.
pub type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskSpec {
    pub model: String,
    #[serde(default = "default_rate_hz")]
    pub rate_hz: f64,
    pub horizon: usize,
    pub success: Option<Spanned<Conditions>>,
    pub failure: Option<Spanned<Conditions>>,
    /// `task.physics=fast` adds this MJCF to the model.
    #[serde(default)]
    fast: String,
    #[serde(default)]
    pub order: Vec<Name>,
    #[serde(default)]
    pub goals: BTreeMap<Name, GoalEntry>,
    pub goal_space: Option<GoalPoints>,
    #[serde(default)]
    pub demonstrations: Demonstrations,
    #[serde(default)]
    pub control: Control,
    #[serde(default)]
    pub observe: Observe,
    #[serde(default)]
    pub reset: Resets,
    #[serde(default)]
    pub rewards: BTreeMap<String, Spanned<Term>>,
    #[serde(default)]
    pub camera: View,
    /// The program reads this table with its other settings.
    #[serde(default, rename = "settings")]
    _settings: toml::Table,
}

fn default_rate_hz() -> f64 {
    10.0
}

/// Takes one value in place of a list of one. Unlike an untagged enum, it keeps an item's own error.
pub struct OneOrMore<T>(pub Vec<T>);
pub type Conditions = OneOrMore<Term>;

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
        use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};

        struct Any<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Any<T> {
            type Value = Vec<T>;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a number or a table, or a list of them")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
                Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(number.into_deserializer())?])
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
                Err(E::custom(format!(
                    "`{text}` is text. Write the value out here: a number bare, or a condition as a table in braces"
                )))
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Vec<T>, E> {
                self.visit_f64(number as f64)
            }
        }
        source.deserialize_any(Any(std::marker::PhantomData)).map(Self)
    }
}

/// Refuses NaN, infinities and huge numbers.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Number(pub f64);

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.abs() <= 1e12).then_some(Self(value)).ok_or("give a finite number, up to 1e12")
    }
}

pub fn vector(numbers: [Number; 3]) -> DVec3 {
    numbers.map(|number| number.0).into()
}

/// Reads one number, or the two ends of a range.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "OneOrMore<Number>")]
pub struct Span(pub [f64; 2]);

impl TryFrom<OneOrMore<Number>> for Span {
    type Error = &'static str;

    fn try_from(OneOrMore(numbers): OneOrMore<Number>) -> Result<Self, Self::Error> {
        match numbers[..] {
            [Number(only)] => Ok(Self([only; 2])),
            [Number(low), Number(high)] if low <= high => Ok(Self([low, high])),
            _ => Err("give one number, or a range as [lowest, highest]"),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Demonstrations {
    /// This tells a user where to get them.
    pub source: Option<String>,
    pub layouts: Vec<Layout>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resets {
    pub keyframe: Option<Name>,
    pub qpos: Option<Spanned<Vec<Number>>>,
    pub joints: BTreeMap<Name, Span>,
    pub noise: Option<Number>,
    pub bodies: BTreeMap<Name, Placing>,
    pub apart: Option<Spanned<OneOrMore<Apart>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct View {
    pub eye: Option<[Number; 3]>,
    pub target: Option<[Number; 3]>,
    pub field_of_view: Option<Number>,
    groups: Option<Vec<u8>>,
}

impl View {
    pub fn shown_groups(&self) -> [u8; 6] {
        let shown = |groups: &Vec<u8>| std::array::from_fn(|group| groups.contains(&(group as u8)).into());
        self.groups.as_ref().map_or(DEFAULT_GROUPS, shown)
    }
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

impl TaskSpec {
    /// Returns the MJCF that these physics add to the model.
    pub fn patch(&self, physics: Physics) -> &str {
        if physics == Physics::Fast { &self.fast } else { "" }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut spec: Self = toml::from_str(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            let hint = match error.message() {
                message if message.contains("`settings`") => ". Settings of training go under [settings]",
                _ => "",
            };
            anyhow!("line {line}: {}{hint}", error.message().trim())
        })?;
        ensure!((1..=100_000).contains(&spec.horizon), "horizon must be from 1 to 100000 control steps");
        ensure!((0.01..=10_000.0).contains(&spec.rate_hz), "rate_hz must be from 0.01 to 10000");
        if let Some(GoalPoints { achieved, desired, within }) = &spec.goal_space {
            ensure!(
                spec.success.is_none() && spec.goals.is_empty(),
                "a task with [goal_space] succeeds by meeting that goal. Remove `success` and [goals]"
            );
            let near = Term::near([achieved.clone(), desired.clone()], *within);
            spec.success = Some(Spanned::new(achieved.span(), OneOrMore(vec![near])));
        }
        Ok(spec)
    }
}
