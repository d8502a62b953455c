//! Faults and load, on each device in `TERCET_TEST_DEVICES`.

#[path = "../support/devices.rs"]
mod devices;
mod faults;
mod loops;
#[path = "../support/notice.rs"]
mod notice;
mod processes;
mod sequences;
mod shapes;
mod sizes;
mod threads;
mod trapped;
