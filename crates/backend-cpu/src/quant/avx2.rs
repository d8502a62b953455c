//! The product of quantised rows and a vector on AVX2, where unpacking takes longer than reading.
//!
//! Levels are decoded 32 at a time, as bytes. The same byte of each word then becomes a vector of
//! floats, and meets values that were put in that order beforehand.

use std::arch::x86_64::_mm256_shuffle_epi8;

use fearless_simd::{
    Avx2, Bytes, SimdBase, SimdCombine, SimdFloat, SimdFrom, SimdInt, f32x4, f32x8, i32x8, u8x16,
    u8x32, u32x8,
};
use tercet_core::Quant;
use tercet_core::scheme::{Field, Levels, Scheme};

use super::decode::{Block, Blocks};
use super::{DEPTH, with_format};
use crate::simd::{Isa, STREAM_AHEAD, prefetch, vectorize};

/// The weights that are decoded together.
const RUN: usize = 32;

/// The most rows that are multiplied together. One alone would wait for its own results.
pub(super) const MOST_ROWS: usize = 4;

/// A signed level goes to the top byte of its word, which multiplies it by this.
const RAISED: f32 = (1 << 24) as f32;

/// How many rows of `len` weights have their factors widened at once. More would not stay in the
/// cache, and their heads would not be asked for in time.
pub(super) fn batch(len: usize) -> usize {
    (512 * RUN).div_ceil(len).next_multiple_of(MOST_ROWS)
}

/// Puts `values` in the order in which [`multiply`] meets their weights.
pub(super) fn arrange(simd: Avx2, values: &[f32], out: &mut [f32]) {
    vectorize!(simd, {
        for (values, out) in values.chunks_exact(RUN).zip(out.chunks_exact_mut(RUN)) {
            let mut four = [f32x8::splat(simd, 0.0); 4];
            for (vector, values) in four.iter_mut().zip(values.chunks_exact(8)) {
                *vector = f32x8::from_slice(simd, values);
            }
            for _ in 0..2 {
                let [a, b, c, d] = four;
                ((four[0], four[2]), (four[1], four[3])) = (a.deinterleave(b), c.deinterleave(d));
            }
            for (vector, out) in four.iter().zip(out.chunks_exact_mut(8)) {
                vector.store_slice(out);
            }
        }
    })
}

/// Multiplies a row of `blocks` for each output by a vector, which is also given
/// [arranged](arrange).
pub(super) fn multiply(
    simd: Avx2,
    quant: Quant,
    blocks: Blocks,
    [vector, arranged]: [&[f32]; 2],
    out: &mut [f32],
) {
    with_format!(quant, Q => {
        // Shifts, and the groups of a large block, leave registers for fewer rows.
        const ROWS: usize = match Block::<Q>::SCHEME {
            Scheme { len: RUN, second: false, .. } => MOST_ROWS,
            _ => MOST_ROWS / 2,
        };
        let out = &mut *out;
        vectorize!(simd, in_groups::<Q, ROWS>(simd, blocks, arranged, out))
    });
    // Levels are summed before they are scaled, so they can overflow where weights would not.
    for (row, out) in out.iter_mut().enumerate().filter(|(_, out)| !out.is_finite()) {
        let blocks = blocks.skip(&quant.scheme(), row * vector.len() / quant.block_len());
        super::multiply(Isa::Avx2(simd), quant, blocks, vector, std::slice::from_mut(out));
    }
}

/// A row's result does not depend on which rows it is multiplied with.
#[inline(always)]
fn in_groups<const Q: usize, const ROWS: usize>(
    simd: Avx2,
    blocks: Blocks,
    vector: &[f32],
    out: &mut [f32],
) {
    let Scheme { len, head, body, low, second, .. } = Block::<Q>::SCHEME;
    let shared = (low.run * 8 / low.bits).clamp(RUN, 4 * RUN);
    let (across, count) = (vector.len() / len, vector.len() / len * out.len());
    assert!(count <= blocks.count(&Block::<Q>::SCHEME));
    for (group, out) in out.chunks_mut(ROWS).enumerate() {
        // Missing rows repeat the last one, and are not stored.
        let mut starts = [0; ROWS];
        for (row, start) in starts.iter_mut().enumerate() {
            *start = (group * ROWS + row.min(out.len() - 1)) * across;
        }
        let (mut totals, mut column) = ([0.0; ROWS], 0);
        for part in vector.chunks(DEPTH) {
            let mut sums = [f32x8::splat(simd, 0.0); ROWS];
            for values in part.chunks_exact(len) {
                // SAFETY: each row and column is among the `count` blocks.
                let mut stack = [unsafe { blocks.get::<Q>(starts[0] + column) }; ROWS];
                for row in 1..ROWS {
                    // SAFETY: as above.
                    stack[row] = unsafe { blocks.get(starts[row] + column) };
                }
                // Together the rows are one stream, and the heads of the next batch another.
                let passed = (ROWS - 1) * column;
                let ahead = (ROWS * across + passed) * body + STREAM_AHEAD;
                prefetch(stack[0].body.as_ptr().wrapping_add(ahead), ROWS * body);
                prefetch(stack[0].head.as_ptr().wrapping_add((count + passed) * head), ROWS * head);
                // Runs that share bytes are written out. More would not fit the registers.
                for span in 0..len / shared {
                    macro_rules! runs {
                        ($($run:literal)*) => {$(if $run < shared / RUN {
                            add(simd, &mut sums, &stack, span * shared + $run * RUN, values);
                        })*};
                    }
                    runs!(0 1 2 3);
                }
                column += 1;
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += sum.reduce_sum();
            }
        }
        for (out, total) in out.iter_mut().zip(totals) {
            *out = if second { total } else { total / RAISED };
        }
    }
}

/// Adds the products of each block's run from `first` on to its sum.
#[inline(always)]
fn add<const Q: usize, const ROWS: usize>(
    simd: Avx2,
    sums: &mut [f32x8<Avx2>; ROWS],
    blocks: &[Block<Q>; ROWS],
    first: usize,
    values: &[f32],
) {
    let second = Block::<Q>::SCHEME.second;
    let (mut words, mut runs) = ([i32x8::splat(simd, 0); ROWS], [f32x8::splat(simd, 0.0); ROWS]);
    for row in 0..ROWS {
        words[row] = levels(simd, &blocks[row], first).bitcast();
    }
    for byte in 0..4 {
        let values = f32x8::from_slice(simd, &values[first + 8 * byte as usize..][..8]);
        for (row, block) in blocks.iter().enumerate() {
            // Shifts that were summed apart could cancel the rest, so each joins its own weight.
            let terms = if second {
                let picks = i32x8::from_fn(simd, |word| -256 | (word as i32 % 4 * 4 + byte as i32));
                // SAFETY: the level has AVX2.
                let levels = unsafe { _mm256_shuffle_epi8(words[row].into(), picks.into()) };
                let levels: f32x8<Avx2> = i32x8::simd_from(simd, levels).to_float();
                let intercepts = spread::<Q>(simd, &block.intercepts, first);
                levels.mul_add(spread::<Q>(simd, &block.slopes, first), intercepts)
            } else {
                ((words[row] << (24 - 8 * byte)) & (-1 << 24)).to_float()
            };
            runs[row] = if byte == 0 { terms * values } else { terms.mul_add(values, runs[row]) };
        }
    }
    for row in 0..ROWS {
        sums[row] = match second {
            true => runs[row] + sums[row],
            false => runs[row].mul_add(spread::<Q>(simd, &blocks[row].slopes, first), sums[row]),
        };
    }
}

/// For each word of the run from `first` on, the number that belongs to its group.
#[inline(always)]
fn spread<const Q: usize>(simd: Avx2, numbers: &[f32; 16], first: usize) -> f32x8<Avx2> {
    let group = first / Block::<Q>::SCHEME.group;
    match Block::<Q>::SCHEME.group {
        RUN => f32x8::splat(simd, numbers[group]),
        _ => f32x4::splat(simd, numbers[group]).combine(f32x4::splat(simd, numbers[group + 1])),
    }
}

/// The levels of the run from `first` on, in two's complement.
#[inline(always)]
fn levels<const Q: usize>(simd: Avx2, block: &Block<Q>, first: usize) -> u8x32<Avx2> {
    let Scheme { low, high, levels, .. } = Block::<Q>::SCHEME;
    let mut codes = numbers(simd, block, low, first);
    if let Some(high) = high {
        let words: u32x8<Avx2> = numbers(simd, block, high, first).bitcast();
        codes |= (words << low.bits as u32).to_bytes();
    }
    match levels {
        Levels::Biased(bias) => codes - bias,
        Levels::Signed => codes,
        Levels::Table(table) => {
            let table = u8x16::from_slice(simd, bytemuck::cast_slice(&table));
            u8x32::block_splat(table).swizzle_dyn_within_blocks(codes)
        }
    }
}

#[inline(always)]
fn numbers<const Q: usize>(
    simd: Avx2,
    block: &Block<Q>,
    field: Field,
    first: usize,
) -> u8x32<Avx2> {
    let (byte, shift) = field.place(first);
    let words: u32x8<Avx2> = if field.run == 1 {
        // Each bit of a word goes to a byte of its own.
        let word = u32x8::splat(simd, bytemuck::pod_read_unaligned(&block.head[byte..][..4]));
        let bytes =
            word.to_bytes().swizzle_dyn_within_blocks(u8x32::from_fn(simd, |i| i as u8 / 8));
        return (bytes & u8x32::from_fn(simd, |i| 1 << (i % 8))).min(1);
    } else if (field.run, field.bits) == (RUN / 2, 4) {
        // The run is the low halves of sixteen bytes, and then their high halves.
        let twice = u8x32::block_splat(u8x16::from_slice(simd, &block.body[byte..][..RUN / 2]));
        twice.bitcast::<u32x8<Avx2>>() >> u32x8::from_slice(simd, &[0, 0, 0, 0, 4, 4, 4, 4])
    } else {
        u8x32::from_slice(simd, &block.body[byte..][..RUN]).bitcast::<u32x8<Avx2>>() >> shift as u32
    };
    words.to_bytes() & field.mask()
}
