//! `rostopic echo -p` of joint states. The header fits only the first message: each row lists its
//! own joints' names, then their positions, and then any velocities and efforts.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use zpolicy_files::{Cell, CsvTable, Row, plain};

use super::controller_state::ControllerState;
use super::joint_states::JointStates;
use super::table::CUT_OFF;
use crate::demos::choose::excerpt;
use crate::demos::intake::Intake;

pub fn find(sheet: &CsvTable, name: &str) -> Option<usize> {
    sheet.header.iter().position(|known| known.eq_ignore_ascii_case(name))
}

/// What the fields of each joint state begin with: `field.`, or more if it is part of a larger message.
fn prefixes(sheet: &CsvTable) -> Vec<String> {
    let named =
        sheet.header.iter().filter_map(|name| Some(name.to_lowercase().strip_suffix("name0")?.to_owned()));
    named
        .filter(|prefix| {
            prefix == "field."
                || prefix.starts_with("field.") && find(sheet, &format!("{prefix}position0")).is_some()
        })
        .collect()
}

pub fn is_joint_states(sheet: &CsvTable) -> bool {
    !prefixes(sheet).is_empty() || ControllerState::find(sheet).is_some()
}

pub fn read(sheet: &CsvTable, mark: Option<char>, intake: &mut Intake) -> Result<()> {
    intake.format = "rostopic";
    let mut states = JointStates::default();
    match ControllerState::find(sheet) {
        Some(controller) => controller.read(sheet, mark, intake, &mut states)?,
        None => prefixes(sheet)
            .iter()
            .try_for_each(|prefix| read_joints(sheet, prefix, mark, intake, &mut states))?,
    }
    states.finish(intake)
}

fn read_joints(
    sheet: &CsvTable,
    prefix: &str,
    mark: Option<char>,
    intake: &Intake,
    states: &mut JointStates,
) -> Result<()> {
    let first_name = find(sheet, &format!("{prefix}name0")).unwrap_or(0);
    let own =
        sheet.header[first_name..].iter().take_while(|name| name.to_lowercase().starts_with(prefix)).count();
    let width = if first_name + own < sheet.header.len() { own } else { usize::MAX };
    let clocks = clocks(sheet, prefix);
    // The cells for each joint in its first message.
    let mut first_fields = HashMap::new();
    sheet.visit_rows(|row| {
        let line = row.line;
        let mut cells = Vec::from_iter(row.cells.iter().skip(first_name).take(width).map(str::trim));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let count = cells.iter().take_while(|cell| Cell::parse(cell) == Cell::Text).count();
        let fields = cells.len().checked_div(count).unwrap_or(0);
        let ragged = || match row.is_ended {
            true => format!(
                "line {line} names {count} joints and has {} values. Mend or remove that row",
                cells.len() - count
            ),
            false => format!("line {line} is incomplete: {CUT_OFF}"),
        };
        ensure!((2..=4).contains(&fields) && cells.len() == fields * count, ragged());
        let stamp = stamp(&row, &clocks)?;
        for (name, cell) in cells[..count].iter().map(|name| plain(name)).zip(&cells[count..]) {
            if intake.ignores(&name) {
                continue;
            }
            let position = position(sheet, cell, mark, line, &name)?;
            ensure!(fields >= *first_fields.entry(name.clone()).or_insert(fields) || row.is_ended, ragged());
            states.add(name, position, stamp, Some(line))?;
        }
        Ok(true)
    })
}

pub fn position(sheet: &CsvTable, cell: &str, mark: Option<char>, line: usize, name: &str) -> Result<f64> {
    sheet.settle(Cell::parse(cell), mark, line, name)?.with_context(|| {
        format!("line {line}: {} is `{}`, not a number. Remove the row", excerpt(name), excerpt(cell))
    })
}

/// The columns that may hold the time of the message whose fields begin with `prefix`, the best first.
pub fn clocks(sheet: &CsvTable, prefix: &str) -> Vec<usize> {
    let names = [&format!("{prefix}header.stamp"), "field.header.stamp", "%time"];
    names.iter().filter_map(|name| find(sheet, name)).collect()
}

/// Returns a row's time in nanoseconds. A publisher that sets no stamp leaves it at 0, and then the time of
/// arrival is used.
pub fn stamp(row: &Row, clocks: &[usize]) -> Result<i128> {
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
