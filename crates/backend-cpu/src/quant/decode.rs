//! Decodes blocks of any quantised format, sixteen weights at a time.

use fearless_simd::{SimdBase, SimdCvtFloat, SimdFloat, f32x16, i32x16, u8x16};
use tercet_core::scheme::{Factor, Field, Levels, Scheme};
use tercet_core::{DType, Quant, Result};

use crate::memory::{Lease, scratch};
use crate::pointwise::convert_slice;
use crate::simd::{Isa, Level};

/// The weights that are decoded together. They share their scale in every format.
pub(super) const PIECE: usize = 16;

/// Neighbouring blocks, with their factors already widened.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    bodies: &'a [u8],
    heads: &'a [u8],
    factors: &'a [f32],
    seconds: &'a [f32],
}

/// Room for the factors of some blocks. They are widened together, as one alone takes as long.
pub(super) struct Factors {
    halves: Lease<u16>,
    wide: Lease<f32>,
}

impl Factors {
    pub(super) fn new(blocks: usize) -> Result<Self> {
        Ok(Self { halves: scratch(blocks)?, wide: scratch(2 * blocks)? })
    }

    pub(super) fn of<'a>(
        &'a mut self,
        isa: Isa,
        scheme: &Scheme,
        [bodies, heads]: [&'a [u8]; 2],
    ) -> Blocks<'a> {
        let count = heads.len() / scheme.head;
        let (factors, seconds) = self.wide[..2 * count].split_at_mut(count);
        let mut widen = |at: usize, wide: &mut [f32]| {
            let halves = &mut self.halves[..count];
            if scheme.head == 2 && cfg!(target_endian = "little") {
                bytemuck::cast_slice_mut(halves).copy_from_slice(heads);
            } else {
                for (half, head) in halves.iter_mut().zip(heads.chunks_exact(scheme.head)) {
                    *half = u16::from_le_bytes([head[at], head[at + 1]]);
                }
            }
            convert_slice(isa, (halves, DType::F16), (wide, DType::F32));
        };
        match scheme.factor {
            Factor::Half(at) => {
                widen(at, factors);
                if scheme.second {
                    widen(at + 2, seconds);
                }
            }
            Factor::Power => {
                factors.iter_mut().zip(heads).for_each(|(f, &e)| *f = Factor::power(e))
            }
        }
        Blocks { bodies, heads, factors, seconds }
    }
}

/// A block's body and head, and its two factors.
type Parts<'a> = ((&'a [u8], &'a [u8]), (&'a f32, &'a f32));

/// One block of the format `Quant::ALL[Q]`.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, const Q: usize> {
    pub(super) body: &'a [u8],
    pub(super) head: &'a [u8],
    /// What each group's levels are multiplied by, and what is then added.
    pub(super) slopes: [f32; 16],
    pub(super) intercepts: [f32; 16],
}

impl<'a> Blocks<'a> {
    /// The `count` blocks from `first` on, for [`Block::new`]. An adapter that called that would
    /// not be inlined.
    #[inline(always)]
    pub(super) fn parts<const Q: usize>(
        &self,
        first: usize,
        count: usize,
    ) -> impl Iterator<Item = Parts<'a>> {
        let Scheme { body, head, .. } = Block::<Q>::SCHEME;
        let bodies = self.bodies[first * body..][..count * body].chunks_exact(body);
        let heads = self.heads[first * head..][..count * head].chunks_exact(head);
        bodies
            .zip(heads)
            .zip(self.factors[first..][..count].iter().zip(&self.seconds[first..][..count]))
    }
}

#[cfg(target_arch = "x86_64")]
impl<'a> Blocks<'a> {
    /// How many whole blocks there are, if they are of this format.
    #[inline(always)]
    pub(super) fn count(&self, scheme: &Scheme) -> usize {
        let packed = usize::min(self.bodies.len() / scheme.body, self.heads.len() / scheme.head);
        packed.min(self.factors.len()).min(self.seconds.len())
    }

    /// The blocks after the first `count`.
    pub(super) fn skip(self, scheme: &Scheme, count: usize) -> Self {
        Self {
            bodies: &self.bodies[count * scheme.body..],
            heads: &self.heads[count * scheme.head..],
            factors: &self.factors[count..],
            seconds: &self.seconds[count..],
        }
    }

    /// # Safety
    /// `index` is under the [count](Blocks::count) for the format.
    #[inline(always)]
    pub(super) unsafe fn get<const Q: usize>(&self, index: usize) -> Block<'a, Q> {
        let Scheme { body, head, .. } = Block::<Q>::SCHEME;
        // SAFETY: the caller vouches for the block.
        Block::new(unsafe {
            let body = std::slice::from_raw_parts(self.bodies.as_ptr().add(index * body), body);
            let head = std::slice::from_raw_parts(self.heads.as_ptr().add(index * head), head);
            ((body, head), (self.factors.get_unchecked(index), self.seconds.get_unchecked(index)))
        })
    }
}

impl<'a, const Q: usize> Block<'a, Q> {
    pub(super) const SCHEME: Scheme = Quant::ALL[Q].scheme();

    #[inline(always)]
    pub(super) fn new(((body, head), (factor, second)): Parts<'a>) -> Self {
        let Scheme { len, group, scales, .. } = Self::SCHEME;
        let (mut own, mut shifts) = ([0; 16], [0; 16]);
        for index in 0..len / group {
            [own[index], shifts[index]] = scales.get(head, index);
        }
        // Apart from that loop, this one works in vectors.
        let (mut slopes, mut intercepts) = ([0.0; 16], [0.0; 16]);
        for index in 0..len / group {
            slopes[index] = factor * f32::from(own[index]);
            intercepts[index] = second * f32::from(shifts[index]);
        }
        Self { body, head, slopes, intercepts }
    }

    /// The weights from `first` on, which is a multiple of [`PIECE`].
    #[inline(always)]
    pub(super) fn weights<S: Level>(&self, simd: S, first: usize) -> f32x16<S> {
        #[cfg(target_arch = "x86_64")]
        if let (Some(_), Some(levels)) =
            (simd.level().as_avx512(), const { sixteen_levels(Self::SCHEME) })
        {
            use std::arch::x86_64::*;
            use std::mem::transmute_copy;
            // One instruction picks each weight from the sixteen that its group can have.
            let table = self.scaled(first, f32x16::from_slice(simd, &levels));
            let (byte, shift) = Self::SCHEME.low.place(first);
            let bytes = u8x16::from_slice(simd, &self.body[byte..][..PIECE]);
            // SAFETY: the level has AVX-512, and each vector is the size of its register.
            return unsafe {
                let codes = _mm512_srlv_epi32(
                    _mm512_cvtepu8_epi32(transmute_copy(&bytes)),
                    _mm512_set1_epi32(shift as i32),
                );
                transmute_copy(&_mm512_permutexvar_ps(codes, transmute_copy(&table)))
            };
        }
        if let Scheme { low, high: None, levels: Levels::Biased(bias), .. } = Self::SCHEME
            && S::f32s::LEN == 8
        {
            // AVX2 widens bytes as it loads them, far faster than it widens them in a register.
            let ((byte, shift), mut wide) = (low.place(first), [0; PIECE]);
            for (wide, &byte) in wide.iter_mut().zip(&self.body[byte..][..PIECE]) {
                *wide = i32::from(byte);
            }
            let codes = (i32x16::from_slice(simd, &wide) >> shift as u32) & i32::from(low.mask());
            return self.scaled(first, f32x16::float_from(codes - i32::from(bias)));
        }
        let (levels, mut wide) = (self.levels(simd, first), [0.0; PIECE]);
        for (wide, &level) in wide.iter_mut().zip(levels.as_slice()) {
            *wide = f32::from(level as i8);
        }
        self.scaled(first, f32x16::from_slice(simd, &wide))
    }

    /// The weights that `levels` stand for in the group of weight `first`.
    #[inline(always)]
    fn scaled<S: Level>(&self, first: usize, levels: f32x16<S>) -> f32x16<S> {
        let group = first / Self::SCHEME.group;
        let (slope, intercept) = (self.slopes[group], self.intercepts[group]);
        if Self::SCHEME.second { levels.mul_add(slope, intercept) } else { levels * slope }
    }

    /// The levels from `first` on, in two's complement.
    #[inline(always)]
    fn levels<S: Level>(&self, simd: S, first: usize) -> u8x16<S> {
        let Scheme { low, high, levels, .. } = Self::SCHEME;
        let mut codes = self.numbers(simd, low, first);
        if let Some(high) = high {
            codes |= self.numbers(simd, high, first) << low.bits as u32;
        }
        match levels {
            Levels::Biased(bias) => codes - bias,
            Levels::Signed => codes,
            Levels::Table(table) => {
                u8x16::from_slice(simd, bytemuck::cast_slice(&table)).swizzle_dyn(codes)
            }
        }
    }

    #[inline(always)]
    fn numbers<S: Level>(&self, simd: S, field: Field, first: usize) -> u8x16<S> {
        let (byte, shift) = field.place(first);
        if field.run == 1 {
            // Each bit of a byte goes to a byte of its own.
            let spread = |bits: u8| {
                let kept = (u64::from(bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                (((kept + 0x7f7f_7f7f_7f7f_7f7f) >> 7) & 0x0101_0101_0101_0101).to_le_bytes()
            };
            let bytes = [spread(self.head[byte]), spread(self.head[byte + 1])];
            return u8x16::from_slice(simd, bytes.as_flattened());
        }
        (u8x16::from_slice(simd, &self.body[byte..][..PIECE]) >> shift as u32) & field.mask()
    }
}

/// The level for each value of four bits, if a code is no more than their lowest.
#[cfg(target_arch = "x86_64")]
const fn sixteen_levels(Scheme { low, high, levels, .. }: Scheme) -> Option<[f32; 16]> {
    let (mut all, mut bits) = ([0.0; 16], 0);
    while bits < 16 {
        all[bits] = match (levels, high) {
            (Levels::Biased(bias), None) => (bits as u8 & low.mask()) as f32 - bias as f32,
            (Levels::Table(table), None) => table[bits] as f32,
            _ => return None,
        };
        bits += 1;
    }
    Some(all)
}
