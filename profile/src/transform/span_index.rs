//! A window's spans by their ids, each with its parent, whichever parts their markers are in.

use std::io;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{Id, Marker, Nanos, Parts, Profile, Span, SpanId, SpanKind, SpanSum, Timeline};

/// About how many bytes a span takes in an index, and in the analyses that have a value for each.
const BYTES_PER_SPAN: usize = 128;

/// What a marker of a span's schema, or of a sum's, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanSchema {
    /// A [`Span`].
    One,
    /// A [`SpanSum`].
    Sum,
}

impl SpanSchema {
    /// What each of a timeline's schemas is, by its id.
    pub fn each(timeline: &Timeline) -> Vec<Option<SpanSchema>> {
        let of = |name: &str| match name {
            Span::SCHEMA | Span::TAGGED_SCHEMA => Some(SpanSchema::One),
            SpanSum::SCHEMA => Some(SpanSchema::Sum),
            _ => None,
        };
        timeline.schemas.iter().map(|(_, schema)| of(&schema.name)).collect()
    }
}

/// A span as its longest marker has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndexedSpan {
    /// Its name's number in the index.
    pub name: u32,
    /// What it is.
    pub kind: SpanKind,
    /// Whether it has no marker of its end.
    pub is_unfinished: bool,
    /// The position of its parent, if that has a marker. Parents never lead in a circle.
    pub parent: Option<u32>,
    /// When it began.
    pub start: Nanos,
    /// How long it lasted.
    pub duration: Nanos,
    /// For a task, how long before its start it was handed over.
    pub queued: Nanos,
}

impl IndexedSpan {
    /// When it ended.
    pub fn end(&self) -> Nanos {
        self.start.saturating_add(self.duration)
    }
}

/// The spans that have markers, each once. They are numbered from 0, and those numbers are their positions.
#[derive(Debug, Default)]
pub struct SpanIndex {
    spans: Vec<IndexedSpan>,
    positions: FxHashMap<SpanId, u32>,
    names: IndexSet<String, FxBuildHasher>,
    /// Every position, with parents before their children.
    order: Vec<u32>,
    is_partial: bool,
}

/// An index whose parents are still ids.
struct Unlinked {
    index: SpanIndex,
    parents: Vec<SpanId>,
    capacity: usize,
}

impl SpanIndex {
    /// The index of a profile in memory.
    pub fn of(profile: &Profile) -> SpanIndex {
        let mut spans = Unlinked::new(usize::MAX);
        spans.add(&profile.timeline);
        spans.link()
    }

    /// Reads every part once. It holds as many spans as a writer has memory for.
    pub fn of_parts(parts: &mut dyn Parts) -> io::Result<SpanIndex> {
        let mut spans = Unlinked::new(parts.writer_limit().min(crate::bounded::ceiling()));
        for index in 0..parts.count() {
            spans.add(&parts.part(index)?.timeline);
        }
        Ok(spans.link())
    }

    /// Whether some spans are left out for lack of memory.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// The spans, by position.
    pub fn spans(&self) -> &[IndexedSpan] {
        &self.spans
    }

    /// The position of a span that has a marker.
    #[inline]
    pub fn position(&self, id: SpanId) -> Option<usize> {
        self.positions.get(&id).map(|&position| position as usize)
    }

    /// A span's name.
    pub fn name(&self, span: &IndexedSpan) -> &str {
        &self.names[span.name as usize]
    }

    /// The distinct names, by their numbers.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// A value for each span, from its position and its parent's value. This takes no longer for deep spans.
    pub fn inherit<T: Copy + Default>(&self, mut value: impl FnMut(usize, Option<T>) -> T) -> Vec<T> {
        let mut values = vec![T::default(); self.spans.len()];
        for position in self.order.iter().map(|&position| position as usize) {
            values[position] = value(position, self.spans[position].parent.map(|at| values[at as usize]));
        }
        values
    }

    /// Whether this marker of the span at a position is as long and as finished as the one that counts.
    pub fn is_longest(&self, position: usize, marker: &Marker, span: &Span) -> bool {
        let known = &self.spans[position];
        (known.duration, known.is_unfinished) == (marker.duration, span.is_unfinished)
    }
}

impl Unlinked {
    fn new(bytes: usize) -> Unlinked {
        let capacity = (bytes / BYTES_PER_SPAN).min(u32::MAX as usize);
        Unlinked { index: SpanIndex::default(), parents: Vec::new(), capacity }
    }

    fn add(&mut self, timeline: &Timeline) {
        let (schemas, index) = (SpanSchema::each(timeline), &mut self.index);
        for marker in timeline.markers.iter().filter(|it| schemas[it.schema.index()] == Some(SpanSchema::One))
        {
            let Some(span) = Span::without_inner(marker).filter(|span| span.id != SpanId::NONE) else {
                continue;
            };
            let position = index.position(span.id);
            let rank = |known: &IndexedSpan| (known.duration, !known.is_unfinished);
            if position.is_some_and(|at| rank(&index.spans[at]) >= (marker.duration, !span.is_unfinished)) {
                continue;
            }
            if position.is_none() && index.spans.len() >= self.capacity {
                index.is_partial = true;
                continue;
            }
            let name = index.names.get_index_of(&marker.name);
            let indexed = IndexedSpan {
                name: name.unwrap_or_else(|| index.names.insert_full(marker.name.clone()).0) as u32,
                kind: span.kind,
                is_unfinished: span.is_unfinished,
                parent: None,
                start: marker.start,
                duration: marker.duration,
                queued: span.queued,
            };
            match position {
                Some(at) => (index.spans[at], self.parents[at]) = (indexed, span.parent),
                None => {
                    index.positions.insert(span.id, index.spans.len() as u32);
                    index.spans.push(indexed);
                    self.parents.push(span.parent);
                }
            }
        }
    }

    /// Finds the parents. In a damaged file, the span that would close a circle gets none.
    fn link(self) -> SpanIndex {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            Not,
            OnPath,
            Done,
        }
        let Unlinked { mut index, parents, .. } = self;
        let (mut visits, mut path) = (vec![Visit::Not; parents.len()], Vec::new());
        for first in 0..parents.len() {
            let mut next = Some(first);
            while let Some(at) = next.filter(|&at| visits[at] == Visit::Not) {
                visits[at] = Visit::OnPath;
                path.push(at);
                next = index.position(parents[at]).filter(|&parent| visits[parent] != Visit::OnPath);
                index.spans[at].parent = next.map(|parent| parent as u32);
            }
            for at in path.drain(..).rev() {
                visits[at] = Visit::Done;
                index.order.push(at as u32);
            }
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;

    use super::*;
    use crate::fixture::spans::add_span;

    fn depths(index: &SpanIndex) -> Vec<usize> {
        index.inherit(|_, above: Option<usize>| above.map_or(0, |depth| depth + 1))
    }

    #[test]
    fn a_parent_may_be_in_a_later_part_and_only_a_span_s_longest_marker_counts() {
        let mut parts = [Profile::default(), Profile::default()];
        add_span(&mut parts[0], SpanKind::Query, "query", [2, 1], 10..20, |_| ());
        add_span(&mut parts[0], SpanKind::Request, "/", [1, 99], 0..30, |span| span.is_unfinished = true);
        add_span(&mut parts[1], SpanKind::Request, "GET /cart", [1, 99], 0..50, |_| ());
        let index = SpanIndex::of_parts(&mut &parts[..]).unwrap();
        let request = &index.spans()[index.position(SpanId(1)).unwrap()];
        assert_eq!(
            (index.name(request), request.duration, request.is_unfinished),
            ("GET /cart", Nanos(50), false)
        );
        assert_eq!((depths(&index), index.position(SpanId(99))), (vec![1, 0], None));
    }

    #[test]
    fn a_long_chain_needs_no_recursion() {
        let mut profile = Profile::default();
        (1..=50_000).for_each(|id| add_span(&mut profile, SpanKind::Task, "t", [id, id + 1], 0..1, |_| ()));
        assert_eq!(depths(&SpanIndex::of(&profile))[0], 49_999);
    }

    proptest::proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn any_parents_make_a_forest(links in vec([0..12u64, 0..12u64], 0..30)) {
            let mut profile = Profile::default();
            links.iter().for_each(|&ids| add_span(&mut profile, SpanKind::Call, "A.a", ids, 0..1, |_| ()));
            let index = SpanIndex::of(&profile);
            for (position, depth) in depths(&index).into_iter().enumerate() {
                let parent = |&at: &usize| index.spans()[at].parent.map(|at| at as usize);
                assert_eq!(std::iter::successors(Some(position), parent).take(99).count(), depth + 1);
            }
        }
    }
}
