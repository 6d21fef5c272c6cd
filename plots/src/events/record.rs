//! The TFRecord frame: a length, its checksum, the payload, and its checksum.

use std::fs::File;
use std::io::{self, BufReader, Read};

fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub fn frame(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_checksum(&length), payload, &masked_checksum(payload)].concat()
}

pub enum Record {
    Whole,
    End,
    /// The file stops inside the record, as when its writer was killed or is still at work.
    CutShort,
    /// The payload fails its checksum. Its length is sound, so later records can be read.
    Damaged,
    /// The length fails its checksum, so nothing after it can be found.
    Lost,
}

/// The bytes around a payload.
const FRAME_LENGTH: u64 = 16;
/// A longer record is a picture, a video or a graph, and is passed over unread.
const LONGEST_READ: u64 = 16 << 20;

/// Reads the next record into `payload`, given the `left` bytes of the file, which it counts down.
pub fn read(file: &mut BufReader<File>, left: &mut u64, payload: &mut Vec<u8>) -> io::Result<Record> {
    if *left < FRAME_LENGTH {
        return Ok(if *left == 0 { Record::End } else { Record::CutShort });
    }
    let mut length = [0; 8];
    let mut checksum = [0; 4];
    file.read_exact(&mut length)?;
    file.read_exact(&mut checksum)?;
    if checksum != masked_checksum(&length) {
        return Ok(Record::Lost);
    }
    let length = u64::from_le_bytes(length);
    if length > *left - FRAME_LENGTH {
        return Ok(Record::CutShort);
    }
    *left -= FRAME_LENGTH + length;
    payload.clear();
    if length > LONGEST_READ {
        file.seek_relative(length as i64 + 4)?;
        return Ok(Record::Whole);
    }
    payload.resize(length as usize, 0);
    file.read_exact(payload)?;
    file.read_exact(&mut checksum)?;
    Ok(if checksum == masked_checksum(payload) { Record::Whole } else { Record::Damaged })
}
