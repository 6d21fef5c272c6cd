//! candle's operations, each with its ONNX form. Those of two tensors broadcast, and a flag is 1 or 0.

use candle_core::shape::ShapeWithOneHole;
use candle_core::{DType, Device, Result, Tensor};

use super::message::{Attribute, BOOL, FLOAT};
use super::record;
use crate::fused;

/// Records one node that takes just these inputs.
fn plain(kind: &str, output: Result<Tensor>, inputs: &[&Tensor]) -> Result<Tensor> {
    record(output?, inputs, |trace, names| Ok(trace.node(kind, names, [])))
}

fn flag(kind: &str, output: Result<Tensor>, inputs: &[&Tensor]) -> Result<Tensor> {
    record(output?.to_dtype(DType::F32)?, inputs, |trace, names| {
        let truth = trace.node(kind, names, []);
        Ok(trace.cast(&truth, FLOAT))
    })
}

fn reduced(kind: &str, output: Result<Tensor>, input: &Tensor, axis: usize) -> Result<Tensor> {
    record(output?, &[input], |trace, names| Ok(trace.node(kind, names, [Attribute::ints("axes", &[axis])])))
}

pub fn cat(parts: &[impl AsRef<Tensor>], axis: usize) -> Result<Tensor> {
    let filled = Vec::from_iter(parts.iter().map(AsRef::as_ref).filter(|part| part.elem_count() > 0));
    record(Tensor::cat(parts, axis)?, &filled, |trace, names| {
        Ok(trace.node("Concat", names, [Attribute::int("axis", axis)]))
    })
}

/// This is [`fused::furthest_of_last`], where `known` ends with `present`. A trace has one present slot, and `span` known ones.
pub fn furthest(known: &Tensor, present: &Tensor, span: usize) -> Result<Tensor> {
    record(fused::furthest_of_last(known, present.dim(1)?, span)?, &[known, present], |trace, names| {
        let changes = trace.node("Sub", names, []);
        let sizes = trace.node("Abs", &[&changes], []);
        let places = trace.node("ArgMax", &[&sizes], [Attribute::int("axis", 1)]);
        Ok(trace.node("GatherElements", &[names[0], &places], [Attribute::int("axis", 1)]))
    })
}

pub trait Traced: AsRef<Tensor> {
    fn plus(&self, other: &Tensor) -> Result<Tensor> {
        plain("Add", self.as_ref().broadcast_add(other), &[self.as_ref(), other])
    }

    fn minus(&self, other: &Tensor) -> Result<Tensor> {
        plain("Sub", self.as_ref().broadcast_sub(other), &[self.as_ref(), other])
    }

    fn times(&self, other: &Tensor) -> Result<Tensor> {
        plain("Mul", self.as_ref().broadcast_mul(other), &[self.as_ref(), other])
    }

    fn over(&self, other: &Tensor) -> Result<Tensor> {
        plain("Div", self.as_ref().broadcast_div(other), &[self.as_ref(), other])
    }

    fn at_least(&self, other: &Tensor) -> Result<Tensor> {
        plain("Max", self.as_ref().broadcast_maximum(other), &[self.as_ref(), other])
    }

    fn at_most(&self, other: &Tensor) -> Result<Tensor> {
        plain("Min", self.as_ref().broadcast_minimum(other), &[self.as_ref(), other])
    }

    /// The matrix product.
    fn product(&self, other: &Tensor) -> Result<Tensor> {
        plain("MatMul", self.as_ref().matmul(other), &[self.as_ref(), other])
    }

    fn exceeds(&self, other: &Tensor) -> Result<Tensor> {
        flag("Greater", self.as_ref().broadcast_gt(other), &[self.as_ref(), other])
    }

    fn equals(&self, other: &Tensor) -> Result<Tensor> {
        flag("Equal", self.as_ref().broadcast_eq(other), &[self.as_ref(), other])
    }

    /// Takes `yes` where it is not 0, and else `no`, even beside a NaN.
    fn choosing(&self, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
        let flags = self.as_ref();
        let shape = yes.broadcast_add(no)?.broadcast_add(flags)?.shape().clone();
        let [all, yeses, noes] = [flags, yes, no].map(|own| own.broadcast_as(&shape));
        record(all?.ne(0.0)?.where_cond(&yeses?, &noes?)?, &[flags, yes, no], |trace, names| {
            let truth = trace.cast(names[0], BOOL);
            Ok(trace.node("Where", &[&truth, names[1], names[2]], []))
        })
    }

    /// Returns `factor` × it + `offset`.
    fn scaled(&self, factor: f64, offset: f64) -> Result<Tensor> {
        record(self.as_ref().affine(factor, offset)?, &[self.as_ref()], |trace, names| {
            let mut value = names[0].to_owned();
            for (kind, number, idle) in [("Mul", factor, 1.0), ("Add", offset, 0.0)] {
                if number != idle {
                    let number = trace.scalar(number as f32);
                    value = trace.node(kind, &[&value, &number], []);
                }
            }
            Ok(value)
        })
    }

    fn clipped(&self, low: f32, high: f32) -> Result<Tensor> {
        record(self.as_ref().clamp(low, high)?, &[self.as_ref()], |trace, names| {
            let [low, high] = [low, high].map(|end| trace.scalar(end));
            Ok(trace.node("Clip", &[names[0], &low, &high], []))
        })
    }

    /// Applies a `function` of each number, which ONNX has by the name `kind`.
    fn each(&self, kind: &str, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        plain(kind, function(self.as_ref()), &[self.as_ref()])
    }

    fn squared(&self) -> Result<Tensor> {
        plain("Mul", self.as_ref().sqr(), &[self.as_ref(); 2])
    }

    /// These three keep the axis, with a size of 1.
    fn mean_along(&self, axis: usize) -> Result<Tensor> {
        reduced("ReduceMean", self.as_ref().mean_keepdim(axis), self.as_ref(), axis)
    }

    fn max_along(&self, axis: usize) -> Result<Tensor> {
        reduced("ReduceMax", self.as_ref().max_keepdim(axis), self.as_ref(), axis)
    }

    fn sum_along(&self, axis: usize) -> Result<Tensor> {
        record(self.as_ref().sum_keepdim(axis)?, &[self.as_ref()], |trace, names| {
            let axes = trace.ints(&[axis]);
            Ok(trace.node("ReduceSum", &[names[0], &axes], []))
        })
    }

    fn reshaped(&self, shape: impl ShapeWithOneHole) -> Result<Tensor> {
        let output = self.as_ref().reshape(shape)?;
        record(output.clone(), &[self.as_ref()], |trace, names| {
            let shape = trace.ints(output.dims());
            Ok(trace.node("Reshape", &[names[0], &shape], [Attribute::int("allowzero", 1)]))
        })
    }

    /// Broadcasts it.
    fn spread_to(&self, shape: &[usize]) -> Result<Tensor> {
        record(self.as_ref().broadcast_as(shape)?, &[self.as_ref()], |trace, names| {
            let shape = trace.ints(shape);
            Ok(trace.node("Expand", &[names[0], &shape], []))
        })
    }

    fn narrowed(&self, axis: usize, first: usize, count: usize) -> Result<Tensor> {
        record(self.as_ref().narrow(axis, first, count)?, &[self.as_ref()], |trace, names| {
            let [first, end, axis] = [first, first + count, axis].map(|number| trace.ints(&[number]));
            Ok(trace.node("Slice", &[names[0], &first, &end, &axis], []))
        })
    }

    fn transposed(&self, first: usize, second: usize) -> Result<Tensor> {
        record(self.as_ref().transpose(first, second)?, &[self.as_ref()], |trace, names| {
            let mut order = Vec::from_iter(0..self.as_ref().rank());
            order.swap(first, second);
            Ok(trace.node("Transpose", names, [Attribute::ints("perm", &order)]))
        })
    }

    /// Takes the slices of the first axis at these `places`.
    fn rows_at(&self, places: &[u32]) -> Result<Tensor> {
        record(fused::rows_at(self.as_ref(), places)?, &[self.as_ref()], |trace, names| {
            let places = trace.name(&Tensor::new(places, &Device::Cpu)?)?;
            Ok(trace.node("Gather", &[names[0], &places], []))
        })
    }

    /// Returns a vector of `count` sums, to which each of this vector's numbers is added at its place.
    fn sums_at(&self, places: &[u32], count: usize) -> Result<Tensor> {
        record(fused::sums_at(self.as_ref(), places, count)?, &[self.as_ref()], |trace, names| {
            let zeros = trace.name(&Tensor::zeros(count, DType::F32, &Device::Cpu)?)?;
            let places = trace.name(&Tensor::new(places, &Device::Cpu)?)?;
            Ok(trace.node(
                "ScatterElements",
                &[&zeros, &places, names[0]],
                [Attribute::text("reduction", "add")],
            ))
        })
    }

    /// Takes these columns of [rows, columns].
    fn columns(&self, columns: impl IntoIterator<Item = usize>) -> Result<Tensor> {
        let places = Vec::from_iter(columns.into_iter().map(|column| column as u32));
        let own = self.as_ref();
        if places.is_empty() {
            return Tensor::zeros((own.dim(0)?, 0), DType::F32, own.device());
        }
        let places = Tensor::new(places, own.device())?;
        record(own.index_select(&places, 1)?, &[own, &places], |trace, names| {
            Ok(trace.node("Gather", names, [Attribute::int("axis", 1)]))
        })
    }
}

impl Traced for Tensor {}

/// Returns the numbers as [1, count], on the CPU.
pub fn row(values: impl IntoIterator<Item = f32>) -> Result<Tensor> {
    let values = Vec::from_iter(values);
    let count = values.len();
    Tensor::from_vec(values, (1, count), &Device::Cpu)
}
