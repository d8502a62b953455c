//! Keeps other threads out of the GPU's driver while a device is opened or closed.
//!
//! On NVIDIA's Vulkan driver, doing so beside calls on other devices can hang, and two instances
//! cannot be made at once. Both backends reach that driver, so they share one lock.

use std::cell::Cell;

use parking_lot::RawRwLock;
use parking_lot::lock_api::RawRwLock as _;

static DRIVER: RawRwLock = RawRwLock::INIT;

thread_local! {
    /// Whether this thread has a turn. An application's callback may come back in during one.
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// The right to call the driver, until it is dropped on the thread that took it.
///
/// Dropping a turn unlocks, so other crates cannot construct the variants that hold the lock.
pub enum Turn {
    /// Beside other threads that use their devices.
    #[non_exhaustive]
    Shared,
    /// With no other thread in the driver.
    #[non_exhaustive]
    Alone,
    /// Within another turn, or not yet taken.
    None,
}

impl Turn {
    /// Waits for a turn to use a device.
    pub fn shared() -> Self {
        if HAS_TURN.replace(true) {
            return Self::None;
        }
        DRIVER.lock_shared();
        Self::Shared
    }

    /// Waits for a turn to list, open or close devices.
    pub fn alone() -> Self {
        if HAS_TURN.replace(true) {
            return Self::None;
        }
        DRIVER.lock_exclusive();
        Self::Alone
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        match self {
            // SAFETY: it was made with the lock held in this way.
            Self::Shared => unsafe { DRIVER.unlock_shared() },
            // SAFETY: as above.
            Self::Alone => unsafe { DRIVER.unlock_exclusive() },
            Self::None => return,
        }
        HAS_TURN.set(false);
    }
}

/// Runs `work` while no other thread uses a device.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    let _turn = Turn::alone();
    work()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_within_a_turn_neither_waits_nor_ends_it() {
        let outer = Turn::shared();
        alone(|| drop(Turn::shared()));
        assert!(HAS_TURN.get() && DRIVER.is_locked() && !DRIVER.is_locked_exclusive());
        drop(outer);
        assert!(!HAS_TURN.get() && alone(|| DRIVER.is_locked_exclusive()));
    }
}
