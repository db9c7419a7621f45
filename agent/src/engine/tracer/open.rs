//! The spans that have not ended, as the stacks show them, and the contexts that have waited too long.

use std::sync::atomic::Ordering::Relaxed;

use jprof_sampler::clock::Tid;
use jprof_sampler::spans::{ENTRY_WORDS, Key, Slot};

use super::SECOND;
use crate::spans::record::SpanRecord;
use crate::spans::{self, Entry, Memory};

/// A task that has not begun after this long may never, and its identity hash could pass for another's. The second
/// limit is for when the table is nearly full.
const TASK_EXPIRES: [u64; 2] = [60 * SECOND, 2 * SECOND];
/// The same for a request whose end no hook has seen.
const REQUEST_EXPIRES: [u64; 2] = [3600 * SECOND, 60 * SECOND];

/// A span so far.
pub struct OpenSpan {
    /// As if it had just ended.
    pub record: SpanRecord,
    /// The labels under it, innermost first.
    pub labels: Vec<[u64; ENTRY_WORDS]>,
}

/// A census. Threads run on meanwhile, so it has all the spans that were open throughout, and some others.
pub struct OpenSpans(pub Vec<OpenSpan>);

impl OpenSpans {
    /// Takes it.
    pub fn of(memory: &Memory, now: u64) -> OpenSpans {
        let mut open = Vec::new();
        for (key, slot) in memory.store.threads.each() {
            add_spans(&mut open, &slot, key, Tid(slot.note().load(Relaxed) as u32), now);
        }
        for (_, slot) in memory.store.handoffs.each().filter(|(_, slot)| spans::is_detached(slot)) {
            add_spans(&mut open, &slot, Key::BUSY, Tid(0), now);
        }
        OpenSpans(open)
    }
}

fn add_spans(open: &mut Vec<OpenSpan>, slot: &Slot, thread: Key, tid: Tid, now: u64) {
    for below in 0..slot.state().depth() {
        let entry = Entry(slot.entry(below));
        let Some(record) = SpanRecord::of(entry, Some((slot, below)), thread, tid, now) else { continue };
        let labels = spans::labels_at(slot, Entry::at(slot, below)).map(|label| label.0).collect();
        // An entry that has not been replaced meanwhile has had the same ones under it.
        if !entry.is_inherited() && record.start <= now && slot.entry(below)[2..] == entry.0[2..] {
            open.push(OpenSpan { record, labels });
        }
    }
}

/// Frees the contexts that have waited too long.
pub fn expire_handoffs(memory: &Memory, now: u64) {
    if memory.store.handoffs.each().next().is_none() {
        spans::note_no_handoffs(memory);
    }
    let table = &memory.store.handoffs;
    let is_crowded = table.each().count() > table.capacity() / 2;
    for (key, slot) in table.each() {
        let is_request = spans::is_detached(&slot);
        let limits = if is_request { REQUEST_EXPIRES } else { TASK_EXPIRES };
        let is_old = now.saturating_sub(slot.note().load(Relaxed)) > limits[usize::from(is_crowded)];
        if is_old && slot.pass(key, Key::BUSY) {
            slot.release();
            memory.counters.lost.fetch_add(is_request.into(), Relaxed);
        }
    }
}

/// Frees the slots of virtual threads whose entries have all been closed by others. Nothing tells of such a thread's end.
pub fn free_closed(memory: &Memory) {
    for (key, slot) in memory.store.threads.each().filter(|(key, _)| key.virtual_id().is_some()) {
        let (state, depth) = (slot.state(), slot.state().depth());
        if depth > 0
            && (1..=depth).all(|depth| Entry::at(&slot, depth).is_closed())
            && slot.is_still(key, state)
            && slot.pass(key, Key::BUSY)
        {
            slot.release();
        }
    }
}
