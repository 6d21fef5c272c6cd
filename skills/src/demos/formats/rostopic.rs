//! `rostopic echo -p` of joint states, or of a trajectory controller's state, alone or within a larger message.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use zpolicy_files::{Cell, CsvTable, Row, plain};

use super::file::CUT_OFF;
use super::joint_states::JointStates;
use crate::demos::{Intake, excerpt};

/// ROS 1's name for each point of a controller's state, and ROS 2's.
const MEASURED: [&str; 2] = ["actual", "feedback"];
const WANTED: [&str; 2] = ["desired", "reference"];

pub struct Echo<'a> {
    pub sheet: &'a CsvTable,
    pub decimal_mark: Option<char>,
}

impl Echo<'_> {
    /// Returns `None` if the table is no such echo.
    pub fn read(&self, intake: &Intake) -> Result<Option<JointStates>> {
        let mut states = JointStates::default();
        if let Some(prefix) = self.prefixes("joint_names0").next() {
            let list =
                |field: &str| (0..).map_while(|at| self.find(&format!("{prefix}{field}{at}"))).collect_vec();
            let names = list("joint_names");
            let positions = |points: [&str; 2]| {
                points
                    .iter()
                    .map(|point| list(&format!("{point}.positions")))
                    .find(|own| own.len() == names.len())
            };
            if let Some(measured) = positions(MEASURED) {
                self.read_controller(
                    &prefix,
                    &names,
                    &Vec::from_iter(chain([measured], positions(WANTED))),
                    intake,
                    &mut states,
                )?;
                return Ok(Some(states));
            }
        }
        let is_joint_state = |prefix: &String| {
            prefix == "field."
                || prefix.starts_with("field.") && self.find(&format!("{prefix}position0")).is_some()
        };
        let prefixes = self.prefixes("name0").filter(is_joint_state).collect_vec();
        for prefix in &prefixes {
            self.read_joints(prefix, intake, &mut states)?;
        }
        Ok((!prefixes.is_empty()).then_some(states))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.sheet.header.iter().position(|known| known.eq_ignore_ascii_case(name))
    }

    /// Lists what stands before this field in the header: `field.`, or more if it is part of a larger message.
    fn prefixes(&self, field: &str) -> impl Iterator<Item = String> {
        self.sheet
            .header
            .iter()
            .filter_map(move |name| Some(name.to_lowercase().strip_suffix(field)?.to_owned()))
    }

    /// A controller's state names its joints. `points` has the columns of what it measures, and then of what it wants.
    fn read_controller(
        &self,
        prefix: &str,
        names: &[usize],
        points: &[Vec<usize>],
        intake: &Intake,
        states: &mut JointStates,
    ) -> Result<()> {
        let clocks = self.clocks(prefix);
        let width = self.sheet.header.len();
        self.sheet.visit_rows(|row @ Row { cells, line, is_ended }| {
            ensure!(
                cells.len() == width,
                "line {line} has {} cells where {width} are expected{}",
                cells.len(),
                if is_ended { ". Mend or remove that row".to_owned() } else { format!(": {CUT_OFF}") }
            );
            let stamp = stamp(row, &clocks)?;
            for (joint, &column) in names.iter().enumerate() {
                let name = plain(&cells[column]);
                for (point, is_command) in points.iter().zip([false, true]).filter(|_| !intake.ignores(&name))
                {
                    let position = self.position(cells[point[joint]].trim(), line, &name)?;
                    states.add(name.clone(), is_command, position, stamp, Some(line))?;
                }
            }
            Ok(true)
        })
    }

    /// The header fits only the first message. Each row lists its own joints' names, then their positions, and then any
    /// velocities and efforts.
    fn read_joints(&self, prefix: &str, intake: &Intake, states: &mut JointStates) -> Result<()> {
        let first_name = self.find(&format!("{prefix}name0")).unwrap_or(0);
        let width = self.sheet.header[first_name..]
            .iter()
            .position(|name| !name.to_lowercase().starts_with(prefix))
            .unwrap_or(usize::MAX);
        let clocks = self.clocks(prefix);
        // The cells for each joint in its first message.
        let mut first_fields = HashMap::new();
        self.sheet.visit_rows(|row @ Row { cells, line, is_ended }| {
            let mut cells = cells.iter().skip(first_name).take(width).map(str::trim).collect_vec();
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            let count = cells.iter().take_while(|cell| Cell::parse(cell) == Cell::Text).count();
            let fields = cells.len().checked_div(count).unwrap_or(0);
            let ragged = || match is_ended {
                true => format!(
                    "line {line} names {count} joints and has {} values. Mend or remove that row",
                    cells.len() - count
                ),
                false => format!("line {line} is incomplete: {CUT_OFF}"),
            };
            ensure!((2..=4).contains(&fields) && cells.len() == fields * count, ragged());
            let stamp = stamp(row, &clocks)?;
            for (name, cell) in cells[..count].iter().map(|name| plain(name)).zip(&cells[count..]) {
                if !intake.ignores(&name) {
                    let position = self.position(cell, line, &name)?;
                    ensure!(
                        fields >= *first_fields.entry(name.clone()).or_insert(fields) || is_ended,
                        ragged()
                    );
                    states.add(name, false, position, stamp, Some(line))?;
                }
            }
            Ok(true)
        })
    }

    fn position(&self, cell: &str, line: usize, name: &str) -> Result<f64> {
        self.sheet.settle(Cell::parse(cell), self.decimal_mark, line, name)?.with_context(|| {
            format!("line {line}: {} is `{}`, not a number. Remove the row", excerpt(name), excerpt(cell))
        })
    }

    /// The columns that may hold the time of the message whose fields begin with `prefix`, the best first.
    fn clocks(&self, prefix: &str) -> Vec<usize> {
        [&format!("{prefix}header.stamp"), "field.header.stamp", "%time"]
            .iter()
            .filter_map(|name| self.find(name))
            .collect()
    }
}

/// Returns a row's time in nanoseconds. A publisher that sets no stamp leaves it at 0, and then the time of
/// arrival is used.
fn stamp(row: Row, clocks: &[usize]) -> Result<i128> {
    for &column in clocks {
        let cell = row.cells.get(column).unwrap_or_default().trim();
        let stamp: u64 = cell.parse().ok().with_context(|| {
            format!(
                "line {}: the stamp `{}` is not a whole number of nanoseconds. A spreadsheet rounds them, so use the \
                 file as rostopic wrote it",
                row.line,
                excerpt(cell)
            )
        })?;
        if stamp > 0 {
            return Ok(stamp.into());
        }
    }
    ensure!(!clocks.is_empty(), "it has no %time column. Use the file as rostopic wrote it");
    Ok(0)
}
