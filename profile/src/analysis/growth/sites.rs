//! Divides blocks into sites: their stacks from the leaf outward, as far as enough samples share them.
//!
//! Whole stacks would scatter a leak that has many callers, and leaves alone would put all of `malloc` together.

use std::collections::BTreeMap;

use super::births::{Birth, ENOUGH, Span, is_resized};
use super::{Block, Freed};
use crate::model::{FrameId, StackId, Stacks};

/// The blocks that have one stack, and the part of that stack that is still to be compared.
#[derive(Default)]
struct Trace {
    rest: StackId,
    births: Vec<Birth>,
    freed: Vec<Freed>,
}

/// Calls `visit` with each site's survivors, the oldest first, and its freed blocks.
pub(super) fn each_site(
    kept: &[Block],
    freed: &[Freed],
    stacks: &Stacks,
    place: impl Fn(FrameId) -> u64,
    mut visit: impl FnMut(Vec<Birth>, &[Freed]),
) {
    let mut traces = BTreeMap::<StackId, Trace>::new();
    for (position, block) in kept.iter().enumerate() {
        let birth = Birth { time: block.born.0, weight: block.weight, position };
        traces.entry(block.stack).or_default().births.push(birth);
    }
    freed.iter().for_each(|&it| traces.entry(it.block.stack).or_default().freed.push(it));
    let mut visit_all = |site: Vec<Trace>| {
        let freed: Vec<Freed> = site.iter().flat_map(|trace| trace.freed.iter().copied()).collect();
        visit(births_of(&site), &freed)
    };
    let (resized, others): (Vec<Trace>, Vec<Trace>) = (traces.into_iter())
        .map(|(rest, trace)| Trace { rest, ..trace })
        .partition(|trace| is_resized(&trace.births, &trace.freed));
    resized.into_iter().for_each(|trace| visit_all(vec![trace]));
    let mut groups = vec![others];
    while let Some(mut group) = groups.pop() {
        let next = |trace: &Trace| stacks.pop(trace.rest).map(|(_, frame)| place(frame));
        let step = |trace: &mut Trace| trace.rest = stacks.pop(trace.rest).map_or(StackId::EMPTY, |it| it.0);
        while let [first, others @ ..] = &group[..]
            && let Some(call) = next(first).filter(|_| !others.is_empty())
            && others.iter().all(|other| next(other) == Some(call))
        {
            group.iter_mut().for_each(step);
        }
        if group.len() < 2 {
            visit_all(group);
            continue;
        }
        let mut by_caller = BTreeMap::<Option<u64>, Vec<Trace>>::new();
        for mut trace in group {
            let call = next(&trace);
            step(&mut trace);
            by_caller.entry(call).or_default().push(trace);
        }
        let (mut large, mut pooled) = (Vec::new(), Vec::new());
        for (call, traces) in by_caller {
            match traces.iter().map(|trace| trace.births.len()).sum::<usize>() >= ENOUGH {
                true if call.is_some() => large.push(traces),
                true => visit_all(traces),
                false => pooled.extend(traces),
            }
        }
        if take_turns(&large) {
            pooled.extend(large.into_iter().flatten());
        } else {
            groups.extend(large);
        }
        visit_all(pooled);
    }
}

fn births_of(traces: &[Trace]) -> Vec<Birth> {
    let mut births: Vec<Birth> = traces.iter().flat_map(|trace| trace.births.iter().copied()).collect();
    births.sort_unstable();
    births
}

/// Whether each caller begins where the one before ends, as when reflection generates an accessor: they are one site.
fn take_turns(callers: &[Vec<Trace>]) -> bool {
    if callers.len() < 2 {
        return false;
    }
    let mut spans: Vec<Span> = callers.iter().filter_map(|traces| Span::of(&births_of(traces))).collect();
    spans.sort_unstable_by_key(|span| span.first);
    spans.windows(2).all(|pair| {
        let gap = pair[1].first.checked_sub(pair[0].last);
        gap.is_some_and(|gap| pair.iter().all(|span| span.could_pause(gap)))
    })
}
