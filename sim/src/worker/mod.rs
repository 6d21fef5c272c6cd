//! Python workers, which run the simulators that are written in Python.

mod process;
mod shared;

pub use process::{Program, Worker, WorkerFault, bytes, floats, use_python};
pub use shared::SharingWorker;
