//! The kinds of value that a task file's tables share.

use std::marker::PhantomData;

use anyhow::{Result, ensure};
use glam::DVec3;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

/// Names something in the model, and keeps its place in the file for errors.
pub type Name = Spanned<String>;

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Takes one value in place of a list of one. Unlike an untagged enum, it keeps an item's own error.
pub struct OneOrMore<T>(pub Vec<T>);

impl OneOrMore<Number> {
    /// Returns a number for each of `count` things. `key` is where they were given.
    pub fn one_each(&self, count: usize, key: &str) -> Result<Vec<f64>> {
        let given = self.0.len();
        ensure!(given == 1 || given == count, "{key} has {given} numbers. Give one for all, or {count}");
        Ok(self.0.iter().cycle().take(count).map(|number| number.0).collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Items(PhantomData)).map(Self)
    }
}

struct Items<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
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

impl Span {
    pub fn is_range(self) -> bool {
        self.0[0] < self.0[1]
    }
}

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
