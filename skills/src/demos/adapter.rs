//! The one map between a data set's columns and a task's. It can be undone, and is stored with the skills.

use anyhow::{Context, Result};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::choose::{follows, listed, listed_in_runs, run_of};
use super::{Affine, Column, Demonstrations, Role, Unit};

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
        for (index, (_, unit)) in self.converted.iter().enumerate() {
            if self.converted[..index].iter().all(|(_, earlier)| earlier != unit) {
                let standard = if *unit == Unit::Degrees { "radians" } else { "0 to 1" };
                let names = self.converted.iter().filter(|(_, own)| own == unit).map(|(name, _)| name);
                lines.push(format!("from {unit} to {standard}: {}", listed(names)));
            }
        }
        for (title, wires) in [("actions", &self.actions), ("observations", &self.observations)] {
            let is_plain = |wire: &Wire| wire.task == wire.data && wire.scale() == Some(Affine::IDENTITY);
            if wires.iter().all(is_plain) {
                lines.extend((!wires.is_empty()).then(|| format!("{title}: {} by their names", wires.len())));
                continue;
            }
            let runs = wires.chunk_by(|before, wire| wire.continues(before));
            lines.push(format!("{title}: {}", listed(runs.map(describe))));
        }
        lines.extend(
            (!self.missing.is_empty())
                .then(|| format!("not among its columns: {}", listed_in_runs(&self.missing))),
        );
        lines
    }
}

fn describe(run: &[Wire]) -> String {
    let span = |name: fn(&Wire) -> &String| run_of(name(&run[0]), name(&run[run.len() - 1]));
    let change = match &run[0].reading {
        Reading::Scaled(Affine::IDENTITY) => String::new(),
        Reading::Scaled(Affine { scale, offset }) => format!(" × {} {:+}", *scale as f32, *offset as f32),
        Reading::Option(first) => format!(" one-hot from {first}"),
        Reading::Less(other) => format!(" − {other}"),
    };
    format!("{} ← {}{change}", span(|wire| &wire.task), span(|wire| &wire.data))
}

impl Demonstrations {
    /// Adds a column of this role for each wire, and takes out those that `goes`. It rewrites one episode at a time,
    /// since a large data set has no room for a second copy.
    pub fn rewire(&mut self, wires: &[Wire], role: Role, goes: impl Fn(&Column) -> bool) -> Result<()> {
        let find = |name: &String| self.column_index(name).with_context(|| format!("it has no {name}"));
        let kept = Vec::from_iter((0..self.columns.len()).filter(|&column| !goes(&self.columns[column])));
        let mut inputs = Vec::with_capacity(wires.len());
        for wire in wires {
            let other = if let Reading::Less(other) = &wire.reading { other } else { &wire.data };
            inputs.push([find(&wire.data)?, find(other)?]);
        }
        for episode in &mut self.episodes {
            let width = kept.len() + wires.len();
            let mut values = Vec::with_capacity(episode.rows() * width);
            for row in episode.values.rows() {
                values.extend(kept.iter().map(|&column| row[column]));
                values.extend(wires.iter().zip(&inputs).map(|(wire, &[own, other])| match wire.reading {
                    Reading::Scaled(map) => map.of(row[own]),
                    Reading::Option(option) => f32::from(row[own] == option),
                    Reading::Less(_) => row[own] - row[other],
                }));
            }
            episode.values = Array2::from_shape_vec((episode.rows(), width), values)?;
        }
        self.columns.retain(|column| !goes(column));
        self.columns.extend(wires.iter().map(|wire| Column { name: wire.task.clone(), role }));
        Ok(())
    }
}
