//! Draws a task's first observations, and sets the data's columns beside them.

use std::cell::OnceCell;

use anyhow::Result;
use zpolicy_sim::{Placement, Split, Task};
use zpolicy_skills::demos::{Adapter, Demonstrations, Wire};

use super::compared::{Compared, Spread};
use super::units::conversion;

pub const RESETS: u64 = 8;

/// A task's first observations. They are drawn only if something is compared with them.
pub struct Starts<'a> {
    task: &'a Task,
    rows: OnceCell<Vec<Vec<f32>>>,
}

impl<'a> Starts<'a> {
    pub fn of(task: &'a Task) -> Self {
        Self { task, rows: OnceCell::new() }
    }

    fn draw(&self) -> Result<Vec<Vec<f32>>> {
        let mut environment = self.task.environment()?;
        let first = |episode| {
            let mut observation = Vec::new();
            environment.reset(Placement { split: Split::Demonstration { seed: 0 }, episode })?;
            environment.observe(&mut observation);
            Ok(observation)
        };
        (0..RESETS).map(first).collect()
    }

    /// Returns `None` if the task has no such column, or is not to be reset for a check.
    pub fn spread(&self, name: &str) -> Result<Option<Spread>> {
        let Some(column) =
            self.task.spec().observation_column(name).filter(|_| self.task.can().is_simulated())
        else {
            return Ok(None);
        };
        if self.rows.get().is_none() {
            let _ = self.rows.set(self.draw()?);
        }
        Ok(self.rows.get().map(|rows| Spread::of(rows.iter().map(|row| row[column]))))
    }

    /// `source` is still as it was recorded.
    pub fn compare(&self, source: &Demonstrations, adapter: &Adapter) -> Result<Vec<Compared>> {
        let mut columns = Vec::new();
        for wire @ Wire { task: name, data: data_name, .. } in &adapter.observations {
            if let Some(scale) = wire.scale()
                && let Some(field) = source.field(data_name)
                && let Some(column) = source.column_index(data_name)
                && let Some(task) = self.spread(name)?
            {
                let map = conversion(&adapter.converted, data_name).then(scale);
                let firsts = source.episodes.iter().filter_map(|episode| episode.values.get([0, column]));
                columns.push(Compared {
                    name: name.clone(),
                    data_name: data_name.clone(),
                    open_role: field.facts.unit.is_none().then_some(field.role),
                    task,
                    data: Spread::of(map.of_range(field.range).into_iter()),
                    data_starts: Spread::of(firsts.map(|&value| map.of(value))),
                });
            }
        }
        Ok(columns)
    }
}
