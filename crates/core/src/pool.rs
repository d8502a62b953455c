//! The policy for reusing freed memory, which all backends share.

use std::collections::{BTreeMap, VecDeque};

/// How much memory a device holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// What buffers in use take.
    pub live: usize,
    /// The most that `live` has been.
    pub peak: usize,
    /// `live`, plus what is kept for reuse.
    pub reserved: usize,
}

/// Freed blocks of memory, kept by size class for the next allocation of that class.
///
/// The pool only keeps accounts; its owner makes and destroys the blocks. If the owner
/// [evicts](Pool::evict) before it makes one, reserved memory stays within twice the peak of live
/// memory plus [`Pool::SLACK`].
#[derive(Debug)]
pub struct Pool<T> {
    /// For each capacity, its blocks with the time of their return, oldest first.
    free: BTreeMap<usize, VecDeque<(u64, T)>>,
    clock: u64,
    stats: MemoryStats,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { free: BTreeMap::new(), clock: 0, stats: MemoryStats::default() }
    }
}

impl<T> Pool<T> {
    /// What the pool may hold however little is live.
    pub const SLACK: usize = 64 << 20;

    /// The size class for `size` bytes: a multiple of 256, and beyond 2 KiB at most an eighth
    /// larger than `size`.
    pub fn capacity(size: usize) -> usize {
        let size = size.max(1);
        let step = (1usize << size.ilog2() >> 3).max(256);
        size.checked_next_multiple_of(step).unwrap_or(size)
    }

    /// Takes the block of this capacity that was returned last, and counts it as live.
    pub fn take(&mut self, capacity: usize) -> Option<T> {
        self.take_where(capacity, |_| true)
    }

    /// As [`Pool::take`], among the blocks that are `wanted`.
    pub fn take_where(&mut self, capacity: usize, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let blocks = self.free.get_mut(&capacity)?;
        let (_, block) = blocks.remove(blocks.iter().rposition(|(_, block)| wanted(block))?)?;
        self.count_live(capacity);
        Some(block)
    }

    /// Counts a newly made block as live.
    pub fn add(&mut self, capacity: usize) {
        self.stats.reserved += capacity;
        self.count_live(capacity);
    }

    /// Keeps a live block for reuse.
    pub fn put(&mut self, capacity: usize, block: T) {
        self.stats.live -= capacity;
        self.clock += 1;
        self.free.entry(capacity).or_default().push_back((self.clock, block));
    }

    /// The next block to destroy before one of `capacity` is made, if the pool holds too much.
    pub fn evict(&mut self, capacity: usize) -> Option<T> {
        let MemoryStats { live, peak, reserved } = self.stats;
        let peak = peak.max(live.saturating_add(capacity));
        let budget = peak.saturating_mul(2).saturating_add(Self::SLACK);
        if reserved.saturating_add(capacity) > budget { self.release() } else { None }
    }

    /// Gives up the block that has been unused for longest.
    pub fn release(&mut self) -> Option<T> {
        self.free.retain(|_, blocks| !blocks.is_empty());
        let (capacity, blocks) = self.free.iter_mut().min_by_key(|(_, blocks)| blocks[0].0)?;
        self.stats.reserved -= capacity;
        blocks.pop_front().map(|(_, block)| block)
    }

    /// The accounts.
    pub fn stats(&self) -> MemoryStats {
        self.stats
    }

    fn count_live(&mut self, capacity: usize) {
        self.stats.live += capacity;
        self.stats.peak = self.stats.peak.max(self.stats.live);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sizes = Pool<usize>;

    #[test]
    fn classes_waste_at_most_an_eighth() {
        for size in (2048..1 << 30).step_by(999_983) {
            let capacity = Sizes::capacity(size);
            assert!(
                capacity >= size && capacity - size <= size / 8 && capacity.is_multiple_of(256)
            );
        }
    }

    #[test]
    fn ever_changing_sizes_stay_within_the_budget() {
        let mut pool = Sizes::default();
        for step in 1..2000usize {
            let capacity = Sizes::capacity(step * 7_919_993 % (200 << 20));
            if pool.take(capacity).is_none() {
                while pool.evict(capacity).is_some() {}
                pool.add(capacity);
            }
            pool.put(capacity, capacity);
            let stats = pool.stats();
            assert!(stats.reserved <= 2 * stats.peak + Sizes::SLACK, "{stats:?}");
        }
        while pool.release().is_some() {}
        assert_eq!((pool.stats().live, pool.stats().reserved), (0, 0));
    }
}
