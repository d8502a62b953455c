//! Faults and load, on each device in `TERCET_TEST_DEVICES`.

#[path = "../support/devices.rs"]
mod devices;
mod faults;
mod processes;
mod sequences;
mod shapes;
mod sizes;
mod threads;
mod trapped;
