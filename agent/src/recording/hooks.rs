//! Chooses the hook tables that a recording starts with.

use jprof_profile::options::Sampling;

use crate::instrument::{HookTable, Instrumenter};
use crate::{frameworks, tasks};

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
