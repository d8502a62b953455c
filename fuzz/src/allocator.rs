//! libFuzzer's own `-malloc_limit_mb` needs a sanitiser, which stable Rust lacks.

use std::alloc::{GlobalAlloc, Layout, System};

/// No input of a few kilobytes has a use for more at once.
const LIMIT: usize = 64 << 20;

struct Limited;

#[global_allocator]
static ALLOCATOR: Limited = Limited;

// SAFETY: every call that returns goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LIMIT {
            eprintln!("an allocation of {} bytes is past the limit", layout.size());
            std::process::abort();
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
