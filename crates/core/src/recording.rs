//! Steps that are run many times, on buffers that may change between runs.

use std::any::Any;

use crate::{Backend, Buffer, Error, ErrorKind, Result, Step, ensure};

/// The storage of a buffer that only names a slot.
struct StandIn(usize);

/// Steps whose buffers are numbered slots, which each [`Backend::replay`] fills from a list.
///
/// The first slots are *kept*: they hold the inputs, the state and the results. The others are
/// temporary, and their contents are unspecified before and after a replay.
///
/// ```
/// use tercet_core::{DType, Layout, Recording, Shape, Step, View};
///
/// let layout = Layout::contiguous(Shape::new("example", &[4])?);
/// let [from, to] = [0, 1].map(|slot| View {
///     buffer: Recording::stand_in(slot, 16),
///     dtype: DType::F32,
///     layout: layout.clone(),
/// });
/// let recording = Recording::new(&[Step::copy(from, to)?], 2, 0)?;
/// assert_eq!((recording.size(1), recording.writes(0), recording.writes(1)), (16, false, true));
/// # Ok::<(), tercet_core::Error>(())
/// ```
pub struct Recording {
    steps: Vec<Step>,
    slots: Vec<Slot>,
    kept: usize,
    reached: usize,
    prepared: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    size: usize,
    /// The first step that writes it.
    written: Option<usize>,
}

impl Recording {
    /// A buffer without memory, which stands for the first `size` bytes of a slot.
    pub fn stand_in(slot: usize, size: usize) -> Buffer {
        Buffer::new(StandIn(slot), size)
    }

    /// The slot that `buffer` stands for.
    pub fn slot_of(buffer: &Buffer) -> Option<usize> {
        buffer.storage::<StandIn>().ok().map(|stand_in| stand_in.0)
    }

    /// A recording of `steps`, which use [stand-ins](Recording::stand_in) for so many slots.
    ///
    /// # Errors
    /// If a step has any other buffer, or cannot have two of its views in one slot.
    pub fn new(steps: &[Step], kept: usize, temporary: usize) -> Result<Self> {
        let mut slots = vec![Slot::default(); kept + temporary];
        let slot_of = |buffer: &Buffer| {
            let stray = || Error::new(ErrorKind::Argument, "recording", "a buffer is not a slot");
            Self::slot_of(buffer).filter(|&slot| slot < kept + temporary).ok_or_else(stray)
        };
        for (index, step) in steps.iter().enumerate() {
            for (position, view) in step.views().iter().enumerate() {
                let slot = &mut slots[slot_of(&view.buffer)?];
                slot.size = slot.size.max(view.buffer.size());
                if position >= step.inputs().len() {
                    slot.written.get_or_insert(index);
                }
            }
        }
        // With one handle for each slot, a step's own checks see which views share memory.
        let handles: Vec<_> = (0..).zip(&slots).map(|(i, s)| Self::stand_in(i, s.size)).collect();
        let place = |buffer: &Buffer| Ok((handles[slot_of(buffer)?].clone(), 0));
        let steps = steps.iter().map(|step| step.rebind(place)).collect::<Result<_>>()?;
        Ok(Self { steps, slots, kept, reached: 0, prepared: None })
    }

    /// The steps, on stand-ins.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The number of kept slots.
    pub fn kept(&self) -> usize {
        self.kept
    }

    /// The bytes that a slot's buffer must have.
    pub fn size(&self, slot: usize) -> usize {
        self.slots.get(slot).map_or(0, |slot| slot.size)
    }

    /// Whether any step writes a slot.
    pub fn writes(&self, slot: usize) -> bool {
        self.slots.get(slot).is_some_and(|slot| slot.written.is_some())
    }

    /// Whether the last [`Recording::run`] got as far as a step that writes a slot.
    pub fn has_reached(&self, slot: usize) -> bool {
        self.slots.get(slot).and_then(|slot| slot.written).is_some_and(|step| step < self.reached)
    }

    /// Keeps what a backend has worked out for later replays, in place of whatever was kept before.
    pub fn set_prepared<T: Any + Send + Sync>(&mut self, prepared: Box<T>) {
        self.prepared = Some(prepared);
    }

    /// Takes out what [`Recording::set_prepared`] kept. A value of another type is dropped.
    ///
    /// Only code that can name `T` gets it. So a backend whose type is private can rely on a value
    /// having been made for this very recording.
    ///
    /// ```
    /// struct Plan(u32);
    ///
    /// let mut recording = tercet_core::Recording::new(&[], 0, 0)?;
    /// recording.set_prepared(Box::new(Plan(7)));
    /// let plan = recording.take_prepared::<Plan>().unwrap();
    /// assert_eq!(plan.0, 7);
    ///
    /// recording.set_prepared(plan);
    /// assert!(recording.take_prepared::<Box<dyn std::any::Any + Send + Sync>>().is_none());
    /// # Ok::<(), tercet_core::Error>(())
    /// ```
    pub fn take_prepared<T: Any>(&mut self) -> Option<Box<T>> {
        self.prepared.take()?.downcast().ok()
    }

    /// Starts a replay, by checking that each slot has a buffer that is large enough.
    ///
    /// # Errors
    /// If one has not.
    pub fn begin(&mut self, buffers: &[Buffer]) -> Result<()> {
        self.reached = 0;
        let (given, wanted) = (buffers.len(), self.slots.len());
        ensure!(given == wanted, Argument, "replay", "{given} buffers for {wanted} slots");
        let mut pairs = buffers.iter().zip(&self.slots);
        pairs.try_for_each(|(buffer, slot)| buffer.check_range("replay", 0, slot.size))
    }

    /// Replays step by step: gives each to `run`, on these buffers of `backend`.
    ///
    /// # Errors
    /// If the buffers do not fit, or `run` fails.
    pub fn run(
        &mut self,
        backend: &(impl Backend + ?Sized),
        buffers: &[Buffer],
        mut run: impl FnMut(&[Step]) -> Result<()>,
    ) -> Result<()> {
        self.begin(buffers)?;
        // A failure of an earlier replay must not cling to the temporaries.
        buffers[self.kept..].iter().try_for_each(|buffer| backend.write(buffer, &[]))?;
        let place = |buffer: &Buffer| Ok((buffers[buffer.storage::<StandIn>()?.0].clone(), 0));
        self.steps.iter().try_for_each(|step| {
            let step = step.rebind(place)?;
            self.reached += 1;
            run(&[step])
        })
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recording({} steps on {} slots)", self.steps.len(), self.slots.len())
    }
}
