//! Packs the task files that settings name, so that a run or a recording stands alone.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{Origin, Task, TaskConfig};

impl TaskConfig {
    /// Returns the stem and the archive of each task file, by its path.
    pub fn archives(&self) -> Result<BTreeMap<String, (String, Vec<u8>)>> {
        let mut archives = BTreeMap::new();
        for name in self.clone().tasks_mut() {
            if let Ok(origin @ Origin::File(_)) = Origin::of(name) {
                if archives.is_empty() {
                    // This refuses two files of one stem, and a file among orders of goals.
                    Task::new(self)?;
                }
                let archive =
                    Task::new(&TaskConfig { name: name.clone(), ..self.without_set() })?.archive()?;
                archives.insert(name.clone(), (origin.short_name(), archive.unwrap_or_default()));
            }
        }
        Ok(archives)
    }
}
