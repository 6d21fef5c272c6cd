//! Draws demonstrations' frames from their states, and pretrains an estimator of the state on those.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Axis};
use zpolicy_kernels::{Device, Stream};
use zpolicy_sim::{Placement, Snapshot, Split, Task, for_each_parallel};
use zpolicy_skills::SkillsConfig;
use zpolicy_skills::demos::{Column, Demonstrations, Role};
use zpolicy_skills::vision::{EncoderForm, Estimator, Frames};

use super::in_task::{poses_in_task, replace};
use crate::agents::{image_shapes, seen_column};

/// An estimator learns from at most this many frames and bytes.
const MAX_FRAMES: usize = 24_000;
const MAX_BYTES: usize = 400 << 20;
/// One episode in this many is held out, and gives this many frames.
const HELD_OUT_ONE_IN: usize = 10;
const HELD_OUT_FRAMES: usize = 500;
/// Fresh starts are numbered from here, beyond those of any demonstration.
const FIRST_FRESH_EPISODE: u64 = 1 << 32;
/// A position that deviates less than this is not worth estimating.
const MIN_DEVIATION: f32 = 0.005;

/// Returns an estimator, and the demonstrations with its estimates among their observations.
pub fn learn_to_see(
    task: &Arc<Task>,
    sources: &[Demonstrations],
    (form, config): (EncoderForm, &SkillsConfig),
    (seed, device): (u64, &Device),
    after_step: &mut dyn FnMut() -> Result<()>,
) -> Result<(Estimator, Vec<Demonstrations>)> {
    let name = &task.spec().name;
    ensure!(
        task.has_cameras(),
        "skills.encoder reads cameras, and {name} observes none. Set task.cameras, or skills.encoder=none"
    );
    let states_of = |source: &Demonstrations| {
        let episodes = source.episodes.iter().map(|episode| {
            let states = poses_in_task(task, source, episode)?.with_context(|| {
                format!("{} lacks the positions of {name}, so its frames cannot be drawn. Set skills.encoder=none", source.source)
            })?;
            Ok(Vec::from_iter(states.into_iter().map(|(state, _)| state)))
        });
        episodes.collect::<Result<Vec<_>>>()
    };
    let states = sources.iter().map(states_of).collect::<Result<Vec<_>>>()?;
    let frames = draw_frames(task, &Vec::from_iter(states.iter().flatten()), seed)?;
    let estimator = Estimator::train(&frames, form, config, (seed, device), after_step)?;
    drop(frames);

    let (reader, mut sources) = (estimator.on_cpu()?, sources.to_vec());
    let columns = estimator
        .description
        .columns
        .iter()
        .map(|name| Column { name: seen_column(name), role: Role::Observation });
    for (source, episodes) in sources.iter_mut().zip(&states) {
        let mut estimates = vec![Array2::zeros((0, 0)); episodes.len()];
        for_each_parallel(&mut estimates, |index, values| {
            let mut cameras = task.cameras()?;
            let rows = episodes[index].iter().map(|state| reader.estimate(&cameras.draw(&state.state)?));
            *values = Array2::from_shape_vec(
                (episodes[index].len(), columns.len()),
                rows.collect::<Result<Vec<_>>>()?.concat(),
            )?;
            Ok(())
        })?;
        replace(source, |_| false, columns.clone().collect(), estimates)?;
    }
    Ok((estimator, sources))
}

/// In a demonstration the arm points at its object, and a network would read the object's place off the arm. So
/// every second frame has that arm over a fresh start.
fn draw_frames(task: &Task, episodes: &[&Vec<Snapshot>], seed: u64) -> Result<Frames> {
    let (names, spec) = (task.position_names(), task.spec());
    let (is_robots, mut environment) = (task.robot_positions(), task.environment()?);
    let (arm, others): (Vec<_>, Vec<_>) = (0..names.len()).partition(|&index| is_robots[index]);
    let bytes: usize = spec.images.iter().map(|image| image.bytes()).sum();
    let has_spare = episodes.len() >= HELD_OUT_ONE_IN;
    let (mut stream, mut states) = (Stream::new(seed, "frames", 0), Vec::new());
    let held_out = if has_spare { HELD_OUT_FRAMES.min(MAX_BYTES / bytes / 10) } else { 0 };
    for (is_held_out, count) in [(false, MAX_FRAMES.min(MAX_BYTES / bytes)), (true, held_out)] {
        let own = episodes
            .iter()
            .enumerate()
            .filter(|(index, _)| is_held_out == (has_spare && index % HELD_OUT_ONE_IN == 0));
        let moments = Vec::from_iter(own.flat_map(|(_, episode)| *episode));
        for index in 0..count.min(40 * moments.len()) {
            let mut state = moments[stream.below(moments.len())].clone();
            if index % 2 == 1 {
                let episode = FIRST_FRESH_EPISODE + states.len() as u64;
                environment.reset(Placement { split: Split::Demonstration { seed }, episode })?;
                let shown = std::mem::replace(
                    &mut state,
                    environment.snapshot().context("the task has no snapshots")?,
                );
                // A state starts with the time.
                arm.iter().for_each(|&joint| state.state[1 + joint] = shown.state[1 + joint]);
            }
            states.push((state, is_held_out));
        }
    }
    let mut drawn = vec![(Vec::new(), Vec::new()); states.len()];
    for_each_parallel(
        &mut Vec::from_iter(drawn.chunks_mut(256).zip(states.chunks(256))),
        |_, (drawn, states)| {
            let mut cameras = task.cameras()?;
            for (slot, (Snapshot { state, .. }, _)) in drawn.iter_mut().zip(*states) {
                let bytes = cameras.draw(state)?;
                let values = others.iter().map(|&index| state[1 + index]).chain(cameras.fixtures());
                *slot = (bytes, Vec::from_iter(values.map(|value| value as f32)));
            }
            Ok(())
        },
    )?;
    let (bytes, rows): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
    let values = Array2::from_shape_vec((rows.len(), rows.first().map_or(0, Vec::len)), rows.concat())?;
    let varying =
        Vec::from_iter((0..values.ncols()).filter(|&column| values.column(column).std(0.0) > MIN_DEVIATION));
    ensure!(
        !varying.is_empty(),
        "nothing but the robot moves in the demonstrations, so there is nothing to see. Set skills.encoder=none"
    );
    let name = |&column: &usize| {
        others
            .get(column)
            .map_or_else(|| format!("fixture{}", column - others.len()), |&index| names[index].clone())
    };
    Ok(Frames {
        images: image_shapes(spec),
        columns: varying.iter().map(name).collect(),
        states: values.select(Axis(1), &varying),
        held_out: states.iter().filter(|(_, is_held_out)| *is_held_out).count(),
        bytes,
    })
}
