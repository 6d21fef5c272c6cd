//! Commands for a GPU with all their arguments, which can be compared and sent later.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::{from_ref, null_mut};

use candle_core::cuda::cudarc::driver::DriverError;
use candle_core::cuda::cudarc::driver::sys::{CUfunction, CUresult, cuFuncGetParamInfo};

use super::Result;
use super::driver::{CopyWithin, Fill, Launch, Product};

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    /// With the place of its arguments among the program's.
    Kernel(Launch, usize),
    /// With the factors on the product and on what the output held.
    Product(Product, [f32; 2]),
    Fill(Fill),
    Copy(CopyWithin),
}

#[derive(Clone, Default, PartialEq)]
pub struct Program {
    arguments: Vec<u8>,
    pub commands: Vec<Command>,
}

/// The bytes that each of a kernel's parameters takes up.
#[derive(Default)]
pub struct Parameters(HashMap<CUfunction, Vec<Range<usize>>>);

impl Parameters {
    fn of(&mut self, function: CUfunction) -> Result<&[Range<usize>]> {
        let unknown = match self.0.entry(function) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(unknown) => unknown,
        };
        let mut all = Vec::new();
        loop {
            let (mut start, mut size) = (0, 0);
            match unsafe { cuFuncGetParamInfo(function, all.len(), &mut start, &mut size) } {
                // That is how the driver says that there are no more.
                CUresult::CUDA_ERROR_INVALID_VALUE => return Ok(unknown.insert(all)),
                status => status.result()?,
            }
            all.push(start..start + size);
        }
    }
}

impl Program {
    pub fn clear(&mut self) {
        self.arguments.clear();
        self.commands.clear();
    }

    /// Keeps a copy of the call's arguments, and returns the command that reads it.
    pub unsafe fn kernel(&mut self, call: Launch, parameters: &mut Parameters) -> Result<Command> {
        if !call.extra.is_null() {
            return Err(DriverError(CUresult::CUDA_ERROR_NOT_SUPPORTED));
        }
        let first = self.arguments.len();
        for (index, bytes) in parameters.of(call.function)?.iter().enumerate() {
            self.arguments.resize(first + bytes.start, 0);
            let given =
                unsafe { std::slice::from_raw_parts((*call.parameters.add(index)).cast(), bytes.len()) };
            self.arguments.extend_from_slice(given);
        }
        Ok(Command::Kernel(Launch { parameters: null_mut(), ..call }, first))
    }

    /// Gives the driver one command after another.
    pub fn send(&self, parameters: &Parameters) -> Result {
        // SAFETY: each is a call as its maker made it, and no memory that it touches has been freed since.
        let send = |&command: &Command| match command {
            Command::Kernel(call, first) => {
                let pointer =
                    |bytes: &Range<usize>| self.arguments[first + bytes.start..].as_ptr().cast_mut().cast();
                let mut pointers = Vec::from_iter(parameters.0[&call.function].iter().map(pointer));
                unsafe { Launch { parameters: pointers.as_mut_ptr(), ..call }.send() }.result()
            }
            Command::Product(call, factors) => {
                let [factor, kept] = factors.each_ref().map(|number| from_ref(number).cast());
                let status = unsafe { Product { factor, kept, ..call }.send() };
                status.result().or(Err(DriverError(CUresult::CUDA_ERROR_LAUNCH_FAILED)))
            }
            Command::Fill(call) => unsafe { call.send() }.result(),
            Command::Copy(call) => unsafe { call.send() }.result(),
        };
        self.commands.iter().try_for_each(send)
    }
}
