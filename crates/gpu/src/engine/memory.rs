//! Pooled device memory.
//!
//! A block is reused as soon as its last handle is gone, even if queued work still uses it: the
//! queue is in order, and hazard tracking puts a barrier between the two uses.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use tercet_core::{ErrorKind, MemoryStats, Pool, Result, ensure};

use super::faults::Taint;
use super::queue::Queue;
use crate::driver::{BufferId, Region};

/// The pool has a lock of its own, so that a block can be dropped anywhere.
pub(super) type Returns = Arc<Mutex<Pool<BufferId>>>;

/// Borrowed buffers that no later step can use.
pub(super) type Lent = Arc<Mutex<Vec<BufferId>>>;

/// A device buffer that is in use.
pub(super) struct Block {
    pub(super) id: BufferId,
    pub(super) taint: Mutex<Taint>,
    capacity: usize,
    pool: Returns,
    /// Where it goes instead of the pool, if it is borrowed.
    lent: Option<Lent>,
}

impl Block {
    pub(super) fn region(&self) -> Region {
        Region { buffer: self.id, offset: 0, len: self.capacity }
    }

    pub(super) fn returns_to(&self, pool: &Returns) -> bool {
        Arc::ptr_eq(&self.pool, pool)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match &self.lent {
            Some(lent) => lent.lock().push(self.id),
            None => self.pool.lock().put(self.capacity, self.id),
        }
    }
}

pub(super) struct Memory {
    pool: Returns,
    lent: Lent,
    /// The pool's buffers to which an application may have kept a handle.
    exposed: FxHashSet<BufferId>,
    limit: usize,
}

impl Memory {
    pub(super) fn new(limit: usize) -> Self {
        Self { pool: Returns::default(), lent: Lent::default(), exposed: Default::default(), limit }
    }

    pub(super) fn returns(&self) -> Returns {
        self.pool.clone()
    }

    pub(super) fn stats(&self) -> MemoryStats {
        self.pool.lock().stats()
    }

    pub(super) fn allocate(&mut self, queue: &mut Queue, size: usize) -> Result<Block> {
        self.block(queue, size, false)
    }

    /// A block that no application can write. Kernels trust the positions that they keep there.
    pub(super) fn scratch(&mut self, queue: &mut Queue, size: usize) -> Result<Block> {
        self.block(queue, size, true)
    }

    pub(super) fn expose(&mut self, block: &Block) {
        if block.lent.is_none() {
            self.exposed.insert(block.id);
        }
    }

    fn block(&mut self, queue: &mut Queue, size: usize, private: bool) -> Result<Block> {
        let limit = self.limit;
        ensure!(
            size <= limit,
            Limit,
            "allocate",
            "{size} bytes are more than this device's limit of {limit} bytes for one tensor"
        );
        let capacity = Pool::<BufferId>::capacity(size).min(limit);
        let fits = |id: &BufferId| !(private && self.exposed.contains(id));
        let reused = self.pool.lock().take_where(capacity, fits);
        let id = reused.map_or_else(|| self.create(queue, capacity), Ok)?;
        Ok(Block { id, taint: Mutex::default(), capacity, pool: self.pool.clone(), lent: None })
    }

    pub(super) fn borrow(&self, id: BufferId, capacity: usize) -> Block {
        Block {
            id,
            taint: Mutex::default(),
            capacity,
            pool: self.pool.clone(),
            lent: Some(self.lent()),
        }
    }

    pub(super) fn lent(&self) -> Lent {
        self.lent.clone()
    }

    /// Frees every block that is not in use, and gives back the borrowed ones among them.
    pub(super) fn release(&mut self, queue: &mut Queue) -> Result<()> {
        queue.flush()?;
        self.destroy(queue, Pool::release)
    }

    fn create(&mut self, queue: &mut Queue, capacity: usize) -> Result<BufferId> {
        self.destroy(queue, |pool| pool.evict(capacity))?;
        let id = match queue.driver.create_buffer(capacity) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.release(queue)?;
                queue.driver.create_buffer(capacity)?
            }
            result => result?,
        };
        queue.counts.allocations += 1;
        self.pool.lock().add(capacity);
        Ok(id)
    }

    fn destroy(
        &mut self,
        queue: &mut Queue,
        mut next: impl FnMut(&mut Pool<BufferId>) -> Option<BufferId>,
    ) -> Result<()> {
        let doomed: Vec<_> = std::iter::from_fn(|| next(&mut self.pool.lock())).collect();
        for id in &doomed {
            self.exposed.remove(id);
        }
        if doomed.is_empty() { Ok(()) } else { queue.destroy(&doomed) }
    }
}
