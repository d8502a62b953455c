//! Lends a reader's bytes to the callback of a batch, which saves a copy of each download.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::Mutex;

struct Bytes(NonNull<[u8]>);

// SAFETY: it stands for a `&mut [u8]`, which any thread may have.
unsafe impl Send for Bytes {}

/// The callback's end. In a browser the callback runs only after the loan has ended.
#[derive(Clone)]
pub(super) struct Loan(Arc<Mutex<Option<Bytes>>>);

/// Ends a loan, also in a panic.
struct Term<'a>(Loan, PhantomData<&'a mut [u8]>);

impl Loan {
    /// Lends `bytes` until `work` returns.
    pub(super) fn during<T>(bytes: &mut [u8], work: impl FnOnce(Self) -> T) -> T {
        let term = Term(Self(Arc::new(Mutex::new(Some(Bytes(bytes.into()))))), PhantomData);
        work(term.0.clone())
    }

    /// Copies `source` into the bytes, and returns whether they were still on loan.
    pub(super) fn fill(&self, source: &[u8]) -> bool {
        // SAFETY: the lender's borrow lasts until its term has emptied the lock, which is held here.
        let copy = |bytes: &mut Bytes| unsafe { bytes.0.as_mut() }.copy_from_slice(source);
        self.0.lock().as_mut().map(copy).is_some()
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_filled_only_while_they_are_lent() {
        let mut bytes = [0; 2];
        let (filled, loan) = Loan::during(&mut bytes, |loan| (loan.fill(&[1, 2]), loan));
        assert_eq!((filled, loan.fill(&[3, 4]), bytes), (true, false, [1, 2]));
    }
}
