//! Retransforms classes in batches, each of which is one pause of the application.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::near_names::dotted;
use super::plan::Plan;
use super::probes::digest;
use super::survey::Loaded;
use super::transform::Tools;
use crate::exiting;
use crate::jvm::Jvm;
use crate::jvm::flags::Flag;
use crate::jvm::jvmti::Jvmti;

const SHORT_PAUSE: Duration = Duration::from_millis(50);
/// From JDK 13, HotSpot visits all loaded classes once for a batch, and not for each class in it (JDK-8078725).
const SMALLEST_BATCH: usize = 512;
const SMALLEST_BATCH_BEFORE_13: usize = 32;
const LARGEST_BATCH: usize = 1024;

/// Whether the JVM records what its compiled code has inlined, as any does after a warning or a first retransformation.
pub static KNOWS_INLINING: AtomicBool = AtomicBool::new(false);

/// Whether retransforming a class discards only the compiled code that depends on it. The flag is JDK-8324241's.
pub fn spares_compiled_code(jvm: &Jvm) -> bool {
    KNOWS_INLINING.load(Relaxed)
        || Flag::named(jvm, "AlwaysRecordEvolDependencies").is_some_and(|it| it.is_set())
}

/// What a retransformation is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To put probes in. It ends when the recording does.
    Rewrite,
    /// To take them out.
    Restore,
}

/// Retransforms classes, and has the ledger know the pauses and the failures.
pub fn run(tools: &Tools, plan: &Plan, mut classes: &[&Loaded], purpose: Purpose) {
    let smallest = if tools.jvm.release() >= 13 { SMALLEST_BATCH } else { SMALLEST_BATCH_BEFORE_13 };
    let spares_code = spares_compiled_code(tools.jvm);
    let mut sizes = BatchSizes { size: smallest, smallest, least_pause: Duration::MAX };
    while !classes.is_empty() && (purpose == Purpose::Restore || !plan.is_over()) {
        let (batch, rest) = classes.split_at(sizes.size.min(classes.len()));
        each_part(tools.jvmti, batch, &mut |part, outcome| {
            let mut ledger = plan.ledger();
            match (outcome, purpose) {
                (Ok(began), _) => {
                    let pause = ledger.last_hook.unwrap_or(began).max(began).elapsed();
                    let cost = if purpose == Purpose::Rewrite {
                        &mut ledger.rewriting
                    } else {
                        &mut ledger.restoring
                    };
                    (cost.pauses, cost.longest_pause) = (cost.pauses + 1, cost.longest_pause.max(pause));
                    cost.may_have_discarded_all |= !spares_code;
                    KNOWS_INLINING.store(true, Relaxed);
                    if part.len() == sizes.size {
                        sizes.adapt(pause);
                    }
                }
                (Err(reason), Purpose::Rewrite) => {
                    if ledger.rewritten.contains_key(&digest(&*part[0].name)) {
                        ledger.count(&part[0].name, 0);
                    }
                    ledger.leave(dotted(&part[0].name), &reason, &[]);
                }
                (Err(_), Purpose::Restore) => {
                    if ledger.rewritten.get(&digest(&*part[0].name)) != Some(&0) {
                        ledger.unrestored.add(dotted(&part[0].name));
                    }
                }
            }
        });
        classes = rest;
    }
}

/// A pause has a fixed part, which grows with all loaded classes and compiled code, and a part for each class of its batch.
/// Batches grow while their pauses are short, or are mostly that fixed part.
struct BatchSizes {
    size: usize,
    smallest: usize,
    least_pause: Duration,
}

impl BatchSizes {
    fn adapt(&mut self, pause: Duration) {
        self.least_pause = self.least_pause.min(pause);
        let goal = SHORT_PAUSE.max(self.least_pause * 3 / 2);
        if pause <= goal {
            self.size = (2 * self.size).min(LARGEST_BATCH);
        } else if pause > 2 * goal {
            self.size = (self.size / 2).max(self.smallest);
        }
    }
}

/// Retransforms a batch or, since one bad class fails them all, its halves. It reports each part that succeeded, with when
/// it began, and each single class that failed.
fn each_part(jvmti: Jvmti, batch: &[&Loaded], report: &mut impl FnMut(&[&Loaded], Result<Instant, String>)) {
    if exiting::is_under_way() {
        return;
    }
    let (began, classes) = (Instant::now(), batch.iter().map(|loaded| &*loaded.class).collect::<Vec<_>>());
    match jvmti.retransform(&classes) {
        Err(_) if batch.len() > 1 => {
            batch.chunks(batch.len().div_ceil(2)).for_each(|half| each_part(jvmti, half, report));
        }
        outcome => report(batch, outcome.map(|()| began).map_err(String::from)),
    }
}
