//! The records in the log: how application threads write them, and how the control thread reads them.

use jprof_profile::model::{SpanId, SpanKind};
use jprof_sampler::clock::Tid;
use jprof_sampler::record::Reader;
use jprof_sampler::spans::{ContextId, ENTRY_WORDS, Key, Log, OBSERVATION, Priority, Slot};

use super::entry::{self, Entry, Item, Top};
use super::text_id::TextId;
use crate::jvm::decode_text;

const TEXT: u64 = 1;
const RENAME: u64 = 2;
const SPAN: u64 = 3;

/// How a span comes by its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joining {
    /// They have its id.
    Id,
    /// It is a tagged span, in which its thread was not sampled.
    Time,
    /// It is one in which its thread may have been.
    TimeWithSample,
}

/// A span, with what its thread's stack says of it.
#[derive(Clone, Copy, Debug)]
pub struct SpanRecord {
    /// What it is.
    pub kind: SpanKind,
    /// Its name, as far as its own thread knows.
    pub name: TextId,
    /// That name's rank.
    pub rank: u8,
    /// Its identity.
    pub id: SpanId,
    /// The span that it is in.
    pub parent: SpanId,
    /// Its root, which may be itself.
    pub root: SpanId,
    /// The root's name, if that is a request.
    pub endpoint: Option<TextId>,
    /// When it began, by `clock::now()`.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// For a task, its nanoseconds in the queue.
    pub queued: u64,
    /// Its Java thread.
    pub thread: Key,
    /// The platform thread that it ended on.
    pub tid: Tid,
    /// How it comes by its samples.
    pub joining: Joining,
}

impl SpanRecord {
    /// The record of the span in `entry`, if it has one. The slot has `below` entries under it.
    #[inline]
    pub fn of(entry: Entry, under: Option<(&Slot, usize)>, thread: Key, tid: Tid, end: u64) -> Option<Self> {
        let Item::Span { kind, name, rank, start, id } = entry.item() else { return None };
        let at = |depth: usize| under.map_or(Entry::default(), |(slot, _)| Entry::at(slot, depth));
        let below = under.map_or(0, |(_, below)| below);
        let top = |top| Some(at(below).top(top)).filter(|&depth| depth > 0).map(|depth| at(depth).item());
        let parent = if let Some(Item::Span { id, .. }) = top(Top::Span) { id } else { SpanId::NONE };
        let (root, endpoint) = match top(Top::Root).filter(|_| kind != SpanKind::Request) {
            Some(Item::Span { kind, name, id, .. }) => (id, (kind == SpanKind::Request).then_some(name)),
            _ => (id, (kind == SpanKind::Request).then_some(name)),
        };
        let queued =
            |depth| if let Item::Barrier { queued } = at(depth).item() { Some(queued) } else { None };
        let queued = if kind == SpanKind::Task { (1..=below).rev().find_map(queued).unwrap_or(0) } else { 0 };
        let joining = Joining::Id;
        Some(SpanRecord {
            kind,
            name,
            rank,
            id,
            parent,
            root,
            endpoint,
            start,
            end,
            queued,
            thread,
            tid,
            joining,
        })
    }

    /// Logs it with the labels under it, and says whether it found room.
    #[inline]
    pub(super) fn log(&self, log: &Log, priority: Priority, under: Option<(&Slot, usize)>) -> bool {
        let head = SPAN | (self.kind as u64) << 8 | u64::from(self.rank) << 16 | u64::from(self.tid.0) << 32;
        let head = head | (self.joining as u64) << 24;
        let endpoint = self.endpoint.map_or(0, |name| name.0);
        log.append(self.thread, priority, |writer| {
            let SpanRecord { name, id, parent, root, start, end, queued, thread, .. } = *self;
            for word in [head, name.0, id.0, parent.0, root.0, endpoint, start, end, queued, thread.0] {
                writer.push(word);
            }
            if let Some((slot, below)) = under {
                for label in entry::labels_at(slot, Entry::at(slot, below)) {
                    label.0.into_iter().for_each(|word| writer.push(word));
                }
            }
        })
    }
}

pub(super) fn log_text(log: &Log, priority: Priority, id: TextId, bytes: &[u8]) -> bool {
    log.append(Key(id.0), priority, |writer| {
        writer.push(TEXT);
        writer.push(id.0);
        writer.push_bytes(bytes);
    })
}

pub(super) fn log_rename(log: &Log, request: SpanId, name: TextId, rank: u8) {
    log.append(Key(request.0), Priority::High, |writer| {
        [RENAME | u64::from(rank) << 16, request.0, name.0].into_iter().for_each(|word| writer.push(word));
    });
}

/// Entries as a record has them.
pub type Entries<'a> = &'a [[u64; ENTRY_WORDS]];

/// A record that has been read.
pub enum Record<'a> {
    /// What an id stands for.
    Text(TextId, String),
    /// A thread other than its own has named a request, with this rank.
    Rename(SpanId, TextId, u8),
    /// A sample has found a thread with this stack.
    Observation(ContextId, Entries<'a>),
    /// A span has ended under these labels, innermost first.
    Span(SpanRecord, Entries<'a>),
}

impl Record<'_> {
    /// `None` if the words are no record.
    pub fn read(words: &[u64]) -> Option<Record<'_>> {
        let (&head, rest) = words.split_first()?;
        let rank = (head >> 16) as u8;
        Some(match (head & 0xFF, rest) {
            (TEXT, [id, text @ ..]) => {
                Record::Text(TextId(*id), decode_text(&Reader(text).bytes()?.collect::<Vec<u8>>()))
            }
            (RENAME, &[request, name]) => Record::Rename(SpanId(request), TextId(name), rank),
            (OBSERVATION, [id, entries @ ..]) => Record::Observation(ContextId(*id), entries.as_chunks().0),
            (SPAN, _) => {
                let (&[name, id, parent, root, endpoint, start, end, queued, thread], labels) =
                    rest.split_first_chunk()?;
                let span = SpanRecord {
                    kind: *SpanKind::ALL.get(usize::from((head >> 8) as u8))?,
                    name: TextId(name),
                    rank,
                    id: SpanId(id),
                    parent: SpanId(parent),
                    root: SpanId(root),
                    endpoint: (endpoint != 0).then_some(TextId(endpoint)),
                    start,
                    end,
                    queued,
                    thread: Key(thread),
                    tid: Tid((head >> 32) as u32),
                    joining: *[Joining::Id, Joining::Time, Joining::TimeWithSample]
                        .get(usize::from((head >> 24) as u8))?,
                };
                Record::Span(span, labels.as_chunks().0)
            }
            _ => return None,
        })
    }
}
