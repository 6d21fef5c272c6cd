//! Writes a forward pass down as an ONNX graph while it runs, so that it is not written twice.
//!
//! candle keeps its own graph private. So code that is exported calls the operations of [`Traced`] and our fused ones,
//! each of which computes as usual and, during a trace, adds its node. Any tensor that no node gave is a constant.

pub(crate) mod layers;
mod message;
mod operations;
mod picture;

use std::cell::RefCell;
use std::collections::HashMap;

use candle_core::{DType, Result, Tensor, TensorId, bail};
use prost::Message;

use message::{Attribute, BOOL, Constant, Entry, FLOAT, Graph, INT64, Model, Node, OperatorSet, Value};
pub use operations::{Traced, cat, furthest, row};
pub use picture::{picture, picture_input};

/// ONNX Runtime has read these since 1.13.
const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(crate) struct Trace {
    graph: Graph,
    /// These name the tensors that depend on an input, and those that do not.
    values: HashMap<TensorId, String>,
    constants: HashMap<TensorId, String>,
    names: usize,
}

impl Trace {
    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("_{}", self.names)
    }

    fn raw(&mut self, data_type: i32, dims: &[usize], raw_data: Vec<u8>) -> String {
        let name = self.fresh_name();
        let dims = dims.iter().map(|&size| size as i64).collect();
        self.graph.initializer.push(Constant { dims, data_type, name: name.clone(), raw_data });
        name
    }

    fn ints(&mut self, values: &[usize]) -> String {
        self.raw(
            INT64,
            &[values.len()],
            values.iter().flat_map(|&value| (value as i64).to_le_bytes()).collect(),
        )
    }

    fn scalar(&mut self, value: f32) -> String {
        self.raw(FLOAT, &[], value.to_le_bytes().into())
    }

    fn name(&mut self, tensor: &Tensor) -> Result<String> {
        if let Some(name) = self.values.get(&tensor.id()).or(self.constants.get(&tensor.id())) {
            return Ok(name.clone());
        }
        let flat = tensor.flatten_all()?;
        let name = match tensor.dtype() {
            DType::U32 => {
                let bytes =
                    flat.to_vec1::<u32>()?.into_iter().flat_map(|index| i64::from(index).to_le_bytes());
                self.raw(INT64, tensor.dims(), bytes.collect())
            }
            _ => self.raw(
                FLOAT,
                tensor.dims(),
                flat.to_vec1()?.into_iter().flat_map(f32::to_le_bytes).collect(),
            ),
        };
        self.constants.insert(tensor.id(), name.clone());
        Ok(name)
    }

    /// Adds a node, and returns the name of its output.
    fn node(&mut self, kind: &str, inputs: &[&str], attributes: impl Into<Vec<Attribute>>) -> String {
        let name = self.fresh_name();
        self.graph.node.push(Node {
            input: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: vec![name.clone()],
            op_type: kind.into(),
            attribute: attributes.into(),
        });
        name
    }

    fn cast(&mut self, input: &str, to: i32) -> String {
        self.node("Cast", &[input], [Attribute::int("to", to as usize)])
    }

    /// Gives a tensor the name by which its graph returns it.
    fn returned(&mut self, tensor: &Tensor, name: String) -> Result<Value> {
        let input = vec![self.name(tensor)?];
        let value = Value::new(&name, FLOAT, tensor.dims().iter().copied().map(Some));
        self.graph.node.push(Node {
            input,
            output: vec![name],
            op_type: "Identity".into(),
            attribute: Vec::new(),
        });
        Ok(value)
    }
}

pub(crate) fn is_tracing() -> bool {
    TRACE.with_borrow(Option::is_some)
}

fn with_trace<T>(work: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
    TRACE.with_borrow_mut(|trace| trace.as_mut().map_or_else(|| bail!("nothing is being traced"), work))
}

/// Returns `output`. If it depends on a trace's input, `write` gets the names of the `inputs` and adds its nodes.
fn record(
    output: Tensor,
    inputs: &[&Tensor],
    write: impl FnOnce(&mut Trace, &[&str]) -> Result<String>,
) -> Result<Tensor> {
    TRACE.with_borrow_mut(|trace| match trace {
        Some(trace) if inputs.iter().any(|input| trace.values.contains_key(&input.id())) => {
            let names = inputs.iter().map(|input| trace.name(input)).collect::<Result<Vec<_>>>()?;
            let name = write(trace, &Vec::from_iter(names.iter().map(String::as_str)))?;
            trace.adopt(&output, name)
        }
        _ => Ok(output),
    })
}

impl Trace {
    /// Returns a copy that goes by this name. candle's `detach` and `contiguous` then return that very tensor.
    fn adopt(&mut self, tensor: &Tensor, name: String) -> Result<Tensor> {
        let plain = tensor.detach().force_contiguous()?;
        self.values.insert(plain.id(), name);
        Ok(plain)
    }
}

/// Declares an input of the graph, for which `example` stands meanwhile.
pub fn input(name: &str, example: &Tensor) -> Result<Tensor> {
    with_trace(|trace| {
        trace.graph.input.push(Value::new(name, FLOAT, example.dims().iter().copied().map(Some)));
        trace.adopt(example, name.to_owned())
    })
}

/// Returns what `work` does if the one number in `flag` is not 0, and else `otherwise`. The graph then skips the work.
pub fn only_if(
    flag: &Tensor,
    otherwise: &[Tensor],
    work: impl FnOnce() -> anyhow::Result<Vec<Tensor>>,
) -> anyhow::Result<Vec<Tensor>> {
    let outer = with_trace(|trace| Ok(std::mem::take(&mut trace.graph.node)))?;
    let results = work()?;
    anyhow::ensure!(
        results.iter().map(Tensor::dims).eq(otherwise.iter().map(Tensor::dims)),
        "the branches give {results:?} and {otherwise:?}"
    );
    Ok(with_trace(|trace| {
        let mut attribute = Vec::new();
        for (side, tensors) in [("then_branch", &results[..]), ("else_branch", otherwise)] {
            let mut output = Vec::new();
            for tensor in tensors {
                let name = trace.fresh_name();
                output.push(trace.returned(tensor, name)?);
            }
            let node = std::mem::take(&mut trace.graph.node);
            attribute
                .push(Attribute::graph(side, Graph { node, name: side.into(), output, ..Graph::default() }));
        }
        trace.graph.node = outer;
        let flag = trace.name(flag)?;
        let input = vec![trace.cast(&flag, BOOL)];
        let output = Vec::from_iter(results.iter().map(|_| trace.fresh_name()));
        trace.graph.node.push(Node { input, output: output.clone(), op_type: "If".into(), attribute });
        results.iter().zip(output).map(|(tensor, name)| trace.adopt(tensor, name)).collect()
    })?)
}

/// Traces `pass`, which declares its inputs and returns its named outputs, and returns the ONNX file.
///
/// It is run twice, with its number, and must take other examples each time. An operation that is not traced would
/// pass for a constant, and shows as a difference between the two.
pub fn to_onnx(
    metadata: &[(&str, String)],
    pass: impl Fn(u64) -> anyhow::Result<Vec<(&'static str, Tensor)>>,
) -> anyhow::Result<Vec<u8>> {
    let write = |number| {
        TRACE.set(Some(Trace::default()));
        let outputs = pass(number);
        let mut trace = TRACE.take().unwrap_or_default();
        for (name, tensor) in outputs? {
            let value = trace.returned(&tensor, name.into())?;
            trace.graph.output.push(value);
        }
        let model = Model {
            ir_version: IR_VERSION,
            producer_name: "zpolicy".into(),
            graph: Some(Graph { name: "policy".into(), ..trace.graph }),
            opset_import: vec![OperatorSet { version: OPSET }],
            metadata_props: metadata
                .iter()
                .map(|(key, value)| Entry { key: (*key).into(), value: value.clone() })
                .collect(),
        };
        anyhow::Ok(model.encode_to_vec())
    };
    let file = write(0)?;
    anyhow::ensure!(
        file == write(1)?,
        "a part of it computes with an operation that has no ONNX form. Write that part with those of `Traced`"
    );
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn an_operation_that_is_not_traced_is_found_out() {
        let export = |square: fn(&Tensor) -> Result<Tensor>| {
            to_onnx(&[], |number| {
                let x =
                    input("x", &Stream::new(number, "example", 0).noise((1, 3), &candle_core::Device::Cpu)?)?;
                Ok(vec![("y", square(&x)?.plus(&x)?)])
            })
        };
        let file = Model::decode(&export(|x| x.times(x)).unwrap()[..]).unwrap();
        assert!(file.graph.unwrap().node.iter().map(|node| &node.op_type).eq(["Mul", "Add", "Identity"]));
        assert!(export(Tensor::sqr).unwrap_err().to_string().contains("no ONNX form"));
        assert!(!is_tracing());
    }
}
