//! The TFRecord frame: a length, its checksum, the payload, and its checksum.

/// The bytes around a payload.
pub const FRAME_LENGTH: u64 = 16;

pub fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub fn frame(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_checksum(&length), payload, &masked_checksum(payload)].concat()
}
