//! The demonstrations inside the program. `scripts/export_human_lifts.py` makes their table.

use std::path::Path;

use anyhow::{Result, ensure};
use ndarray::{Array2, s};

use super::{Column, Demonstrations, Episode, Role};

pub const HUMAN_LIFTS: &str = "builtin:human-lifts";
const TABLE: &str = include_str!("../../data/human-lifts.csv");
const CREDIT: &str =
    "two teleoperated lifts from robosuite 0.3.0, MIT licence, © 2018 Stanford Vision and Learning Lab";

pub fn read(name: &Path) -> Result<Demonstrations> {
    ensure!(name == Path::new(HUMAN_LIFTS), "the only built-in demonstrations are {HUMAN_LIFTS}");
    let mut reader = csv::Reader::from_reader(TABLE.as_bytes());
    // After `episode` and `time` come 14 joints, 2 grippers and the other positions.
    let role = |index| match index {
        0..14 => Role::Joint,
        14..16 => Role::Gripper,
        _ => Role::State,
    };
    let names = reader.headers()?.iter().skip(2).enumerate();
    let columns: Vec<_> =
        names.map(|(index, name)| Column { name: name.to_owned(), role: role(index) }).collect();
    let rows: Vec<Vec<f64>> = reader.deserialize().collect::<Result<_, _>>()?;
    let episode = |rows: &[Vec<f64>]| {
        let table = Array2::from_shape_vec((rows.len(), 2 + columns.len()), rows.concat())?;
        let values = table.slice(s![.., 2..]).mapv(|value| value as f32);
        Ok(Episode { name: format!("demo_{}", rows[0][0]), times: table.column(1).to_vec(), values })
    };
    Ok(Demonstrations {
        source: HUMAN_LIFTS.to_owned(),
        format: "builtin",
        credit: Some(CREDIT.to_owned()),
        episodes: rows.chunk_by(|a, b| a[0] == b[0]).map(episode).collect::<Result<_>>()?,
        columns,
        warnings: Vec::new(),
    })
}
