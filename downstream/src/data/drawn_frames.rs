//! Draws frames of known states, for an encoder that learns to tell where the objects are.

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, Axis};
use zpolicy_kernels::Stream;
use zpolicy_sim::{ImageSpec, Placement, Snapshot, Split, Task, for_each_parallel};
use zpolicy_skills::demos::FrameFile;
use zpolicy_skills::{Frames, Targets};

use crate::rollout::seeing::image_shapes;

/// At most this many frames are drawn.
pub const MAX_FRAMES: usize = 24_000;
/// No more are drawn than this for each step of training, which could not read them all.
const FRAMES_FOR_A_STEP: usize = 256;
/// One episode in this many is held out, and those give this many frames.
pub const HELD_OUT_ONE_IN: usize = 10;
const HELD_OUT_FRAMES: usize = 500;
/// Fresh starts are numbered from here, beyond those of any demonstration.
const FIRST_FRESH_EPISODE: u64 = 1 << 32;
/// A position that deviates less than this is not worth estimating.
const MIN_DEVIATION: f32 = 0.005;

/// In a demonstration the arm points at its object, and a network would read the object's place off the arm. So
/// every second frame has that arm over a fresh start.
pub fn draw_frames(task: &Task, episodes: &[Vec<Snapshot>], steps: usize, seed: u64) -> Result<Frames> {
    let names = task.position_names();
    let spec = task.spec();
    let is_robots = task.robot_positions();
    let mut environment = task.environment()?;
    let (arm, others): (Vec<_>, Vec<_>) = (0..names.len()).partition(|&index| is_robots[index]);
    let file = FrameFile::new(spec.images.iter().map(ImageSpec::bytes).sum())?;
    let has_spare = episodes.len() >= HELD_OUT_ONE_IN;
    let mut stream = Stream::new(seed, "frames", 0);
    let mut states = Vec::new();
    let mut held_out = 0;
    for (is_held_out, count) in
        [(false, MAX_FRAMES.min(FRAMES_FOR_A_STEP * (steps + 1))), (true, HELD_OUT_FRAMES)]
    {
        let own = episodes
            .iter()
            .enumerate()
            .filter(|(index, _)| is_held_out == (has_spare && index % HELD_OUT_ONE_IN == 0));
        let moments = Vec::from_iter(own.flat_map(|(_, episode)| episode));
        for index in 0..count.min(40 * moments.len()) {
            let mut state = moments[stream.below(moments.len())].clone();
            if index % 2 == 1 {
                let episode = FIRST_FRESH_EPISODE + states.len() as u64;
                environment.reset(Placement { split: Split::Demonstration { seed }, episode })?;
                let mut fresh = environment.snapshot().context("the task has no snapshots")?;
                // A state starts with the time.
                arm.iter().for_each(|&joint| fresh.state[1 + joint] = state.state[1 + joint]);
                state = fresh;
            }
            states.push(state);
            held_out += usize::from(is_held_out);
        }
    }
    let mut drawn = Vec::from_iter(states.iter().map(|_| (file.new_frame(), Vec::new())));
    for_each_parallel(
        &mut Vec::from_iter(drawn.chunks_mut(256).zip(states.chunks(256))),
        |_, (drawn, states)| {
            let mut cameras = task.cameras()?;
            for (slot, Snapshot { state, .. }) in drawn.iter_mut().zip(*states) {
                slot.0.write(0, &cameras.draw(state)?)?;
                let values = others.iter().map(|&index| state[1 + index]).chain(cameras.fixtures());
                slot.1.extend(values.map(|value| value as f32));
            }
            Ok(())
        },
    )?;
    let (frames, rows): (Vec<_>, Vec<_>) = drawn.into_iter().unzip();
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
        targets: Targets::State {
            columns: varying.iter().map(name).collect(),
            values: values.select(Axis(1), &varying),
        },
        held_out,
        frames,
    })
}
