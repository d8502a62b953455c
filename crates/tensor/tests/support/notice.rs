//! What a test has to say even when it passes, such as that it skipped something.

use std::fmt::Display;
use std::io::{Write, stderr};

/// Unlike `eprintln!`, this gets past the test harness's capture.
pub fn notice(line: impl Display) {
    stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}
