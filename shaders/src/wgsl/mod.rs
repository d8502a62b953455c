//! A variant as WGSL text.

mod declarations;
mod expand;

use crate::Variant;

/// The name and text of every file under `wgsl/`.
const FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/wgsl.rs"));

/// A complete WGSL module, whose entry point is `main`.
#[derive(Clone, Debug, Default)]
pub struct Wgsl {
    text: String,
    /// The file and line that each line of `text` came from.
    origins: Vec<(&'static str, usize)>,
}

impl Wgsl {
    /// The module's source.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file under `wgsl/` and the line there that line number `line` of the text came from.
    /// Both count from 1.
    pub fn origin(&self, line: usize) -> Option<(&'static str, usize)> {
        self.origins.get(line.checked_sub(1)?).copied()
    }

    fn push(&mut self, line: &str, origin: (&'static str, usize)) {
        self.text.push_str(line);
        self.text.push('\n');
        self.origins.push(origin);
    }
}

impl Variant {
    /// The WGSL for this variant: generated declarations, then the kernel's files.
    pub fn wgsl(&self) -> Wgsl {
        let mut wgsl = Wgsl::default();
        for (index, line) in declarations::of(self).lines().enumerate() {
            wgsl.push(line, ("(generated)", index + 1));
        }
        expand::append(&mut wgsl, &format!("{}.wgsl", self.kernel.name));
        wgsl
    }
}

/// `ops/all.wgsl` gives the reason.
#[test]
fn no_op_has_a_short_circuit() {
    let ops: Vec<_> = FILES.iter().filter(|(name, _)| name.starts_with("ops/")).collect();
    assert!(!ops.is_empty());
    for (name, text) in ops {
        assert!(!text.contains("&&") && !text.contains("||"), "{name} has one");
    }
}
