//! A reverse curriculum (Tao et al. 2024). Some episodes start from a demonstration's state, at first
//! near its end. Each demonstration's frontier moves back as the policy succeeds from it.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use zpolicy_kernels::{State, Stateful, Stream};
use zpolicy_sim::{Placement, Progress, Snapshot, Task};
use zpolicy_skills::demos::Demonstrations;

use crate::data::whole_states;
use crate::distributed::ProcessGroup;
use crate::episode::{Episode, stream};

/// The rows that a checkpoint keeps. Further demonstrations are not started from.
const MAX_ROWS: usize = 50_000;
/// An episode gets this many times the steps that the demonstration had left, and some to spare.
const PATIENCE: f64 = 1.5;
const SPARE_STEPS: usize = 20;

pub struct Curriculum {
    /// The share of the training episodes that start from a demonstration.
    share: f64,
    seed: u64,
    paths: Vec<Path>,
}

/// A demonstration, up to the row at which it first does its best.
struct Path {
    /// The positions, as [`Task::state_at`] takes them.
    rows: Vec<Vec<f32>>,
    /// The goals met at each row.
    goals_met: Vec<usize>,
    /// The earliest row that episodes start from.
    frontier: f64,
}

impl Curriculum {
    pub fn new(share: f64, seed: u64) -> Self {
        Self { share, seed, paths: Vec::new() }
    }

    pub fn is_in_use(&self) -> bool {
        self.share > 0.0
    }

    /// Returns a note of how many it starts from.
    pub fn take(&mut self, task: &Task, sources: &[Demonstrations]) -> Result<String> {
        let mut has_states = false;
        let mut room = MAX_ROWS;
        let all = sources.iter().flat_map(|source| source.episodes.iter().map(move |shown| (source, shown)));
        for (source, shown) in all.clone() {
            let Some(mut rows) = whole_states(task, source, shown).filter(|_| room > 0) else { continue };
            let marks: Vec<_> = task
                .pose_recording(&rows, None)?
                .iter()
                .map(|(state, success)| (state.progress.goals_met, *success))
                .collect();
            let end = marks.iter().position(|mark| Some(mark) == marks.iter().max()).unwrap_or(0);
            rows.truncate(end + 1);
            has_states = true;
            room = room.saturating_sub(end);
            let goals_met = marks[..rows.len()].iter().map(|mark| mark.0).collect();
            self.paths.extend((end > 0).then(|| Path { rows, goals_met, frontier: (end - 1) as f64 }));
        }
        ensure!(
            !self.paths.is_empty(),
            "no demonstration {}, so no episode can start from one. Set learner.demo_starts=0",
            if has_states {
                "meets a goal of the task"
            } else {
                "holds all the positions of the task's model"
            }
        );
        let all = all.count();
        Ok(format!(
            "episodes start from {} of {all} demonstrations: those that meet a goal, up to {MAX_ROWS} rows",
            self.paths.len()
        ))
    }

    /// Returns an episode's demonstration, whether it starts at the frontier and not after it, and its further draws.
    fn draw(&self, placement: Placement) -> Option<(usize, bool, Stream)> {
        let mut stream = stream(self.seed, "starting", placement);
        let is_chosen = !self.paths.is_empty() && f64::from(stream.uniform()) < self.share;
        is_chosen.then(|| (stream.below(self.paths.len()), stream.below(2) == 0, stream))
    }

    pub fn chooses(&self, placement: Placement) -> bool {
        self.draw(placement).is_some()
    }

    /// Returns `None` for an episode that starts as the task does.
    pub fn start(&self, task: &Task, placement: Placement) -> Result<Option<Snapshot>> {
        let Some((index, is_at_frontier, mut stream)) = self.draw(placement) else { return Ok(None) };
        let Path { rows, goals_met, frontier } = &self.paths[index];
        let first = *frontier as usize;
        let end = rows.len() - 1;
        // Starts after the frontier keep what was learned there.
        let row = if is_at_frontier { first } else { first + stream.below(end - first) };
        Ok(Some(Snapshot {
            steps: task.spec().horizon.saturating_sub((PATIENCE * (end - row) as f64) as usize + SPARE_STEPS),
            state: task.state_at(rows, row)?,
            progress: Progress {
                goals_met: goals_met[row],
                noise_key: placement.seed().into(),
                order_key: 0,
            },
        }))
    }

    /// A frontier moves back on a success and forward on a failure, so it stays where half succeed.
    pub fn advance(&mut self, episodes: &[Episode], group: &ProcessGroup) {
        let mut moves = vec![0.0; self.paths.len()];
        for episode in episodes {
            if let Some((index, true, _)) = self.draw(episode.placement) {
                let best = self.paths[index].goals_met.last().copied().unwrap_or(0) as f32;
                let has_arrived = episode.score.map_or(episode.success, |score| score >= best);
                moves[index] += if has_arrived { -1.0 } else { 1.0 };
            }
        }
        group.sum(&mut moves);
        // With more demonstrations each is tried less often, and so moves further at a time.
        let rows = (self.paths.len() as f64 / 4.0).clamp(1.0, 10.0);
        for (path, moves) in self.paths.iter_mut().zip(moves) {
            path.frontier = (path.frontier + rows * moves).clamp(0.0, (path.rows.len() - 2) as f64);
        }
    }

    /// Tells how far back the frontiers have moved: from 0 at the demonstrations' ends to 1 at their starts.
    pub fn progress(&self) -> f64 {
        let each = self.paths.iter().map(|path| 1.0 - path.frontier / (path.rows.len() - 1) as f64);
        each.sum::<f64>() / self.paths.len() as f64
    }

    pub fn save(&self) -> Result<State> {
        let mut state = State::default();
        if !self.paths.is_empty() {
            let rows: Vec<_> = self.paths.iter().flat_map(|path| &path.rows).map(Vec::as_slice).collect();
            let met: Vec<_> =
                self.paths.iter().flat_map(|path| &path.goals_met).map(|&met| met as f64).collect();
            let paths: Vec<_> =
                self.paths.iter().flat_map(|path| [path.rows.len() as f64, path.frontier]).collect();
            state.put("rows", &Tensor::new(rows, &Device::Cpu)?)?;
            met.save_as("goals_met", &mut state)?;
            paths.save_as("paths", &mut state)?;
        }
        Ok(state)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        let [Some(rows), Some(met), Some(paths)] =
            ["rows", "goals_met", "paths"].map(|name| state.0.get(name))
        else {
            return Ok(());
        };
        let mut rows = rows.to_vec2()?.into_iter();
        let mut met = met.to_vec1::<f64>()?.into_iter();
        let path = |&[count, frontier]: &[f64; 2]| Path {
            rows: rows.by_ref().take(count as usize).collect(),
            goals_met: met.by_ref().take(count as usize).map(|met| met as usize).collect(),
            frontier,
        };
        self.paths = paths.to_vec1()?.as_chunks().0.iter().map(path).collect();
        let is_whole = |path: &Path| {
            path.goals_met.len() == path.rows.len() && path.frontier + 2.0 <= path.rows.len() as f64
        };
        ensure!(self.paths.iter().all(is_whole), "the demonstrations to start from are incomplete");
        Ok(())
    }
}
