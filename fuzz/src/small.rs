//! A device that refuses large work, of which a sound model can ask for any amount.

use tercet::backend::{Buffer, DeviceInfo, FastOp, Step};
use tercet::{Backend, Cpu, Device, Error, ErrorKind, Result};

/// The most elements in an operand.
const LIMIT: usize = 1 << 12;

struct Small(Cpu);

/// Refuses as many elements as the device would.
pub fn check_count(count: usize) -> Result<()> {
    if count <= LIMIT { Ok(()) } else { Err(Error::new(ErrorKind::Limit, "fuzz", "too large")) }
}

impl Backend for Small {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn supports(&self, op: FastOp) -> bool {
        self.0.supports(op)
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        check_count(size / 8).and_then(|()| self.0.allocate(size))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.0.write(buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.0.read(buffer, offset, bytes)
    }

    fn run(&self, steps: &[Step]) -> Result<()> {
        steps.iter().flat_map(Step::views).try_for_each(|view| check_count(view.layout.count()))?;
        self.0.run(steps)
    }
}

/// The same such device at each call.
pub fn small() -> Device {
    thread_local!(static SMALL: Device = Device::new(Small(Cpu::new())).erase());
    SMALL.with(Device::clone)
}
