//! Causes of failure, before the file's name is put in front of them.

use std::fmt::Display;
use std::io::ErrorKind::UnexpectedEof;
use std::path::Path;

use crate::{Error, ErrorKind};

pub(super) type Outcome<T> = Result<T, Failure>;

pub(super) struct Failure {
    kind: ErrorKind,
    cause: String,
}

impl Failure {
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    /// The file is at fault.
    pub fn file(cause: impl Display) -> Self {
        Self::new(ErrorKind::File, cause)
    }

    /// Says which part of the file the cause is about.
    pub fn within(self, part: impl Display) -> Self {
        Self::new(self.kind, format_args!("{part}: {}", self.cause))
    }

    pub fn in_tensor(self, name: &str) -> Self {
        self.within(format_args!("tensor {name:?}"))
    }

    /// Reads `{op}: {path}: {cause}`.
    pub fn into_error(self, op: &str, path: &Path) -> Error {
        Error::new(self.kind, op, format_args!("{}: {}", path.display(), self.cause))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::file(error)
    }
}

impl From<rawzip::Error> for Failure {
    fn from(error: rawzip::Error) -> Self {
        match error.kind() {
            rawzip::ErrorKind::IO(io) if io.kind() != UnexpectedEof => Self::file(error),
            rawzip::ErrorKind::InvalidInput { .. } => Self::file(error),
            _ => Self::file(error).within("the zip archive is cut short or damaged"),
        }
    }
}

/// Returns early with a [`Failure`] of the given kind unless a condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($cause:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            let kind = $crate::ErrorKind::$kind;
            return Err($crate::io::failure::Failure::new(kind, format_args!($($cause)+)));
        }
    };
}
pub(super) use require;

/// Checks that a file holds as many bytes of data as its header declares.
pub(super) fn require_length(declared: u64, found: u64) -> Outcome<()> {
    let fault = if found < declared { "cut short" } else { "too long" };
    require!(
        found == declared,
        File,
        "{fault}: the header declares {declared} bytes of data, and {found} follow it"
    );
    Ok(())
}
