//! Seeded random sequences of ops, on each device and on the CPU without fusion.
//!
//! Every value is a small whole number, so sums are exact in any order and results must be equal.
//! Operands are picked at random from earlier results, which are dropped and read at random too.

use fastrand::Rng;
use tercet::DType::{F16, F32, I32, I64};
use tercet::{Conv, Device, DeviceKind, Result, Tensor};

use crate::devices::devices;

const OPS_IN_A_SEQUENCE: usize = 24;

/// An op on two matrices of one shape and type, an axis, and indices along that axis.
type Op = fn(Tensor, Tensor, usize, &Tensor) -> Result<Tensor>;

const OPS: [Op; 22] = [
    |a, b, _, _| Ok(a + b),
    |a, b, _, _| Ok(&a * &b - &a),
    |a, b, _, _| a.gt(&b)?.where_cond(&b, -&a),
    |a, b, _, _| a.maximum(&b)?.abs(),
    |a, _, _, _| a.t(),
    |a, _, axis, _| a.flip([axis]),
    |a, _, axis, _| a.slice(axis, .., 2),
    |a, _, _, _| a.reshape([a.shape()[1], a.shape()[0]]),
    |a, b, axis, _| Tensor::cat(&[a, b], axis),
    |a, _, axis, _| a.roll([3], [axis])?.tril(1),
    |a, b, axis, _| Ok(a.sum_keepdim([axis])?.cast(b.dtype())? + b),
    |a, b, axis, _| Ok(b - a.amax_keepdim([axis])?),
    |a, b, axis, _| Ok(a.argmin_keepdim(axis)?.cast(b.dtype())? + b),
    |a, _, axis, _| a.cumsum(axis),
    |a, _, axis, _| Ok(a.sort(axis, true)?.0),
    |a, b, axis, _| b.gather(axis, &a.argsort(axis, false)?),
    |a, b, _, _| a.matmul(&b.t()?),
    |a, b, _, _| Ok(a.t()?.matmul(&b)? + 1),
    |a, _, axis, at| a.index_select(axis, at),
    |a, b, axis, at| a.into_index_add(axis, at, &b),
    |a, b, _, _| a.into_slice_assign(tercet::s![0], b.select(0, -1)?),
    |a, b, _, _| {
        let [x, w] = [a.unsqueeze(0)?, b.t()?.unsqueeze(2)?].map(|x| x.cast(F32));
        x?.conv1d(&w?, None, Conv::new().padding(1))?.squeeze(0)
    },
];

/// What is read on the way, and then every matrix that is left.
fn run(seed: u64, device: &Device) -> Result<Vec<Vec<f32>>> {
    let mut random = Rng::with_seed(seed);
    let dtype = [F32, I32, F16, I64][seed as usize % 4];
    let mut draw = |shape: &[usize], below: usize| {
        let values = (0..shape.iter().product()).map(|_| random.usize(..below) as i64);
        Tensor::from_slice(&Vec::from_iter(values), shape, device)
    };
    let mut random = Rng::with_seed(!seed);
    let mut fresh = |_| draw(&[random.usize(1..70), random.usize(1..70)], 4)?.cast(dtype);
    let mut kept = (0..3).map(&mut fresh).collect::<Result<Vec<_>>>()?;
    let mut read = Vec::new();
    for _ in 0..OPS_IN_A_SEQUENCE {
        let a = match random.usize(..kept.len()) {
            at if kept.len() > 3 => kept.swap_remove(at),
            at => kept[at].clone(),
        };
        let other = kept.iter().rfind(|b| b.shape() == a.shape());
        let (b, axis) = (other.cloned().map_or_else(|| a.flip([1]), Ok)?, random.usize(..2));
        let at = draw(&[a.shape()[axis]], a.shape()[axis])?;
        let y = OPS[random.usize(..OPS.len())](a, b, axis, &at)?.cast(dtype)?;
        // No sum of 100 products of such values leaves the whole numbers of `f16`.
        let y = y.slice(0, ..100, 1)?.slice(1, ..100, 1)?.remainder(5)? - 1;
        if random.u8(..5) == 0 {
            read.push(y.cast(F32)?.to_vec()?);
        }
        kept.extend(std::iter::repeat_n(y, random.usize(1..3)));
    }
    read.into_iter().map(Ok).chain(kept.iter().map(|x| x.cast(F32)?.to_vec())).collect()
}

#[test]
fn random_sequences_agree_across_backends() -> Result<()> {
    let plain = Device::open("cpu")?;
    plain.set_fusion(false);
    for device in devices()? {
        // Nearly every op in a sequence is a new kernel for a GPU to compile.
        let seeds = match device.info().kind {
            DeviceKind::Cpu => 1000,
            DeviceKind::Gpu => 40,
            _ => 4,
        };
        for seed in 0..seeds {
            assert!(run(seed, &device)? == run(seed, &plain)?, "{device}: seed {seed}");
        }
    }
    Ok(())
}
