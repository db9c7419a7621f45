//! `slow-path`: a few requests take a path that the others do not, and it is far slower.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, MILLISECOND, Verdict};
use crate::analysis::diagnosis::code::Chain;
use crate::analysis::diagnosis::culprit::{Culprit, caller_of, site};
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::diagnosis::vocabulary::Meaning;
use crate::analysis::figure::{count, time};
use crate::analysis::{Contrast, SlowRow, SlowState};
use crate::model::blame::HOLDER;
use crate::model::{Nanos, ThreadState};

/// A path is slow from this long, and this many times as long as a typical request.
const SLOW: u64 = 50 * MILLISECOND;
const TIMES_TYPICAL: u64 = 4;
/// It must be seen this often, unless it is this long.
const FEWEST: u64 = 3;
const VERY_SLOW: u64 = 300 * MILLISECOND;
/// Without spans, a path is rare if at most this part of the other work that is seen comes just before or after it.
const RARE: f64 = 0.25;
const FEWEST_OTHER_VISITS: f64 = 8.0;
/// The most methods that are tried as such a path.
const MAX_TRIED: usize = 8;

pub fn check(case: &Case) -> Verdict {
    let mut claims: Vec<Claim> = match case.spans.as_ref().filter(|_| case.work.has_spans) {
        Some(spans) => {
            let rows =
                spans.slow.spans.iter().flat_map(|it| spans.slow.rows_of(it).map(move |row| (it, row)));
            rows.filter_map(|(spans, row)| of_spans(case, spans, row)).collect()
        }
        None if case.has(Source::Wall) || case.has(Source::Waits) => {
            let stalled = [ThreadState::Lock, ThreadState::Gc, ThreadState::Safepoint];
            let own = case.work.main.filter(|it| {
                it.place.is_own
                    && !stalled.contains(&it.state)
                    && case.evidence.label(it, HOLDER).is_none()
                    && !case.work.is_resting(it)
            });
            // A helper that the usual path calls too is not where they part.
            let long_path = |(chain, _): (Chain, Samples)| {
                let named = case.code.callers(chain).filter(|&it| case.code.meaning(it) == Meaning::Purpose);
                let mut paths =
                    named.take(MAX_TRIED).map(|method| Culprit { method, samples: own.through(method) });
                let callers = |path: &Culprit| {
                    path.samples.split_by(|it| caller_of(case.code, it.place.chain, path.method)).len()
                };
                paths.find(|it| is_long(&it.samples) && callers(it) <= 1)
            };
            let chains = own.split_by(|it| Some(it.place.chain)).into_iter().take(2 * MAX_TRIED);
            let mut paths: Vec<Culprit> = chains.filter_map(long_path).collect();
            paths.sort_by_key(|it| it.method);
            paths.dedup_by_key(|it| it.method);
            paths.iter().filter_map(|it| of_runs(case, it)).collect()
        }
        None => return Err("the recording has no wall samples"),
    };
    claims.sort_by(|first, second| second.finding.percent.total_cmp(&first.finding.percent));
    claims.truncate(MAX_FINDINGS);
    Ok(claims)
}

fn of_spans(case: &Case, spans: &Contrast, row: &SlowRow) -> Option<Claim> {
    let is_own = !row.state.is_stall()
        && row.holder.is_none()
        && matches!(row.state, SlowState::Thread(_) | SlowState::Queries);
    let is_slow = row.each_ns.0 >= SLOW.max(spans.typical_ns.0.saturating_mul(TIMES_TYPICAL));
    let is_seen = row.seen_in >= FEWEST || row.each_ns.0 >= VERY_SLOW;
    let is_rare = row.typical_ns.0 <= row.slow_ns.0 / 20;
    let culprit = case.work.main.find(&row.method).filter(|_| is_own && is_slow && is_seen && is_rare)?;
    let samples = &culprit.samples;
    let is_held_up = samples.in_states(&[ThreadState::Lock, ThreadState::Runnable]).part_of(samples) > 0.5;
    // The usual path, too quick to be sampled much, is in many short visits beside the few long ones.
    let is_usual = samples.each().0 < row.each_ns.0 / 4;
    if is_held_up || is_usual || !samples.outlast_warm_up() || is_warming_up(samples) {
        return None;
    }
    let cost = Cost::from(culprit.samples.share_of(&case.work.main));
    let text = format!(
        "A few of the {} calls of {} go through {}, which {} for {} each time, where a typical one takes {} in all. \
         That is {cost} of the time in requests. Do that work in the background, or ahead of time.",
        count(spans.count),
        spans.span,
        case.code.short_name(culprit.method),
        case.activity(&culprit),
        time(row.each_ns),
        time(spans.typical_ns)
    );
    let next = case.trace(culprit.method);
    Some(
        case.claim(Cause::SlowPath, Some(&culprit), cost, text, next)
            .proved_by(Proof::Spans(spans.span.clone())),
    )
}

/// The first request down any path loads its classes.
fn is_warming_up(samples: &Samples) -> bool {
    samples.marked(Marks::LOADS_CLASS).part_of(samples) > 0.3
}

/// Without spans, a slow path shows as a few long runs of samples among many short ones of the same threads.
fn of_runs(case: &Case, found: &Culprit) -> Option<Claim> {
    let (code, work) = (case.code, &case.work);
    let on_pools = work.main.on_pools_of(&found.samples).filter(|it| !work.is_resting(it));
    let chain = found.samples.mainly(|it| Some(it.place.chain))?;
    let outward = code.callers(chain).skip_while(|&it| it != found.method);
    let paths = outward.map(|method| Culprit { method, samples: on_pools.through(method) });
    // The path begins at the outermost method that does little else, but a helper of its class is not yet another path.
    let whole = on_pools.through(found.method).weight();
    let same = paths.take_while(|it| it.samples.weight() <= whole + whole / 50);
    let mut named = same.filter(|it| code.meaning(it.method) == Meaning::Purpose && is_long(&it.samples));
    let first = named.next()?;
    let culprit = named.fold(first, |inner, outer| {
        let is_only_there = case.evidence.traces.iter().all(|it| {
            !code.contains(it.place.chain, outer.method) || code.contains(it.place.chain, inner.method)
        });
        let is_other_class = code.function(outer.method).class != code.function(inner.method).class;
        if is_only_there && is_other_class && !is_loop(case, &outer) { outer } else { inner }
    });
    let (samples, others) =
        (&culprit.samples, on_pools.without(&culprit.samples).filter(|it| it.place.is_own));
    let own_time =
        samples.each().0 as f64 * (1.0 - samples.in_states(&[ThreadState::Runnable]).part_of(samples));
    let is_held_up = own_time < SLOW as f64 / 2.0;
    if is_held_up
        || !stands_out(case, &culprit, &others)
        || !samples.outlast_warm_up()
        || is_warming_up(samples)
    {
        return None;
    }
    let cost = Cost::from(samples.share_of(&work.main));
    let text = format!(
        "{} is seldom called, and then {} for about {}{}: {:.0} times, among far quicker work. That is {cost} of {}. \
         Do that work in the background, or ahead of time.",
        code.short_name(culprit.method),
        case.activity(&culprit),
        time(samples.each()),
        case.on_pool(samples),
        samples.visits(),
        work.describe(&work.main)
    );
    let shared = others.mainly(|it| Some(code.common_start(it.place.chain, chain)));
    let parent = shared
        .and_then(|it| code.pop(it))
        .map(|(_, method)| Culprit { method, samples: on_pools.through(method) });
    let next = case.trace(parent.filter(|it| !is_loop(case, it)).map_or(culprit.method, |it| it.method));
    Some(case.claim(Cause::SlowPath, Some(&culprit), cost, text, next))
}

/// Whether its threads are seen at other work far more often, mostly not next to it, and for far less time at once.
fn stands_out(case: &Case, path: &Culprit, others: &Samples) -> bool {
    let (samples, moves) = (&path.samples, &case.evidence.fine_moves);
    let seen = Samples::of(case.evidence, &[Source::Wall, Source::Waits, Source::Cpu, Source::Alloc]);
    let seen = seen.on_pools_of(samples).filter(|it| it.place.is_own && !case.work.is_resting(it));
    let (inside, chain) =
        (seen.through(path.method), samples.mainly(|it| Some(it.place.chain)).unwrap_or_default());
    // A task that has no caller in common with the others is another job, and no path of theirs.
    let outside =
        seen.without(&inside).filter(|it| !case.code.common_start(it.place.chain, chain).is_empty());
    let mut usual = outside.split_by(|it| site(case.code, it.place.chain));
    usual.sort_by_key(|(_, it)| std::cmp::Reverse(it.count()));
    let visits =
        |it: &Samples| if case.has(Source::Wall) { moves.entries(&it.positions()) } else { it.count() };
    let rounds = usual.iter().take(4 * MAX_TRIED).map(|(_, it)| visits(it)).sum::<u64>() as f64;
    let neighbours = match case.has(Source::Wall) {
        true => moves.between(&inside.positions(), &outside.positions()) as f64,
        false => 2.0 * samples.visits(),
    };
    // A burst is the usual work, many times over.
    let usual_chain =
        usual.first().and_then(|(_, it)| it.mainly(|it| Some(it.place.chain))).unwrap_or_default();
    let beneath = case.code.callers(usual_chain).count()
        - case.code.callers(case.code.common_start(usual_chain, chain)).count();
    let round = case
        .code
        .callers(usual_chain)
        .take(beneath)
        .filter(|&it| case.code.meaning(it) >= Meaning::Entry)
        .last();
    let is_burst = round.is_some_and(|method| samples.through(method).part_of(samples) > 0.3);
    let typical = others.weight() as f64 / rounds.max(1.0);
    rounds >= FEWEST_OTHER_VISITS
        && neighbours <= RARE * rounds
        && !is_burst
        && samples.each().0 as f64 >= TIMES_TYPICAL as f64 * typical
}

/// Whether each visit is long, by more than the time between two samples could make it look.
fn is_long(samples: &Samples) -> bool {
    let Nanos(each) = samples.each();
    let is_whole = samples.traces.iter().all(|it| it.source == Source::Waits);
    each >= SLOW && (is_whole || each >= 3 * samples.interval()) && samples.visits() >= FEWEST as f64
}

fn is_loop(case: &Case, culprit: &Culprit) -> bool {
    let inside = case.work.all.through(culprit.method);
    inside.traces.iter().any(|it| case.work.is_resting(it) && it.state != ThreadState::Idle)
}
