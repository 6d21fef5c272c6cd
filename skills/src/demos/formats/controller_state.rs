//! `rostopic echo -p` of a trajectory controller's state, alone or within an action's feedback. It names its
//! joints, and then has a point for what it wants, one for what it measures, and one for the difference.

use anyhow::{Result, ensure};
use zpolicy_files::{CsvTable, plain};

use super::joint_states::JointStates;
use super::rostopic::{clocks, find, position, stamp};
use super::table::CUT_OFF;
use crate::demos::intake::Intake;

/// ROS 1's name for each point, and ROS 2's.
const MEASURED: [&str; 2] = ["actual", "feedback"];
const WANTED: [&str; 2] = ["desired", "reference"];

/// Holds the columns of each joint's name and positions.
pub struct ControllerState {
    names: Vec<usize>,
    measured: Vec<usize>,
    wanted: Option<Vec<usize>>,
    clocks: Vec<usize>,
}

impl ControllerState {
    pub fn find(sheet: &CsvTable) -> Option<Self> {
        let mut header = sheet.header.iter().map(|name| name.to_lowercase());
        let prefix = header.find_map(|name| Some(name.strip_suffix("joint_names0")?.to_owned()))?;
        let list =
            |field: &str| Vec::from_iter((0..).map_while(|at| find(sheet, &format!("{prefix}{field}{at}"))));
        let names = list("joint_names");
        let positions = |points: [&str; 2]| {
            points
                .iter()
                .map(|point| list(&format!("{point}.positions")))
                .find(|own| own.len() == names.len())
        };
        let measured = positions(MEASURED)?;
        let wanted = positions(WANTED);
        Some(Self { names, measured, wanted, clocks: clocks(sheet, &prefix) })
    }

    pub fn read(
        &self,
        sheet: &CsvTable,
        mark: Option<char>,
        intake: &Intake,
        states: &mut JointStates,
    ) -> Result<()> {
        sheet.visit_rows(|row| {
            let line = row.line;
            ensure!(
                row.cells.len() == sheet.header.len(),
                "line {line} has {} cells where {} are expected{}",
                row.cells.len(),
                sheet.header.len(),
                if row.is_ended { ". Mend or remove that row".to_owned() } else { format!(": {CUT_OFF}") }
            );
            let stamp = stamp(&row, &self.clocks)?;
            let cell = |column: usize| row.cells.get(column).unwrap_or_default().trim();
            for (joint, &column) in self.names.iter().enumerate() {
                let name = plain(cell(column));
                if intake.ignores(&name) {
                    continue;
                }
                let value = |column: usize| position(sheet, cell(column), mark, line, &name);
                states.add(name.clone(), value(self.measured[joint])?, stamp, Some(line))?;
                if let Some(wanted) = &self.wanted {
                    states.add_command(name.clone(), value(wanted[joint])?, stamp, line)?;
                }
            }
            Ok(true)
        })
    }
}
