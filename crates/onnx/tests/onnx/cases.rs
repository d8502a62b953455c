//! Runs archives of cases in the layout of ONNX's node tests: for each, `NAME/model.onnx`, and
//! `input_N.pb` and `output_N.pb` in each folder `NAME/test_data_set_N`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use tercet::{DType, Device, Tensor};
use tercet_onnx::{Model, decode_tensor};

/// The files of a case, by their paths within its folder.
pub type Case = BTreeMap<String, Vec<u8>>;

/// An element passes within `absolute + relative * |expected|`.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

pub fn unpack(archive: &Path) -> Result<BTreeMap<String, Case>> {
    let file = BufReader::new(File::open(archive)?);
    let mut cases = BTreeMap::<_, Case>::new();
    for entry in tar::Archive::new(lzma_rust2::XzReader::new(file, true)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        if let Some((case, file)) = entry.path()?.to_string_lossy().split_once('/') {
            cases.entry(case.to_owned()).or_default().insert(file.to_owned(), bytes);
        }
    }
    Ok(cases)
}

/// Why each failing case fails. The cases are shared out among the processor's cores. Each opens
/// the device `name` for itself, as one device compiles one kernel at a time.
pub fn failures<'a>(
    cases: impl IntoIterator<Item = (&'a String, &'a Case)>,
    tolerance: Tolerance,
    name: &str,
) -> BTreeMap<String, String> {
    let (cases, next) = (Vec::from_iter(cases), AtomicUsize::new(0));
    let work = || {
        let device = &Device::open(name).unwrap();
        let mine = std::iter::from_fn(|| cases.get(next.fetch_add(1, Ordering::Relaxed)));
        let failure = |&(name, case): &(&String, _)| {
            run(case, tolerance, device).err().map(|error| (name.clone(), format!("{error:#}")))
        };
        mine.filter_map(failure).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

/// The tensors `test_data_set_SET/ROLE_N.pb`.
pub fn tensors(case: &Case, set: usize, role: &str, device: &Device) -> Result<Vec<Tensor>> {
    let files = (0..).map_while(|i| case.get(&format!("test_data_set_{set}/{role}_{i}.pb")));
    files.map(|bytes| Ok(decode_tensor(bytes, device)?)).collect()
}

fn run(case: &Case, tolerance: Tolerance, device: &Device) -> Result<()> {
    let (model, host) = (Model::from_bytes(&case["model.onnx"][..], device)?, Device::open("cpu")?);
    for set in 0.. {
        let expected = tensors(case, set, "output", &host)?;
        if set > 0 && expected.is_empty() {
            break;
        }
        let names = || model.inputs().iter().map(|port| port.name());
        let inputs = tensors(case, set, "input", device)?;
        ensure!(model.outputs().len() == expected.len(), "expected {} outputs", expected.len());
        // The second run is a replay, if the model allows one.
        for turn in 1..=2 {
            let outputs = model.run(names().zip(&inputs))?;
            for (port, expected) in model.outputs().iter().zip(&expected) {
                let actual = outputs[port.name()].to_device(&host)?;
                compare(&actual, expected, tolerance)
                    .with_context(|| format!("set {set}, run {turn}, {}", port.name()))?;
            }
        }
    }
    Ok(())
}

pub fn compare(actual: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Result<()> {
    let alike = actual.dtype() == expected.dtype() && actual.shape() == expected.shape();
    ensure!(alike, "got {actual:?}, expected {expected:?}");
    if !expected.dtype().is_float() {
        ensure!(actual.to_bytes()? == expected.to_bytes()?, "got {actual}, expected {expected}");
    }
    let values = |x: &Tensor| x.cast(DType::F64)?.to_vec::<f64>();
    for (i, (a, e)) in values(actual)?.into_iter().zip(values(expected)?).enumerate() {
        let near =
            e.is_finite() && (a - e).abs() <= tolerance.absolute + tolerance.relative * e.abs();
        ensure!(near || a == e || a.is_nan() && e.is_nan(), "element {i} is {a}, expected {e}");
    }
    Ok(())
}
