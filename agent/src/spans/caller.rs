//! The calling thread's stack of spans and labels.

use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::{SpanId, SpanKind};
use jprof_sampler::clock;
use jprof_sampler::random::Random;
use jprof_sampler::spans::{Involvement, Key, Priority, Slot};

use super::counters::Source;
use super::entry::{Entry, Item, Token, Top};
use super::record::{self, SpanRecord};
use super::runtime::{self, Memory};
use super::text_id::TextId;
use crate::jvm::Jni;
use crate::threads;

/// A platform thread keeps an empty slot that has room for this many entries, since it will most likely need it again.
const KEPT_CAPACITY: usize = 32;

/// The Java thread that is calling.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The environment of its platform thread or carrier.
    pub jni: Jni,
    pub(super) key: Key,
}

impl Caller {
    /// `virtual_id` is `Thread.threadId()` if the current thread is virtual, and else 0.
    #[inline]
    pub fn new(jni: Jni, virtual_id: u64) -> Caller {
        let key = match virtual_id {
            0 => Key::of_platform_thread(jni.address()),
            id => Key::of_virtual_thread(id),
        };
        Caller { jni, key }
    }

    /// Its slot, if it has one.
    #[inline(always)]
    pub(super) fn slot(self, memory: &Memory) -> Option<Slot<'_>> {
        memory.store.threads.first(self.key)
    }

    /// Its slot, if that has room for so many more entries. It is given one if it has none.
    #[inline(always)]
    pub(super) fn room(self, memory: &Memory, entries: impl Fn(&Slot) -> usize) -> Option<Slot<'_>> {
        let slot = match self.slot(memory) {
            Some(slot) if !Entry::at(&slot, slot.state().depth()).is_closed() => Some(slot),
            _ => self.prepare(memory).and_then(|number| memory.store.threads.slot(number)),
        };
        let slot = slot.filter(|slot| slot.state().depth() + entries(slot) <= slot.capacity());
        if slot.is_none() {
            memory.counters.unstacked.fetch_add(1, Relaxed);
        }
        slot
    }

    /// The number of its slot, rid of the innermost entries that other threads have closed, or else of a new one.
    #[inline(never)]
    fn prepare(self, memory: &Memory) -> Option<u32> {
        if let Some(slot) = self.slot(memory) {
            let is_open = |&depth: &usize| !Entry::at(&slot, depth).is_closed();
            let kept = (1..=slot.state().depth()).rfind(is_open).unwrap_or(0);
            slot.set_depth(kept, Entry::at(&slot, kept).involvement());
            return Some(slot.number());
        }
        let slot = memory.store.threads.claim(self.key, self.key)?;
        // Its last owner may have pushed an entry just as the control thread freed it.
        slot.set_depth(0, Involvement::NoSpan);
        slot.note().store(threads::current_tid().0.into(), Relaxed);
        Some(slot.number())
    }

    /// The entry of a span that begins now, or began at `start`, over so many others.
    #[inline]
    pub(super) fn span(self, kind: SpanKind, name: TextId, start: u64, below: usize) -> Entry {
        let seed = start ^ self.key.0.rotate_left(29) ^ (below as u64) << 56;
        let id = SpanId(Random::fixed(seed).below((1 << 53) - 1) + 1);
        Entry::of(Item::Span { kind, name, rank: 0, start, id })
    }

    /// Begins a span.
    pub fn enter(self, kind: SpanKind, name: TextId) -> Token {
        let Some(memory) = runtime::memory() else { return Token::NONE };
        let is_hot = memory.counters.gauge(Source::of(kind, name)).is_hot.load(Relaxed);
        let Some(slot) = (!is_hot).then(|| self.room(memory, |_| 1)).flatten() else {
            memory.counters.count(self.key, kind, name);
            return Token::NONE;
        };
        self.span(kind, name, clock::now(), slot.state().depth()).push(&slot)
    }

    /// Gives the thread's samples and spans a label, in place of an outer one with the same key.
    #[inline]
    pub fn label(self, key: TextId, value: TextId) -> Token {
        self.push(Item::Label { key, value })
    }

    /// Gives them the ids of an OpenTelemetry span. Zeros take an outer one's away.
    pub fn link(self, trace: u128, span: u64) -> Token {
        self.push(Item::Link { trace, span })
    }

    #[inline(always)]
    fn push(self, item: Item) -> Token {
        let Some(memory) = runtime::memory() else { return Token::NONE };
        let Some(slot) = self.room(memory, |_| 1) else { return Token::NONE };
        Entry::of(item).push_in_line(&slot)
    }

    /// The slot and the depth of a token's entry, if that is this thread's and has not ended.
    #[inline(always)]
    pub(super) fn find(self, memory: &Memory, token: Token) -> Option<(Slot<'_>, usize)> {
        let slot = memory.store.threads.slot(token.slot_number()).filter(|slot| slot.key() == self.key)?;
        Some((slot, token.depth_in(&slot)?))
    }

    /// Ends an entry, and any that are left above it.
    #[inline]
    pub fn exit(self, token: Token) {
        if let Some(memory) = runtime::if_active()
            && let Some((slot, depth)) = self.find(memory, token)
        {
            self.unwind(memory, &slot, depth - 1, None);
        }
    }

    /// Ends all but the lowest `kept` entries, now or at the given time.
    #[inline]
    pub(super) fn unwind(self, memory: &Memory, slot: &Slot, kept: usize, mut end: Option<u64>) {
        for depth in (kept + 1..=slot.state().depth()).rev() {
            let entry = Entry::at(slot, depth);
            if matches!(entry.item(), Item::Span { .. }) && !entry.is_inherited() {
                self.end(memory, entry, Some((slot, depth - 1)), *end.get_or_insert_with(clock::now));
            }
        }
        self.cut(slot, kept);
    }

    /// Forgets all but the lowest `kept` entries.
    #[inline(always)]
    pub(super) fn cut(self, slot: &Slot, kept: usize) {
        match kept == 0 && (self.key.virtual_id().is_some() || slot.capacity() < KEPT_CAPACITY) {
            true => slot.release(),
            false => slot.set_depth(kept, Entry::at(slot, kept).involvement()),
        }
    }

    /// Logs the end of the span in `entry`, or else counts it. `under` is a slot, and how many of its entries it is in.
    pub(super) fn end(self, memory: &Memory, entry: Entry, under: Option<(&Slot, usize)>, end: u64) {
        let Some(span) = SpanRecord::of(entry, under, self.key, threads::current_tid(), end) else { return };
        let (log, counters) = (&memory.store.log, &memory.counters);
        let is_logged = span.log(log, Priority::Low, under)
            || counters.note_overflow(Source::of(span.kind, span.name))
                && span.log(log, Priority::High, under);
        if !is_logged {
            counters.count(self.key, span.kind, span.name);
        }
    }

    /// One of the entries that its innermost one knows, with its slot and depth.
    pub(super) fn top(self, top: Top) -> Option<(Slot<'static>, usize, Entry)> {
        let slot = self.slot(runtime::if_active()?)?;
        let depth = Some(Entry::at(&slot, slot.state().depth()).top(top)).filter(|&depth| depth > 0)?;
        Some((slot, depth, Entry::at(&slot, depth)))
    }

    /// Whether it is in a request, or in one's task.
    pub fn is_in_request(self) -> bool {
        self.top(Top::Root).is_some_and(|(_, _, root)| root.kind() == Some(SpanKind::Request))
    }

    /// Whether it has a span or a label.
    #[inline]
    pub fn has_context(self) -> bool {
        runtime::if_active().and_then(|memory| self.slot(memory)).is_some_and(|slot| slot.state().depth() > 0)
    }

    /// Renames the request that it is in, unless that has had a name of this rank or a higher one. The first has rank 0.
    pub fn name_request(self, name: TextId, rank: u8) {
        if let Some((memory, (slot, depth, entry))) = runtime::if_active().zip(self.top(Top::Root))
            && let Item::Span { kind: SpanKind::Request, rank: present, id, .. } = entry.item()
            && rank > present
        {
            slot.set_entry(depth - 1, entry.renamed(name, rank).0);
            // A new version tells samples that the context has changed.
            self.cut(&slot, slot.state().depth());
            if entry.is_inherited() {
                record::log_rename(&memory.store.log, id, name, rank);
            }
        }
    }

    /// Ends all that it has left, because the thread ends. The next one may have the same key.
    pub fn exit_all(self) {
        if let Some(memory) = runtime::if_active()
            && let Some(slot) = self.slot(memory)
        {
            self.unwind(memory, &slot, 0, None);
            self.slot(memory).inspect(Slot::release);
        }
    }
}
