//! What bad input is told.

use tercet::DType::{Bool, F32, F64, I32, I64, U8};
use tercet::{Device, ErrorKind, Result};

use crate::probe::{Tensor, device, device_with};

/// Checks rows of `call => kind, message`, and reports every one that differs.
macro_rules! refusals {
    ($($call:expr => $kind:ident, $message:literal;)*) => {
        let mut wrong = Vec::new();
        $(
            let error = $call.err().map(|error| (error.kind(), error.to_string()));
            if error != Some((ErrorKind::$kind, $message.to_owned())) {
                wrong.push(format!("{}: {error:?}", stringify!($call)));
            }
        )*
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    };
}

#[test]
fn shapes() -> Result<()> {
    let device = device();
    let zeros = |shape: &[usize]| Tensor::zeros(shape, F32, &device).unwrap();
    let (x, list) = (zeros(&[2, 3]), Tensor::zeros([4], I64, &device)?);
    refusals! {
        x.matmul(&x) => Shape, "matmul: inner sizes differ: left f32[2, 3], right f32[2, 3]";
        x.matmul(&zeros(&[])) => Shape, "matmul: an operand has no axes: left f32[2, 3], right f32[]";
        x.gt(zeros(&[2])) => Shape, "gt: shapes do not broadcast: left [2, 3], right [2]";
        x.reshape([4]) => Shape, "reshape: f32[2, 3] does not fill shape [4]";
        x.reshape_infer([-1, 4]) => Shape, "reshape_infer: no one size makes f32[2, 3] fill shape [-1, 4]";
        x.permute([0]) => Shape, "permute: [0] does not name each axis of f32[2, 3]";
        x.sum([1, -1]) => Shape, "sum: [1, -1] names axis 1 of f32[2, 3] twice";
        x.transpose(0, -3) => Shape, "transpose: axis -3 is out of range for f32[2, 3]";
        x.narrow(1, 2, 2) => Shape, "narrow: 2 positions from 2 leave axis 1 of f32[2, 3]";
        x.slice(0, .., 0) => Argument, "slice: the step is zero";
        x.item::<f32>() => Shape, "item: f32[2, 3] does not have exactly one element";
        zeros(&[1; 8]).unsqueeze(0) => Shape, "unsqueeze: 9 axes are more than the limit of 8";
        zeros(&[0, 2]).amax([0]) => Shape, "amax: f32[0, 2] has no elements along axes [0]";
        Tensor::cat(&[&x, &zeros(&[2])], 1) => Shape, "cat: f32[2, 3] and f32[2] differ outside axis 1";
        Tensor::from_slice(&[1, 2], [3], &device) => Shape, "from_slice: i32[3] needs 3 elements, got 2";
        Tensor::from_bytes(&[0; 5], I32, [1], &device) => Shape, "from_bytes: i32[1] needs 4 bytes, got 5";
        Tensor::arange(0, 5, -1, I32, &device) => Argument, "arange: steps of -1 never lead from 0 to 5";
        zeros(&[0]).index_select(0, &list) => Index, "index_select: an index is out of range for an axis of size 0";
        x.index_add(0, &list, &x) => Shape, "index_add: the source is f32[2, 3], but indices i64[4] along axis 0 of f32[2, 3] need shape [4, 3]";
    }
    Ok(())
}

#[test]
fn types() -> Result<()> {
    let device = device_with(|probe| probe.info.dtypes.retain(|&dtype| dtype != F64));
    let [x, n, b] = [F32, U8, Bool].map(|dtype| Tensor::zeros([2], dtype, &device).unwrap());
    refusals! {
        x.try_add(&n) => DType, "add: types differ: left f32[2], right u8[2]; call cast on one of them";
        n.exp() => DType, "exp: does not take u8[2]; call cast first";
        n.mean_all() => DType, "mean: does not take u8[2]; call cast first";
        b.matmul(&b) => DType, "matmul: does not take bool[2]; call cast first";
        n.try_mul(0.1f32) => DType, "mul: u8 cannot hold the scalar 0.1; cast to a type that can";
        n.lt(-1) => DType, "lt: u8 cannot hold the scalar -1; cast to a type that can";
        n.eq(f32::NAN) => DType, "eq: u8 cannot hold the scalar NaN; cast to a type that can";
        Tensor::arange(0, 300, 1, U8, &device) => DType, "arange: u8 cannot hold the scalar 299; cast to a type that can";
        x.where_cond(1, 0) => DType, "where_cond: the condition is f32[2], not bool";
        x.index_select(0, &x) => DType, "index_select: the indices are f32[2], not integers";
        x.bitcast(U8) => DType, "bitcast: cannot read f32[2] as u8: the types must be numbers of one size";
        x.to_vec::<i32>() => DType, "to_vec: cannot read f32[2] as i32; call cast first";
        x.cast(F64) => DType, "cast: probe (test) does not support f64";
        Tensor::from_slice(&[1f64], [], &device) => DType, "from_slice: probe (test) does not support f64";
    }
    Ok(())
}

#[test]
fn devices() -> Result<()> {
    let [x, y] = [device(), device()].map(|device| Tensor::ones([], F32, &device).unwrap());
    refusals! {
        x.try_add(&y) => Argument, "add: devices differ: f32[] is on probe (test), f32[] is on a separately opened probe (test); call to_device on one of them";
        Device::open("cuda") => Argument, "open: no device is named \"cuda\"; try auto, cpu, wgpu, vulkan or vulkan:1";
        Device::open("cpu:1") => NoDevice, "open: there is one cpu, not \"cpu:1\"";
    }
    #[cfg(not(feature = "vulkan"))]
    {
        refusals! {
            Device::open("vulkan:1") => NoDevice, "open: vulkan is not compiled in; turn on tercet's `vulkan` cargo feature";
        }
    }
    assert_eq!(x.try_add(y.to_device(x.device())?)?.item::<f32>()?, 2.);
    Ok(())
}

#[test]
#[should_panic = "sub: i32 cannot hold the scalar 0.5"]
fn operators_panic_with_the_same_message() {
    let _ = 0.5 - Tensor::ones([], I32, &device()).unwrap();
}

#[test]
fn rearranging() -> Result<()> {
    use tercet::{Ellipsis, NewAxis, PadMode, s};
    let device = device();
    let x = Tensor::zeros([2, 3], F32, &device)?;
    let counts = |counts: [i64; 2]| Tensor::from_array(counts, &device);
    refusals! {
        x.at(s![0, 3]) => Index, "at: index 3 is out of range for axis 1 of f32[2, 3]";
        x.at(s![0, 0, ..]) => Shape, "at: 3 entries are too many for f32[2, 3]";
        x.at(s![..;0]) => Argument, "at: the step is zero on axis 0 of f32[2, 3]";
        x.at(s![Ellipsis, Ellipsis]) => Argument, "at: there are 2 ellipses, and may be one";
        x.at([NewAxis.into(); 7]) => Shape, "at: 9 axes are more than the limit of 8";
        x.slice_assign(s![0], &x) => Shape, "slice_assign: shape [2, 3] does not broadcast to [3]";
        x.flatten(1, 0) => Shape, "flatten: axis 0 of f32[2, 3] comes before axis 1";
        x.unflatten(1, [2, -1]) => Shape, "unflatten: sizes [2, -1] do not fill axis 1 of f32[2, 3]";
        x.expand([-1, 2, 3]) => Shape, "expand: [-1, 2, 3] has a negative size that is not -1 on an axis of f32[2, 3]";
        x.split(0, 0) => Argument, "split: pieces of 0 never fill axis 0 of f32[2, 3]";
        x.split_with_sizes([usize::MAX, 3], 0) => Shape, "split_with_sizes: sizes [18446744073709551615, 3] do not add up to axis 0 of f32[2, 3]";
        x.at(s![0, 0])?.broadcast_to([1 << 59])?.unbind(0) => OutOfMemory, "unbind: the host cannot hold 576460752303423488 tensors";
        Tensor::stack(&[&x, &x.t()?], 0) => Shape, "stack: shapes differ: f32[2, 3] and f32[3, 2]";
        x.repeat([2]) => Shape, "repeat: [2] lacks a count for an axis of f32[2, 3]";
        x.repeat_interleave_counts(&counts([2, -1])?, 0) => Argument, "repeat_interleave_counts: a count is -1";
        x.repeat_interleave_counts(&counts([i64::MAX; 2])?, 0) => Limit, "repeat_interleave_counts: the counts add up to more than 9223372036854775807";
        x.roll([1, 2], [0]) => Argument, "roll: shifts [1, 2] are not one each for axes [0]";
        x.pad([1], 0) => Shape, "pad: [1] is not a pair each for last axes of f32[2, 3]";
        x.pad([isize::MIN; 2], 0) => Shape, "pad: [-9223372036854775808, -9223372036854775808] crops more than axis 1 of f32[2, 3] has";
        x.pad([3, 0], PadMode::Reflect) => Shape, "pad: axis 1 of f32[2, 3] is too short to reflect by [3, 0]";
        x.pad([-1, 3], PadMode::Circular) => Shape, "pad: axis 1 of f32[2, 3] is too short to wrap by [-1, 3]";
        x.at(s![0])?.tril(0) => Shape, "tril: f32[3] has fewer than two axes";
        x.diagonal(0, 1, -1) => Shape, "diagonal: [1, -1] names axis 1 of f32[2, 3] twice";
        x.unfold(1, 4, 1) => Shape, "unfold: a window of 4 leaves axis 1 of f32[2, 3]";
    }
    Ok(())
}

#[test]
fn making_and_formulas() -> Result<()> {
    let (device, g) = (device(), &mut tercet::Generator::new(0));
    let x = Tensor::zeros([2, 3], F32, &device)?;
    refusals! {
        Tensor::from_array(vec![vec![1, 2], vec![3]], &device) => Shape, "from_array: a list of 1 does not fit the first lists' shape [2, 2]";
        Tensor::linspace(0, f32::NAN, 3, F32, &device) => Argument, "linspace: the ends 0 and NaN are not both finite in f32";
        Tensor::linspace(0, 1e39, 3, F32, &device) => Argument, "linspace: the ends 0 and 1e39 are not both finite in f32";
        Tensor::uniform(1.001, 1.002, [1], tercet::DType::BF16, g, &device) => Argument, "uniform: bf16 has no value in 1.001..1.002";
        Tensor::uniform(0.0, 1e39, [1], F32, g, &device) => Argument, "uniform: 0.0..1e39 leaves the finite values of f32";
        Tensor::normal(0.0, -1.0, [1], F32, g, &device) => Argument, "normal: no distribution has mean 0 and deviation -1";
        Tensor::randint(3, 3, [1], I32, g, &device) => Argument, "randint: the range 3..3 is empty";
        Tensor::randint(0, 2.5, [1], I32, g, &device) => Argument, "randint: the ends of 0..2.5 must be whole, and fit i64";
        Tensor::randint(0, 257, [1], U8, g, &device) => DType, "randint: u8 is not an integer type that holds 0..257";
        x.multinomial(4, false, g) => Shape, "multinomial: rows of f32[2, 3] are too short for 4 samples";
        x.multinomial(1, true, &mut g.clone())?.to_bytes() => Index, "multinomial: a weight is negative or not finite, or too few of a row are above zero: an index is out of range for an axis of size 3";
        x.celu(0.0) => Argument, "celu: alpha is zero";
        x.hardtanh(1, -1) => Argument, "hardtanh: min 1 is not at most max -1";
        x.glu(1) => Shape, "glu: axis 1 of f32[2, 3] is odd";
        x.prelu(&x.select(1, 0)?) => Shape, "prelu: the weight is f32[2], but f32[2, 3] needs a vector of 1 or 3";
        x.hypot(x.t()?) => Shape, "hypot: shapes do not broadcast: left [2, 3], right [3, 2]";
    }
    assert_eq!(g.counter(), 0);
    Ok(())
}
