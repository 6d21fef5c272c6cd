//! TensorBoard's event files: protobuf messages in TFRecord frames.

mod message;
mod reader;
mod record;
mod writer;

pub(crate) use reader::{Scalar, read_scalars};
pub use writer::EventWriter;
pub(crate) use writer::{WRITER_MARK, fresh_file_name, now};
