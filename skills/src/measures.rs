//! Simple measures of demonstrations and of decoded paths.

use crate::demos::{Column, Role};

/// A joint counts as moving if it spans more than this many radians within some stretch.
const MOVING_RANGE: f32 = 0.1;

/// The joints that move. Without joints, whatever changes but the grippers. `spans_over` tells
/// whether a column's range within some stretch is above a bound.
pub fn moving_columns(columns: &[Column], spans_over: impl Fn(usize, f32) -> bool) -> Vec<usize> {
    let has_joints = columns.iter().any(|column| column.role == Role::Joint);
    let moves = |&column: &usize| match columns[column].role {
        Role::Joint => spans_over(column, MOVING_RANGE),
        Role::Gripper => false,
        _ => !has_joints && spans_over(column, 0.0),
    };
    (0..columns.len()).filter(moves).collect()
}

/// `path` is [rows × width].
pub fn range(path: &[f32], width: usize, column: usize) -> f32 {
    let values = || path.iter().copied().skip(column).step_by(width);
    values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)
}

pub fn root_mean_square(values: impl Iterator<Item = f32>) -> f64 {
    let (sum, count) =
        values.fold((0.0, 0.0), |(sum, count), value| (sum + f64::from(value).powi(2), count + 1.0));
    (sum / count).sqrt()
}

/// Takes at most `most` of the items, evenly spread.
pub fn evenly<T>(items: impl ExactSizeIterator<Item = T>, most: usize) -> Vec<T> {
    let step = items.len().div_ceil(most).max(1);
    items.step_by(step).collect()
}
