//! Blosc 1, which packs most Zarr chunks.

const HEADER: usize = 16;
/// Flags in the header's third byte.
const STORED: u8 = 2;
const BIT_SHUFFLED: u8 = 4;

/// `size` is the most bytes that it may hold. The bit shuffle is undone here: Blosc 1 leaves a block
/// alone unless it has a multiple of eight numbers, and the library follows Blosc 2, which does not.
pub fn decode(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let header: &[u8; HEADER] = packed.first_chunk()?;
    let (width, block) =
        (usize::from(header[3]).max(1), u32::from_le_bytes(*header[8..].first_chunk()?) as usize);
    let is_bit_shuffled = header[0] <= 2 && header[2] & (STORED | BIT_SHUFFLED) == BIT_SHUFFLED;
    let (mut packed, mut whole) = (packed.to_vec(), vec![0; size]);
    if is_bit_shuffled {
        packed[2] &= !BIT_SHUFFLED;
    }
    let written = usize::try_from(blusc::blosc1_decompress(&packed, &mut whole)).ok()?;
    whole.truncate(written);
    for block in
        whole.chunks_mut(block.max(1)).filter(|block| is_bit_shuffled && block.len() / width % 8 == 0)
    {
        let (count, planes) = (block.len() / width, block.to_vec());
        for (at, byte) in block[..count * width].iter_mut().enumerate() {
            let (number, first_plane) = (at / width, 8 * (at % width));
            let bit =
                |bit: usize| (planes[((first_plane + bit) * count + number) / 8] >> (number % 8) & 1) << bit;
            *byte = (0..8).map(bit).sum();
        }
    }
    Some(whole)
}
