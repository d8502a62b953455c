//! Uniform and normal numbers.

use std::f64::consts::TAU;

use tercet_core::{Backend, DType, Error, ErrorKind, Result, Shape, ensure};

use super::Generator;
use super::generator::{fraction, high, low};
use crate::ops::formula::{Format, working};
use crate::{Device, Scalar, Tensor};

impl<B: Backend> Tensor<B> {
    /// Uniform numbers in `0..1`: [`Tensor::uniform`] with those bounds.
    #[doc = example!(
        "let x = Tensor::rand([1000], DType::BF16, &mut Generator::new(0), &device)?;",
        "assert!(x.lt(1)?.all_all()?.item::<bool>()?);",
    )]
    ///
    /// # Errors
    /// If the shape is too large, the type is not a float, or the device lacks it.
    pub fn rand(
        shape: impl AsRef<[usize]>,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        Draw::new("rand", shape.as_ref(), dtype, device.plain())?
            .uniform(0.0, 1.0, generator)
            .map(Tensor::typed)
    }

    /// Uniform numbers in `low..high`, with the same bits on every device. None reaches `high`,
    /// whatever the type. They are drawn from the finest evenly spaced grid that `f32` has over the
    /// range, or `f64` for that type, and half types round from there.
    #[doc = example!(
        "let x = Tensor::uniform(-2.0, 2.0, [1000], DType::F32, &mut Generator::new(0), &device)?;",
        "assert!(x.mean_all()?.item::<f32>()?.abs() < 0.2);",
    )]
    ///
    /// # Errors
    /// If a bound is past the type's finite values, the type has no value in the range, or as
    /// [`Tensor::rand`].
    pub fn uniform(
        low: f64,
        high: f64,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        Draw::new("uniform", shape.as_ref(), dtype, device.plain())?
            .uniform(low, high, generator)
            .map(Tensor::typed)
    }

    /// Standard normal numbers: [`Tensor::normal`] with a mean of 0 and a deviation of 1.
    #[doc = example!(
        "let x = Tensor::randn([1000], DType::F32, &mut Generator::new(0), &device)?;",
        "assert!((x.square()?.mean_all()?.item::<f32>()? - 1.0).abs() < 0.2);",
    )]
    ///
    /// # Errors
    /// As [`Tensor::rand`].
    pub fn randn(
        shape: impl AsRef<[usize]>,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        Draw::new("randn", shape.as_ref(), dtype, device.plain())?
            .normal(0.0, 1.0, generator)
            .map(Tensor::typed)
    }

    /// Normal numbers, by the Box-Muller transform. Devices agree within rounding. The tails end at
    /// 6.7 deviations, or 9.3 in `f64`.
    #[doc = example!(
        "let x = Tensor::normal(5.0, 0.1, [1000], DType::F32, &mut Generator::new(0), &device)?;",
        "assert!((x.mean_all()?.item::<f32>()? - 5.0).abs() < 0.02);",
    )]
    ///
    /// # Errors
    /// If `mean` or `std` is not finite, `std` is negative, or as [`Tensor::rand`].
    pub fn normal(
        mean: f64,
        std: f64,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        Draw::new("normal", shape.as_ref(), dtype, device.plain())?
            .normal(mean, std, generator)
            .map(Tensor::typed)
    }

    /// [`Tensor::rand`] with this tensor's shape, type and device.
    #[doc = example!(
        "let x = Tensor::zeros([2, 3], DType::F16, &device)?.rand_like(&mut Generator::new(0))?;",
        "assert_eq!((x.shape(), x.dtype()), (&[2, 3][..], DType::F16));",
    )]
    ///
    /// # Errors
    /// If the tensor does not hold floats.
    pub fn rand_like(&self, generator: &mut Generator) -> Result<Self> {
        Draw::like("rand_like", self.plain())?.uniform(0.0, 1.0, generator).map(Tensor::typed)
    }

    /// [`Tensor::randn`] with this tensor's shape, type and device.
    #[doc = example!(
        "let x = Tensor::zeros([2, 3], DType::F16, &device)?.randn_like(&mut Generator::new(0))?;",
        "assert_eq!((x.shape(), x.dtype()), (&[2, 3][..], DType::F16));",
    )]
    ///
    /// # Errors
    /// If the tensor does not hold floats.
    pub fn randn_like(&self, generator: &mut Generator) -> Result<Self> {
        Draw::like("randn_like", self.plain())?.normal(0.0, 1.0, generator).map(Tensor::typed)
    }

    /// Uniform integers in `low..high`, the same on every device. Over any range, the chances of
    /// two values differ by less than one part in 2^32. Rust makes a bare end an `i32`, so for a
    /// large one write `1i64 << 40`.
    #[doc = example!(
        "let dice = Tensor::randint(1, 7, [100], DType::I32, &mut Generator::new(0), &device)?;",
        "assert_eq!((dice.amin_all()?.item::<i32>()?, dice.amax_all()?.item::<i32>()?), (1, 6));",
    )]
    ///
    /// # Errors
    /// If the range is empty, an end is not whole or does not fit `i64`, the type is a float or
    /// cannot hold the range, the shape is too large, or the device lacks the type.
    pub fn randint(
        low: impl Into<Scalar>,
        high: impl Into<Scalar>,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        Draw::new("randint", shape.as_ref(), dtype, device.plain())?
            .integers([low.into(), high.into()], generator)
            .map(Tensor::typed)
    }

    /// The generator's next blocks themselves, as `i64`: 64 random bits for each element.
    #[doc = example!(
        "let bits = Tensor::random_bits([], &mut Generator::new(0), &device)?;",
        "assert_eq!(bits.item::<i64>()? as u64, 0x99ba_4efe_6b20_0159);",
    )]
    ///
    /// # Errors
    /// If the shape is too large.
    pub fn random_bits(
        shape: impl AsRef<[usize]>,
        generator: &mut Generator,
        device: &Device<B>,
    ) -> Result<Self> {
        generator.blocks("random_bits", shape.as_ref(), device.plain()).map(Tensor::typed)
    }
}

/// A checked request for random numbers. Every check comes before the generator moves.
struct Draw<'a> {
    name: &'a str,
    shape: Shape,
    dtype: DType,
    device: &'a Device,
}

impl<'a> Draw<'a> {
    fn new(name: &'a str, sizes: &[usize], dtype: DType, device: &'a Device) -> Result<Self> {
        device.check_dtype(name, dtype)?;
        Ok(Self { name, shape: Shape::new(name, sizes)?, dtype, device })
    }

    fn like(name: &'a str, x: &'a Tensor) -> Result<Self> {
        Self::new(name, x.shape(), x.dtype(), x.device())
    }

    fn check_float(&self) -> Result<()> {
        let dtype = self.dtype;
        ensure!(dtype.is_float(), DType, self.name, "makes floats, not {dtype}; call randint");
        Ok(())
    }

    fn integers(self, [low, high]: [Scalar; 2], generator: &mut Generator) -> Result<Tensor> {
        let Self { name, shape, dtype, device } = self;
        let Some((low, high)) = low.integer().zip(high.integer()) else {
            let detail = format_args!("the ends of {low}..{high} must be whole, and fit i64");
            return Err(Error::new(ErrorKind::Argument, name, detail));
        };
        ensure!(low < high, Argument, name, "the range {low}..{high} is empty");
        let holds = dtype.range().is_some_and(|(least, most)| least <= low && high - 1 <= most);
        ensure!(holds, DType, name, "{dtype} is not an integer type that holds {low}..{high}");
        generator.below(name, high.abs_diff(low), &shape, device)?.try_add(low)?.cast(dtype)
    }

    /// A whole number times a power of two involves no rounding, so devices cannot disagree, as
    /// they would over fusing the multiplication and addition of `low + u * (high - low)`.
    fn uniform(self, low: f64, high: f64, generator: &mut Generator) -> Result<Tensor> {
        self.check_float()?;
        let Self { name, shape, dtype, device } = self;
        let (stored, wide) = (Format::of(dtype), Format::of(working(dtype)));
        let finite = low.abs() <= stored.greatest && high.abs() <= stored.greatest;
        ensure!(finite, Argument, name, "{low:?}..{high:?} leaves the finite values of {dtype}");
        // These are the bounds that a comparison with the result would see.
        let [start, end] =
            [low, high].map(|x| if dtype == DType::F64 { x } else { (x as f32).into() });
        let step = wide.gap(start.abs().max(end.abs()).next_down()).max(wide.least_normal);
        let [first, past] = [start, end].map(|bound| (bound / step).ceil() as i64);
        let (least, greatest) = (-stored.floor(-start), stored.floor((past - 1) as f64 * step));
        let any = first < past && least <= greatest;
        ensure!(any, Argument, name, "{dtype} has no value in {low:?}..{high:?}");

        let whole = generator.below(name, past.abs_diff(first), &shape, device)?.try_add(first)?;
        if dtype == DType::F64 {
            return whole.cast(dtype)?.try_mul(step);
        }
        // GPUs convert 32-bit integers natively.
        let values = whole.cast(DType::I32)?.cast(DType::F32)?.try_mul(step)?;
        if dtype.is_half() { values.clamp(least, greatest)?.cast(dtype) } else { Ok(values) }
    }

    fn normal(self, mean: f64, std: f64, generator: &mut Generator) -> Result<Tensor> {
        self.check_float()?;
        let Self { name, shape, dtype, device } = self;
        let valid = mean.is_finite() && std.is_finite() && std >= 0.0;
        ensure!(valid, Argument, name, "no distribution has mean {mean} and deviation {std}");
        let block = generator.blocks(name, &shape, device)?;
        let (height, turn) = if dtype == DType::F64 {
            (fraction(&block, dtype)?, fraction(&generator.blocks(name, &shape, device)?, dtype)?)
        } else {
            // A word is fine enough for `f32`, and halves the work. Odd ones are never zero.
            let unit =
                |word: Tensor| word.cast(DType::U32)?.cast(DType::F32)?.try_mul(2f64.powi(-32));
            (unit(high(&block)?.bitwise_or(1)?)?, unit(low(&block)?)?)
        };
        let radius = height.log()?.try_mul(-2)?.sqrt()?;
        radius.try_mul(turn.try_mul(TAU)?.cos()?)?.try_mul(std)?.try_add(mean)?.cast(dtype)
    }
}
