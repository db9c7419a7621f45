//! Carries a thread's context to the thread that runs its task, and keeps a request open between threads.
//!
//! The context waits in a slot of its own. It is a copy of the labels, the root and the innermost span: the other
//! ancestors are found through that span's parents.

use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::SpanKind;
use jprof_sampler::clock;
use jprof_sampler::spans::{Key, Slot};

use super::caller::Caller;
use super::counters::Source;
use super::entry::{self, Entry, Item, Token, Top};
use super::runtime::{self, Memory};
use super::text_id::TextId;

/// The most entries that are copied: as many labels as a sample can have, a link and three spans.
const MAX_COPIED: usize = 20;
/// A context passes through so many tasks, each made by the one before. A task that submits itself has no other end.
const MAX_HOPS: u64 = 64;
/// After so many censuses that find no context waiting, tasks stop looking for theirs.
const EMPTY_CENSUSES: u32 = 2;

/// What a context waits under, such as a task's identity hash. It is not 0. Several may have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandoffKey(pub u64);

impl HandoffKey {
    pub(super) fn key(self) -> Key {
        Key((self.0 % Key::BUSY.0).max(1))
    }
}

/// Whether a context is still there after it has been taken over.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    /// It is gone, unless it is a detached request's.
    Once,
    /// It stays until it is forgotten, finished or old.
    Again,
}

/// Entries on their way between two slots, innermost first. Those at the end are the first to be left out.
#[derive(Default)]
pub(super) struct Copied {
    entries: [Entry; MAX_COPIED],
    count: usize,
}

impl Copied {
    fn add(&mut self, entry: Entry) {
        if let Some(place) = self.entries.get_mut(self.count) {
            (*place, self.count) = (entry, self.count + 1);
        }
    }

    /// What a task inherits from the lowest `depth` entries of a slot.
    pub(super) fn of(slot: &Slot, depth: usize) -> Copied {
        let (mut copied, top) = (Copied::default(), Entry::at(slot, depth));
        let mut innermost = top.top(Top::Span);
        if kind_at(slot, innermost) == Some(SpanKind::Task) {
            innermost = Entry::at(slot, innermost - 1).top(Top::Span);
        }
        let root = top.top(Top::Root);
        for depth in [Some(innermost).filter(|&depth| depth > root), Some(root).filter(|&depth| depth > 0)] {
            let open = depth.map(|depth| Entry::at(slot, depth)).filter(|span| !span.is_closed());
            open.inspect(|span| copied.add(span.inherited()));
        }
        for label in entry::labels_at(slot, top) {
            let hides = |inner: &Entry| match (inner.item(), label.item()) {
                (Item::Label { key, .. }, Item::Label { key: outer, .. }) => key == outer,
                (Item::Link { .. }, Item::Link { .. }) => true,
                _ => false,
            };
            if !copied.entries[..copied.count].iter().any(hides) {
                copied.add(label.inherited());
            }
        }
        copied
    }

    /// Whether both have the same spans and labels. A request may have been renamed in one.
    pub(super) fn is_same(&self, other: &Copied) -> bool {
        let same = |(own, other): (&Entry, &Entry)| match (own.item(), other.item()) {
            (Item::Span { id, .. }, Item::Span { id: other, .. }) => id == other,
            (own, other) => own == other,
        };
        self.count == other.count && self.entries[..self.count].iter().zip(&other.entries).all(same)
    }

    /// Pushes as many as leave room for `spare` more.
    pub(super) fn push(&self, slot: &Slot, spare: usize) {
        let room = slot.capacity().saturating_sub(slot.state().depth() + spare);
        self.entries[..self.count.min(room)].iter().rev().for_each(|entry| _ = entry.push(slot));
    }
}

pub(super) fn kind_at(slot: &Slot, depth: usize) -> Option<SpanKind> {
    Entry::at(slot, depth).kind().filter(|_| depth > 0)
}

/// Whether a slot has a request that waits to be finished.
pub fn is_detached(slot: &Slot) -> bool {
    let depth = slot.state().depth();
    depth > 0 && !Entry::at(slot, depth).is_inherited()
}

/// Fills a slot under a key, and says whether there was one.
pub(super) fn save(memory: &Memory, key: HandoffKey, fill: impl FnOnce(&Slot)) -> bool {
    let Some(slot) = memory.store.handoffs.claim(key.key(), Key::BUSY) else {
        memory.counters.unfollowed.fetch_add(1, Relaxed);
        return false;
    };
    fill(&slot);
    slot.note().store(clock::now(), Relaxed);
    let is_saved = slot.pass(Key::BUSY, key.key());
    if memory.counters.handoff_censuses.load(Relaxed) != EMPTY_CENSUSES {
        memory.counters.handoff_censuses.store(EMPTY_CENSUSES, Relaxed);
        memory.counters.has_handoffs.store(true, Relaxed);
    }
    is_saved
}

/// A census has found no context waiting. One may be saved meanwhile, so it takes two.
pub fn note_no_handoffs(memory: &Memory) {
    _ = memory.counters.handoff_censuses.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
}

/// Whether any context may be waiting.
#[inline]
pub fn has_handoffs() -> bool {
    runtime::if_active().is_some_and(|memory| memory.counters.handoff_censuses.load(Relaxed) > 0)
}

/// Forgets the contexts under a key, but for a detached request's.
pub fn forget(key: HandoffKey) {
    for slot in runtime::if_active().into_iter().flat_map(|memory| memory.store.handoffs.find(key.key())) {
        if !is_detached(&slot) && slot.pass(key.key(), Key::BUSY) {
            slot.release();
        }
    }
}

impl Caller {
    /// Saves its context, if it has one, for a task. While tasks are too frequent, those that tasks make get none.
    pub fn hand_over(self, key: HandoffKey) {
        let Some((memory, slot)) = runtime::if_active().and_then(|it| Some((it, self.slot(it)?))) else {
            return;
        };
        let (depth, tasks) = (slot.state().depth(), Source(SpanKind::Task as usize));
        let hops = (1..=depth).rev().find_map(|depth| Entry::at(&slot, depth).hops());
        if memory.counters.gauge(tasks).is_hot.load(Relaxed) && hops.is_some() {
            memory.counters.count_source(self.key, tasks);
        } else if depth > 0 && hops < Some(MAX_HOPS) {
            save(memory, key, |saved| {
                hops.inspect(|&hops| _ = Entry::barrier(0, hops).inherited().push(saved));
                Copied::of(&slot, depth).push(saved, 0);
            });
        }
    }

    /// Goes on in the context that has waited longest under a key, in a task of this name if that context has a span.
    pub fn take_over(self, key: HandoffKey, name: TextId, reuse: Reuse) -> Token {
        self.take_over_from(0, key, name, reuse)
    }

    /// The same for a task that was not in a queue before the time `ready`.
    pub fn take_over_from(self, ready: u64, key: HandoffKey, name: TextId, reuse: Reuse) -> Token {
        let Some(memory) = runtime::if_active() else { return Token::NONE };
        // Another thread may be taking over under the same key.
        let take = |_| {
            let saved =
                memory.store.handoffs.find(key.key()).min_by_key(|saved| saved.note().load(Relaxed))?;
            let (state, since, is_open) = (saved.state(), saved.note().load(Relaxed), is_detached(&saved));
            let (copied, hops) = (Copied::of(&saved, state.depth()), Entry::at(&saved, 1).hops());
            let is_own = saved.is_still(key.key(), state)
                && (reuse == Reuse::Again
                    || is_open
                    || saved.pass(key.key(), Key::BUSY) && {
                        saved.release();
                        true
                    });
            Some(is_own.then_some((copied, hops, Some(since.max(ready)).filter(|_| !is_open))))
        };
        let Some((copied, hops, since)) = (0..4).map_while(take).flatten().next() else { return Token::NONE };
        let Some(slot) = self.room(memory, |_| 4) else { return Token::NONE };
        let now = clock::now();
        let queued = now.saturating_sub(since.unwrap_or(now));
        let token = Entry::barrier(queued, hops.unwrap_or(0) + 1).push(&slot);
        copied.push(&slot, 1);
        let depth = slot.state().depth();
        if Entry::at(&slot, depth).top(Top::Span) != 0 {
            self.span(SpanKind::Task, name, now, depth).push(&slot);
        }
        token
    }

    /// Ends the lowest task on its stack, for a caller that could not keep the token.
    pub fn exit_task(self) {
        let Some((memory, slot)) = runtime::if_active().and_then(|it| Some((it, self.slot(it)?))) else {
            return;
        };
        let is_barrier = |&depth: &usize| matches!(Entry::at(&slot, depth).item(), Item::Barrier { .. });
        if let Some(depth) = (1..=slot.state().depth()).find(is_barrier) {
            self.unwind(memory, &slot, depth - 1, None);
        }
    }

    /// Ends the span that is open under a key.
    pub fn finish(self, key: HandoffKey) {
        let Some(memory) = runtime::if_active() else { return };
        let mut open = memory.store.handoffs.find(key.key()).filter(is_detached);
        if let Some(slot) = open.find(|slot| slot.pass(key.key(), Key::BUSY)) {
            let below = slot.state().depth().saturating_sub(1);
            if is_detached(&slot) {
                self.end(memory, Entry::at(&slot, below + 1), Some((&slot, below)), clock::now());
            }
            slot.release();
        }
    }
}
