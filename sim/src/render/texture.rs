//! Textures with mip levels, filtered trilinearly.

use glam::{Vec2, Vec3A, Vec3Swizzles};

use super::simd::rounded;
use crate::mujoco::TextureAsset;

pub struct Texture {
    pub is_cube: bool,
    /// These are the mip levels of one image, or of a cube's six: +x, -x, +y, -y, +z and -z.
    faces: Vec<Vec<Level>>,
}

struct Level {
    width: usize,
    height: usize,
    /// A texel has red, green, blue and a spare byte, row by row from the top.
    texels: Vec<[u8; 4]>,
}

impl Texture {
    pub fn new(TextureAsset { is_cube, width, channels, bytes }: TextureAsset) -> Self {
        let height = if is_cube { width } else { bytes.len() / (width * channels) };
        let levels = |bytes: &[u8]| {
            let rgb = |texel: &[u8]| match *texel {
                [red, green, blue, ..] => [red, green, blue, 0],
                _ => [texel[0]; 4],
            };
            let finest = Level { width, height, texels: bytes.chunks(channels).map(rgb).collect() };
            std::iter::successors(Some(finest), Level::halved).collect()
        };
        Self { is_cube, faces: bytes.chunks(width * height * channels).map(levels).collect() }
    }

    /// Returns the mip level in 256ths, where a coordinate changes by `steps` for a pixel across and down.
    #[inline]
    pub fn detail(&self, at: Vec3A, steps: [Vec3A; 2]) -> u32 {
        let length_squared = |step: Vec3A| {
            let step = if self.is_cube {
                let face = cube_face(at);
                let at = facing(face, at);
                let step = facing(face, step);
                (step - at * (step.z / at.z)) * (0.5 / at.z)
            } else {
                step
            };
            (step.xy() * self.faces[0][0].size()).length_squared()
        };
        // A float's bits are nearly its logarithm.
        (length_squared(steps[0]).max(length_squared(steps[1])).max(1.0).to_bits() - 1_f32.to_bits()) >> 16
    }

    #[inline]
    pub fn sample(&self, at: Vec3A, detail: u32) -> Vec3A {
        let (face, uv) = if self.is_cube {
            let face = cube_face(at);
            let at = facing(face, at);
            (face, at.xy() * (0.5 / at.z) + 0.5)
        } else {
            (0, at.fract_gl().xy())
        };
        let levels = self.faces.get(face).unwrap_or(&self.faces[0]);
        // Levels blend over only half of each step, which saves reading two and still shows no seam.
        let coarser = (2 * (detail & 255)).saturating_sub(256);
        let index = ((detail >> 8) as usize).min(levels.len() - 1);
        let mut colour = levels[index].sample(uv, !self.is_cube);
        if let Some(next) = levels.get(index + 1).filter(|_| coarser > 0) {
            colour = mix(colour, next.sample(uv, !self.is_cube), coarser);
        }
        let channel = |shift: u32| f32::from((colour >> shift) as u8);
        Vec3A::new(channel(0), channel(32), channel(16)) * (1.0 / 255.0)
    }
}

#[inline]
fn cube_face(direction: Vec3A) -> usize {
    let size = direction.abs();
    let axis = if size.x >= size.y && size.x >= size.z { 0 } else { 1 + usize::from(size.z > size.y) };
    2 * axis + (direction.is_negative_bitmask() >> axis & 1) as usize
}

/// Turns a vector into a cube face's frame, by OpenGL's rule: across the image, down it, and outward.
#[inline]
fn facing(face: usize, vector: Vec3A) -> Vec3A {
    match face {
        0 => vector.zyx() * Vec3A::new(-1.0, -1.0, 1.0),
        1 => vector.zyx() * Vec3A::new(1.0, -1.0, -1.0),
        2 => vector.xzy(),
        3 => vector.xzy() * Vec3A::new(1.0, -1.0, -1.0),
        4 => vector * Vec3A::new(1.0, -1.0, 1.0),
        _ => -vector,
    }
}

impl Level {
    fn size(&self) -> Vec2 {
        Vec2::new(self.width as i32 as f32, self.height as i32 as f32)
    }

    fn halved(&self) -> Option<Self> {
        let width = (self.width / 2).max(1);
        let height = (self.height / 2).max(1);
        let mean = |index: usize| {
            let covered = |at: usize, old: usize, new: usize| at * old / new..(at + 1) * old / new;
            let columns = covered(index % width, self.width, width);
            let rows = covered(index / width, self.height, height);
            let count = (rows.len() * columns.len()) as u32;
            let texels = rows.flat_map(|row| &self.texels[row * self.width..][columns.clone()]);
            let add = |sum: [u32; 4], texel: &[u8; 4]| std::array::from_fn(|i| sum[i] + u32::from(texel[i]));
            texels.fold([count / 2; 4], add).map(|sum| (sum / count) as u8)
        };
        (self.texels.len() > 1).then(|| Self {
            width,
            height,
            texels: (0..width * height).map(mean).collect(),
        })
    }

    /// Samples bilinearly, for `uv` from 0 to 1. The colour is spread as [`mix`] takes it.
    #[inline(always)]
    fn sample(&self, uv: Vec2, repeats: bool) -> u64 {
        // The position is in 256ths of a texel, from the centre of the texel before the first.
        let at = uv * self.size() * 256.0 + 128.0;
        let neighbours = |at: f32, length: usize| {
            let at = rounded(at) as u32;
            let last = length - 1;
            let (before, after) = match (at >> 8) as usize {
                0 => (if repeats { last } else { 0 }, 0),
                after if after > last => (last, if repeats { 0 } else { last }),
                after => (after - 1, after),
            };
            (before, after, at & 255)
        };
        let (left, right, across) = neighbours(at.x, self.width);
        let (top, bottom, down) = neighbours(at.y, self.height);
        let texel = |row: usize, column: usize| {
            let packed = u64::from(u32::from_le_bytes(self.texels[row * self.width + column]));
            (packed | packed << 24) & LANES
        };
        let line = |row| mix(texel(row, left), texel(row, right), across);
        mix(line(top), line(bottom), down)
    }
}

/// This masks red, blue and green from the lowest bits, each with room to be multiplied by 256.
const LANES: u64 = 0x00ff_00ff_00ff;

/// Blends all channels at once. `share` is in 256ths.
fn mix(from: u64, to: u64, share: u32) -> u64 {
    ((from * u64::from(256 - share) + to * u64::from(share) + 0x0080_0080_0080) >> 8) & LANES
}
