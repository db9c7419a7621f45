//! `gc`: the collector stops the application or takes its processors, for code that allocates or that asks it to.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MILLISECOND, Verdict};
use crate::analysis::diagnosis::culprit::Culprit;
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::marks::Marks;
use crate::analysis::diagnosis::samples::Samples;
use crate::analysis::figure::{bytes, counted, percent, share, time};
use crate::model::{StallTotal, ThreadState};

/// Pauses matter from this percentage of the time, or if one is as long as G1's default goal.
const LEAST_PERCENT: f64 = 5.0;
const LONG_PAUSE: u64 = 200 * MILLISECOND;
/// Nothing needs these, so less of them matters.
const LEAST_PERCENT_ASKED_FOR: f64 = 0.5;
const OFTEN: u64 = 5;
const LEAST_PERCENT_IN_ALLOCATION_STALLS: f64 = 2.0;
/// A concurrent collector matters from this many processors, and this part of the process's time on them.
const LEAST_CORES: f64 = 0.25;
const LEAST_PART_OF_CPU: f64 = 0.3;
/// Pauses that are this long on average are spent on objects that survive, if those are at least this many bytes.
const LONG_MEAN_PAUSE: u64 = 10 * MILLISECOND;
const MANY_SURVIVORS: u64 = 16 << 20;
/// The percentage of the heap that stays in use in one that is too small.
const FULL_HEAP: f64 = 80.0;
const SYSTEM_GC: &str = "System.gc()";

pub fn check(case: &Case) -> Verdict {
    let Some(pauses) = case.stalls.gc else {
        // async-profiler records no pauses, but samples the collector's threads.
        let by_samples = for_allocation(case, StallTotal::default()).filter(|_| case.evidence.is_timed);
        return by_samples.map(|claim| vec![claim]).ok_or("the recording has no GC pauses");
    };
    let asked_for =
        case.stalls.gc_causes.iter().find(|it| it.name == SYSTEM_GC).map(|it| it.stalls).unwrap_or_default();
    let callers = Samples::of(case.evidence, &[Source::Wall, Source::Waits]).marked(Marks::ASKS_FOR_GC);
    let is_asked_for =
        asked_for.count > 1 && case.percent_of_time(asked_for.total) >= LEAST_PERCENT_ASKED_FOR;
    let is_asked_for = is_asked_for
        || asked_for.longest.0 >= LONG_PAUSE
        || (asked_for.count >= OFTEN && !callers.is_empty());
    let mut claims = Vec::from_iter(is_asked_for.then(|| explicit(case, asked_for, callers.culprit())));
    if !is_asked_for || asked_for.total.0 < pauses.total.0 / 2 {
        claims.extend(for_allocation(case, pauses));
    }
    Ok(claims)
}

fn describe(case: &Case, pauses: StallTotal) -> String {
    let part = percent(case.percent_of_time(pauses.total).min(100.0));
    format!("{part} of the time, in {} of up to {}", counted(pauses.count, "pause"), time(pauses.longest))
}

fn explicit(case: &Case, pauses: StallTotal, caller: Option<Culprit>) -> Claim {
    let (cost, of_work) = case.cost_of_stall(case.percent_of_time(pauses.total), ThreadState::Gc);
    let who = caller.as_ref().map_or("The application".to_owned(), |it| {
        case.code.short_name(it.method) + &case.on_pool(&it.samples)
    });
    let text = format!(
        "{who} calls System.gc(), which stopped every thread for {}.{of_work} Remove the call, or make it concurrent.",
        describe(case, pauses)
    );
    case.claim(Cause::Gc, caller.as_ref(), cost, text, "-XX:+ExplicitGCInvokesConcurrent".to_owned())
        .proved_by(Proof::Timeline)
}

fn for_allocation(case: &Case, pauses: StallTotal) -> Option<Claim> {
    let stalls = case.stalls.allocation_stalls.unwrap_or_default();
    let (paused, stalled) = (case.percent_of_time(pauses.total), case.percent_of_time(stalls.total));
    let cpu = case.samples(Source::Cpu);
    let collecting = cpu.marked(Marks::GC);
    let (lost, mut text) = if stalled >= LEAST_PERCENT_IN_ALLOCATION_STALLS && stalled > paused {
        let (total, count) = (time(stalls.total), counted(stalls.count, "allocation stall"));
        (stalled, format!("Threads waited {total} for the collector to free memory, in {count}."))
    } else if paused >= LEAST_PERCENT || pauses.longest.0 >= LONG_PAUSE {
        (paused, format!("The collector stopped every thread for {}.", describe(case, pauses)))
    } else if collecting.lasting_threads() >= LEAST_CORES && collecting.part_of(&cpu) >= LEAST_PART_OF_CPU {
        let share = collecting.share_of(&cpu);
        (
            share.percent,
            format!(
                "The collector uses {:.2} cores, {} of the CPU time.",
                collecting.threads(),
                Cost::from(share)
            ),
        )
    } else {
        return None;
    };
    let (cost, of_work) = case.cost_of_stall(lost, ThreadState::Gc);
    let (culprit, blame) = blame(case, pauses);
    text += &(of_work + &blame);
    let heap = case.stalls.heap.unwrap_or_default();
    let full =
        heap.after_gc_bytes.zip(case.heap_size()).filter(|&(left, size)| share(left, size) >= FULL_HEAP);
    text += &match full {
        Some((left, size)) => format!(
            " No collection left under {} of {} in use: raise -Xmx, or keep less.",
            bytes(left),
            bytes(size)
        ),
        None => " Allocate less there, or give the heap more room.".to_owned(),
    };
    let next = culprit.as_ref().map_or_else(|| case.record("-e alloc"), |it| case.inspect("alloc", it));
    Some(case.claim(Cause::Gc, culprit.as_ref(), cost, text, next))
}

/// Collections come as often as anything is allocated, and last as long as it takes to move what survives.
fn blame<'a>(case: &Case<'a>, pauses: StallTotal) -> (Option<Culprit<'a>>, String) {
    let name = |culprit: &Culprit| case.code.short_name(culprit.method) + &case.on_pool(&culprit.samples);
    if case.stalls.gc_causes.first().is_some_and(|it| it.name.starts_with("Metadata GC"))
        && let Some(culprit) = case.samples(Source::Cpu).marked(Marks::DEFINES_CLASS).culprit()
    {
        let text = format!(" New classes fill the metaspace, and {} defines most.", name(&culprit));
        return (Some(culprit), text);
    }
    let allocated = case.samples(Source::Alloc);
    let survivor = case.samples(Source::Live).allocator().filter(|it| {
        it.samples.weight() >= MANY_SURVIVORS && pauses.total.0 / pauses.count.max(1) >= LONG_MEAN_PAUSE
    });
    let kept = survivor.as_ref().map(|it| {
        format!(", and {} of that is still in use, which it must move", bytes(it.samples.weight()))
    });
    let of_survivor = |it: Culprit<'a>| Culprit { samples: allocated.through(it.method), ..it };
    let Some(culprit) =
        survivor.map(of_survivor).filter(|it| !it.samples.is_empty()).or_else(|| allocated.allocator())
    else {
        return (None, " The recording does not show what allocates.".to_owned());
    };
    let (rate, part) = (bytes(culprit.samples.rate()), Cost::from(culprit.samples.share_of(&allocated)));
    let text = format!(" {} allocates {rate}/s, {part} of all{}.", name(&culprit), kept.unwrap_or_default());
    (Some(culprit), text)
}
