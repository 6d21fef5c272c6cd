//! The one map between a data set's columns and a task's. It can be undone, and is stored with the skills.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::names::{follows, run_of};
use super::{Affine, Column, Demonstrations, Role, Unit, listed, listed_in_runs};

/// How a task's column follows from the data's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    Scaled(Affine),
    /// It is 1 where the data has this option of a discrete choice, and otherwise 0.
    Option(f32),
    /// It is the data's column less this other one.
    Less(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wire {
    pub task: String,
    pub data: String,
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    pub source: String,
    /// These columns of the data go from this unit to the standard one, before any wire reads them.
    pub converted: Vec<(String, Unit)>,
    pub observations: Vec<Wire>,
    pub actions: Vec<Wire>,
    /// The task's observations that the data does not hold.
    pub missing: Vec<String>,
}

impl Wire {
    pub fn new(task: &str, data: &str, reading: Reading) -> Self {
        Self { task: task.into(), data: data.into(), reading }
    }

    pub fn scale(&self) -> Option<Affine> {
        if let Reading::Scaled(map) = self.reading { Some(map) } else { None }
    }

    /// Whether it goes on where `before` left off, so that a person reads the two as one.
    fn continues(&self, before: &Self) -> bool {
        match (&self.reading, &before.reading) {
            (Reading::Option(_), Reading::Option(_)) => self.data == before.data,
            (own, other) => {
                own == other && follows(&self.task, &before.task) && follows(&self.data, &before.data)
            }
        }
    }
}

impl Adapter {
    pub fn convert_units(&self, source: &mut Demonstrations) {
        self.converted.iter().for_each(|(name, unit)| source.convert(name, unit.to_standard()));
    }

    /// Returns what a person needs to check it, a fact to a line.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (_, unit) in self.converted.iter().unique_by(|(_, unit)| unit.to_string()) {
            let standard = if *unit == Unit::Degrees { "radians" } else { "0 to 1" };
            let names = self.converted.iter().filter(|(_, own)| own == unit).map(|(name, _)| name);
            lines.push(format!("from {unit} to {standard}: {}", listed(names)));
        }
        for (title, wires) in [("actions", &self.actions), ("observations", &self.observations)] {
            let is_plain = |wire: &Wire| wire.task == wire.data && wire.scale() == Some(Affine::IDENTITY);
            if !wires.iter().all(is_plain) {
                let runs = wires.chunk_by(|before, wire| wire.continues(before));
                lines.push(format!("{title}: {}", listed(runs.map(describe))));
            } else if !wires.is_empty() {
                lines.push(format!("{title}: {} by their names", wires.len()));
            }
        }
        if !self.missing.is_empty() {
            lines.push(format!("not among its columns: {}", listed_in_runs(&self.missing)));
        }
        lines
    }
}

fn describe(run: &[Wire]) -> String {
    let first = &run[0];
    let last = &run[run.len() - 1];
    let change = match &first.reading {
        Reading::Scaled(Affine::IDENTITY) => String::new(),
        Reading::Scaled(Affine { scale, offset }) => format!(" × {} {:+}", *scale as f32, *offset as f32),
        Reading::Option(first) => format!(" one-hot from {first}"),
        Reading::Less(other) => format!(" − {other}"),
    };
    format!("{} ← {}{change}", run_of(&first.task, &last.task), run_of(&first.data, &last.data))
}

impl Demonstrations {
    /// Adds a column of this role for each wire, and takes out those that `goes`.
    pub fn rewire(&mut self, wires: &[Wire], role: Role, goes: impl Fn(&Column) -> bool) -> Result<()> {
        let find = |name: &String| self.column_index(name).with_context(|| format!("it has no {name}"));
        let mut inputs = Vec::new();
        for Wire { data, reading, .. } in wires {
            let other = if let Reading::Less(other) = reading { other } else { data };
            inputs.push((reading, find(data)?, find(other)?));
        }
        let columns = wires.iter().map(|wire| Column::new(&wire.task, role)).collect();
        self.replace_columns(goes, columns, |_, row, added| {
            for (value, &(reading, own, other)) in added.iter_mut().zip(&inputs) {
                *value = match *reading {
                    Reading::Scaled(map) => map.of(row[own]),
                    Reading::Option(option) => f32::from(row[own] == option),
                    Reading::Less(_) => row[own] - row[other],
                };
            }
            Ok(())
        })
    }
}
