//! Stored bytes as numbers.

use itertools::Itertools;

use crate::demos::values::{BLOCK, Block};
use crate::demos::{Role, Values, labels};

/// A kind of number as NumPy spells it: `f`, `i`, `u` or `b`, with its size in bytes.
#[derive(Clone, Copy)]
pub struct Number {
    pub kind: char,
    pub size: usize,
    pub is_big_endian: bool,
}

impl Number {
    /// Parses a NumPy type string such as `<f4`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut letters = text.chars();
        let [order, kind] = letters.next_array()?;
        Self::new(kind, letters.as_str().parse().ok()?, order == '>')
    }

    pub fn new(kind: char, size: usize, is_big_endian: bool) -> Option<Self> {
        let is_known = matches!((kind, size), ('f', 2 | 4 | 8) | ('i' | 'u', 1 | 2 | 4 | 8) | ('b', 1));
        is_known.then_some(Self { kind, size, is_big_endian })
    }

    fn one(self, bytes: &[u8]) -> f64 {
        let spare = 64 - 8 * self.size;
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits =
            if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
        match (self.kind, self.size) {
            ('f', 8) => f64::from_bits(bits),
            ('f', 4) => f32::from_bits(bits as u32).into(),
            ('f', _) => half::f16::from_bits(bits as u16).into(),
            ('i', _) => ((bits << spare) as i64 >> spare) as f64,
            _ => bits as f64,
        }
    }

    pub fn append_singles(self, bytes: &[u8], values: &mut Vec<f32>) {
        match (self.kind, self.size, self.is_big_endian) {
            ('f', 4, false) => {
                values.extend(bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)))
            }
            ('f', 8, false) => {
                values.extend(bytes.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes) as f32))
            }
            _ => values.extend(bytes.chunks_exact(self.size).map(|bytes| self.one(bytes) as f32)),
        }
    }
}

/// Takes an array's bytes, in pieces of whole numbers.
pub struct Decoder {
    number: Number,
    is_single: bool,
    /// This many numbers are still to come.
    left: usize,
    blocks: Vec<Block>,
}

impl Decoder {
    /// Observations and actions end as `f32` however they are stored, and `name` tells those.
    pub fn new(name: &str, number: Number, count: usize) -> Self {
        let role = labels::role(name.trim_start_matches("next_"), Role::State);
        let is_single = matches!(role, Role::Observation | Role::Action)
            || number.size < 4
            || (number.kind, number.size) == ('f', 4);
        Self { number, is_single, left: count, blocks: Vec::new() }
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        let size = self.number.size;
        while bytes.len() >= size {
            let room = BLOCK.min(self.left);
            let block = match self.blocks.last_mut() {
                Some(block) if block.len() < BLOCK => block,
                _ if self.is_single => self.blocks.push_mut(Block::Single(Vec::with_capacity(room))),
                _ => self.blocks.push_mut(Block::Double(Vec::with_capacity(room))),
            };
            let count = (BLOCK - block.len()).min(bytes.len() / size);
            let (piece, rest) = bytes.split_at(count * size);
            bytes = rest;
            match block {
                Block::Single(values) => self.number.append_singles(piece, values),
                Block::Double(values) => {
                    values.extend(piece.chunks_exact(size).map(|bytes| self.number.one(bytes)))
                }
            }
            self.left = self.left.saturating_sub(count);
        }
    }

    pub fn finish(self) -> Values {
        Values::of_blocks(self.blocks)
    }
}
