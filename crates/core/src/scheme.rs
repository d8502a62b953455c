//! One description for every quantised format, so that each language needs one decoder.
//!
//! A weight is `factor * scale * level + second * shift`. The block has the two floats, the
//! weight's group has the two integers, and the weight's own code stands for the level. Every
//! product is exact in `f32`, so all decoders agree, but for the sign of a zero. A block whose
//! floats are not finite gives infinities or NaN, and decoders differ in which.

/// Where the parts of a block lie.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    /// The weights in a block.
    pub len: usize,
    /// The bytes of its head.
    pub head: usize,
    /// The bytes of its body.
    pub body: usize,
    /// Where the body starts in a block of a file.
    pub body_at: usize,
    /// The low bits of the codes, in the body.
    pub low: Field,
    /// The bits above those: in the head if their run is 1, and otherwise in the body.
    pub high: Option<Field>,
    /// What the codes stand for.
    pub levels: Levels,
    /// The weights in a group.
    pub group: usize,
    /// The groups' scales and shifts, in the head.
    pub scales: Scales,
    /// The factor of the scales, in the head.
    pub factor: Factor,
    /// Whether an `f16` factor of the shifts follows it, in the same word.
    pub second: bool,
}

/// Numbers of a few bits each. A run of them takes the same bits of neighbouring bytes, and the
/// next run takes the next bits of those bytes, until they are full.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The first byte.
    pub at: usize,
    /// The bits in a number: 1, 2, 4 or 8.
    pub bits: usize,
    /// The numbers in a run.
    pub run: usize,
}

/// The level that a code stands for.
#[derive(Clone, Copy, Debug)]
pub enum Levels {
    /// The code less this.
    Biased(u8),
    /// The code as an `i8`.
    Signed,
    /// An entry of this table.
    Table([i8; 16]),
}

/// The scale and the shift of each group. A lone number is the first byte that they take.
#[derive(Clone, Copy, Debug)]
pub enum Scales {
    /// Both are 1.
    One,
    /// An `i8` for each scale.
    Bytes(usize),
    /// A byte for each group: the scale in its low half, and minus the shift in its high half.
    Nibbles(usize),
    /// The low four bits and the high two of each scale plus 32.
    Split(Field, Field),
    /// Six bits for each of eight scales, and for minus each shift. Four bytes have the first four
    /// scales, and four more the shifts. The last four bytes have the low bits of the rest, as
    /// [`Scales::Nibbles`]; their high bits fill the first eight bytes.
    Sixes(usize),
}

/// How the factor of a block is stored.
#[derive(Clone, Copy, Debug)]
pub enum Factor {
    /// As an `f16` at this byte.
    Half(usize),
    /// As the first byte `e`, which stands for `2^(e - 128)`.
    Power,
}

impl Field {
    /// The byte that holds a number, and its lowest bit there.
    #[inline(always)]
    pub const fn place(self, index: usize) -> (usize, usize) {
        let (runs, each) = (index / self.run, 8 / self.bits);
        (self.at + runs / each * self.run + index % self.run, runs % each * self.bits)
    }

    /// The greatest number.
    #[inline(always)]
    pub const fn mask(self) -> u8 {
        u8::MAX >> (8 - self.bits)
    }

    /// One number.
    #[inline(always)]
    pub const fn get(self, bytes: &[u8], index: usize) -> u8 {
        let (byte, shift) = self.place(index);
        (bytes[byte] >> shift) & self.mask()
    }
}

impl Scales {
    /// The scale and the shift of a group.
    #[inline(always)]
    pub const fn get(self, head: &[u8], group: usize) -> [i8; 2] {
        let [scale, minus_shift] = match self {
            Self::One => return [1, 1],
            Self::Bytes(at) => [head[at + group], 0],
            Self::Nibbles(at) => [head[at + group] & 15, head[at + group] >> 4],
            Self::Split(low, high) => {
                [(low.get(head, group) | high.get(head, group) << 4).wrapping_sub(32), 0]
            }
            Self::Sixes(at) if group < 4 => [head[at + group] & 63, head[at + 4 + group] & 63],
            Self::Sixes(at) => {
                let low = head[at + 4 + group];
                [low & 15 | head[at + group - 4] >> 6 << 4, low >> 4 | head[at + group] >> 6 << 4]
            }
        };
        [scale as i8, -(minus_shift as i8)]
    }
}

impl Factor {
    /// The value of a [`Factor::Power`].
    #[inline(always)]
    pub const fn power(exponent: u8) -> f32 {
        f32::from_bits(if exponent < 2 {
            1 << (21 + exponent)
        } else {
            (exponent as u32 - 1) << 23
        })
    }
}
