//! Copies a part of a matrix into the order in which the product reads it.

use pulp::Simd;

use super::matrix::Matrix;

/// Writes each row of `part` to the start of a row of `panel`, whose rows are `width` long.
#[inline(always)]
pub fn pack<S: Simd>(simd: S, panel: &mut [f32], width: usize, part: Matrix) {
    let rows = panel[..part.rows * width].chunks_exact_mut(width).enumerate();
    if part.across == 1 {
        for (row, out) in rows {
            let (whole, rest) = S::as_simd_f32s(&part.values[row * part.down..][..part.columns]);
            // A plain copy would become a call, which takes longer than these few vectors do.
            for (index, out) in S::as_mut_simd_f32s(out).0.iter_mut().enumerate().take(4) {
                *out = if index < whole.len() { whole[index] } else { simd.partial_load_f32s(rest) };
            }
        }
        return;
    }
    #[cfg(target_arch = "x86_64")]
    if part.down == 1 && part.rows.min(part.columns) >= 8 && is_x86_feature_detected!("avx") {
        // SAFETY: the processor has AVX.
        #[allow(unsafe_code)]
        return unsafe { transpose(panel, width, part) };
    }
    for (row, out) in rows {
        out[..part.columns].iter_mut().enumerate().for_each(|(column, out)| *out = part.at(row, column));
    }
}

/// A forward pass reads weights in PyTorch's layout, so it turns them, in blocks of 8 × 8.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn transpose(panel: &mut [f32], width: usize, part: Matrix) {
    use std::arch::x86_64::*;

    // The last block overlaps the one before it.
    let starts = |count: usize| (0..count.div_ceil(8)).map(move |block| (8 * block).min(count - 8));
    for column in starts(part.columns) {
        let mut lines = [&part.values[..part.rows]; 8];
        for (index, line) in lines.iter_mut().enumerate() {
            *line = &part.values[(column + index) * part.across..][..part.rows];
        }
        for row in starts(part.rows) {
            let mut block = [_mm256_setzero_ps(); 8];
            for (vector, line) in block.iter_mut().zip(lines) {
                *vector = pulp::cast::<[f32; 8], _>(line[row..][..8].try_into().expect("it has 8"));
            }
            // Each half of a vector is turned as a 4 × 4 block, and then the halves are exchanged.
            for four in block.as_chunks_mut::<4>().0 {
                let a = _mm256_unpacklo_ps(four[0], four[1]);
                let b = _mm256_unpacklo_ps(four[2], four[3]);
                let c = _mm256_unpackhi_ps(four[0], four[1]);
                let d = _mm256_unpackhi_ps(four[2], four[3]);
                *four = [
                    _mm256_shuffle_ps::<0x44>(a, b),
                    _mm256_shuffle_ps::<0xee>(a, b),
                    _mm256_shuffle_ps::<0x44>(c, d),
                    _mm256_shuffle_ps::<0xee>(c, d),
                ];
            }
            let out = &mut panel[row * width + column..][..7 * width + 8];
            for line in 0..4 {
                let low: [f32; 8] = pulp::cast(_mm256_permute2f128_ps::<0x20>(block[line], block[line + 4]));
                let high: [f32; 8] = pulp::cast(_mm256_permute2f128_ps::<0x31>(block[line], block[line + 4]));
                out[line * width..][..8].copy_from_slice(&low);
                out[(line + 4) * width..][..8].copy_from_slice(&high);
            }
        }
    }
}
