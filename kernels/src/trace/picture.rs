//! A camera's picture of any size as an input, cropped and resized as [`zpolicy_files::picture::adapt`] does it.

use candle_core::{Result, Tensor};
use zpolicy_files::picture::{Crop, ROUNDING};

use super::message::{Attribute, DOUBLE, FLOAT, UINT8, Value};
use super::{Trace, with_trace};

/// Declares an input of [height, width, channels] bytes.
pub fn picture_input(name: &str, channels: usize) -> Result<()> {
    with_trace(|trace| {
        trace.graph.input.push(Value::new(name, UINT8, [None, None, Some(channels)]));
        Ok(())
    })
}

/// Returns that input in the shape of `example`, [1, height, width, channels], as whole numbers from 0 to 255.
pub fn picture(name: &str, crop: Crop, example: &Tensor) -> Result<Tensor> {
    let (_, height, width, channels) = example.dims4()?;
    with_trace(|trace| {
        let down = trace.coverage(name, 0, crop.down, height);
        let across = trace.coverage(name, 1, crop.across, width);
        let values = trace.cast(name, FLOAT);
        let lines = trace.node("Flatten", &[&values], []);
        let lines = trace.node("MatMul", &[&down, &lines], []);
        let shape = [height as i64, -1, channels as i64];
        let shape = trace.raw(super::INT64, &[3], shape.into_iter().flat_map(i64::to_le_bytes).collect());
        let lines = trace.node("Reshape", &[&lines, &shape], []);
        // With the channels first, the second product is a few large ones too.
        let planes = trace.node("Transpose", &[&lines], [Attribute::ints("perm", &[2, 1, 0])]);
        let planes = trace.node("MatMul", &[&across, &planes], []);
        let means = trace.node("Transpose", &[&planes], [Attribute::ints("perm", &[2, 1, 0])]);
        let rounding = trace.scalar(ROUNDING);
        let raised = trace.node("Add", &[&means, &rounding], []);
        let whole = trace.node("Floor", &[&raised], []);
        let shape = trace.ints(example.dims());
        let image = trace.node("Reshape", &[&whole, &shape], []);
        trace.adopt(example, image)
    })
}

impl Trace {
    fn doubles(&mut self, dims: &[usize], values: impl IntoIterator<Item = f64>) -> String {
        self.raw(DOUBLE, dims, values.into_iter().flat_map(f64::to_le_bytes).collect())
    }

    /// Returns [new, old]: the share of each new pixel that each old one covers, along this axis of the picture.
    fn coverage(&mut self, picture: &str, axis: usize, [from, to]: [f32; 2], new: usize) -> String {
        let sizes = [Attribute::int("start", axis), Attribute::int("end", axis + 1)];
        let old = self.node("Shape", &[picture], sizes);
        let old = self.node("Squeeze", &[&old], []);
        let old = self.cast(&old, DOUBLE);
        let share = f64::from(to - from) / new as f64;
        let [zero, one, share_name] = [0.0, 1.0, share].map(|number| self.doubles(&[], [number]));
        let [starts, ends] = [0, 1].map(|next| {
            let edges = self
                .doubles(&[new, 1], (0..new).map(|pixel| f64::from(from) + share * (pixel + next) as f64));
            self.node("Mul", &[&edges, &old], [])
        });
        let lefts = self.node("Range", &[&zero, &old, &one], []);
        let rights = self.node("Add", &[&lefts, &one], []);
        let firsts = self.node("Max", &[&starts, &lefts], []);
        let lasts = self.node("Min", &[&ends, &rights], []);
        let overlaps = self.node("Sub", &[&lasts, &firsts], []);
        let overlaps = self.node("Max", &[&overlaps, &zero], []);
        let step = self.node("Mul", &[&share_name, &old], []);
        let shares = self.node("Div", &[&overlaps, &step], []);
        self.cast(&shares, FLOAT)
    }
}
