//! Retransforms classes in batches, each of which is one pause of the application.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::near_names::dotted;
use super::plan::Plan;
use super::probes::digest;
use super::survey::Loaded;
use crate::exiting;
use crate::jvm::jvmti::Jvmti;

/// A pause has a part that grows with all loaded classes and compiled code, and a part for each class of its batch, which up
/// to JDK 11 grows with them too. So batches grow while their pauses stay under half of this.
const PAUSE_GOAL: Duration = Duration::from_millis(100);
const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 1024;

/// Whether the JVM records what its compiled code has inlined, as any does after a warning or a first retransformation.
pub static KNOWS_INLINING: AtomicBool = AtomicBool::new(false);

/// Has classes rewritten, until the recording stops. It gives the size that batches have reached.
pub fn rewrite(jvmti: Jvmti, plan: &Plan, mut classes: &[&Loaded]) -> usize {
    let mut size = FIRST_BATCH;
    while !classes.is_empty() && !plan.is_over() {
        let (batch, rest) = classes.split_at(size.min(classes.len()));
        let mut longest = Duration::ZERO;
        each_part(jvmti, batch, &mut |part, outcome| {
            let mut ledger = plan.ledger();
            match outcome {
                Ok(began) => {
                    longest = longest.max(ledger.last_hook.unwrap_or(began).max(began).elapsed());
                    let cost = &mut ledger.rewriting;
                    (cost.pauses, cost.longest_pause) = (cost.pauses + 1, cost.longest_pause.max(longest));
                    cost.was_first |= !KNOWS_INLINING.swap(true, Relaxed);
                }
                Err(reason) => {
                    if ledger.rewritten.contains_key(&digest(&*part[0].name)) {
                        ledger.count(&part[0].name, 0);
                    }
                    ledger.leave(dotted(&part[0].name), &reason, &[]);
                }
            }
        });
        if longest < PAUSE_GOAL / 2 && batch.len() == size {
            size = (2 * size).min(LARGEST_BATCH);
        } else if longest > 2 * PAUSE_GOAL {
            size = (size / 2).max(FIRST_BATCH);
        }
        classes = rest;
    }
    size
}

/// Has classes restored, in batches of a size.
pub fn restore(jvmti: Jvmti, classes: &[&Loaded], size: usize) {
    for batch in classes.chunks(size.max(FIRST_BATCH)) {
        each_part(jvmti, batch, &mut |_, _| KNOWS_INLINING.store(true, Relaxed));
    }
}

/// Retransforms a batch or, since one bad class fails them all, its halves. It reports each part that succeeded, with when
/// it began, and each single class that failed.
fn each_part(jvmti: Jvmti, batch: &[&Loaded], report: &mut dyn FnMut(&[&Loaded], Result<Instant, String>)) {
    if exiting::is_under_way() {
        return;
    }
    let (began, classes) = (Instant::now(), batch.iter().map(|loaded| loaded.class).collect::<Vec<_>>());
    match jvmti.retransform(&classes) {
        Err(_) if batch.len() > 1 => {
            batch.chunks(batch.len().div_ceil(2)).for_each(|half| each_part(jvmti, half, report));
        }
        outcome => report(batch, outcome.map(|()| began).map_err(String::from)),
    }
}
