//! Counts the running samples in each piece of inexact code, to find those that are worth recompiling.

use jprof_profile::model::{FrameKind, Function, StackId};
use jprof_sampler::clock::Tid;
use jprof_sampler::sample_header::SampleHeader;
use jprof_walk::{Address, Compilation};
use rustc_hash::FxHashMap;

use crate::collector::Tables;

/// At this many samples every count is halved, so that code which has become hot stands out.
const MAX_SAMPLES: u32 = 4000;

/// Inexact code that has been sampled.
#[derive(Clone)]
pub struct HotCode {
    pub code: Compilation,
    /// The method that it is the code of.
    pub method: Function,
    /// The thread that was last seen in it.
    pub thread: Tid,
    /// Its `JavaThread`.
    pub java_thread: Address,
    /// Whether a thread has been seen to leave it. A frame that never returns keeps its code for good.
    pub returns: bool,
    pub samples: u32,
}

#[derive(Default)]
pub struct HotCodeCounts {
    samples: u32,
    inexact: FxHashMap<Compilation, HotCode>,
    /// The code that each thread was last seen in, while that is not known to return.
    last_seen: FxHashMap<Tid, Compilation>,
}

impl HotCodeCounts {
    /// Takes in a sample of running code, with its top Java frame's code if that is inexact.
    pub fn count(
        &mut self,
        header: &SampleHeader,
        stack: StackId,
        code: Option<Compilation>,
        tables: &Tables,
    ) {
        let SampleHeader { tid: thread, java_thread, .. } = *header;
        let left = self.last_seen.get(&thread).filter(|&&last| Some(last) != code);
        if let Some(hot) = left.and_then(|last| self.inexact.get_mut(last))
            && (hot.returns || has_left(&hot.method, stack, tables))
        {
            hot.returns = true;
            self.last_seen.remove(&thread);
        }
        if let Some(code) = code
            && let Some((method, _)) =
                tables.each_java_frame(stack).find(|&(_, kind)| kind != FrameKind::Inlined)
        {
            let new =
                || HotCode { code, method: method.clone(), thread, java_thread, returns: false, samples: 0 };
            let hot = self.inexact.entry(code).or_insert_with(new);
            (hot.samples, hot.thread, hot.java_thread) = (hot.samples + 1, thread, java_thread);
            self.last_seen.extend((!hot.returns).then_some((thread, code)));
        }
        self.samples += 1;
        if self.samples >= MAX_SAMPLES {
            self.halve();
        }
    }

    fn halve(&mut self) {
        self.samples /= 2;
        self.inexact.values_mut().for_each(|hot| hot.samples /= 2);
        self.inexact.retain(|_, hot| hot.samples > 0);
        self.last_seen.retain(|_, code| self.inexact.contains_key(code));
    }

    /// A piece of code's part of the samples.
    pub fn share(&self, hot: &HotCode) -> f64 {
        f64::from(hot.samples) / f64::from(self.samples)
    }

    /// The code with the most samples among that which passes.
    pub fn hottest(&self, passes: impl Fn(&HotCode) -> bool) -> Option<&HotCode> {
        self.inexact.values().filter(|hot| passes(hot)).max_by_key(|hot| (hot.samples, hot.code.id))
    }

    /// Counts this code from nothing again, to see whether it still runs.
    pub fn forget(&mut self, code: Compilation) {
        self.inexact.remove(&code);
    }
}

fn has_left(method: &Function, stack: StackId, tables: &Tables) -> bool {
    tables.each_java_frame(stack).all(|(function, _)| function != method) && tables.is_whole(stack)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: Compilation = Compilation { nmethod: Address(0x1000), id: 7, tier: 4 };

    fn counts(samples: &[(u32, &str)]) -> HotCodeCounts {
        let (mut counts, mut tables) = (HotCodeCounts::default(), Tables::new(1 << 20));
        for &(thread, frames) in samples {
            let stack = frames.split(';').fold(StackId::EMPTY, |caller, name| {
                let kind = if name.starts_with('[') { FrameKind::Pseudo } else { FrameKind::C2 };
                let frame = tables.named_frame(name, kind);
                tables.push(caller, frame)
            });
            counts.count(
                &SampleHeader { tid: Tid(thread), ..SampleHeader::default() },
                stack,
                frames.ends_with("hot").then_some(CODE),
                &tables,
            );
        }
        counts
    }

    #[test]
    fn only_a_whole_stack_of_the_same_thread_without_the_method_shows_that_it_returns() {
        let returns = |later| counts(&[(1, "main;hot"), later]).hottest(|_| true).unwrap().returns;
        let later =
            [(1, "main;hot;callee"), (2, "main;other"), (1, "[broken: stub];other"), (1, "main;other")];
        assert_eq!(later.map(returns), [false, false, false, true]);
    }

    #[test]
    fn code_that_becomes_hot_late_soon_has_its_present_share() {
        let samples = [vec![(1, "main;other"); 100_000], vec![(1, "main;hot"); 2000]].concat();
        let counts = counts(&samples);
        assert!(counts.share(counts.hottest(|_| true).unwrap()) > 0.4);
    }
}
