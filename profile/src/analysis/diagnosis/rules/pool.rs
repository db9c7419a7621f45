//! `pool`: the work waits for a connection, a permit, a place in a queue or a free thread, which others keep.

use crate::analysis::SpanRow;
use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, MILLISECOND, Verdict};
use crate::analysis::diagnosis::evidence::Trace;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::holding::Holding;
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::diagnosis::vocabulary::is_for_lending;
use crate::analysis::figure::{share, time};
use crate::model::blame::HOLDER;
use crate::model::{Nanos, SpanKind, ThreadState};

/// An executor is exhausted if its threads rest for less than this part of their time.
const SPARE: f64 = 0.1;
/// Tasks queue too long from this percentage of the time in requests, and this long for each request.
const LEAST_PERCENT_QUEUED: f64 = 20.0;
const LONG_QUEUE: u64 = 10 * MILLISECOND;

pub fn check(case: &Case) -> Verdict {
    case.needs_waits()?;
    // A library's own wait may be for a reply from the network.
    let may_borrow =
        |it: &Trace| is_borrowing(case, it) || !it.place.marks.has(Marks::AWAITS_RESULT | Marks::IN_LIBRARY);
    let resources = Holding::each(case, |work| work.in_states(&[ThreadState::Wait]).filter(may_borrow));
    let mut claims: Vec<Claim> = resources.iter().filter_map(|it| resource(case, it)).collect();
    let rows = case.spans.iter().flat_map(|spans| &spans.rows);
    let queued = rows
        .filter_map(|row| queued_tasks(case, row))
        .max_by(|a, b| a.finding.percent.total_cmp(&b.finding.percent));
    match queued {
        Some(claim) => claims.push(claim),
        None => {
            claims.extend(Holding::of_results(case).iter().filter_map(|it| awaited_tasks(case, it)));
        }
    }
    claims.truncate(MAX_FINDINGS);
    Ok(claims)
}

fn is_borrowing(case: &Case, trace: &Trace) -> bool {
    let lends =
        || case.code.pop(trace.place.chain).is_some_and(|(_, it)| is_for_lending(case.code.function(it)));
    let is_blamed = case.evidence.label(trace, HOLDER).is_some();
    trace.place.marks.has(Marks::BORROWS | Marks::QUEUES)
        || (!trace.place.marks.has(Marks::AWAITS_RESULT) && (is_blamed || lends()))
}

fn resource<'a>(case: &Case<'a>, holding: &Holding<'a>) -> Option<Claim> {
    let cost = Cost::from(holding.waits.share_of(&holding.whole));
    let call = holding.waits.heaviest_stack().and_then(|stack| case.code.call_out(stack));
    let waiting = format!(
        "{} waits for one{}, for {cost} of {}.",
        holding.waiter(case),
        call.map(|it| format!(" in {}", case.code.short_name(it))).unwrap_or_default(),
        case.work.describe(&holding.whole)
    );
    let next = case.record("-e holder");
    let Some(holder) = holding.holder.clone().or_else(|| holding.suspect(case)) else {
        let text = format!(
            "A pooled resource has run out. {waiting} Nobody was seen to use one, so they may not be given back."
        );
        let is_pool = holding.waits.filter(|it| is_borrowing(case, it)).part_of(&holding.waits) > 0.5;
        return is_pool.then(|| case.claim(Cause::Pool, holding.waits.culprit().as_ref(), cost, text, next));
    };
    let text = format!(
        "{}{} {}keeps a pooled resource while it {}. {waiting} Give it back sooner, or give that code a pool of its own.",
        case.code.short_name(holder.method),
        case.on_pool(&holder.samples),
        if holding.holder.is_some() { "" } else { "probably " },
        case.activity(&holder),
    );
    Some(holding.with_waiter(case, case.claim(Cause::Pool, Some(&holder), cost, text, next)))
}

/// The time of the threads that have run these samples, if they had none to spare.
fn exhausted<'a>(case: &Case<'a>, tasks: &Samples<'a>) -> Option<Samples<'a>> {
    let pool = tasks.mainly(|it| Some(it.pool))?;
    let all = case.work.all.filter(|it| it.pool == pool);
    (all.filter(|it| case.work.is_resting(it)).part_of(&all) < SPARE).then_some(all)
}

/// With spans, the time in executors' queues is measured.
fn queued_tasks(case: &Case, row: &SpanRow) -> Option<Claim> {
    let tasks = row.inner.iter().filter(|it| it.kind == SpanKind::Task);
    let queued = tasks.map(|it| it.queued_ns.0).fold(0, u64::saturating_add);
    let (each, cost) = (queued / row.count.max(1), Cost::measured(share(queued, case.time_in_requests())));
    if cost.percent < LEAST_PERCENT_QUEUED || each < LONG_QUEUE {
        return None;
    }
    let seen = case.in_request(&case.work.main, &row.name);
    let blamed = Holding::each(case, |work| case.in_request(work, &row.name).marked(Marks::AWAITS_RESULT));
    let holders = blamed.into_iter().filter_map(|it| Some(it.holder?.samples));
    let own = seen.filter(|it| !it.place.marks.has(Marks::AWAITS_RESULT)).split_by(|it| Some(it.pool));
    let mut pools = holders.chain(own.into_iter().map(|(_, it)| it));
    let threads = pools.find_map(|it| exhausted(case, &it))?;
    let waiting = format!(
        "Tasks of {} wait {} in its queue, {cost} of the time in requests.",
        row.name,
        time(Nanos(each))
    );
    Some(executor(case, &threads, cost, &waiting)?.proved_by(Proof::Spans(row.name.clone())))
}

/// Without them, there is a queue unless each busy thread has just one that waits for it.
fn awaited_tasks<'a>(case: &Case<'a>, holding: &Holding<'a>) -> Option<Claim> {
    let threads = exhausted(case, &holding.holder.as_ref()?.samples)?.without(&holding.waits);
    let cost = Cost::from(holding.waits.share_of(&holding.whole.without(&threads)));
    let waiting =
        format!("{} waits for its tasks, for {cost} of its threads' working time.", holding.waiter(case));
    let has_queue = !(0.8..1.25).contains(&holding.waits.part_of(&threads));
    executor(case, &threads, cost, &waiting).filter(|_| has_queue)
}

fn executor(case: &Case, threads: &Samples, cost: Cost, waiting: &str) -> Option<Claim> {
    let culprit = threads.culprit()?;
    let text = format!(
        "{} keeps the executor{} busy while it {}. {waiting} Add threads, or give that code an executor of its own.",
        case.code.short_name(culprit.method),
        threads.pool_name().map(|name| format!(" {name}")).unwrap_or_default(),
        case.activity(&culprit)
    );
    Some(case.claim(Cause::Pool, Some(&culprit), cost, text, case.inspect("wall", &culprit)))
}
