//! `io`: the work waits for a slow call, or makes a query for each row of another (N+1).

use crate::analysis::SpanRow;
use crate::analysis::diagnosis::case::{
    Case, Claim, Cost, MAX_FINDINGS, MILLISECOND, Nature, Verdict, quoted,
};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::holding::Holding;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::diagnosis::vocabulary::Meaning;
use crate::analysis::figure::{share, time};
use crate::model::blame::{DEADLOCK, HOLDER};
use crate::model::{Nanos, ThreadState};

/// A call is slow from this long. It must also have this part of the work, and keep this many threads on average.
const SLOW_CALL: u64 = 25 * MILLISECOND;
const LEAST_PART: f64 = 0.2;
const LEAST_THREADS: f64 = 0.25;
/// A call this long matters however seldom it is made.
const VERY_SLOW_CALL: u64 = 500 * MILLISECOND;
/// Threads that spend this part of all their time in a call have no time to spare, however short each is.
const SATURATED: f64 = 0.7;
/// A job that nobody is seen to wait for may be only that. It must be this busy.
const BUSY_JOB: f64 = 0.6;
/// So many threads that never leave a sleep are waiting for something else than a call.
const CROWD: usize = 32;
/// N+1 needs this many requests, and this percentage of all requests' time.
const FEWEST_REQUESTS: u64 = 5;
const LEAST_PERCENT_OF_REQUESTS: f64 = 5.0;

const ADVICE: &str = "Cache or batch the call, or look at what answers it.";

pub fn check(case: &Case) -> Verdict {
    case.needs_waits()?;
    let rows = case.spans.iter().flat_map(|spans| &spans.rows);
    let mut claims: Vec<Claim> = rows.filter_map(|row| many_queries(case, row)).take(MAX_FINDINGS).collect();
    let is_call = |state, marks: Marks| match state {
        ThreadState::Io | ThreadState::Sleep => true,
        ThreadState::Wait => !marks.has(Marks::BORROWS | Marks::QUEUES),
        _ => false,
    };
    // A wait for another thread of this JVM is explained by what that thread does.
    let is_blamed = |it| [HOLDER, DEADLOCK].iter().any(|key| case.evidence.label(it, key).is_some());
    let calls =
        case.work.main.filter(|it| is_call(it.state, it.place.marks) && it.place.is_own && !is_blamed(it));
    let whole = case.work.main.filter(|it| !(it.place.marks.has(Marks::AWAITS_RESULT) && is_blamed(it)));
    let slow = calls.culprits(MAX_FINDINGS).into_iter().filter_map(|it| slow_call(case, &whole, &it));
    claims.extend(slow);
    claims
        .extend(Holding::of_results(case).iter().filter_map(|it| awaited_call(case, it)).take(MAX_FINDINGS));
    Ok(claims)
}

fn slow_call(case: &Case, whole: &Samples, culprit: &Culprit) -> Option<Claim> {
    let samples = &culprit.samples;
    let stuck = case.spans.iter().flat_map(|spans| &spans.rows).find_map(|row| {
        let is_here = row.stuck_in.as_ref().is_some_and(|name| samples.find(name).is_some());
        Some((row, row.stuck_ns.filter(|_| is_here)?))
    });
    let each = case.time_per_request(samples).map_or_else(|| length_of_calls(case, samples), Some);
    let (threads, part) = (samples.threads(), samples.part_of(whole));
    let is_slow = each.is_some_and(|Nanos(each)| {
        (each >= SLOW_CALL && threads >= LEAST_THREADS)
            || (case.work.has_spans && (each >= VERY_SLOW_CALL || (threads >= 1.0 && part >= SATURATED)))
    });
    if !(is_slow && part >= LEAST_PART && samples.outlast_warm_up()) && stuck.is_none() {
        return None;
    }
    let (name, cost) = (case.code.short_name(culprit.method), Cost::from(samples.share_of(whole)));
    let length = match (stuck, each.filter(|_| case.work.has_spans)) {
        (Some((row, length)), _) => {
            format!(" A request of {} has been there for {}.", row.name, time(length))
        }
        (_, Some(each)) => format!(" It adds {} to each{}.", time(each), case.of_request(samples)),
        _ => format!(" It keeps {:.1} threads waiting on average.", samples.threads()),
    };
    let text = format!(
        "{name} {}{}, for {cost} of {}.{length} {ADVICE}",
        case.activity(culprit),
        case.on_pool(samples),
        case.work.describe(whole)
    );
    let next = case.trace(culprit.method);
    // A sleep may be a pause that the program has chosen.
    let doubt = samples.in_states(&[ThreadState::Sleep]).part_of(samples) > 0.5;
    Some(Claim { doubt, ..case.claim(Cause::Io, Some(culprit), cost, text, next).of_nature(Nature::Effort) })
}

/// A slow call that another thread makes for the work, which waits for its result.
fn awaited_call(case: &Case, holding: &Holding) -> Option<Claim> {
    let call = holding.holder.as_ref()?.samples.in_states(&[ThreadState::Io, ThreadState::Sleep]);
    let culprit = call.culprit().filter(|it| it.samples.weight() >= holding.waits.weight() / 2)?;
    let each = case.time_per_request(&holding.waits).unwrap_or_else(|| holding.waits.each());
    let is_counted = !case.work.main.through(culprit.method).is_empty();
    if is_counted || each.0 < SLOW_CALL || holding.waits.threads() < LEAST_THREADS {
        return None;
    }
    let cost = Cost::from(holding.waits.share_of(&holding.whole));
    let text = format!(
        "{} {}{}. {} waits for its result, for {cost} of {}. {ADVICE}",
        case.code.short_name(culprit.method),
        case.activity(&culprit),
        case.on_pool(&culprit.samples),
        holding.waiter(case),
        case.work.describe(&holding.whole)
    );
    Some(
        case.claim(Cause::Io, Some(&culprit), cost, text, case.trace(culprit.method))
            .of_nature(Nature::Effort),
    )
}

/// Without spans, the mean time between a thread's coming and going, if that shows long calls or no time to spare.
fn length_of_calls(case: &Case, samples: &Samples) -> Option<Nanos> {
    let (all, visits) = (case.work.all.on_pools_of(samples), samples.visits());
    let pool = &case.evidence.pools[samples.mainly(|it| Some(it.pool))?];
    let threads: usize =
        samples.split_by(|it| Some(it.pool)).iter().map(|(id, _)| case.evidence.pools[*id].size()).sum();
    // Whole waits are all that such a recording has of a thread's time.
    let has_lengths = !case.has(Source::Wall);
    let part = if has_lengths { samples.threads() / threads as f64 } else { samples.part_of(&all) };
    // Quick calls are left at the rate at which a sample falls anywhere else.
    let is_long = has_lengths || visits / samples.count() as f64 <= 0.7 * (1.0 - part);
    // One that never ends may be how a thread waits for the program's end, or for input.
    let is_repeated = visits > 2.0 * threads as f64;
    let awaits = samples.in_states(&[ThreadState::Wait]).marked(Marks::AWAITS_RESULT).part_of(samples) > 0.5;

    let is_stuck = threads > 1
        && !awaits
        && (samples.mainly(|it| Some(it.state)) == Some(ThreadState::Io) || threads < CROWD);
    let is_full = part >= SATURATED || (part >= 0.5 && samples.threads() >= 1.0);
    let is_job =
        samples.marked(Marks::PERIODIC).part_of(samples) > 0.5 || (threads == 1 && !pool.is_foremost());
    (((is_long && is_repeated) || (is_full && (is_repeated || is_stuck)))
        && (!is_job || samples.threads() >= BUSY_JOB))
        .then(|| samples.each())
}

/// The loop is in the method that also makes the first query, whose rows the others are for.
fn with_the_loop<'a>(case: &Case<'a>, request: &str, inner: Culprit<'a>) -> Culprit<'a> {
    let seen = Samples::of(case.evidence, &[Source::Wall, Source::Cpu, Source::Alloc]);
    let queries = case.in_request(&seen, request).marked(Marks::QUERIES);
    let chain = inner.samples.mainly(|it| Some(it.place.chain)).unwrap_or_default();
    let many = queries.through(inner.method);
    let others = queries.without(&many);
    let has_both = many.split_by(|it| case.code.call_out(it.place.stack)).len() > 1;
    let mut outward = case.code.callers(chain).skip_while(|&it| it != inner.method).filter(|_| !has_both);
    match outward.find(|&it| case.code.meaning(it) >= Meaning::Entry && !others.through(it).is_empty()) {
        Some(method) => Culprit { method, ..inner },
        None => inner,
    }
}

fn many_queries(case: &Case, row: &SpanRow) -> Option<Claim> {
    let queries = row.queries_per_span.filter(|_| row.n_plus_one && row.count >= FEWEST_REQUESTS)?;
    let cost = Cost::measured(share(row.total_ns?.0, case.time_in_requests()));
    if cost.percent < LEAST_PERCENT_OF_REQUESTS {
        return None;
    }
    let samples = case.in_request(&case.work.main, &row.name);
    let culprit = row.queries_from.as_ref().and_then(|name| samples.find(name)).or_else(|| samples.culprit());
    let culprit = culprit.map(|it| with_the_loop(case, &row.name, it));
    let from =
        culprit.as_ref().map(|it| format!(", from {}", case.code.short_name(it.method))).unwrap_or_default();
    let text = format!(
        "N+1: {} makes {queries:.0} queries in each request{from}. Its requests take {} at the median, and {cost} of \
         the time in all. Fetch the rows with one join, or in batches.",
        row.name,
        time(row.p50_ns?)
    );
    let next = case.record(&format!("--requests --span {}", quoted(&row.name)));
    Some(case.claim(Cause::Io, culprit.as_ref(), cost, text, next).proved_by(Proof::Spans(row.name.clone())))
}
