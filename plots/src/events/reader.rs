//! Streams the scalars out of one event file.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use prost::Message;

use super::message::{Event, Tensor};
use super::record::{self, Record};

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
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut file = BufReader::with_capacity(1 << 16, file);
    let mut left = size;
    let mut payload = Vec::new();
    let mut start = None;
    let mut damaged = 0;
    let mut faults = Vec::new();
    loop {
        let record = record::read(&mut file, &mut left, &mut payload)?;
        let event = match record {
            Record::Whole => Event::decode(&payload[..]).ok(),
            Record::Damaged => None,
            Record::End => break,
            Record::CutShort => {
                faults.push("its last record is cut short and is left out".to_owned());
                break;
            }
            Record::Lost if left == size => {
                faults
                    .push("it is not a TensorBoard event file, or is damaged from its first byte".to_owned());
                break;
            }
            Record::Lost => {
                faults.push(format!("it is damaged at byte {}, and the rest is left out", size - left));
                break;
            }
        };
        let Some(event) = event else {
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
    if damaged > 0 {
        faults.push(format!("damaged records are left out ({damaged} in all)"));
    }
    Ok(faults.into_iter().map(|fault| format!("{}: {fault}", path.display())).collect())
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
