//! The entries on a thread's stack, and the tokens that end them.

use jprof_profile::model::{SpanId, SpanKind};
use jprof_sampler::spans::{ENTRY_WORDS, Involvement, Slot};

use super::runtime::{self, GENERATION_BITS};
use super::text_id::TextId;

/// The tags of the entries that are no spans. A span's is its kind's position.
const LABEL: u64 = 5;
const LINK: u64 = 6;
const BARRIER: u64 = 7;
const TAG: u64 = 7;
/// Where a request has two bits for its hooks.
const NOTE_SHIFT: u32 = 4;
const INHERITED: u64 = 1 << 3;
/// The innermost span that the entry knows is a task.
const IN_TASK: u64 = 1 << 6;
const CLOSED: u64 = 1 << 7;
/// Where an entry's first word has its rank, its three [`Top`]s, and the low bits of the slot's version at its push.
const RANK_SHIFT: u32 = 8;
const TOPS: u64 = 0xFF_FFFF << 16 | IN_TASK;
const CHECK_SHIFT: u32 = 40;

/// What an entry says.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Item {
    /// A span that began at `start`, by `clock::now()`. Of a request's names, the one with the highest rank counts.
    Span { kind: SpanKind, name: TextId, rank: u8, start: u64, id: SpanId },
    /// A label.
    Label { key: TextId, value: TextId },
    /// The ids of an OpenTelemetry span.
    Link { trace: u128, span: u64 },
    /// The start of a task that has waited for so many nanoseconds. It hides the entries below it.
    Barrier { queued: u64 },
}

/// The entries that each entry knows the position of, among those from the last barrier up to itself.
#[derive(Clone, Copy)]
pub enum Top {
    /// The innermost span.
    Span = 16,
    /// The innermost request, or else the outermost span.
    Root = 24,
    /// The innermost label or link.
    Label = 32,
}

/// An [`Item`] as a slot has it.
#[derive(Clone, Copy, Default)]
pub struct Entry(pub [u64; ENTRY_WORDS]);

impl Entry {
    /// The entry of an item that is on no stack yet.
    #[inline(always)]
    pub fn of(item: Item) -> Entry {
        Entry(match item {
            Item::Span { kind, name, rank, start, id } => {
                [kind as u64 | u64::from(rank) << RANK_SHIFT, name.0, start, id.0]
            }
            Item::Label { key, value } => [LABEL, key.0, value.0, 0],
            Item::Link { trace, span } => [LINK, (trace >> 64) as u64, trace as u64, span],
            Item::Barrier { queued } => [BARRIER, queued, 0, 0],
        })
    }

    /// The barrier of a task that is the last of `hops`, each made by the one before.
    pub fn barrier(queued: u64, hops: u64) -> Entry {
        let [head, first, ..] = Entry::of(Item::Barrier { queued }).0;
        Entry([head, first, hops, 0])
    }

    /// That number, if it is a barrier.
    pub fn hops(self) -> Option<u64> {
        (self.0[0] & TAG == BARRIER).then_some(self.0[2])
    }

    /// The entry that is `depth` from the bottom of a slot, counting from 1. At 0 it is one with no [`Top`].
    #[inline(always)]
    pub fn at(slot: &Slot, depth: usize) -> Entry {
        Entry(slot.entry(depth.wrapping_sub(1)))
    }

    /// What it says.
    #[inline]
    pub fn item(self) -> Item {
        let [head, first, second, third] = self.0;
        match head & TAG {
            LABEL => Item::Label { key: TextId(first), value: TextId(second) },
            LINK => Item::Link { trace: u128::from(first) << 64 | u128::from(second), span: third },
            BARRIER => Item::Barrier { queued: first },
            kind => Item::Span {
                kind: SpanKind::ALL[kind as usize],
                name: TextId(first),
                rank: (head >> RANK_SHIFT) as u8,
                start: second,
                id: SpanId(third),
            },
        }
    }

    /// Its kind, if it is a span.
    #[inline]
    pub fn kind(self) -> Option<SpanKind> {
        SpanKind::ALL.get((self.0[0] & TAG) as usize).copied()
    }

    /// The depth of one of the entries that it knows; 0 if there is none.
    #[inline]
    pub fn top(self, top: Top) -> usize {
        usize::from((self.0[0] >> top as u32) as u8)
    }

    /// What it says of its thread, when it is the innermost.
    #[inline]
    pub fn involvement(self) -> Involvement {
        match self.top(Top::Span) {
            0 => Involvement::NoSpan,
            _ if self.0[0] & IN_TASK != 0 => Involvement::Task,
            _ => Involvement::Call,
        }
    }

    /// Whether it is a copy of another thread's entry, which that thread ends.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0[0] & INHERITED != 0
    }

    /// Such a copy.
    pub fn inherited(self) -> Entry {
        self.with_head(self.0[0] | INHERITED)
    }

    /// Whether it is a span.
    #[inline]
    pub fn is_span(self) -> bool {
        self.0[0] & TAG < LABEL
    }

    /// Whether another thread has ended it.
    #[inline]
    pub fn is_closed(self) -> bool {
        self.0[0] & CLOSED != 0
    }

    /// The same entry once that has happened. Like a copy, it is not its own thread's to end.
    pub fn closed(self) -> Entry {
        self.with_head(self.0[0] | CLOSED | INHERITED)
    }

    /// The same span under another name.
    pub fn renamed(self, name: TextId, rank: u8) -> Entry {
        let [head, _, start, id] = self.0;
        Entry([head & !(0xFF << RANK_SHIFT) | u64::from(rank) << RANK_SHIFT, name.0, start, id])
    }

    /// A request's note.
    pub fn note(self) -> u8 {
        (self.0[0] >> NOTE_SHIFT) as u8 & 3
    }

    /// The same request with another note.
    pub fn with_note(self, note: u8) -> Entry {
        self.with_head(self.0[0] & !(3 << NOTE_SHIFT) | u64::from(note & 3) << NOTE_SHIFT)
    }

    #[inline]
    fn with_head(self, head: u64) -> Entry {
        Entry([head, self.0[1], self.0[2], self.0[3]])
    }

    /// Pushes it on a slot that has room, and gives its token.
    pub fn push(self, slot: &Slot) -> Token {
        self.push_in_line(slot)
    }

    /// The same for a caller that knows what the entry is, so that the other cases fall away.
    #[inline(always)]
    pub fn push_in_line(self, slot: &Slot) -> Token {
        let (state, tag) = (slot.state(), self.0[0] & TAG);
        let (depth, below) = (state.depth() + 1, Entry::at(slot, state.depth()));
        let own = |tops: u64, top: Top| tops & !(0xFF << top as u32) | (depth as u64) << top as u32;
        let tops = below.0[0] & TOPS;
        let tops = match tag {
            BARRIER => 0,
            LABEL | LINK => own(tops, Top::Label),
            _ if tag == SpanKind::Request as u64 || below.top(Top::Root) == 0 => {
                own(own(tops, Top::Span), Top::Root)
            }
            _ => own(tops, Top::Span),
        };
        let tops = match tag {
            BARRIER | LABEL | LINK => tops,
            _ if tag == SpanKind::Task as u64 => tops | IN_TASK,
            _ => tops & !IN_TASK,
        };
        let entry = self.with_head(self.0[0] & 0xFFFF & !IN_TASK | tops | state.version() << CHECK_SHIFT);
        slot.set_entry(depth - 1, entry.0);
        slot.set_depth(depth, entry.involvement());
        Token::of_entry(slot.number(), depth, entry)
    }
}

/// What ends an entry. It is refused on another thread, a second time, and in another recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token(pub u64);

impl Token {
    /// There is nothing to end.
    pub const NONE: Token = Token(0);

    /// From the lowest bit up: 1, the depth, the slot, the generation, and the entry's check.
    #[inline(always)]
    fn of_entry(slot: u32, depth: usize, entry: Entry) -> Token {
        const { assert!(26 + GENERATION_BITS <= CHECK_SHIFT) };
        let place = 1 | (depth as u64) << 1 | u64::from(slot) << 9 | u64::from(runtime::generation()) << 26;
        Token(place | entry.0[0] >> CHECK_SHIFT << CHECK_SHIFT)
    }

    /// For a call that is timed from `start`, and has no entry.
    #[inline]
    pub(super) fn of_start(start: u64) -> Token {
        Token(start << 1)
    }

    /// The reverse, unless the call began before this recording.
    #[inline]
    pub(super) fn start(self) -> Option<u64> {
        (self.0 & 1 == 0 && self.0 >> 1 >= runtime::opened()).then_some(self.0 >> 1)
    }

    #[inline]
    pub(super) fn slot_number(self) -> u32 {
        (self.0 >> 9) as u32 & ((1 << 17) - 1)
    }

    /// The depth of its entry, if that is still on the slot.
    #[inline(always)]
    pub(super) fn depth_in(self, slot: &Slot) -> Option<usize> {
        let depth = usize::from((self.0 >> 1) as u8);
        let is_there = (1..=slot.state().depth()).contains(&depth)
            && Token::of_entry(slot.number(), depth, Entry::at(slot, depth)) == self;
        is_there.then_some(depth)
    }
}

/// The labels and links that hold at an entry, innermost first.
#[inline]
pub fn labels_at<'a>(slot: &'a Slot, entry: Entry) -> impl Iterator<Item = Entry> + 'a {
    // Each step goes down, whatever a slot that is being changed says.
    let next = |&depth: &usize| Some(Entry::at(slot, depth.checked_sub(1)?).top(Top::Label).min(depth - 1));
    let depths = std::iter::successors(Some(entry.top(Top::Label)), next);
    depths
        .take_while(|&depth| depth > 0)
        .map(|depth| Entry::at(slot, depth))
        .filter(|label| !label.is_closed())
}
