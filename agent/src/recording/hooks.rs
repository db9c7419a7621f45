//! Chooses the hook tables of a recording.

use jprof_profile::options::Sampling;
use jprof_sampler::clock;

use crate::instrument::{self, HookTable, Instrumenter};
use crate::jvm::{Jni, Jvm};
use crate::{frameworks, tasks};

/// The least nanoseconds between two searches for a framework. They take one part in `SEARCH_PARTS` of a processor.
const BETWEEN_SEARCHES: u64 = 250_000_000;
const SEARCH_PARTS: u64 = 300;

/// `requests=auto`: looks among the loaded classes now and then, until a known framework is there.
pub struct FrameworkSearch {
    jvm: &'static Jvm,
    /// By `clock::now()`.
    due: u64,
}

impl FrameworkSearch {
    /// `None` unless the options ask for it.
    pub fn new(jvm: &'static Jvm, sampling: &Sampling) -> Option<FrameworkSearch> {
        (sampling.awaits_framework && !sampling.requests).then_some(FrameworkSearch { jvm, due: 0 })
    }

    /// Says whether it has found one, and has asked for the hooks.
    pub fn tick(&mut self, jni: Jni) -> bool {
        if clock::now() < self.due {
            return false;
        }
        let began = clock::thread_cpu_time();
        let is_found = !frameworks::loaded(self.jvm, jni).is_empty();
        self.due = clock::now() + BETWEEN_SEARCHES.max((clock::thread_cpu_time() - began) * SEARCH_PARTS);
        if is_found {
            frameworks::TABLES.iter().copied().chain([&tasks::HOOKS]).for_each(instrument::add_table);
        }
        is_found
    }
}

/// The tables for a recording's options.
pub fn hook_tables(sampling: &Sampling) -> Vec<&'static HookTable> {
    let frameworks = frameworks::TABLES.iter().copied().filter(|_| sampling.requests);
    frameworks.chain(sampling.has_spans().then_some(&tasks::HOOKS)).collect()
}

/// What the summary says of the instrumented code, and of the frameworks if they were asked for.
pub fn notes(instrumenter: &Instrumenter, has_requests: bool) -> Vec<String> {
    let found = has_requests.then(|| frameworks::note(&instrumenter.hooked_tables()));
    found.into_iter().chain(instrumenter.notes()).collect()
}
