//! What a capture records, allocates and refuses. The conformance suite checks its values.

use tercet::backend::Op;
use tercet::{DType, Device, ErrorKind, Generator, Result, Var};

use crate::probe::{Probe, Tensor, device, ramp};

fn values(x: &Tensor) -> Vec<f32> {
    x.to_vec().unwrap()
}

fn message<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string()
}

fn indices(list: &[i64], device: &Device<Probe>) -> Result<Tensor> {
    Tensor::from_slice(list, [list.len()], device)
}

#[test]
fn capturing_runs_nothing_and_a_replay_allocates_only_its_results() -> Result<()> {
    let device = device();
    let (x, w) = (ramp(&[4, 4], &device)?, ramp(&[4, 4], &device)?);
    let mut capture = device.capture(&[&x], |x| {
        Ok(vec![(0..500).try_fold(x[0].clone(), |x, _| x.matmul(&w)?.tanh())?])
    })?;
    assert_eq!(device.backend().take_log().names(), [""; 0]);
    assert!(capture.temporary_bytes() <= 3 * 64, "{}", capture.temporary_bytes());
    for _ in 0..2 {
        assert_eq!(values(&capture.replay(&[&x])?[0]), [1.; 16]);
        let log = device.backend().take_log();
        assert_eq!((log.ops.len(), log.allocations), (capture.steps(), 1));
    }
    Ok(())
}

#[test]
fn independent_steps_share_memory_only_when_it_is_large() -> Result<()> {
    let device = device();
    for (len, buffers) in [(256, 2), (1 << 18, 1)] {
        let x = ramp(&[len], &device)?;
        let capture = device.capture(&[&x], |x| {
            // The second scan could run beside the first sum, unless it reused that one's input.
            (0..2).map(|_| x[0].cumsum(0)?.sum_all()).collect()
        })?;
        assert_eq!((capture.steps(), capture.temporary_bytes()), (4, buffers * 4 * len));
    }
    Ok(())
}

#[test]
fn independent_steps_become_neighbours() -> Result<()> {
    let device = device();
    let x = ramp(&[3], &device)?;
    let mut capture =
        device.capture(&[&x], |x| (0..2).map(|_| x[0].cumsum(0)?.sum_all()).collect())?;
    assert_eq!(capture.replay(&[&x])?.iter().map(values).collect::<Vec<_>>(), [[10.]; 2]);
    let scans = device
        .backend()
        .take_log()
        .ops
        .iter()
        .map(|op| matches!(op, Op::Scan(..)))
        .collect::<Vec<_>>();
    assert_eq!(scans, [true, true, false, false]);
    Ok(())
}

#[test]
fn variables_are_updated_in_place() -> Result<()> {
    let device = device();
    let (cache, weight) = (Var::new(ramp(&[100, 2], &device)?), Var::new(ramp(&[2], &device)?));
    let (row, at) = (ramp(&[1, 2], &device)?, indices(&[3], &device)?);
    let mut step = device.capture(&[&row, &at], |inputs| {
        cache.assign(&cache.value().index_add(0, &inputs[1], &inputs[0])?)?;
        // The old value outlives the function here, but not the step that makes the new one.
        let old = weight.value();
        weight.assign(&(&old * 2.0))?;
        Ok(vec![old.sum_all()?])
    })?;
    assert_eq!((step.steps(), step.temporary_bytes()), (3, 0));
    device.backend().take_log();
    let sums = [step.replay(&[&row, &at])?, step.replay(&[&row, &at])?];
    let log = device.backend().take_log();
    assert_eq!((log.ops.len(), log.allocations), (6, 2));
    assert_eq!(sums.map(|sum| values(&sum[0])), [[3.], [6.]]);
    assert_eq!(values(&cache.value().narrow(0, 3, 1)?), [9., 12.]);
    Ok(())
}

#[test]
fn work_that_is_the_same_each_time_runs_once() -> Result<()> {
    let device = device();
    let x = ramp(&[3], &device)?;
    let pending = &x * 2.0;
    let mut capture = device.capture(&[&x], |inputs| {
        let table = ramp(&[3], &device)?.cumsum(0)?;
        assert_eq!(values(&table), [1., 3., 6.]);
        Ok(vec![table + &pending + &inputs[0]])
    })?;
    assert_eq!((capture.steps(), values(&pending)), (1, vec![2., 4., 6.]));
    for _ in 0..2 {
        assert_eq!(values(&capture.replay(&[&x])?[0]), [4., 9., 15.]);
    }
    Ok(())
}

#[test]
fn a_variable_made_inside_persists_only_if_it_is_kept() -> Result<()> {
    let device = device();
    let mut kept = None;
    let mut capture = device.capture(&[], |_| {
        let [local, state] = [ramp(&[1], &device)?, ramp(&[1], &device)?].map(Var::new);
        [&local, &state].iter().try_for_each(|var| var.assign(&(var.value() + 1.0)))?;
        Ok(vec![local.value(), kept.insert(state).value()])
    })?;
    capture.replay(&[])?;
    assert_eq!(capture.replay(&[])?.iter().map(values).collect::<Vec<_>>(), [[2.], [3.]]);
    assert_eq!(values(&kept.unwrap().value()), [3.]);

    let (x, mut kept) = (ramp(&[1], &device)?, None);
    let late = device.capture(&[&x], |x| Ok(vec![kept.insert(Var::new(x[0].clone())).value()]));
    assert!(message(late).ends_with("make it before the capture"));
    Ok(())
}

#[test]
fn reading_back_is_refused_and_leaves_everything_as_it_was() -> Result<()> {
    let device = device();
    let (x, mut generator) = (ramp(&[2], &device)?, Generator::new(1));
    let (var, mut escaped) = (Var::new(x.clone()), None);
    let failed = device.capture(&[&x], |inputs| {
        var.assign(&inputs[0].rand_like(&mut generator)?)?;
        escaped = Some(&inputs[0] + 1.0);
        var.value().to_vec::<f32>().map(|_| Vec::new())
    });
    assert!(message(failed).starts_with("capture: f32[2] has values only during a replay"));
    assert_eq!((values(&var.value()), generator), (vec![1., 2.], Generator::new(1)));

    let escaped = escaped.unwrap();
    assert!(message(escaped.to_bytes()).contains("only during a replay"));
    assert!(message(escaped.exp()).contains("outside the capture that made it"));
    assert!(message(device.capture(&[], |_| Ok(vec![escaped]))).contains("outside the capture"));
    Ok(())
}

#[test]
fn wrong_inputs_and_nesting_are_refused() -> Result<()> {
    let (device, other) = (device(), device());
    let (x, far) = (ramp(&[2], &device)?, ramp(&[2], &other)?);
    let mut capture = device.capture(&[&x], |x| Ok(vec![x[0].exp()?]))?;
    assert_eq!(message(capture.replay(&[])), "replay: got 0 inputs, but the capture has 1");
    assert_eq!(
        message(capture.replay(&[&ramp(&[3], &device)?])),
        "replay: input 0 is f32[3], but the capture has f32[2]"
    );
    assert_eq!(capture.replay(&[&x.cast(DType::I32)?]).unwrap_err().kind(), ErrorKind::DType);
    assert!(message(capture.replay(&[&far])).contains("another device"));
    assert!(message(device.capture(&[&far], |_| Ok(Vec::new()))).contains("another device"));
    assert!(message(device.capture(&[], |_| Ok(vec![far]))).contains("another device"));
    let nested =
        device.capture(&[], |_| device.capture(&[], |_| Ok(Vec::new())).map(|_| Vec::new()));
    assert!(message(nested).contains("is making a capture"));
    assert!(
        message(device.capture(&[], |_| capture.replay(&[&x]))).contains("is making a capture")
    );
    capture.replay(&[&x]).map(drop)
}

#[test]
fn other_threads_are_not_captured() -> Result<()> {
    let device = device();
    let var = Var::new(ramp(&[2], &device)?);
    let mut capture = device.capture(&[], |_| {
        var.assign(&(var.value() + 1.0))?;
        let elsewhere = || var.assign(&(var.value() * 10.0)).map(|()| values(&var.value()));
        assert_eq!(std::thread::scope(|s| s.spawn(elsewhere).join().unwrap())?, [10., 20.]);
        Ok(Vec::new())
    })?;
    std::thread::scope(|s| s.spawn(|| capture.replay(&[])).join().unwrap())?;
    assert_eq!(values(&var.value()), [11., 21.]);
    Ok(())
}

#[test]
fn a_failed_replay_never_leaves_half_an_update() -> Result<()> {
    for (steps_done, intact) in [(0, true), (2, false)] {
        let device = device();
        let vars = [ramp(&[2], &device)?, ramp(&[2], &device)?].map(Var::new);
        let mut capture = device.capture(&[], |_| {
            let total = vars[0].value().sum_all()?;
            vars.iter().try_for_each(|var| var.assign(&(var.value() + &total)))?;
            Ok(Vec::new())
        })?;
        *device.backend().fault.lock() = Some((steps_done, ErrorKind::OutOfMemory));
        let error = capture.replay(&[]).unwrap_err();
        for var in &vars {
            let expected = if intact { Ok(vec![1f32, 2.]) } else { Err(error.clone()) };
            assert_eq!(var.value().to_vec(), expected);
            var.assign(&ramp(&[2], &device)?)?;
        }
        capture.replay(&[])?;
        assert_eq!(values(&vars[1].value()), [4., 5.]);
    }
    Ok(())
}

#[test]
fn a_fused_training_step_learns_as_calls_do_and_allocates_only_its_loss() -> Result<()> {
    let device = device();
    let (x, labels) = (ramp(&[4, 3], &device)?.sin()?, indices(&[0, 1, 1, 0], &device)?);
    let step = |weights: &[Var<Probe>], x: &Tensor| {
        let hidden = x.matmul(&weights[0].value())?.tanh()?;
        let chosen = hidden.matmul(&weights[1].value())?.log_softmax(1)?;
        let loss = chosen.gather(1, &labels.reshape([4, 1])?)?.mean_all()?.try_neg()?;
        let gradients = loss.backward()?;
        for weight in weights {
            weight.assign(&(weight.value() - gradients.get(weight).unwrap() * 0.5))?;
        }
        Ok(vec![loss])
    };
    let model = || -> Result<_> {
        Ok([ramp(&[3, 5], &device)?.cos()?, ramp(&[5, 2], &device)?.cos()?].map(Var::trainable))
    };
    let (called, replayed) = (model()?, model()?);
    let mut capture = device.capture(&[&x], |x| step(&replayed, &x[0]))?;
    let mut losses = Vec::new();
    for turn in 0..20 {
        let expected = step(&called, &x)?[0].item::<f32>()?;
        device.backend().take_log();
        losses.push(capture.replay(&[&x])?[0].item::<f32>()?);
        assert!(turn == 0 || device.backend().take_log().allocations == 1);
        assert!((losses[turn] - expected).abs() < 1e-5, "{losses:?} against {expected}");
    }
    assert!(losses[19] < 0.8 * losses[0], "{losses:?}");
    Ok(())
}

#[test]
fn a_replay_refuses_to_cut_a_gradient() -> tercet::Result<()> {
    let x = tercet::Tensor::from_array([1f32], &tercet::Device::open("cpu")?)?;
    let mut twice = x.device().capture(&[&x], |x| Ok(vec![&x[0] * 2.0]))?;
    let error = twice.replay(&[&x.requires_grad()]).unwrap_err();
    assert!(error.to_string().starts_with("replay: "), "{error}");
    Ok(())
}
