//! What comes from outside the planner: users' kernels, and an application's own buffers.

use std::any::Any;

use tercet_core::{Buffer, Kernel, Result, Step};
use tercet_shaders::FIRST_OUTPUT;

use super::memory::Block;
use super::stamps::Stamp;
use super::{Engine, State};
use crate::driver::{Bindings, BufferId, Driver, Region, Signature};

impl Engine {
    /// Calls `use_driver` once all queued work has been submitted.
    pub(crate) fn with_driver<D: Driver, T>(
        &self,
        use_driver: impl FnOnce(&mut D) -> T,
    ) -> Result<T> {
        let mut state = self.lock()?;
        state.queue.flush()?;
        let driver: &mut dyn Any = &mut *state.queue.driver;
        Ok(use_driver(driver.downcast_mut().expect("a `Gpu`'s type names its driver")))
    }

    pub(crate) fn expose(&self, buffer: &Buffer) -> Result<BufferId> {
        let block = self.block(buffer)?;
        self.lock()?.memory.expose(block);
        Ok(block.id)
    }

    pub(crate) fn borrow(&self, id: BufferId, size: usize) -> Result<Buffer> {
        let mut state = self.lock()?;
        state.queue.shares_buffers = true;
        Ok(Buffer::borrowed(state.memory.borrow(id, size), size))
    }
}

impl State {
    /// Queues one launch of a user's kernel.
    pub(super) fn launch(
        &mut self,
        step: &Step,
        blocks: &[&Block],
        kernel: &Kernel,
        groups: [u32; 3],
        params: &[u8],
        stamp: Option<Stamp>,
    ) -> Result<()> {
        let slots = (0..step.inputs().len()).chain(FIRST_OUTPUT..);
        let regions = step.views().iter().zip(blocks).map(|(view, block)| {
            let [offset, len] =
                [view.layout.offset(), view.layout.count()].map(|n| n * view.dtype.size());
            Region { buffer: block.id, offset, len: len.next_multiple_of(4) }
        });
        let bindings: Bindings = slots.zip(regions).collect();
        let key = (kernel.id(), Signature::of_launch(&bindings));
        let pipeline = match self.custom.get(&key) {
            Some(&pipeline) => pipeline,
            None => {
                // SAFETY: the signature is that of this launch.
                let pipeline = unsafe { self.queue.driver.create_custom_pipeline(kernel, key.1) }?;
                self.queue.counts.pipelines += 1;
                *self.custom.entry(key).or_insert(pipeline)
            }
        };
        let work = step.views().iter().map(|view| view.layout.count()).sum();
        self.queue.dispatch(pipeline, bindings, groups, work, stamp, |bytes| bytes.extend(params))
    }
}
