//! The ops on quantised weights. Weights are decoded in registers, and meet the vectors in `f32`.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod decode;

use fearless_simd::{SimdBase, SimdFloat, f32x16};
use tercet_core::{DType, Quant, Result};

use self::decode::{Block, Blocks, Factors, PIECE};
use crate::Context;
use crate::operand::Operand;
use crate::parallel;
use crate::pointwise;
use crate::simd::{Isa, Level, STREAM_AHEAD, prefetch, vectorize, with_level};

/// The weights whose products are summed in registers. It bounds the rounding error.
const DEPTH: usize = 4096;

/// Evaluates `$body` with the constant `$Q` naming the place of `$quant` in [`Quant::ALL`].
macro_rules! with_format {
    ($quant:expr, $Q:ident => $body:expr) => {
        with_format!($quant, $Q => $body, 0 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($quant:expr, $Q:ident => $body:expr, $($index:literal)*) => {{
        const { assert!([$($index),*].len() == Quant::ALL.len()) };
        match $quant as usize {
            $($index => {
                const $Q: usize = $index;
                $body
            })*
            _ => unreachable!("every format is listed"),
        }
    }};
}
#[cfg(target_arch = "x86_64")]
use with_format;

/// The bodies and the heads of `count` blocks from `first` on.
fn slice<'a>(quant: Quant, weights: &'a [Operand], first: usize, count: usize) -> [&'a [u8]; 2] {
    let sizes = [quant.scheme().body, quant.scheme().head];
    [0, 1].map(|part| &weights[part].elements()[first * sizes[part]..][..count * sizes[part]])
}

pub(crate) fn dequantize(
    cx: &Context,
    quant: Quant,
    weights: &[Operand],
    dtype: DType,
    out: &mut [u8],
) -> Result<()> {
    let (scheme, isa) = (quant.scheme(), cx.isa);
    cx.computing::<f32>(dtype, out, |out| {
        parallel::fill(out, parallel::GRAIN, &|pieces| {
            let mut factors = Factors::new(parallel::GRAIN / scheme.len)?;
            for (first, out) in pieces {
                let bytes = slice(quant, weights, first / scheme.len, out.len() / scheme.len);
                expand(isa, quant, factors.of(isa, &scheme, bytes), out);
            }
            Ok(())
        })
    })
}

fn expand(isa: Isa, quant: Quant, blocks: Blocks, out: &mut [f32]) {
    #[inline(always)]
    fn kernel<S: Level, const Q: usize>(simd: S, blocks: Blocks, out: &mut [f32]) {
        let len = Block::<Q>::SCHEME.len;
        for (parts, out) in blocks.parts::<Q>(0, out.len() / len).zip(out.chunks_exact_mut(len)) {
            let block = Block::<Q>::new(parts);
            for first in (0..len).step_by(PIECE) {
                block.weights(simd, first).store_slice(&mut out[first..][..PIECE]);
            }
        }
    }
    with_level!(isa, simd => with_format!(quant, Q => {
        vectorize!(simd, kernel::<_, Q>(simd, blocks, out))
    }))
}

/// What multiplies rows by the vectors.
enum Kernel {
    Portable,
    /// It has the vectors in an order of its own.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2, crate::memory::Lease<f32>),
}

/// The inputs are the bodies, the heads and the vectors.
pub(crate) fn matvec(cx: &Context, quant: Quant, inputs: &[Operand], out: &mut [u8]) -> Result<()> {
    let (scheme, isa, vectors) = (quant.scheme(), cx.isa, &inputs[2]);
    let (len, count) = (vectors.row().0, vectors.layout().count());
    let copy;
    let wide: &[f32] = if vectors.dtype == DType::F32 && vectors.layout().is_contiguous() {
        vectors.elements()
    } else {
        copy = pointwise::packed(cx, vectors, DType::F32)?;
        bytemuck::cast_slice(&copy)
    };
    cx.computing::<f32>(vectors.dtype, out, |out| {
        let (across, rows) = (len / scheme.len, out.len() / (count / len));
        let turn = parallel::streamed_rows(rows, len);
        let (kernel, turn, batch) = match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => {
                let mut arranged = cx.memory.take::<f32>(count)?;
                avx2::arrange(simd, wide, &mut arranged);
                let turn = turn.next_multiple_of(avx2::MOST_ROWS);
                (Kernel::Avx2(simd, arranged), turn, avx2::batch(len))
            }
            _ => (Kernel::Portable, turn, turn),
        };
        let out = parallel::Disjoint::new(out);
        parallel::share(rows, turn, &|chunks| {
            let mut factors = Factors::new(batch * across)?;
            for chunk in chunks {
                for top in chunk.clone().step_by(batch) {
                    let height = batch.min(chunk.end - top);
                    let bytes = slice(quant, inputs, top * across, height * across);
                    let blocks = factors.of(isa, &scheme, bytes);
                    for (index, vector) in wide.chunks_exact(len).enumerate() {
                        // SAFETY: each chunk of rows is handed out once.
                        let out = unsafe { out.part(index * rows + top, height) };
                        match &kernel {
                            Kernel::Portable => multiply(isa, quant, blocks, vector, out),
                            #[cfg(target_arch = "x86_64")]
                            Kernel::Avx2(simd, arranged) => {
                                let arranged = &arranged[index * len..][..len];
                                avx2::multiply(*simd, quant, blocks, [vector, arranged], out)
                            }
                        }
                    }
                }
            }
            Ok(())
        })
    })
}

fn multiply(isa: Isa, quant: Quant, blocks: Blocks, vector: &[f32], out: &mut [f32]) {
    #[inline(always)]
    fn kernel<S: Level, const Q: usize>(simd: S, blocks: Blocks, vector: &[f32], out: &mut [f32]) {
        let (len, size) = (Block::<Q>::SCHEME.len, Block::<Q>::SCHEME.body);
        let mut next = 0;
        for out in out {
            *out = 0.0;
            for part in vector.chunks(DEPTH) {
                let mut sums = [f32x16::splat(simd, 0.0); 2];
                for (parts, values) in
                    blocks.parts::<Q>(next, part.len() / len).zip(part.chunks_exact(len))
                {
                    let block = Block::<Q>::new(parts);
                    prefetch(block.body.as_ptr().wrapping_add(STREAM_AHEAD), size);
                    for pair in (0..len).step_by(2 * PIECE) {
                        for (first, sum) in [pair, pair + PIECE].into_iter().zip(&mut sums) {
                            let values = f32x16::from_slice(simd, &values[first..][..PIECE]);
                            *sum = block.weights(simd, first).mul_add(values, *sum);
                        }
                    }
                }
                *out += (sums[0] + sums[1]).reduce_sum();
                next += part.len() / len;
            }
        }
    }
    with_level!(isa, simd => with_format!(quant, Q => {
        vectorize!(simd, kernel::<_, Q>(simd, blocks, vector, out))
    }))
}
