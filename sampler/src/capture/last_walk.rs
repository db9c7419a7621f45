//! A ring's last stack. The next one mostly has the same root, which then need not be written or decoded again.

use crate::MAX_DEPTH;
use crate::record::Writer;

/// The frames that the collector has had last. All zeros is an empty stack.
pub struct LastWalk {
    count: usize,
    root_first: [u64; MAX_DEPTH],
}

impl LastWalk {
    /// Has the next stack written in full.
    pub fn forget(&mut self) {
        self.count = 0;
    }

    /// Writes how many frames at the root this stack shares with the last, and then its others, counted.
    pub fn write_next(&mut self, leaf_first: &[u64], out: &mut Writer) {
        let known = self.root_first.get(..self.count).unwrap_or_default();
        let shared = leaf_first.iter().rev().zip(known).take_while(|(new, old)| new == old).count();
        let fresh = leaf_first.get(..leaf_first.len().saturating_sub(shared)).unwrap_or_default();
        out.push(shared as u64);
        out.push(fresh.len() as u64);
        fresh.iter().for_each(|&word| out.push(word));
        self.root_first.iter_mut().skip(shared).zip(fresh.iter().rev()).for_each(|(old, &new)| *old = new);
        self.count = leaf_first.len();
    }
}
