//! Turns decoded poses into the steps of a reference that tracks them, in the robot's column order.

use candle_core::{Device, Result, Tensor, bail};

use super::expect_shape;
use crate::launch::kernel;

/// Where each action finds its pose, and how far its reference may move in one step.
pub struct ColumnMap {
    /// [2, actions]: the pose columns, then the bounds, with −1 for none.
    table: Tensor,
    columns_needed: usize,
}

impl ColumnMap {
    /// One entry for each action. An entry with no bound is passed on as it is, not differenced.
    pub fn new(entries: &[(usize, Option<f32>)], device: &Device) -> Result<Self> {
        let columns = entries.iter().map(|(column, _)| *column as f32);
        let table = columns.chain(entries.iter().map(|(_, bound)| bound.unwrap_or(-1.0))).collect();
        let columns_needed = entries.iter().map(|(column, _)| column + 1).max().unwrap_or(0);
        Ok(Self { table: Tensor::from_vec(table, (2, entries.len()), device)?, columns_needed })
    }
}

/// `poses` is [segments, length, columns], and the references start at `start` [segments, actions].
/// Returns their changes, [segments, length, actions]. No gradient flows through it.
pub fn reference_differences(poses: &Tensor, start: &Tensor, map: &ColumnMap) -> Result<Tensor> {
    let (segments, length, columns) = poses.dims3()?;
    let actions = map.table.dim(1)?;
    expect_shape("the start", start, (segments, actions))?;
    if columns < map.columns_needed {
        bail!("the poses have {columns} columns, but the map reads {}", map.columns_needed);
    }
    differences()
        .on(segments * actions, &[poses, start, &map.table])
        .sizes(&[length, columns, actions])
        .output((segments, length, actions))
}

kernel! {
    fn differences(call, out) {
        let [poses, start, table, ..] = call.inputs;
        let [length, columns, actions, _] = call.sizes;
        let sources = &table[..actions];
        let bounds = &table[actions..][..actions];
        let mut references = start.to_vec();
        for (row, (out, poses)) in out.chunks_exact_mut(actions).zip(poses.chunks_exact(columns)).enumerate() {
            for (out, &source) in out.iter_mut().zip(sources) {
                *out = poses[source as usize];
            }
            let references = &mut references[row / length * actions..][..actions];
            for ((out, reference), &bound) in out.iter_mut().zip(references).zip(bounds) {
                let pose = *out;
                let wanted = *out - *reference;
                let change = if wanted.abs() > bound { bound.copysign(wanted) } else { wanted };
                *out = if bound < 0.0 { pose } else { change };
                // Landing on the pose itself keeps rounding from adding up along the segment.
                *reference = if change.abs() < bound { pose } else { *reference + change };
            }
        }
    }
}
