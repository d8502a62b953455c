//! Tests of ONNX models, on each device in `TERCET_TEST_DEVICES`.

#[path = "../../../tensor/tests/support/devices.rs"]
mod devices;
#[allow(dead_code)]
#[path = "../../src/proto.rs"]
mod proto;

mod cases;
mod loading;
mod manual;
mod models;
mod node_suite;
#[path = "../../../tensor/tests/support/notice.rs"]
mod notice;
mod published;
mod recorded;
mod running;
