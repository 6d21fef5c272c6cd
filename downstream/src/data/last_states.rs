//! Recordings before format 4 lack the state after their last action, in which a goal is often met.

use anyhow::{Context, Result};
use zpolicy_skills::demos::{Column, Demonstration, Demonstrations, LastRow, Role};

use super::recording::Recording;

/// Works those states out by playing the actions again. Any other last row whose poses are unknown is dropped.
pub fn complete(source: &mut Demonstrations) {
    let file = |episode: &Demonstration| episode.recorded_in.as_ref().map(|(path, _)| path.clone());
    for episodes in source.episodes.chunk_by_mut(|a, b| file(a) == file(b)) {
        if file(&episodes[0]).is_some()
            && let Err(error) = replay(&source.columns, episodes)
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

/// The episodes are of one file.
fn replay(columns: &[Column], episodes: &mut [Demonstration]) -> Result<()> {
    let mut opened = None;
    for episode in episodes.iter_mut().filter(|episode| episode.last_row == LastRow::AddedObservation) {
        let Some((path, group)) = &episode.recorded_in else { continue };
        let (recording, task) = match &mut opened {
            Some(opened) => opened,
            None => {
                let recording = Recording::open(path)?.context("it is no recording")?;
                let task = recording.task(None)?;
                opened.insert((recording, task))
            }
        };
        let last = recording.replay(task, group)?.snapshots.pop().context("it has no states")?;
        let row = episode.rows() - 1;
        // A state starts with the time.
        for (name, &position) in task.position_names().into_iter().zip(&last.state[1..]) {
            let own = Column { name, role: Role::Joint };
            let find = |name: &String| columns.iter().position(|column| column.name == *name);
            if let Some(column) = find(&own.measured().name).or(find(&own.name)) {
                episode.values[[row, column]] = position as f32;
            }
        }
        episode.last_row = LastRow::AddedState;
    }
    Ok(())
}
