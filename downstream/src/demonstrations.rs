//! Demonstrations as a task sees them: read, checked against its robot, trimmed, and scripted.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::Array2;
use zpolicy_sim::{Actuation, Physics, Snapshot, Spec, Split, Task, TaskConfig};
use zpolicy_skills::demos::{self, Column, Demonstrations, DemosConfig, Role};
use zpolicy_skills::{Robot, SkillsConfig};

use crate::{Rollouts, ScriptedAgent, run_episodes};

const DEFAULT_SCRIPTED: usize = 200;

pub struct Gathered {
    /// Resampled to `rate_hz`, which is the task's.
    pub sources: Vec<Demonstrations>,
    pub rate_hz: f64,
    /// The median length before trimming, in control steps.
    pub typical_steps: usize,
    pub warnings: Vec<String>,
}

pub(crate) fn robot(spec: &Spec) -> Robot {
    let speed = |actuation| match actuation {
        Actuation::Velocity { max_speed } => Some(max_speed),
        Actuation::Gripper => None,
    };
    let actions = spec.actions.iter().map(|column| (column.name.clone(), speed(column.actuation))).collect();
    Robot { name: spec.name.clone(), rate_hz: spec.rate_hz, actions }
}

/// `skills.scripted`, with `auto` worked out.
pub fn scripted_count(config: &SkillsConfig) -> usize {
    let only_ours = config.demos.iter().all(|path| demos::is_builtin(path));
    config.scripted.unwrap_or(if only_ours { DEFAULT_SCRIPTED } else { 0 })
}

/// With `must_fit`, demonstrations of another robot than the task's are refused.
pub fn gather_demonstrations(
    task: &TaskConfig,
    reading: &DemosConfig,
    config: &SkillsConfig,
    seed: u64,
    must_fit: bool,
) -> Result<Gathered> {
    // The expert gets the time that it needs, however long the policy's episodes are.
    let task = Task::new(&TaskConfig {
        horizon: None,
        end_on_success: false,
        physics: Physics::Fast,
        ..task.clone()
    })?;
    let mut gathered = Gathered {
        sources: Vec::new(),
        rate_hz: task.spec().rate_hz,
        typical_steps: 0,
        warnings: Vec::new(),
    };
    let mut lengths = Vec::new();
    for path in &config.demos {
        let mut source = demos::load(path, reading, task.spec().rate_hz)?;
        if must_fit {
            robot(task.spec()).find_columns(source.columns.iter()).with_context(|| cannot_use(path))?;
        }
        lengths.extend(source.episodes.iter().map(demos::Episode::rows));
        if config.trim {
            trim(&task, &mut source)?;
        }
        gathered
            .warnings
            .extend(source.warnings.iter().map(|warning| format!("{}: {warning}", source.source)));
        gathered.sources.push(source);
    }
    let count = scripted_count(config);
    if count > 0 {
        let source = scripted(&task, count, seed)?;
        lengths.extend(source.episodes.iter().map(demos::Episode::rows));
        gathered.sources.push(source);
    }
    lengths.sort_unstable();
    gathered.typical_steps = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
    Ok(gathered)
}

fn cannot_use(path: &Path) -> String {
    format!("cannot use the demonstrations in {}", path.display())
}

/// The task's state at each row of an episode, and whether its goal holds there. `None` if the
/// demonstrations lack some of the task's positions.
pub fn poses_in_task(
    task: &Task,
    source: &Demonstrations,
    episode: &demos::Episode,
) -> Result<Option<Vec<(Snapshot, bool)>>> {
    let column = |name: &str| {
        Some(episode.column(source.column_index(name)?).iter().map(|&value| value.into()).collect())
    };
    task.pose_recording(episode.rows(), column)
}

/// People often let go, or tip the object over, before the recording stops.
fn trim(task: &Task, source: &mut Demonstrations) -> Result<()> {
    for index in 0..source.episodes.len() {
        let states = poses_in_task(task, source, &source.episodes[index])?.unwrap_or_default();
        if let Some(last) = states.iter().rposition(|(_, success)| *success) {
            source.episodes[index].truncate(last + 1);
        }
    }
    Ok(())
}

/// The expert's successes among `count` tries. Joints are as measured, and grippers as commanded.
fn scripted(task: &Arc<Task>, count: usize, seed: u64) -> Result<Demonstrations> {
    let spec = task.spec();
    let role = |actuation| if actuation == Actuation::Gripper { Role::Gripper } else { Role::Joint };
    let columns: Vec<_> = spec
        .actions
        .iter()
        .map(|action| Column { name: action.name.clone(), role: role(action.actuation) })
        .collect();
    let (mut rollouts, mut episodes) = (Rollouts::new(task), Vec::new());
    rollouts.traced = true;
    run_episodes(&mut rollouts, &mut ScriptedAgent, Split::Demonstration { seed }, count, |episode| {
        let (rows, name) = (episode.steps(), format!("demo_{}", episode.placement.episode));
        if let Some(trace) = episode.trace.filter(|_| episode.success) {
            let values =
                Array2::from_shape_fn((rows, columns.len()), |(row, column)| match columns[column].role {
                    Role::Gripper => f32::from(trace.actions[row * columns.len() + column] < 0.0),
                    _ => trace.poses[row * columns.len() + column],
                });
            let times = (0..rows).map(|row| row as f64 / spec.rate_hz).collect();
            episodes.push(demos::Episode { name, times, values });
        }
        Ok(())
    })?;
    ensure!(!episodes.is_empty(), "the scripted expert failed all {count} episodes. Raise skills.scripted");
    let source = format!("scripted {}", spec.name);
    Ok(Demonstrations { source, format: "scripted", credit: None, columns, episodes, warnings: Vec::new() })
}
