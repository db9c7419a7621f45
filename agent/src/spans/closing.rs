//! Ends the entries of the Java API, which the application may close on any thread.
//!
//! Only its owner changes a stack's depth. So another thread marks the entry and logs its end, and the owner drops it
//! before its next entry. Otherwise an event loop that leaves its spans to callbacks would soon have a full stack.

use jprof_sampler::clock;

use super::caller::Caller;
use super::entry::{Entry, Token};
use super::runtime::{self, Memory};

impl Caller {
    /// Like [`Caller::exit`], for a token of any thread.
    #[inline]
    pub fn close(self, token: Token) {
        let Some(memory) = runtime::if_active() else { return };
        match self.find(memory, token) {
            Some((slot, depth)) if depth == slot.state().depth() && !Entry::at(&slot, depth).is_span() => {
                self.cut(&slot, depth - 1)
            }
            Some((slot, depth)) => self.unwind(memory, &slot, depth - 1, None),
            None => self.close_for_owner(memory, token),
        }
    }

    #[cold]
    fn close_for_owner(self, memory: &Memory, token: Token) {
        let Some(slot) = memory.store.threads.slot(token.slot_number()) else { return };
        let owner = slot.key();
        let Some(depth) = token.depth_in(&slot) else { return };
        let entry = Entry::at(&slot, depth);
        // The first word has the token's check, so the exchange fails if the owner has put another entry there.
        if token.depth_in(&slot).is_some()
            && !entry.is_inherited()
            && slot.replace_head(depth - 1, entry.0[0], entry.closed().0[0])
        {
            Caller { key: owner, ..self }.end(memory, entry, Some((&slot, depth - 1)), clock::now());
        }
    }
}
