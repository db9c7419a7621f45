//! Keeps the samples, markers and counter readings that a selection asks for.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::chosen_spans::{ChosenSpans, Doubt, cut_sum};
use super::classic::EdgePattern;
use super::counter_sums::TimeRange;
use super::label_roots::{BY_SPAN, add_roots};
use super::time_join::join_whole;
use super::{Defects, Glob, SpanIndex, SpanSchema, drawn_name, frame_name};
use crate::model::{
    CounterReading, Event, FrameId, Id, LabelSet, LabelSetId, Marker, Nanos, Origin, Profile, Sample, Span,
    SpanKind, SpanSum, Thread, ThreadId,
};
use crate::options::{Moment, NameStyle, Selection};

const INCLUDED: u8 = 1;
const EXCLUDED: u8 = 2;

/// Removes what is not selected, and counts such samples in their event's `Coverage::unselected`. Adds the
/// root frames of `--by`.
pub fn select(profile: &mut Profile, selection: &Selection) {
    join_whole(profile);
    if *selection == Selection::default() {
        return;
    }
    selection.name_application(&mut profile.origin);
    let spans = (selection.by.as_deref() == Some(BY_SPAN)).then(|| SpanIndex::of(profile));
    let (mut filter, defects) = (Filter::new(selection), Defects::of(profile));
    filter.update(profile, &profile.origin);
    let Profile { samples, events, timeline, .. } = profile;
    timeline.markers.retain(|marker| filter.keeps_entry(TimelineEntry::Marker(marker)));
    for marker in &mut timeline.markers {
        if let Some((part, _)) = filter.cut(marker) {
            *marker = part;
        }
    }
    timeline.readings.retain(|reading| filter.keeps_entry(TimelineEntry::Reading(reading)));
    samples.retain(|sample| {
        let keep = filter.keeps(sample);
        if !keep && let Some(event) = events.get_mut(sample.event.index()) {
            defects.count(sample, &mut event.coverage.unselected);
        }
        keep
    });
    selection.by.iter().for_each(|key| add_roots(profile, key, spans.as_ref()));
}

/// How much of the time that an event was recorded lies between `--from` and `--to`: what its rates are per.
pub fn selected_time(origin: &Origin, event: &Event, selection: &Selection) -> Nanos {
    let range = selected_range(origin, selection);
    let span = Nanos(range.end.0 - range.start.0);
    event.coverage.recorded.map_or(span, |recorded| recorded.min(span))
}

/// The part of a recording that lies between `--from` and `--to`. It never ends before it starts.
pub(super) fn selected_range(origin: &Origin, selection: &Selection) -> Range<Nanos> {
    let within = |moment: Moment| Nanos(offset(moment, origin).clamp(0, origin.duration.0.into()) as u64);
    let start = selection.from.map_or(Nanos(0), within);
    start..selection.to.map_or(origin.duration, within).max(start)
}

fn globs(patterns: &[String]) -> Vec<Glob> {
    patterns.iter().map(|pattern| Glob::new(pattern)).collect()
}

/// Nanoseconds since the start; negative for a moment before it.
fn offset(moment: Moment, origin: &Origin) -> i128 {
    let wide = |nanos: Nanos| i128::from(nanos.0);
    match moment {
        Moment::AfterStart(span) => wide(span),
        Moment::BeforeEnd(span) => wide(origin.duration) - wide(span),
        Moment::Absolute(instant) => wide(instant) - wide(origin.start),
    }
}

/// A marker or a counter reading.
#[derive(Clone, Copy)]
pub(crate) enum TimelineEntry<'a> {
    Marker(&'a Marker),
    Reading(&'a CounterReading),
}

impl<'a> TimelineEntry<'a> {
    /// These markers, and then these readings.
    pub fn each(markers: &'a [Marker], readings: &'a [CounterReading]) -> impl Iterator<Item = Self> + Clone {
        markers.iter().map(TimelineEntry::Marker).chain(readings.iter().map(TimelineEntry::Reading))
    }
}

/// Tells which samples of one profile a selection keeps.
pub struct Filter {
    selection: Selection,
    keeps_all: bool,
    /// The marks of each frame and each stack; empty if no pattern asks for any.
    frames: Vec<u8>,
    stacks: Vec<u8>,
    threads: Vec<bool>,
    /// The marks of each thread's name, where that counts as a frame.
    thread_marks: Vec<u8>,
    /// Whether each label set is selected; empty if none is asked for.
    label_sets: Vec<bool>,
    times: RangeInclusive<i128>,
    schemas: Vec<Option<SpanSchema>>,
    /// The chosen spans, if the selection goes by them, and whether they are those of a whole window.
    spans: Option<Arc<ChosenSpans>>,
    knows_window: bool,
}

impl Filter {
    /// A filter that has seen no profile yet.
    pub fn new(selection: &Selection) -> Filter {
        let (frames, stacks, threads, label_sets) = Default::default();
        Filter {
            selection: selection.clone(),
            keeps_all: *selection == Selection::default(),
            frames,
            stacks,
            threads,
            thread_marks: Vec::new(),
            label_sets,
            times: i128::MIN..=i128::MAX,
            schemas: Vec::new(),
            spans: None,
            knows_window: false,
        }
    }

    /// Has it go by the spans of a whole window, since a sample's markers may be in other parts.
    pub(crate) fn choose_spans(&mut self, spans: Option<Arc<ChosenSpans>>) {
        (self.spans, self.knows_window) = (spans, true);
    }

    /// Takes in the profile, or what its tables have gained since the last call.
    pub fn update(&mut self, profile: &Profile, origin: &Origin) {
        let Selection { from, to, threads, .. } = &self.selection;
        let at = |moment: &Option<Moment>, default| moment.map_or(default, |moment| offset(moment, origin));
        self.times = at(from, i128::MIN)..=at(to, i128::MAX);
        let patterns = globs(threads);
        let matches = |thread: &Thread| patterns.iter().any(|glob| glob.matches(&thread.name));
        self.threads = profile.threads.iter().map(matches).collect();
        self.mark_stacks(profile);
        self.mark_label_sets(profile);
        self.schemas = SpanSchema::each(&profile.timeline);
        if self.selection.goes_by_spans() && !self.knows_window {
            self.spans = Some(ChosenSpans::of(profile, &self.selection).into());
        }
    }

    /// Has it pass every stack, for samples that it has kept and whose stacks have changed since.
    pub(super) fn forget_stacks(&mut self) {
        self.stacks.clear();
    }

    /// Whether it keeps a sample of the profile that it last took in.
    #[inline]
    pub fn keeps(&self, sample: &Sample) -> bool {
        self.keeps_all || self.matches(sample)
    }

    fn matches(&self, sample: &Sample) -> bool {
        let states = &self.selection.states;
        let of_thread = || self.thread_marks.get(sample.thread.index()).unwrap_or(&0);
        (self.stacks.is_empty() || self.stacks[sample.stack.index()] | of_thread() == INCLUDED)
            && self.keeps_owner(sample.thread, sample.labels)
            && (states.is_empty()
                || states.contains(&sample.state)
                || states.contains(&sample.state.broader()))
            && self.times.contains(&i128::from(sample.time.0))
            && self.spans.as_ref().is_none_or(|spans| spans.has(sample.span))
    }

    /// A marker stays if it overlaps the selected time. One on a thread is also selected by its thread and labels,
    /// and a span or a sum of spans by `--span` and `--latency` too.
    pub(crate) fn keeps_entry(&self, entry: TimelineEntry) -> bool {
        match entry {
            TimelineEntry::Marker(marker) if !self.overlaps(marker) => false,
            TimelineEntry::Marker(marker) => match self.schema_of(marker) {
                None => marker.thread.is_none_or(|thread| self.keeps_owner(thread, marker.labels)),
                Some(SpanSchema::One) => {
                    let is_in = |spans: &Arc<ChosenSpans>| {
                        Span::without_inner(marker).is_some_and(|it| spans.has(it.id))
                    };
                    self.keeps_owner(marker.thread.unwrap_or(ThreadId(u32::MAX)), marker.labels)
                        && self.spans.as_ref().is_none_or(is_in)
                }
                Some(SpanSchema::Sum) => {
                    self.keeps_labels(marker.labels) && self.why_left_out(marker).is_none()
                }
            },
            TimelineEntry::Reading(reading) => self.times.contains(&i128::from(reading.time.0)),
        }
    }

    /// The part of a kept sum of spans that is selected, unless that is all of it.
    pub(crate) fn cut(&self, marker: &Marker) -> Option<(Marker, Option<Doubt>)> {
        self.schema_of(marker).filter(|&schema| schema == SpanSchema::Sum)?;
        cut_sum(marker, self.time_range(), self.selection.latency)
    }

    /// Why a sum of spans is left out although some of them may belong to the selection.
    pub(super) fn doubt_of_dropped(&self, marker: &Marker) -> Option<Doubt> {
        let may_belong = self.schema_of(marker) == Some(SpanSchema::Sum)
            && self.overlaps(marker)
            && self.keeps_labels(marker.labels);
        let is_task = || SpanSum::of(marker).is_none_or(|sum| sum.kind == SpanKind::Task);
        may_belong.then(|| self.why_left_out(marker)).flatten().filter(|_| !is_task())
    }

    fn why_left_out(&self, sum: &Marker) -> Option<Doubt> {
        let matches =
            |spans: &Arc<ChosenSpans>| SpanSum::of(sum).is_some_and(|it| spans.names(it.kind, &sum.name));
        match self.spans.as_ref().is_none_or(matches) {
            true => (!self.selection.threads.is_empty()).then_some(Doubt::Thread),
            false => Some(Doubt::Ancestors),
        }
    }

    fn schema_of(&self, marker: &Marker) -> Option<SpanSchema> {
        self.schemas.get(marker.schema.index()).copied().flatten()
    }

    fn overlaps(&self, marker: &Marker) -> bool {
        i128::from(marker.end().0).min(*self.times.end())
            >= i128::from(marker.start.0).max(*self.times.start())
    }

    pub(crate) fn time_range(&self) -> TimeRange {
        TimeRange { from: *self.times.start(), to: *self.times.end() }
    }

    fn keeps_owner(&self, thread: ThreadId, labels: LabelSetId) -> bool {
        (self.selection.threads.is_empty() || self.threads.get(thread.index()) == Some(&true))
            && self.keeps_labels(labels)
    }

    fn keeps_labels(&self, labels: LabelSetId) -> bool {
        self.label_sets.is_empty() || self.label_sets[labels.index()]
    }

    fn mark_label_sets(&mut self, profile: &Profile) {
        let mut patterns = BTreeMap::<&str, Vec<Glob>>::new();
        for (key, pattern) in &self.selection.labels {
            patterns.entry(key).or_default().push(Glob::new(pattern));
        }
        let matches = |set: &LabelSet| {
            patterns.iter().all(|(key, globs)| {
                set.get(key).is_some_and(|value| globs.iter().any(|glob| glob.matches(value)))
            })
        };
        if !patterns.is_empty() {
            self.label_sets.extend(profile.label_sets.starting_at(self.label_sets.len()).map(matches));
        }
    }

    fn mark_stacks(&mut self, profile: &Profile) {
        let (include, exclude) = (globs(&self.selection.include), globs(&self.selection.exclude));
        if include.is_empty() && exclude.is_empty() {
            return;
        }
        let classic_marks = |name: &str| {
            let matches = |patterns: &[String]| patterns.iter().any(|it| EdgePattern::new(it).matches(name));
            marks(matches(&self.selection.include), matches(&self.selection.exclude))
        };
        if self.selection.classic.is_some_and(|classic| classic.threads) {
            self.thread_marks = profile.threads.iter().map(|thread| classic_marks(&thread.name)).collect();
        }
        for (frame, _) in profile.frames.iter().skip(self.frames.len()) {
            if let Some(classic) = self.selection.classic {
                self.frames.push(classic_marks(&drawn_name(profile, frame, classic.names)));
                continue;
            }
            let names = spellings(profile, frame);
            let matches =
                |globs: &[Glob]| globs.iter().any(|glob| names.iter().any(|name| glob.matches(name)));
            self.frames.push(marks(matches(&include), matches(&exclude)));
        }
        if self.stacks.is_empty() {
            self.stacks.push(u8::from(include.is_empty()) * INCLUDED);
        }
        for (_, caller, frame) in profile.stacks.nodes().skip(self.stacks.len() - 1) {
            self.stacks.push(self.stacks[caller.index()] | self.frames[frame.index()]);
        }
    }
}

fn marks(is_included: bool, is_excluded: bool) -> u8 {
    (u8::from(is_included) * INCLUDED) | (u8::from(is_excluded) * EXCLUDED)
}

/// People paste patterns from what they saw, so a frame answers to the name that each flag gives it.
fn spellings(profile: &Profile, frame: FrameId) -> Vec<String> {
    let plain = NameStyle::default();
    let styles = [
        plain,
        NameStyle { normalize: true, ..plain },
        NameStyle { simple: true, libraries: true, ..plain },
        NameStyle { lines: true, ..plain },
        NameStyle { annotate: true, ..plain },
    ];
    let mut names = Vec::from(styles.map(|style| frame_name(profile, frame, style)));
    names.extend(names[0].strip_suffix("_[k]").map(str::to_owned));
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{SECOND, add_context, collapsed, profile_of};
    use crate::model::ThreadState;

    fn selected(set: impl Fn(&mut Selection)) -> String {
        let mut profile =
            profile_of(&[("a/M.main;a/M.x", 1), ("a/M.main;a/M.y;read_[k]", 2), ("b/N.run", 4)]);
        profile.origin.start = Nanos(100 * SECOND);
        profile.origin.duration = Nanos(10 * SECOND);
        for (sample, second) in profile.samples.iter_mut().zip([1, 5, 9]) {
            sample.time = Nanos(second * SECOND);
        }
        (profile.samples[1].state, profile.samples[2].state) = (ThreadState::Runnable, ThreadState::Gc);
        add_context(&mut profile);
        let mut selection = Selection::default();
        set(&mut selection);
        select(&mut profile, &selection);
        collapsed(&profile).lines().filter_map(|line| line.rsplit(' ').next()).collect()
    }

    #[test]
    fn exclusion_wins_over_inclusion() {
        assert_eq!(selected(|s| s.include = vec!["a.M.*".into()]), "12");
        assert_eq!(selected(|s| s.include = vec!["M.x".into(), "b/*".into()]), "14");
        assert_eq!(selected(|s| (s.include, s.exclude) = (vec!["*main".into()], vec!["read".into()])), "1");
        assert_eq!(selected(|s| s.exclude = vec!["*_[k]".into()]), "14");
    }

    #[test]
    fn labels_select_by_any_pattern_of_every_key() {
        let with = |conditions: &[(&str, &str)]| {
            let labels: Vec<_> = conditions.iter().map(|&(key, value)| (key.into(), value.into())).collect();
            selected(|selection| selection.labels = labels.clone())
        };
        assert_eq!(with(&[("endpoint", "/cart")]), "1");
        assert_eq!(with(&[("endpoint", "*")]), "12");
        assert_eq!(with(&[("endpoint", "/cart"), ("endpoint", "/orders/*")]), "12");
        assert_eq!(with(&[("endpoint", "*"), ("tenant", "b")]), "2");
        assert_eq!(with(&[("user", "*")]), "");
    }

    #[test]
    fn markers_and_readings_are_selected_by_time_and_those_of_threads_as_samples_are() {
        let left = |selection: Selection| {
            let mut profile = profile_of(&[("A.a", 1)]);
            add_context(&mut profile);
            select(&mut profile, &selection);
            let names: Vec<_> = profile.timeline.markers.iter().map(|marker| marker.name.as_str()).collect();
            (names.join(","), profile.timeline.readings.len())
        };
        let (all, second) = (Selection::default(), |second| Some(Moment::AfterStart(Nanos(second * SECOND))));
        assert_eq!(
            left(Selection { from: second(2), to: second(4), ..all.clone() }),
            ("GET /cart".into(), 1)
        );
        assert_eq!(left(Selection { from: second(4), ..all.clone() }), ("young".into(), 1));
        assert_eq!(left(Selection { threads: vec!["other".into()], ..all.clone() }), ("young".into(), 3));
        let tenant = |name: &str| Selection { labels: vec![("tenant".into(), name.into())], ..all.clone() };
        assert_eq!([left(tenant("a")).0, left(tenant("b")).0], ["young", "GET /cart,young"]);
        assert_eq!(left(Selection { include: vec!["B.b".into()], ..all }), ("GET /cart,young".into(), 3));
    }

    #[test]
    fn rates_are_per_second_selected() {
        let origin = Origin { duration: Nanos(10 * SECOND), ..Origin::default() };
        let seconds = |from, to| {
            let moment = |second: u64| Some(Moment::AfterStart(Nanos(second * SECOND)));
            let selection = Selection { from: moment(from), to: moment(to), ..Selection::default() };
            selected_time(&origin, &Event::default(), &selection).0 / SECOND
        };
        assert_eq!([seconds(2, 5), seconds(6, 60), seconds(5, 2)], [3, 4, 0]);
    }

    #[test]
    fn threads_states_and_times_select() {
        assert_eq!(selected(|s| s.threads = vec!["ma*".into()]), "124");
        assert_eq!(selected(|s| s.threads = vec!["worker".into()]), "");
        let states = [ThreadState::Running, ThreadState::Runnable, ThreadState::Wait, ThreadState::Gc];
        assert_eq!(states.map(|state| selected(|s| s.states = vec![state])), ["12", "2", "4", "4"]);
        assert_eq!(selected(|s| s.states = vec![ThreadState::Safepoint, ThreadState::Lock]), "");
        assert_eq!(selected(|s| s.from = Some(Moment::AfterStart(Nanos(2 * SECOND)))), "24");
        assert_eq!(selected(|s| s.to = Some(Moment::BeforeEnd(Nanos(2 * SECOND)))), "12");
        assert_eq!(selected(|s| s.to = Some(Moment::Absolute(Nanos(102 * SECOND)))), "1");
        assert_eq!(selected(|s| s.to = Some(Moment::Absolute(Nanos(SECOND)))), "");
    }
}
