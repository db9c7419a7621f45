//! The table of spans: counts, quantiles, and what happens inside each request.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::census::{Census, Population};
use super::durations::Durations;
use super::observations::{MAX_NESTING, Observations};
use crate::model::{Nanos, SpanKind, StackId};
use crate::transform::{Doubt, SpanIndex};

/// From this many queries in each span on average, they are taken for a loop that one query could replace.
const MANY_QUERIES: f64 = 10.0;
/// An unfinished span is stuck, and not merely in flight, once it is this long and twice as long as any finished one.
const STUCK: Nanos = Nanos(1_000_000_000);
const MAX_NAMED: usize = 3;

/// The spans of one name.
#[derive(Clone, Debug, Serialize)]
pub struct SpanRow {
    /// Their name.
    pub name: String,
    /// What they are.
    pub kind: SpanKind,
    /// How many there were, timed or not.
    pub count: u64,
    /// The sum of those that were timed. Like the three that follow, it is `None` if most were only counted.
    pub total_ns: Option<Nanos>,
    /// The median.
    pub p50_ns: Option<Nanos>,
    /// The 99th percentile.
    pub p99_ns: Option<Nanos>,
    /// The longest.
    pub max_ns: Option<Nanos>,
    /// How many were only counted.
    pub untimed: u64,
    /// How many had not ended. They count with their durations so far.
    pub unfinished: u64,
    /// The longest of those, if it has lasted far longer than any that ended.
    pub stuck_ns: Option<Nanos>,
    /// The method in which that one has spent the most time.
    pub stuck_in: Option<String>,
    /// The mean number of queries in each, if they have any.
    pub queries_per_span: Option<f64>,
    /// Whether those are so many as to suggest a query for each row of another.
    pub n_plus_one: bool,
    /// The method that makes the most of those queries, if any was sampled.
    pub queries_from: Option<String>,
    /// The spans that have ended within them, the longest total first.
    pub inner: Vec<Inner>,
    /// The timed ones, in steps of 1, 2 and 5 times the powers of ten. Empty steps are left out.
    pub histogram: Vec<Bar>,
}

/// The spans of one name that have ended within those of another.
#[derive(Clone, Debug, Serialize)]
pub struct Inner {
    /// Their name.
    pub name: String,
    /// What they are.
    pub kind: SpanKind,
    /// How many there were in all.
    pub count: u64,
    /// How many there were in each outer span, on average.
    pub per_span: f64,
    /// The sum of their durations.
    pub total_ns: Nanos,
    /// For tasks, the sum of their times in a queue.
    pub queued_ns: Nanos,
}

/// A step of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bar {
    /// Its shortest duration.
    pub from_ns: Nanos,
    /// The shortest duration of the next step.
    pub to_ns: Nanos,
    /// How many spans it has.
    pub count: u64,
}

pub(super) fn rows(census: &Census, index: &SpanIndex, seen: &Observations) -> Vec<SpanRow> {
    let sites = Sites::of(census, index, seen);
    let mut rows: Vec<SpanRow> = census.each().map(|(kind, name, it)| row(kind, name, it, &sites)).collect();
    // A method that was too hot to time is no less notable for that.
    rows.sort_by_key(|row| {
        let time = row.total_ns.unwrap_or(Nanos(row.count));
        (row.kind != SpanKind::Request, row.kind == SpanKind::Query, Reverse(time))
    });
    rows
}

fn row(kind: SpanKind, name: &str, population: &Population, sites: &Sites) -> SpanRow {
    let Population { durations, untimed, unfinished, .. } = population;
    let timed = |time: Option<Nanos>| time.filter(|_| population.is_timed());
    let finished = durations.count().saturating_sub(*unfinished).max(1) as f64;
    let inner = population.inner.iter().map(|((kind, name), &[count, total, queued])| Inner {
        name: name.clone(),
        kind: *kind,
        count,
        per_span: count as f64 / finished,
        total_ns: Nanos(total),
        queued_ns: Nanos(queued),
    });
    let mut inner: Vec<Inner> = inner.collect();
    inner.sort_by_key(|inner| Reverse(inner.total_ns));
    let queries =
        inner.iter().filter(|it| it.kind == SpanKind::Query).map(|it| it.count as f64).reduce(|a, b| a + b);
    let (queries_per_span, stuck) = (queries.map(|queries| queries / finished), stuck(population));
    SpanRow {
        name: name.to_owned(),
        kind,
        count: durations.count().saturating_add(*untimed),
        total_ns: timed(Some(durations.total)),
        p50_ns: timed(durations.quantile(50.0)),
        p99_ns: timed(durations.quantile(99.0)),
        max_ns: timed(Some(durations.longest)),
        untimed: *untimed,
        unfinished: *unfinished,
        stuck_ns: stuck.map(|(duration, _)| duration),
        stuck_in: stuck.and_then(|(_, position)| sites.heaviest(sites.stuck.get(&position)?)),
        queries_per_span,
        n_plus_one: queries_per_span.is_some_and(|queries| queries >= MANY_QUERIES),
        queries_from: sites.queries.get(name).and_then(|stacks| sites.heaviest(stacks)),
        inner,
        histogram: if population.is_timed() { bars(durations) } else { Vec::new() },
    }
}

fn stuck(population: &Population) -> Option<(Nanos, usize)> {
    let least = STUCK.max(Nanos(population.longest_finished.0.saturating_mul(2)));
    population.longest_unfinished.filter(|&(duration, _)| duration >= least)
}

fn bars(durations: &Durations) -> Vec<Bar> {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let edges: Vec<u64> = [0].into_iter().chain(steps).collect();
    let mut bars: Vec<Bar> = Vec::new();
    for (duration, count) in durations.ascending() {
        match bars.last_mut().filter(|bar| duration < bar.to_ns || bar.to_ns.0 == u64::MAX) {
            Some(bar) => bar.count = bar.count.saturating_add(count),
            None => {
                let next = edges.partition_point(|&edge| edge <= duration.0);
                let to_ns = Nanos(edges.get(next).copied().unwrap_or(u64::MAX));
                bars.push(Bar { from_ns: Nanos(edges[next - 1]), to_ns, count });
            }
        }
    }
    bars
}

type Weights = FxHashMap<StackId, f64>;

/// The stacks that make each root's queries, by the root's name, and those of each stuck span, by its position.
struct Sites<'a> {
    seen: &'a Observations,
    queries: FxHashMap<&'a str, Weights>,
    stuck: FxHashMap<usize, Weights>,
}

impl<'a> Sites<'a> {
    fn of(census: &Census, index: &'a SpanIndex, seen: &'a Observations) -> Sites<'a> {
        let stuck = census.each().filter_map(|(_, _, it)| Some((stuck(it)?.1, Weights::default())));
        let mut sites = Sites { seen, queries: FxHashMap::default(), stuck: stuck.collect() };
        let spans = index.spans();
        let roots =
            index.inherit(|at, above| above.filter(|_| spans[at].kind != SpanKind::Request).unwrap_or(at));
        let nearest = |passes: &dyn Fn(usize) -> bool| {
            index.inherit(|at, above| if passes(at) { Some(at) } else { above.flatten() })
        };
        let (queries, stuck) =
            (nearest(&|at| spans[at].kind == SpanKind::Query), nearest(&|at| sites.stuck.contains_key(&at)));
        for sample in seen.samples.iter().filter(|sample| sample.is_selected) {
            if let Some(query) = queries[sample.span as usize] {
                // A query is sampled in proportion to its duration, so this estimates their number.
                let stacks = sites.queries.entry(index.name(&spans[roots[query]])).or_default();
                *stacks.entry(sample.stack).or_default() +=
                    sample.weight / spans[query].duration.0.max(1) as f64;
            }
            let within = |&at: &usize| spans[at].parent.and_then(|parent| stuck[parent as usize]);
            for at in std::iter::successors(stuck[sample.span as usize], within).take(MAX_NESTING) {
                *sites.stuck.entry(at).or_default().entry(sample.stack).or_default() += sample.weight;
            }
        }
        sites
    }

    fn heaviest(&self, stacks: &Weights) -> Option<String> {
        let mut methods = BTreeMap::<String, f64>::new();
        for (&stack, weight) in stacks {
            self.seen
                .site(stack)
                .into_iter()
                .for_each(|method| *methods.entry(method).or_default() += weight);
        }
        methods.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(method, _)| method)
    }
}

/// A sentence for each way in which sums blur the selection.
pub(super) fn notes(census: &Census) -> Vec<String> {
    let mut names = BTreeMap::<Doubt, Vec<&str>>::new();
    let has_row = |name: &str| census.populations.values().any(|named| named.contains_key(name));
    for (doubt, name) in census.doubts.iter().filter(|(doubt, name)| *doubt == Doubt::Thread || has_row(name))
    {
        names.entry(*doubt).or_default().push(name);
    }
    let note = |(doubt, names): (Doubt, Vec<&str>)| {
        let more = names.len().checked_sub(MAX_NAMED + 1).map(|more| format!(" and {} more", more + 1));
        let names = names[..names.len().min(MAX_NAMED)].join(", ") + &more.unwrap_or_default();
        let effect = match doubt {
            Doubt::Time => "a sum that crosses --from or --to counts in proportion",
            Doubt::Latency => "--latency selects those to within 3% of their durations",
            Doubt::Thread => "a sum is on no thread, so --thread leaves those out",
            Doubt::Ancestors => "a sum does not say what they were inside, so those are left out",
        };
        format!("The figures of {names} are approximate: some spans were stored only as sums, and {effect}.")
    };
    names.into_iter().map(note).collect()
}
