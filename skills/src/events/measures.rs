//! Small measures of rows and places.

/// Returns the value below which this share of them lie, or 0 if there are none.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> f32 {
    let mut values = Vec::from_iter(values);
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f32).round() as usize, f32::total_cmp).1
}

/// Returns the median of each number of these equally long rows.
pub fn medians<'a>(rows: impl Iterator<Item = &'a Vec<f32>> + Clone) -> Vec<f32> {
    let width = rows.clone().next().map_or(0, Vec::len);
    (0..width).map(|column| quantile(rows.clone().map(|row| row[column]), 0.5)).collect()
}

pub fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
}

pub fn picked(row: &[f32], columns: &[usize]) -> Vec<f32> {
    columns.iter().map(|&column| row[column]).collect()
}
