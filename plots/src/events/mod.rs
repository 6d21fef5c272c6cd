//! TensorBoard's event files: protobuf messages in TFRecord frames.

mod message;
mod reader;
mod record;
mod writer;

pub use reader::{Scalar, read_scalars};
pub use writer::{EventWriter, fresh_file_name, now, our_event_files};
