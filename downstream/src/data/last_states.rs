//! Recordings before format 4 lack the state after their last action, in which a goal is often met.

use std::path::Path;

use anyhow::{Context, Result};
use zpolicy_skills::demos::{Column, Demonstration, Demonstrations, LastRow, measured_name};

use super::recording::Recording;

/// Works those states out by playing the actions again. Any other last row whose poses are unknown is dropped.
pub fn complete(source: &mut Demonstrations) {
    let file = |episode: &Demonstration| episode.recorded_in.clone().map(|(path, _)| path);
    for episodes in source.episodes.chunk_by_mut(|a, b| file(a) == file(b)) {
        if let Some(path) = file(&episodes[0])
            && episodes.iter().any(lacks_state)
            && let Err(error) = replay(&path, &source.columns, episodes)
        {
            let cause = format!("{error:#}");
            source.warnings.push(format!(
                "its last states cannot be worked out: {}",
                cause.lines().next().unwrap_or_default()
            ));
        }
    }
    source.drop_rows_without_poses();
}

fn lacks_state(episode: &Demonstration) -> bool {
    episode.last_row == LastRow::AddedObservation
}

fn replay(path: &Path, columns: &[Column], episodes: &mut [Demonstration]) -> Result<()> {
    let recording = Recording::open(path)?.context("it is no recording")?;
    let task = &recording.task(None)?;
    for episode in episodes.iter_mut().filter(|episode| lacks_state(episode)) {
        let Some((_, group)) = &episode.recorded_in else { continue };
        let last = recording.replay(task, group)?.snapshots.pop().context("it has no states")?;
        let row = episode.rows() - 1;
        // A state starts with the time.
        for (name, &position) in task.position_names().into_iter().zip(&last.state[1..]) {
            let find = |name: &String| columns.iter().position(|column| column.name == *name);
            if let Some(column) = find(&measured_name(&name)).or(find(&name)) {
                episode.values[[row, column]] = position as f32;
            }
        }
        episode.last_row = LastRow::AddedState;
    }
    Ok(())
}
