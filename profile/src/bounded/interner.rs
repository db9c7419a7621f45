//! Numbers for the entries of a table that is written as it is made, and so not kept.

use rustc_hash::FxHashMap;
use serde::Serialize;
use twox_hash::XxHash3_128;

/// The most entries that outlast a part. Their table takes 200 KB.
const MAX_KEPT: usize = 7000;

/// A 128-bit hash, which stands in for a value.
pub(crate) type Fingerprint = [u64; 2];

pub(crate) fn fingerprint(value: &(impl Serialize + ?Sized)) -> Fingerprint {
    let bytes = postcard::to_allocvec(value).expect("strings and numbers always serialize");
    let hash = XxHash3_128::oneshot(&bytes);
    [hash as u64, (hash >> 64) as u64]
}

/// Numbers distinct values from 1. A number is never given out twice.
#[derive(Clone, Default)]
pub(crate) struct Interner {
    numbers: FxHashMap<Fingerprint, u32>,
    last: u32,
}

impl Interner {
    /// The value's number, and whether that is new.
    pub fn number(&mut self, value: &(impl Serialize + ?Sized)) -> (u32, bool) {
        let next = self.last + 1;
        let number = *self.numbers.entry(fingerprint(value)).or_insert(next);
        self.last = self.last.max(number);
        (number, number == next)
    }

    /// The greatest number so far.
    pub fn last(&self) -> u32 {
        self.last
    }

    /// Frees the table, so that each value gets a new number.
    pub fn forget(&mut self) {
        self.numbers = FxHashMap::default();
    }

    /// Forgets between two parts, unless the table is small.
    pub fn forget_if_large(&mut self) {
        if self.numbers.len() > MAX_KEPT {
            self.forget();
        }
    }
}
