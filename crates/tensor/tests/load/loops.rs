//! Shapes that would give one thread a long loop. Debian 12's lavapipe ends a thread's loops after
//! 65,535 turns in all, and reports nothing.

use tercet::{Attention, Conv, DType, Device, DeviceKind, ErrorKind, Generator, Result, Tensor};

use crate::devices::devices;

/// Checks that `work` on uniform numbers of these shapes gives what it gives on the CPU.
fn agrees<const N: usize>(
    device: &Device,
    shapes: [&[usize]; N],
    work: fn([Tensor; N]) -> Result<Vec<Tensor>>,
) -> Result<()> {
    let (cpu, random) = (Device::open("cpu")?, &mut Generator::new(0));
    let inputs = shapes.map(|shape| Tensor::rand(shape, DType::F32, random, &cpu).unwrap());
    let found = work(inputs.each_ref().map(|x| x.to_device(device).unwrap()))?;
    for (index, (found, expected)) in found.iter().zip(work(inputs)?).enumerate() {
        let greatest = |x: &Tensor| x.abs()?.amax_all()?.item::<f32>();
        let (error, size) =
            (greatest(&(found.to_device(&cpu)? - &expected))?, greatest(&expected)?);
        assert!(error <= 0.01 * size, "{device}, {shapes:?}, result {index}: {error} of {size}");
    }
    Ok(())
}

fn attention_and_gradients(operands: [Tensor; 3]) -> Result<Vec<Tensor>> {
    let [q, k, v] = operands.map(|x| x.requires_grad());
    let y = q.scaled_dot_product_attention(&k, &(&v + &k), None, Attention::new())?;
    let gradients = y.sum_all()?.backward()?;
    let mut all = Vec::from_iter([q, k, v].map(|x| gradients.get(&x).unwrap().clone()));
    all.push(y.detach());
    Ok(all)
}

#[test]
fn the_gradient_of_long_attention_is_taken_in_blocks() -> Result<()> {
    for device in devices()? {
        let limit = if device.info().kind == DeviceKind::Gpu { 1 << 18 } else { 1 << 14 };
        for (queries, keys) in [(2, limit), (2, limit + 4), (limit + 4, 2)] {
            let (q, k, profiler) = (&[1, queries, 4][..], &[1, keys, 4][..], device.profile()?);
            agrees(&device, [q, k, k], attention_and_gradients)?;
            let in_one_loop = profiler.finish()?.to_string().contains("attention_gradient");
            let expected = device.info().kind != DeviceKind::Cpu && queries.max(keys) <= limit;
            assert_eq!(in_one_loop, expected, "{device}, {queries} queries, {keys} keys");
        }
    }
    Ok(())
}

/// The padded input does not fit the smallest limit on a buffer.
#[test]
fn a_convolution_over_many_channels_is_right_or_refused() -> Result<()> {
    let convolve =
        |[x, w]: [Tensor; 2]| Ok(vec![x.conv2d(&w, None, Conv::new().padding(48).stride(4))?]);
    for device in devices()? {
        for channels in [4096, 16384] {
            let shape = &[1, channels, 1, 1][..];
            if let Err(error) = agrees(&device, [shape; 2], convolve) {
                assert!(channels > 4096 && error.kind() == ErrorKind::Limit, "{error}");
            }
        }
    }
    Ok(())
}
