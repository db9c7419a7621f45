//! What every writer takes: a window in parts, of which it sees only the selected samples.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::label_roots::{BY_SPAN, add_roots};
use super::select::selected_range;
use super::time_join::{Joined, TimeJoin, needs_join};
use super::{ChosenSpans, Defects, Doubt, Filter, SpanIndex, SpanSchema, StallSums, TimelineEntry};
use crate::bounded::{Combine, Run, Scratch, Sorter, ceiling};
use crate::model::{
    Event, EventId, Id, LabelSet, Marker, Nanos, Origin, Parts, Profile, Sample, SpanId, Tally,
};
use crate::options::Selection;

/// The least that a sorter may hold in memory, and how many of them together may hold as much as a part.
const MIN_BUDGET: usize = 128 << 10;
const BUDGETS_PER_PART: usize = 16;
const PARTIAL_JOIN: &str =
    "The later tagged spans lack their samples, to stay within --memlimit; raise it, or use --loop.";

/// A window under a selection, with the totals that only a pass over all of its parts can give.
pub struct Selected<'a> {
    parts: RefCell<Box<dyn Parts + 'a>>,
    /// `None` unless it has tagged spans.
    join: Option<TimeJoin>,
    count: usize,
    selection: Selection,
    scratch: Scratch,
    largest_part: usize,
    least_budget: usize,
    pub(crate) origin: Origin,
    /// The events, whose coverage counts the samples that are not selected.
    pub(crate) events: Vec<Event>,
    totals: Vec<Totals>,
    /// The selected stalls and counters, and all of them.
    pub(crate) stalls: StallSums,
    pub(crate) all_stalls: StallSums,
    /// Whether any part has spans or sums of them.
    has_spans: bool,
    /// Whether any selected sample is in a span, which may have no marker.
    pub(crate) has_samples_in_spans: bool,
    chosen_spans: Option<Arc<ChosenSpans>>,
    span_index: OnceCell<Arc<SpanIndex>>,
}

/// One event's selected samples.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub tally: Tally,
    /// How many [`Sample`]s hold them.
    pub entries: u64,
}

/// One part, while it is loaded.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub index: usize,
    /// Its tables. Its samples are not selected, and its origin and events may be out of date.
    pub profile: &'a Profile,
    filter: &'a Filter,
    /// What is selected of the sums of spans that are not selected whole, by their markers' positions.
    cut_sums: &'a BTreeMap<usize, (Marker, Option<Doubt>)>,
}

impl<'a> Part<'a> {
    pub fn samples(self) -> impl Iterator<Item = &'a Sample> + Clone {
        self.profile.samples.iter().filter(move |sample| self.filter.keeps(sample))
    }

    /// The selected markers, and then the selected counter readings.
    pub fn timeline(self) -> impl Iterator<Item = TimelineEntry<'a>> + Clone {
        let timeline = &self.profile.timeline;
        let cut =
            move |(at, entry)| self.cut_sums.get(&at).map_or(entry, |(part, _)| TimelineEntry::Marker(part));
        let entries = TimelineEntry::each(&timeline.markers, &timeline.readings).enumerate();
        entries.filter(move |&(_, entry)| self.filter.keeps_entry(entry)).map(cut)
    }

    /// The sums of spans that the selection cannot divide exactly.
    pub fn doubts(self) -> impl Iterator<Item = (Doubt, &'a Marker)> {
        let markers = self.profile.timeline.markers.iter();
        let dropped = markers.filter_map(move |marker| Some((self.filter.doubt_of_dropped(marker)?, marker)));
        dropped.chain(self.cut_sums.values().filter_map(|(marker, doubt)| Some(((*doubt)?, marker))))
    }

    pub fn keeps(self, sample: &Sample) -> bool {
        self.filter.keeps(sample)
    }

    pub fn samples_of(self, event: EventId) -> impl Iterator<Item = &'a Sample> + Clone {
        self.samples().filter(move |sample| sample.event == event)
    }
}

impl<'a> Selected<'a> {
    /// Reads every part once, or twice if the selection goes by spans. With tagged spans, it then begins again.
    pub fn new(parts: impl Parts + 'a, selection: &Selection) -> io::Result<Selected<'a>> {
        let (window, needs_join) = Selected::survey(Box::new(parts), None, selection)?;
        if !needs_join {
            return Ok(window);
        }
        let mut parts = window.parts.into_inner();
        let join = TimeJoin::of_parts(&mut *parts)?;
        Ok(Selected::survey(parts, Some(join), selection)?.0)
    }

    /// The window, and whether it has tagged spans that are not joined.
    fn survey(
        mut parts: Box<dyn Parts + 'a>,
        join: Option<TimeJoin>,
        selection: &Selection,
    ) -> io::Result<(Selected<'a>, bool)> {
        let (mut events, mut largest_part) = (parts.events().to_vec(), 0);
        let mut totals = vec![Totals::default(); events.len()];
        let mut origin = parts.origin().clone();
        selection.name_application(&mut origin);
        if join.as_ref().is_some_and(|join| join.is_partial) {
            events.iter_mut().for_each(|event| event.coverage.notes.push(PARTIAL_JOIN.into()));
        }
        let chosen_spans =
            ChosenSpans::of_parts(&mut Joined { parts: &mut *parts, join: join.as_ref() }, selection)?;
        let (mut has_spans, mut has_samples_in_spans, mut is_unjoined) = (false, false, false);
        let window = Selected {
            has_spans,
            has_samples_in_spans,
            span_index: OnceCell::new(),
            chosen_spans,
            count: parts.count(),
            selection: selection.clone(),
            scratch: Scratch::default(),
            largest_part,
            least_budget: MIN_BUDGET.max(parts.spare_memory()),
            origin,
            events: Vec::new(),
            totals: Vec::new(),
            stalls: StallSums::default(),
            all_stalls: StallSums::default(),
            parts: RefCell::new(parts),
            join,
        };
        let (mut stalls, mut all_stalls) = (StallSums::default(), StallSums::default());
        window.each_stored_part(|Part { profile, filter, .. }| {
            let schemas = SpanSchema::each(&profile.timeline);
            has_spans |=
                profile.timeline.markers.iter().any(|marker| schemas[marker.schema.index()].is_some());
            is_unjoined |= needs_join(profile);
            stalls.add(&profile.timeline, filter);
            all_stalls.add(&profile.timeline, &Filter::new(&Selection::default()));
            largest_part = largest_part.max(rough_size(profile));
            let defects = Defects::of(profile);
            for sample in &profile.samples {
                let Some(totals) = totals.get_mut(sample.event.index()) else { continue };
                if filter.keeps(sample) {
                    totals.entries += 1;
                    has_samples_in_spans |= sample.span != SpanId::NONE;
                    defects.count(sample, &mut totals.tally);
                } else {
                    defects.count(sample, &mut events[sample.event.index()].coverage.unselected);
                }
            }
            Ok(())
        })?;
        let window = Selected {
            largest_part,
            events,
            totals,
            stalls,
            all_stalls,
            has_spans,
            has_samples_in_spans,
            ..window
        };
        Ok((window, is_unjoined))
    }

    /// All of a profile.
    pub fn whole(profile: &'a Profile) -> Selected<'a> {
        Selected::new(profile, &Selection::default()).expect("a profile in memory needs no reading")
    }

    /// Has writers sort on disk whatever would take much memory beside a part.
    pub fn set_scratch(&mut self, scratch: Scratch) {
        self.scratch = scratch;
    }

    /// What was profiled, and when.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Whether any of an event's samples is selected.
    pub fn has_samples(&self, id: EventId) -> bool {
        self.totals.get(id.index()).is_some_and(|totals| totals.entries > 0)
    }

    /// Whether it has samples, of which none is selected.
    pub fn leaves_out_all(&self) -> bool {
        self.totals.iter().all(|totals| totals.entries == 0)
            && self.events.iter().any(|event| event.coverage.unselected.samples > 0)
    }

    pub(crate) fn selection(&self) -> &Selection {
        &self.selection
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Every event with its id.
    pub fn each_event(&self) -> impl Iterator<Item = (EventId, &Event)> {
        self.events.iter().enumerate().map(|(index, event)| (EventId::from_index(index), event))
    }

    pub(crate) fn event(&self, id: EventId) -> Event {
        self.events.get(id.index()).cloned().unwrap_or_default()
    }

    pub(crate) fn totals(&self, id: EventId) -> Totals {
        self.totals.get(id.index()).cloned().unwrap_or_default()
    }

    /// Whether it has any spans, selected or not.
    pub fn has_spans(&self) -> bool {
        self.has_spans
    }

    /// All of its spans, selected or not, if it has any. The first call reads every part.
    pub(crate) fn span_index(&self) -> io::Result<Option<Arc<SpanIndex>>> {
        if self.has_spans && self.span_index.get().is_none() {
            _ = self
                .span_index
                .set(SpanIndex::of_parts(&mut self.joined(&mut **self.parts.borrow_mut()))?.into());
        }
        Ok(self.span_index.get().filter(|_| self.has_spans).cloned())
    }

    /// Loads the parts in turn, with the root frames of `--by`.
    pub(crate) fn each_part(&self, visit: impl FnMut(Part) -> io::Result<()>) -> io::Result<()> {
        self.load_parts(self.selection.by.as_deref(), visit)
    }

    /// The same without those frames.
    pub(crate) fn each_stored_part(&self, visit: impl FnMut(Part) -> io::Result<()>) -> io::Result<()> {
        self.load_parts(None, visit)
    }

    fn load_parts(&self, by: Option<&str>, mut visit: impl FnMut(Part) -> io::Result<()>) -> io::Result<()> {
        let spans = if by == Some(BY_SPAN) { self.span_index()? } else { None };
        for index in 0..self.count {
            let mut parts = self.parts.borrow_mut();
            let mut parts = self.joined(&mut **parts);
            let (mut profile, mut filter) = (parts.part(index)?, Filter::new(&self.selection));
            filter.choose_spans(self.chosen_spans.clone());
            filter.update(&profile, &self.origin);
            if let Some(key) = by {
                let profile = profile.to_mut();
                profile.samples.retain(|sample| filter.keeps(sample));
                add_roots(profile, key, spans.as_deref());
                filter.forget_stacks();
            }
            let is_kept = |(_, marker): &(usize, &Marker)| filter.keeps_entry(TimelineEntry::Marker(marker));
            let markers = profile.timeline.markers.iter().enumerate().filter(is_kept);
            let cut_sums = markers.filter_map(|(at, marker)| Some((at, filter.cut(marker)?))).collect();
            visit(Part { index, profile: &profile, filter: &filter, cut_sums: &cut_sums })?;
        }
        Ok(())
    }

    fn joined<'p>(&'p self, parts: &'p mut dyn Parts) -> Joined<'p> {
        Joined { parts, join: self.join.as_ref() }
    }

    /// Lends the parts as they are, with the selection to apply. Tagged spans are joined only if that goes by spans.
    pub(crate) fn with_parts<T>(&self, work: impl FnOnce(&mut dyn Parts, &Selection) -> T) -> T {
        let join = self.join.as_ref().filter(|_| self.selection.goes_by_spans());
        work(&mut Joined { parts: &mut **self.parts.borrow_mut(), join }, &self.selection)
    }

    /// Whether a writer may start a second thread.
    pub(crate) fn has_spare_core(&self) -> bool {
        self.parts.borrow().has_spare_core()
    }

    /// The most bytes for a writer that holds its whole output in memory.
    pub(crate) fn writer_limit(&self) -> usize {
        self.parts.borrow().writer_limit().min(ceiling())
    }

    /// The part of its time that lies between `--from` and `--to`.
    pub(crate) fn selected_range(&self) -> Range<Nanos> {
        selected_range(&self.origin, &self.selection)
    }

    /// The bytes that one of a writer's collections may hold.
    pub(crate) fn budget(&self) -> usize {
        match self.scratch.0.is_empty() {
            true => usize::MAX,
            false => self.least_budget.max(self.largest_part / BUDGETS_PER_PART),
        }
    }

    pub(crate) fn sorter<K, V>(&self) -> Sorter<K, V>
    where
        K: Ord + Clone + Serialize + DeserializeOwned,
        V: Combine,
    {
        Sorter::new(&self.scratch, self.budget())
    }

    /// Gives `read` the merge of the runs that `sort` makes of the parts.
    pub(crate) fn merged<K, V>(
        &self,
        mut sort: impl for<'p> FnMut(Part<'p>) -> io::Result<Box<dyn Run<K, V> + 'p>>,
        mut read: impl FnMut(&dyn Run<K, V>) -> io::Result<()>,
    ) -> io::Result<()>
    where
        K: Ord + Clone + Serialize + DeserializeOwned,
        V: Combine,
    {
        if self.count == 1 {
            return self.each_part(|part| read(&*sort(part)?));
        }
        let mut sorter = self.sorter();
        self.each_part(|part| sorter.add_run(sort(part)?.entries()))?;
        read(&sorter.finish()?)
    }
}

/// About how many bytes a profile takes.
fn rough_size(profile: &Profile) -> usize {
    let tables = 200 * profile.functions.len() + 30 * profile.frames.len() + 60 * profile.threads.len();
    let labels: usize = profile.label_sets.starting_at(1).map(LabelSet::bytes).sum();
    tables
        + labels
        + profile.timeline.bytes()
        + 8 * profile.stacks.id_limit()
        + size_of_val(&profile.samples[..])
}
