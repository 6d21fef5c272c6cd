//! The demonstrations inside the program. `scripts/generate/export_human_lifts.py` makes their table.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::demos::{DataFrame, Intake, Role, Series};

pub const HUMAN_LIFTS: &str = "builtin:human-lifts";
const TABLE: &str = include_str!("../../../data/human-lifts.csv");
const CREDIT: &str =
    "two teleoperated lifts from robosuite 0.3.0, MIT licence, © 2018 Stanford Vision and Learning Lab";

pub fn is_builtin(path: &Path) -> bool {
    path.to_string_lossy().starts_with("builtin:")
}

pub fn read(name: &Path, intake: &mut Intake) -> Result<()> {
    ensure!(name == Path::new(HUMAN_LIFTS), "the only built-in demonstrations are {HUMAN_LIFTS}");
    let mut reader = csv::Reader::from_reader(TABLE.as_bytes());
    // After `episode` and `time` come 14 joints, 2 grippers and the other positions.
    let role = |index| match index {
        0..14 => Role::Joint,
        14..16 => Role::Gripper,
        _ => Role::State,
    };
    let names = reader.headers()?.clone();
    let rows: Vec<Vec<f64>> = reader.deserialize().try_collect()?;
    intake.format = "builtin";
    intake.credits.push(CREDIT.into());
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let column = |index: usize| rows.iter().map(|row| row[index]).collect_vec();
        let series = |(index, name)| Series::with_unit(name, role(index), column(2 + index));
        let frame = DataFrame::new(
            &format!("demo_{}", rows[0][0]),
            names.iter().skip(2).enumerate().map(series).collect(),
        );
        intake.add(DataFrame { times: Some(column(1)), ..frame })?;
    }
    Ok(())
}
