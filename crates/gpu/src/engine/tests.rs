//! The engine over a driver that runs nothing.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;
use tercet_core::{
    Backend, BoxFuture, DType, DeviceInfo, Error, ErrorKind, Layout, Recording, Result, Shape,
    Step, View,
};
use tercet_shaders::Variant;

use crate::driver::*;
use crate::{Gpu, Options};

/// What the driver is to do, and what it was asked.
#[derive(Default)]
struct Script {
    /// The bytes that it can still give out.
    free: usize,
    sizes: Vec<usize>,
    /// Every download is filled with this, so anything but zero sets every fault slot.
    fill: u8,
    /// How submissions fail.
    refusal: Option<ErrorKind>,
    /// Whether batches finish without being waited for.
    keeps_up: bool,
    most_in_flight: usize,
    /// Whether a failure is on its way, as in a browser, and whether it has arrived.
    doomed: bool,
    failed: bool,
    returned: Vec<BufferId>,
    clock: Option<Clock>,
}

thread_local! {
    static SCRIPT: Arc<Mutex<Script>> = Arc::default();
}

struct Idle {
    script: Arc<Mutex<Script>>,
    in_flight: Vec<(Vec<u8>, OnDone)>,
}

// SAFETY: it runs no kernels.
unsafe impl Api for Idle {
    const NAME: &'static str = "idle";

    fn adapters() -> Result<Vec<DeviceInfo>> {
        Ok(vec![describe(Self::NAME, "idle".into(), Capabilities::PORTABLE)])
    }

    async fn open(_: Options) -> Result<(Self, DeviceInfo, Capabilities)> {
        let driver = Self { script: SCRIPT.with(Arc::clone), in_flight: Vec::new() };
        Ok((driver, Self::adapters()?.remove(0), Capabilities::PORTABLE))
    }
}

impl Driver for Idle {
    fn create_buffer(&mut self, size: usize) -> Result<BufferId> {
        let mut script = self.script.lock();
        tercet_core::ensure!(size <= script.free, OutOfMemory, "allocate", "full");
        script.free -= size;
        script.sizes.push(size);
        Ok(BufferId(script.sizes.len() - 1))
    }

    unsafe fn destroy_buffer(&mut self, buffer: BufferId) {
        assert!(self.in_flight.is_empty(), "a buffer was destroyed while work was running");
        let script = &mut *self.script.lock();
        script.free += script.sizes[buffer.0];
    }

    fn return_buffer(&mut self, buffer: BufferId) {
        self.script.lock().returned.push(buffer);
    }

    fn has_reels(&self) -> bool {
        true
    }

    unsafe fn create_reel(&mut self, _: &Batch) -> Result<Reel> {
        Ok(Arc::new(()))
    }

    fn clock(&self) -> Option<Clock> {
        self.script.lock().clock
    }

    fn pending_errors(&self) -> Option<BoxFuture<'static, ()>> {
        let script = self.script.clone();
        self.script.lock().doomed.then(|| Box::pin(async move { script.lock().failed = true }) as _)
    }

    unsafe fn create_custom_pipeline(
        &mut self,
        kernel: &tercet_core::Kernel,
        _: Signature,
    ) -> Result<PipelineId> {
        kernel.wgsl().map(|_| PipelineId(0))
    }

    unsafe fn create_pipeline(&mut self, _: &Variant) -> Result<PipelineId> {
        Ok(PipelineId(0))
    }

    unsafe fn submit(&mut self, batch: &Batch, on_done: OnDone) -> Result<()> {
        let mut script = self.script.lock();
        if let Some(kind) = script.refusal {
            return Err(Error::new(kind, "idle", "refused"));
        }
        assert!(batch.params.len() <= MAX_DISPATCHES * PARAMS_SIZE);
        self.in_flight.push((vec![script.fill; batch.download_len], on_done));
        script.most_in_flight = script.most_in_flight.max(self.in_flight.len());
        Ok(())
    }

    fn wait(&mut self, unfinished: usize) -> Result<usize> {
        tercet_core::ensure!(!self.script.lock().failed, Device, "idle", "late");
        let unfinished = if self.script.lock().keeps_up { 0 } else { unfinished };
        let excess = self.in_flight.len().saturating_sub(unfinished);
        self.in_flight.drain(..excess).for_each(|(downloads, on_done)| on_done(&downloads));
        Ok(self.in_flight.len())
    }
}

fn open(free: usize) -> (Gpu<Idle>, Arc<Mutex<Script>>) {
    let script = SCRIPT.with(Arc::clone);
    *script.lock() = Script { free, ..Script::default() };
    (Gpu::open(Options::default()).unwrap(), script)
}

fn vectors<const N: usize>(gpu: &Gpu<Idle>) -> [View; N] {
    let layout = Layout::contiguous(Shape::new("test", &[64]).unwrap());
    [(); N].map(|()| View {
        buffer: gpu.allocate(256).unwrap(),
        dtype: DType::I32,
        layout: layout.clone(),
    })
}

fn copy(gpu: &Gpu<Idle>, from: &View, to: &View) {
    gpu.run(&[Step::copy(from.clone(), to.clone()).unwrap()]).unwrap();
}

fn flush(gpu: &Gpu<Idle>, wait: bool) -> Result<()> {
    pollster::block_on(gpu.flush(wait))
}

fn read(gpu: &Gpu<Idle>, view: &View) -> Result<()> {
    gpu.read(&view.buffer, 0, &mut [0; 4])
}

#[test]
fn barriers_come_only_at_hazards() {
    let (gpu, _) = open(1 << 20);
    let [a, b, c, d] = vectors(&gpu);
    let barriers = |from, to| {
        copy(&gpu, from, to);
        gpu.counts().barriers
    };
    assert_eq!(barriers(&a, &b), 0);
    assert_eq!(barriers(&a, &c), 0, "a read after a read");
    assert_eq!(barriers(&b, &d), 1, "a read after a write");
    assert_eq!(barriers(&c, &a), 1, "hazards that the last barrier covers");
    assert_eq!(barriers(&b, &c), 2, "a write after a read");
    assert_eq!(barriers(&b, &c), 3, "a write after a write");
}

#[test]
fn work_is_batched_with_one_pipeline_and_a_bounded_queue() {
    let (gpu, script) = open(1 << 20);
    let [a] = vectors(&gpu);
    assert_eq!(gpu.counts().pipelines, 0);
    for _ in 0..100 * MAX_DISPATCHES {
        let [b] = vectors(&gpu);
        copy(&gpu, &a, &b);
    }
    let counts = gpu.counts();
    assert_eq!((counts.pipelines, counts.allocations, counts.submissions), (1, 2, 101));
    assert_eq!(script.lock().most_in_flight, 8);
}

#[test]
fn a_long_launch_is_spread_over_submissions() {
    let (gpu, script) = open(1 << 30);
    let layout = Layout::contiguous(Shape::new("test", &[4096, 4096]).unwrap());
    let [a, b] = [(); 2].map(|()| View {
        buffer: gpu.allocate(64 << 20).unwrap(),
        dtype: DType::F32,
        layout: layout.clone(),
    });
    // Each is twice as much as a GPU that is not discrete gets at once.
    (0..10)
        .for_each(|_| gpu.run(&[Step::matmul(a.clone(), a.clone(), b.clone()).unwrap()]).unwrap());
    let counts = gpu.counts();
    assert_eq!((counts.dispatches, counts.submissions, counts.pipelines), (20, 21, 1));
    assert_eq!(script.lock().most_in_flight, 8);
}

#[test]
fn work_held_back_from_a_busy_gpu_starts_without_another_call() {
    let (gpu, script) = open(1 << 20);
    let [a, b] = vectors(&gpu);
    for _ in 0..10 {
        copy(&gpu, &a, &b);
        flush(&gpu, false).unwrap();
    }
    assert_eq!(gpu.counts().submissions, 2);
    script.lock().keeps_up = true;
    let start = std::time::Instant::now();
    while gpu.counts().submissions < 3 {
        assert!(start.elapsed().as_secs() < 60, "the held batch was never sent");
        std::thread::yield_now();
    }
}

#[test]
fn a_bad_index_fails_its_dependants_and_nothing_else() {
    let (gpu, script) = open(1 << 20);
    let [table, indices, good, bad, derived] = vectors(&gpu);
    let gather = |output: &View| {
        let step = Step::gather("pick", table.clone(), 0, indices.clone(), output.clone());
        gpu.run(&[step.unwrap()]).unwrap();
    };
    gather(&good);
    flush(&gpu, true).unwrap();
    script.lock().fill = 1;
    gather(&bad);
    copy(&gpu, &bad, &derived);
    for _ in 0..2 {
        let error = read(&gpu, &derived).unwrap_err();
        assert_eq!(error.to_string(), "pick: an index is out of range for an axis of size 64");
    }
    assert_eq!(
        (read(&gpu, &good), read(&gpu, &table), flush(&gpu, true)),
        (Ok(()), Ok(()), Ok(()))
    );
    drop((bad, derived));
    let [reused] = vectors(&gpu);
    assert_eq!(read(&gpu, &reused), Ok(()));
}

#[test]
fn running_out_of_memory_empties_the_pool_and_is_survived() {
    let (gpu, _) = open(1 << 20);
    let held = gpu.allocate(600 << 10).unwrap();
    assert_eq!(gpu.allocate(500 << 10).unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(held);
    gpu.allocate(500 << 10).unwrap();
    assert_eq!(gpu.memory(true).unwrap().unwrap().reserved, 0);
    let error = gpu.allocate(200 << 20).unwrap_err().to_string();
    assert!(error.contains("209715200") && error.contains("134217728"), "{error}");
}

#[test]
fn after_a_lost_batch_every_call_fails() {
    for kind in [ErrorKind::Device, ErrorKind::OutOfMemory] {
        let (gpu, script) = open(1 << 20);
        let [a] = vectors(&gpu);
        script.lock().refusal = Some(kind);
        let error = read(&gpu, &a).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        script.lock().refusal = None;
        assert_eq!(read(&gpu, &a), Err(error.clone()));
        assert_eq!(gpu.allocate(4).unwrap_err(), error);
    }
}

#[test]
fn buffers_of_another_device_are_refused() {
    let ((first, _), (second, _)) = (open(1 << 20), open(1 << 20));
    let [a] = vectors(&first);
    assert_eq!(read(&second, &a).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_read_waits_for_errors_that_are_on_their_way() {
    let (gpu, script) = open(1 << 20);
    let [a] = vectors(&gpu);
    script.lock().doomed = true;
    assert_eq!(read(&gpu, &a).unwrap_err().to_string(), "idle: late");
}

#[test]
fn lent_buffers_go_back_without_further_work() {
    let (gpu, script) = open(1 << 20);
    // SAFETY: this driver never touches a buffer.
    let lend = |id| unsafe { gpu.borrow(BufferId(id), 256) }.unwrap();
    flush(&gpu, true).unwrap();
    drop(lend(100));
    flush(&gpu, false).unwrap();
    assert_eq!(script.lock().returned, [BufferId(100)]);
    drop(lend(101));
    gpu.memory(true).unwrap();
    assert_eq!(script.lock().returned, [BufferId(100), BufferId(101)]);
}

#[test]
fn a_device_without_a_clock_refuses_to_time() {
    let error = open(1 << 20).0.time(&[], Arc::new(|_, _| ())).unwrap_err();
    assert_eq!(error.to_string(), "profile: idle (idle) has no timestamps");
}

#[test]
fn a_callback_that_panics_fails_the_device_before_a_batch_can_overflow() {
    let (gpu, script) = open(1 << 20);
    let [a, b] = vectors(&gpu);
    let step = [Step::copy(a.clone(), b.clone()).unwrap()];
    script.lock().clock = Some(Clock { period: 1.0, bits: 64 });
    gpu.time(&step, Arc::new(|_, _| panic!("in the application"))).unwrap();
    let fill = || (0..10 * MAX_DISPATCHES).for_each(|_| copy(&gpu, &a, &b));
    let panic = panic::catch_unwind(AssertUnwindSafe(fill)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in the application"));
    assert_eq!(gpu.run(&step).unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn exposed_memory_is_reused_but_never_as_scratch() {
    let (gpu, script) = open(1 << 20);
    let [a, sorted] = vectors(&gpu).map(|view| View { dtype: DType::U8, ..view });
    let order = View { buffer: gpu.allocate(512).unwrap(), dtype: DType::I64, ..a.clone() };
    let sort = [Step::sort(false, a, sorted, order).unwrap()];
    let made_by = |work: &dyn Fn()| {
        let before = script.lock().sizes.len();
        work();
        script.lock().sizes.split_at(before).1.to_vec()
    };
    let sort = || gpu.run(&sort).unwrap();
    let scratch = made_by(&sort);
    assert!(!scratch.is_empty() && made_by(&sort).is_empty());
    let expose = || {
        let buffers = Vec::from_iter(scratch.iter().map(|&size| gpu.allocate(size).unwrap()));
        assert!(buffers.iter().all(|buffer| gpu.expose(buffer).is_ok()));
    };
    assert_eq!((made_by(&expose), made_by(&expose)), (vec![], vec![]));
    assert_eq!(made_by(&sort), scratch);
}

/// A gather from slot 0 by slot 1, then 95 copies between the temporaries and into slot 2.
fn chain(like: &View) -> Recording {
    let slot = |slot| View { buffer: Recording::stand_in(slot, 256), ..like.clone() };
    let mut steps = vec![Step::gather("pick", slot(0), 0, slot(1), slot(3)).unwrap()];
    steps.extend((0..94).map(|i| Step::copy(slot(3 + i % 2), slot(4 - i % 2)).unwrap()));
    steps.push(Step::copy(slot(3), slot(2)).unwrap());
    Recording::new(&steps, 3, 2).unwrap()
}

fn replay(gpu: &Gpu<Idle>, recording: &mut Recording, views: [&View; 5]) -> Result<()> {
    gpu.replay(recording, &views.map(|view| view.buffer.clone()))
}

#[test]
fn a_submission_holds_a_bounded_number_of_replayed_kernels_however_small() {
    let (gpu, _) = open(1 << 20);
    let [a, b] = vectors(&gpu);
    let slot = |slot| View { buffer: Recording::stand_in(slot, 256), ..a.clone() };
    let copies = (0..4096).map(|i| Step::copy(slot(i % 2), slot(1 - i % 2)).unwrap());
    let mut recording = Recording::new(&Vec::from_iter(copies), 2, 0).unwrap();
    let mut replay = || gpu.replay(&mut recording, &[a.buffer.clone(), b.buffer.clone()]).unwrap();
    (0..2).for_each(|_| replay());
    let before = gpu.counts();
    (0..100).for_each(|_| replay());
    let after = gpu.counts();
    assert_eq!(after.reused - before.reused, 409_600);
    assert!(after.submissions - before.submissions >= 20);
}

#[test]
fn a_replay_plans_once_and_reuses_the_segments_whose_buffers_recur() {
    let (gpu, _) = open(1 << 20);
    let [table, at, result, other, a, b] = vectors(&gpu);
    let mut recording = chain(&table);
    let mut counts = |result| {
        let before = gpu.counts();
        replay(&gpu, &mut recording, [&table, &at, result, &a, &b]).unwrap();
        let after = gpu.counts();
        assert_eq!(after.dispatches - before.dispatches, 96);
        let fields = |c: crate::Counts| [c.plans, c.allocations, c.reels, c.reused];
        std::array::from_fn(|i| fields(after)[i] - fields(before)[i])
    };
    assert_eq!(counts(&result), [96, 1, 0, 0]);
    assert_eq!(counts(&result), [0, 0, 3, 96]);
    assert_eq!(counts(&result), [0, 0, 0, 96]);
    assert_eq!(counts(&other), [0, 0, 0, 88], "only the last segment has the new buffer");
    assert_eq!(counts(&other), [0, 0, 1, 96]);
    assert_eq!(counts(&result), [0, 0, 0, 96]);
    drop(gpu.allocate(4).unwrap());
    gpu.memory(true).unwrap();
    assert_eq!(counts(&result), [0, 0, 0, 0], "a buffer's number may now mean another");
}

#[test]
fn a_bad_index_fails_only_the_replay_that_met_it() {
    let (gpu, script) = open(1 << 20);
    let [table, at, good, bad, a, b] = vectors(&gpu);
    let mut recording = chain(&table);
    script.lock().fill = 1;
    // More replays than a batch has fault slots.
    for _ in 0..3 * MAX_DISPATCHES {
        replay(&gpu, &mut recording, [&table, &at, &bad, &a, &b]).unwrap();
    }
    assert_eq!(read(&gpu, &bad).unwrap_err().kind(), ErrorKind::Index);
    script.lock().fill = 0;
    replay(&gpu, &mut recording, [&table, &at, &good, &a, &b]).unwrap();
    assert_eq!((read(&gpu, &good), read(&gpu, &table)), (Ok(()), Ok(())));
}

#[test]
fn a_replay_refuses_buffers_that_do_not_fit() {
    let (gpu, _) = open(1 << 20);
    let [table, result, a, b] = vectors(&gpu);
    let small = View { buffer: gpu.allocate(4).unwrap(), ..a.clone() };
    let mut recording = chain(&table);
    for views in [[&table, &table, &table, &a, &b], [&table, &table, &result, &a, &small]] {
        assert_eq!(replay(&gpu, &mut recording, views).unwrap_err().kind(), ErrorKind::Argument);
    }
    assert_eq!((gpu.replay(&mut recording, &[]).is_err(), gpu.counts().dispatches), (true, 0));
    replay(&gpu, &mut recording, [&table, &table, &result, &a, &b]).unwrap();
}
