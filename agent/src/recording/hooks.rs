//! Chooses the hook tables that a recording starts with.

use jprof_profile::options::Sampling;

use crate::instrument::HookTable;
use crate::{frameworks, tasks};

/// The tables for a recording's options.
pub fn hook_tables(sampling: &Sampling) -> Vec<&'static HookTable> {
    let frameworks = frameworks::TABLES.iter().copied().filter(|_| sampling.requests);
    frameworks.chain(sampling.has_spans().then_some(&tasks::HOOKS)).collect()
}
