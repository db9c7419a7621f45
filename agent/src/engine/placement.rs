//! Puts the root frames of `--record-cpu` and `--sched` under the samples, once the engines have judged their stacks.

use std::path::Path;
use std::sync::{Arc, Mutex};

use jprof_profile::model::{Coverage, EventKind, FrameKind, LabelSet, LabelSetId, Sample, StackId};
use jprof_profile::options::{Placement, Sampling};
use jprof_sampler::clock::Tid;
use rustc_hash::FxHashMap;

use super::Engine;
use crate::collector::{Collector, PROCESSOR_LABEL, Tables};
use crate::sync::lock;
use crate::thread_registry::{Age, Listener, ThreadRegistry};

const POLICY_LABEL: &str = "sched";
/// The policies by the kernel's numbers, of which 4 was never used.
const POLICIES: [&str; 8] =
    ["SCHED_OTHER", "SCHED_FIFO", "SCHED_RR", "SCHED_BATCH", "", "SCHED_IDLE", "SCHED_DEADLINE", "SCHED_EXT"];
/// The last policies of between this many ended threads and twice as many are remembered.
const MAX_ENDED: usize = 1024;
const PROCESSORS: &str = "/sys/devices/system/cpu";

/// A thread may end before its samples are read. These are the younger and the older half of such threads.
#[derive(Default)]
struct Ended(Mutex<[FxHashMap<Tid, &'static str>; 2]>);

impl Listener for Ended {
    fn thread_found(&self, _: Tid, _: Age) {}

    fn thread_ending(&self, tid: Tid) {
        let Some(policy) = policy_of(tid) else { return };
        let [young, old] = &mut *lock(&self.0);
        if young.len() >= MAX_ENDED {
            *old = std::mem::take(young);
        }
        young.insert(tid, policy);
    }

    fn thread_gone(&self, _: Tid) {}
}

/// musl's function of this name always fails, so this is the system call.
fn policy_of(tid: Tid) -> Option<&'static str> {
    // SAFETY: the call takes no pointer.
    let number = unsafe { libc::syscall(libc::SYS_sched_getscheduler, tid.0) };
    let number = usize::try_from(number & !i64::from(libc::SCHED_RESET_ON_FORK)).ok()?;
    POLICIES.get(number).copied().filter(|_| tid.0 != 0)
}

/// An engine that has no event of its own, and must come after all others.
struct Placing {
    placement: Placement,
    kinds: Vec<EventKind>,
    ended: Arc<Ended>,
}

/// Refuses a `--target-cpu` that the machine lacks.
pub fn check_target(placement: &Placement) -> Result<(), String> {
    let exists = |number: u16| Path::new(&format!("{PROCESSORS}/cpu{number}")).exists();
    match placement.target.filter(|&target| exists(0) && !exists(target)) {
        Some(target) => {
            let online = std::fs::read_to_string(format!("{PROCESSORS}/online")).unwrap_or_default();
            Err(format!("this machine has no processor {target}; give --target-cpu one of {}", online.trim()))
        }
        None => Ok(()),
    }
}

/// Starts the engine, if an option needs it.
pub fn start(sampling: &Sampling, registry: &ThreadRegistry) -> Option<Box<dyn Engine>> {
    let placement = Some(sampling.placement).filter(|it| *it != Placement::default())?;
    let (kinds, ended) = (sampling.events.iter().map(|it| it.event.kind).collect(), Arc::<Ended>::default());
    if placement.shows_policy {
        registry.subscribe(ended.clone());
    }
    Some(Box::new(Placing { placement, kinds, ended }))
}

impl Placing {
    fn policy(&self, tid: Tid) -> Option<&'static str> {
        policy_of(tid).or_else(|| lock(&self.ended.0).iter().find_map(|half| half.get(&tid).copied()))
    }

    /// The stack under its root frames, and the labels with the policy.
    fn place(&self, sample: &Sample, policy: Option<&str>, tables: &mut Tables) -> (StackId, LabelSetId) {
        let labels = tables.labels(sample.labels).clone();
        let processor = labels.get(PROCESSOR_LABEL).filter(|_| self.placement.shows_processor);
        let names =
            policy.map(|it| format!("[{it}]")).into_iter().chain(processor.map(|it| format!("[CPU-{it}]")));
        let mut frames: Vec<_> = tables.leaf_first(sample.stack).collect();
        frames.extend(names.map(|name| tables.named_frame(&name, FrameKind::Pseudo)));
        let stack = frames.into_iter().rev().fold(StackId::EMPTY, |stack, frame| tables.push(stack, frame));
        (stack, tables.label_set(LabelSet::new(labels.iter().chain(policy.map(|it| (POLICY_LABEL, it))))))
    }
}

impl Engine for Placing {
    fn review(&mut self, first: usize, _: bool, Collector { tables, .. }: &mut Collector) {
        let (mut policies, mut placed) = (FxHashMap::default(), FxHashMap::default());
        for sample in tables.take_back(first, |_| true) {
            // The time that no handler has sampled may have been on any processor.
            let is_cpu = self.kinds.get(sample.event.0 as usize) == Some(&EventKind::Cpu);
            if is_cpu && self.placement.target.is_some() && sample.labels == LabelSetId::EMPTY {
                continue;
            }
            let tid =
                Some(Tid(tables.thread_entry(sample.thread).os_id)).filter(|_| self.placement.shows_policy);
            let policy = tid.and_then(|tid| *policies.entry(tid).or_insert_with(|| self.policy(tid)));
            let (stack, labels) = *placed
                .entry((sample.stack, sample.labels, policy))
                .or_insert_with(|| self.place(&sample, policy, tables));
            tables.add(Sample { stack, labels, ..sample });
        }
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn describe(&self, _: &mut Coverage) {}

    fn describe_other(&self, kind: EventKind, coverage: &mut Coverage) {
        if let Some(target) = self.placement.target.filter(|_| Placement::applies_to(kind)) {
            // The process's CPU time is that of all processors.
            coverage.used_cpu = None;
            coverage.notes.push(format!("Only processor {target} was sampled."));
        }
    }

    fn stop(&mut self) {}
}
