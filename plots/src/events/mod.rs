//! TensorBoard's event files: protobuf messages in TFRecord frames.

pub(crate) mod message;
pub(crate) mod record;
mod writer;

pub use writer::EventWriter;
pub(crate) use writer::{WRITER_MARK, fresh_file_name, now};
