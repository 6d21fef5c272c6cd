//! Streams the scalars out of one event file.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::Result;
use prost::Message;

use super::message::{Event, Tensor};
use super::record::{FRAME_LENGTH, masked_checksum};

/// A longer record is a picture, a video or a graph, and is passed over unread.
const LONGEST_READ: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Scalar {
    pub step: f64,
    /// The time since the file's first event.
    pub seconds: f64,
    pub value: f64,
}

/// Calls `visit` with each scalar and its tag, and returns a warning for what could not be read.
///
/// A file that is still growing is read as far as it reached when it was opened.
pub fn read_scalars(path: &Path, mut visit: impl FnMut(&str, Scalar) -> Result<()>) -> Result<Vec<String>> {
    zpolicy_files::check_not_pointer(path)?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut file = BufReader::with_capacity(1 << 16, file);
    let mut left = size;
    let mut payload = Vec::new();
    let mut start = None;
    let mut damaged = 0;
    // Where the reading stops short, a record is unfinished unless its length is found damaged.
    let mut fault = "its last record is cut short and is left out".to_owned();
    while left >= FRAME_LENGTH {
        let mut length = [0; 8];
        let mut checksum = [0; 4];
        file.read_exact(&mut length)?;
        file.read_exact(&mut checksum)?;
        if checksum != masked_checksum(&length) {
            fault = match size - left {
                0 => "it is not a TensorBoard event file, or is damaged from its first byte".to_owned(),
                at => format!("it is damaged at byte {at}, and the rest is left out"),
            };
            break;
        }
        let length = u64::from_le_bytes(length);
        let Some(rest) = (left - FRAME_LENGTH).checked_sub(length) else { break };
        left = rest;
        if length > LONGEST_READ {
            file.seek_relative(length as i64 + 4)?;
            continue;
        }
        payload.resize(length as usize, 0);
        file.read_exact(&mut payload)?;
        file.read_exact(&mut checksum)?;
        // The length of a damaged payload is sound, so later records can be read.
        let Some(event) = Event::decode(&*payload).ok().filter(|_| checksum == masked_checksum(&payload))
        else {
            damaged += 1;
            continue;
        };
        let seconds = event.wall_time - *start.get_or_insert(event.wall_time);
        for entry in event.summary.iter().flat_map(|summary| &summary.values) {
            if let Some(value) =
                entry.simple_value.map(f64::from).or_else(|| only_number(entry.tensor.as_ref()?))
            {
                visit(&entry.tag, Scalar { step: event.step as f64, seconds, value })?;
            }
        }
    }
    let mut faults = Vec::from_iter((left > 0).then(|| format!("{}: {fault}", path.display())));
    if damaged > 0 {
        faults.push(format!("{}: damaged records are left out ({damaged} in all)", path.display()));
    }
    Ok(faults)
}

/// TensorFlow 2 stores a scalar as a tensor of one number.
fn only_number(tensor: &Tensor) -> Option<f64> {
    // From TensorBoard's `types.proto`.
    const FLOAT: i32 = 1;
    const DOUBLE: i32 = 2;
    const INT32: i32 = 3;
    const INT64: i32 = 9;
    fn only<T: Copy, const N: usize>(listed: &[T], bytes: &[u8], decode: fn([u8; N]) -> T) -> Option<T> {
        if let [number] = listed { Some(*number) } else { bytes.try_into().ok().map(decode) }
    }
    match tensor.dtype {
        FLOAT => only(&tensor.floats, &tensor.content, f32::from_le_bytes).map(f64::from),
        DOUBLE => only(&tensor.doubles, &tensor.content, f64::from_le_bytes),
        INT32 => only(&tensor.integers, &tensor.content, i32::from_le_bytes).map(f64::from),
        INT64 => only(&tensor.long_integers, &tensor.content, i64::from_le_bytes).map(|number| number as f64),
        _ => None,
    }
}
