//! ONNX models and tensors. A model that loads is also run, since many attributes can be checked
//! only against the shapes that a run brings.

#![no_main]

use tercet::{DType, Device, Result, Tensor};
use tercet_fuzz::{check_count, mutate_model, small};
use tercet_onnx::{Dim, Model, Port, decode_tensor};

fn input(port: &Port, device: &Device) -> Result<Tensor> {
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 2 };
    let shape = Vec::from_iter(port.shape().unwrap_or_default().iter().map(size));
    let x = Tensor::ones(shape, port.dtype().unwrap_or(DType::F32), device)?;
    check_count(x.shape().iter().map(|&size| size.max(1)).product()).map(|()| x)
}

fn run(bytes: &[u8], device: &Device) -> Result<()> {
    let model = Model::from_bytes(bytes, device)?;
    // A sound loop need never end.
    if bytes.windows(4).any(|name| name == b"Loop") {
        return Ok(());
    }
    let needed = model.inputs().iter().filter(|port| !port.has_default());
    let inputs = needed.map(|port| Ok((port.name(), input(port, device)?)));
    let outputs = model.run(inputs.collect::<Result<Vec<_>>>()?)?;
    outputs.values().try_for_each(|y| check_count(y.numel()).and_then(|()| y.submit()))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(decode_tensor(bytes, &small()));
    drop(run(bytes, &small()));
});

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], len: usize, most: usize, seed: u32| {
    let random = &mut fastrand::Rng::with_seed(seed.into());
    let mut changes = (0..random.u8(..5)).filter_map(|_| mutate_model(&bytes[..len], random));
    match changes.find(|changed| changed.len() <= most) {
        Some(changed) => {
            bytes[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(bytes, len, most),
    }
});
