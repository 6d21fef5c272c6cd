//! Remembers the last programs, and captures those that keep coming as CUDA graphs.

use std::collections::VecDeque;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::sys::CUgraphInstantiate_flags_enum;
use candle_core::cuda::cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
use candle_core::cuda::cudarc::driver::{CudaGraph, CudaStream};

use super::Result;
use super::program::{Parameters, Program};

const MAX_REMEMBERED: usize = 128;
/// A capture costs about as much as sending the commands this many times.
const RUNS_BEFORE_CAPTURE: usize = 3;
/// Fewer commands are sent as soon as a graph is.
const MIN_COMMANDS: usize = 3;

struct Known {
    program: Program,
    runs: usize,
    graph: Option<CudaGraph>,
}

/// The latest comes first.
#[derive(Default)]
pub struct Graphs(VecDeque<Known>);

impl Graphs {
    pub fn run(&mut self, program: &Program, parameters: &Parameters, stream: &Arc<CudaStream>) -> Result {
        if program.commands.len() < MIN_COMMANDS {
            return program.send(parameters);
        }
        let found =
            self.0.iter().position(|known| known.program == *program).and_then(|index| self.0.remove(index));
        self.0.truncate(MAX_REMEMBERED - 1);
        let known = self.0.push_front_mut(found.unwrap_or_else(|| Known {
            program: program.clone(),
            runs: 0,
            graph: None,
        }));
        if known.runs == RUNS_BEFORE_CAPTURE {
            stream.begin_capture(CU_STREAM_CAPTURE_MODE_RELAXED)?;
            let sent = program.send(parameters);
            known.graph = sent.and(stream.end_capture(CUgraphInstantiate_flags_enum(0)))?;
        }
        known.runs += 1;
        known.graph.as_ref().map_or_else(|| program.send(parameters), CudaGraph::launch)
    }
}
