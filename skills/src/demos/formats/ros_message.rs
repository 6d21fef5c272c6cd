//! A `sensor_msgs/JointState` as ROS 1 or 2 serialises it.

use std::borrow::Cow;

use zpolicy_files::plain;

pub const KINDS: [&str; 2] = ["sensor_msgs/JointState", "sensor_msgs/msg/JointState"];
/// What a zstd frame begins with. CDR begins with a zero.
pub const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
const MAX_BYTES: usize = 1 << 20;

pub struct Message {
    /// When it was received, in nanoseconds.
    pub arrival: u64,
    pub is_cdr: bool,
    pub bytes: Vec<u8>,
}

/// ROS 1 packs its fields, and CDR puts each at a multiple of its size.
struct Fields<'a> {
    bytes: &'a [u8],
    at: usize,
    is_aligned: bool,
    is_big_endian: bool,
}

impl Fields<'_> {
    fn next<const N: usize>(&mut self) -> Option<[u8; N]> {
        let start = if self.is_aligned { self.at.next_multiple_of(N) } else { self.at };
        let mut field = *self.bytes.get(start..)?.first_chunk()?;
        if self.is_big_endian {
            field.reverse();
        }
        self.at = start + N;
        Some(field)
    }

    fn count(&mut self) -> Option<u32> {
        self.next().map(u32::from_le_bytes)
    }

    fn text(&mut self) -> Option<String> {
        let length = self.count()? as usize;
        let bytes = self.bytes.get(self.at..self.at + length)?;
        self.at += length;
        Some(String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned())
    }
}

impl Message {
    /// The stamp in nanoseconds, and each joint with its position. A message of speeds alone has none.
    pub fn decode(&self) -> Option<(u64, Vec<(String, f64)>)> {
        // ROS 2 may compress each message by itself.
        let bytes = match self.is_cdr && self.bytes.starts_with(ZSTD) {
            true => Cow::Owned(zstd::bulk::decompress(&self.bytes, MAX_BYTES).ok()?),
            false => Cow::Borrowed(&self.bytes),
        };
        // CDR's first four bytes give its byte order, and ROS 1's a sequence number.
        let mut fields = Fields {
            bytes: bytes.get(4..)?,
            at: 0,
            is_aligned: self.is_cdr,
            is_big_endian: self.is_cdr && bytes[1] % 2 == 0,
        };
        let seconds = fields.count()?;
        let nanoseconds = fields.count()?;
        let _frame = fields.text()?;
        let names: Vec<_> =
            (0..fields.count()?).map(|_| fields.text().as_deref().map(plain)).collect::<Option<_>>()?;
        let positions: Vec<_> =
            (0..fields.count()?).map(|_| fields.next().map(f64::from_le_bytes)).collect::<Option<_>>()?;
        let stamp = u64::from(seconds) * 1_000_000_000 + u64::from(nanoseconds);
        let is_whole = positions.is_empty() || positions.len() == names.len();
        is_whole.then(|| (stamp, names.into_iter().zip(positions).collect()))
    }
}
