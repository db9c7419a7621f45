//! The windows from the request for a safepoint until it is reached, which need no symbols.
//!
//! `SafepointSynchronize::begin` first adds to one of HotSpot's performance counters, and
//! `RuntimeService::record_safepoint_synchronized` to another. Breakpoints watch those. Without perf events, a thread polls them.

use std::sync::{Arc, Mutex};

use jprof_profile::options::Gates;
use jprof_sampler::clock::{self, Tid};

use super::call_log::Breakpoint;
use crate::engine::worker::Worker;
use crate::gates::Edge;
use crate::jvm::Jvm;
use crate::jvm::statistics::{Safepoints, Statistics};
use crate::sync::lock;
use crate::thread_registry::ThreadRegistry;
use crate::{procfs, threads};

const BEGIN: &str = "SafepointSynchronize::begin";
const END: &str = "RuntimeService::record_safepoint_synchronized";
const POLL_EVERY: u64 = 1_000_000;
/// The most edges that wait for the control thread.
const MAX_WAITING: usize = 1 << 14;

/// The counters, if those are the two functions, and the JVM keeps any.
pub fn find(jvm: &Jvm, gates: &Gates) -> Option<&'static Safepoints> {
    let is_pair = gates.begin.as_deref() == Some(BEGIN) && gates.end.as_deref() == Some(END);
    is_pair.then(|| Statistics::of(jvm).ok()?.safepoints.as_ref())?
}

/// The breakpoints on them.
pub fn breakpoints(counters: &Safepoints) -> Vec<Breakpoint> {
    let watches = [Edge::Begin, Edge::End].into_iter().zip(counters.addresses_of_count_and_reaching());
    watches.map(|(edge, address)| Breakpoint { edge, address, is_data: true }).collect()
}

/// The threads that may write them. Some builds of JDK 8 do not tell the kernel which is the VM thread.
pub fn writers(registry: &ThreadRegistry) -> Vec<Tid> {
    let mut others = registry.application_threads();
    others.retain(|&tid| registry.java_thread_of(tid).is_none());
    let is_named = |tid: &Tid| procfs::thread_name(*tid).is_some_and(|name| name == "VM Thread");
    let named = Vec::from_iter(others.iter().copied().filter(is_named));
    if named.is_empty() { others } else { named }
}

/// The thread that polls them.
pub struct Poller {
    worker: Option<Worker>,
    edges: Arc<Mutex<Vec<(u64, Edge)>>>,
}

impl Poller {
    /// Starts it.
    pub fn start(counters: &'static Safepoints) -> Result<Poller, String> {
        let edges = Arc::<Mutex<Vec<_>>>::default();
        let (found, mut last) = (edges.clone(), (clock::now(), counters.read()));
        let look = move |_| {
            let (now, counts) = (clock::now(), counters.read());
            let (then, before) = std::mem::replace(&mut last, (now, counts));
            let (middle, mut found) = (then.midpoint(now), lock(&found));
            if found.len() >= MAX_WAITING {
                return;
            }
            // A wait adds its length at its end.
            match counts.reaching.saturating_sub(before.reaching) {
                0 => found.extend((counts.count > before.count).then_some((middle, Edge::Begin))),
                length => found.extend([(middle.saturating_sub(length), Edge::Begin), (middle, Edge::End)]),
            }
        };
        let worker =
            Worker::start(POLL_EVERY, |ticks| threads::spawn("jprof-windows", || ticks.for_each(look)))?;
        Ok(Poller { worker: Some(worker), edges })
    }

    /// The edges since the last call, in order.
    pub fn take(&self) -> Vec<(u64, Edge)> {
        std::mem::take(&mut lock(&self.edges))
    }

    /// Ends the thread.
    pub fn stop(&mut self) {
        self.worker = None;
    }
}
