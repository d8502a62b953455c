//! The conformance suite for backends of the tercet tensor library.
//!
//! A [`Suite`] runs one table of cases on any [`Backend`](tercet::Backend), through the tensor
//! API. It checks each element against a naive oracle, which fixtures tie to PyTorch, and it
//! reports every failure.
//!
//! ```
//! use tercet_conformance::Suite;
//!
//! let suite = Suite::new().filter(|name| name.starts_with("reduce/argmin_all"));
//! let report = suite.run(tercet::Cpu::new());
//! assert!(report.passed(), "{report}");
//! ```
//!
//! The `tercet-conformance` binary runs the suite on tercet's own backends.

mod case;
mod fixtures;
mod gradients;
mod guard;
mod input;
mod op;
mod oracle;
mod panics;
mod pass;
mod random;
mod report;
mod sample;
mod scripts;
mod suite;
mod table;
mod tolerance;
mod transfer;

#[doc(hidden)]
pub use fixtures::fixture_inputs;
pub use guard::Guarded;
pub use pass::{Pass, Scope};
pub use report::{Outcome, Report};
pub use suite::Suite;
pub use table::support_table;

/// Runs the code in the manual's pages.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/autodiff.md")]
    struct Autodiff;

    #[doc = include_str!("../../../docs/backends.md")]
    struct Backends;

    #[doc = include_str!("../../../docs/browser.md")]
    struct Browser;

    #[doc = include_str!("../../../docs/capture.md")]
    struct Capture;

    #[doc = include_str!("../../../docs/coming-from-pytorch.md")]
    struct ComingFromPytorch;

    #[doc = include_str!("../../../docs/files.md")]
    struct Files;

    #[doc = include_str!("../../../docs/getting-started.md")]
    struct GettingStarted;

    #[cfg(feature = "wgpu")]
    #[doc = include_str!("../../../docs/interop.md")]
    struct Interop;

    #[doc = include_str!("../../../docs/profiling.md")]
    struct Profiling;

    #[doc = include_str!("../../../docs/quantisation.md")]
    struct Quantisation;

    #[doc = include_str!("../../../docs/semantics.md")]
    struct Semantics;
}
