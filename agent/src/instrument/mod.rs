//! Puts probes into the application's bytecode, and takes them out again.
//!
//! A JVMTI `ClassFileLoadHook` rewrites each class that a pattern or a hook is for. A thread of the agent's finds those
//! among the loaded classes and retransforms them. To restore them, it retransforms them again while the hook changes nothing, so that
//! the changes of other agents stay.

mod exclusions;
mod hook;
mod ledger;
mod near_names;
mod notes;
mod plan;
mod probes;
mod retransform;
mod rule;
mod survey;
mod transform;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jprof_profile::options::Sampling;

pub use self::hook::{Call, Classes, Hook, HookTable, Operand};
use self::plan::Plan;
use self::retransform::KNOWS_INLINING;
pub use self::retransform::spares_compiled_code;
use self::rule::Rule;
use self::worker::Worker;
use crate::jvm::{Jni, Jvm};
use crate::sync::lock;

/// The launcher gives up on an agent that is silent for a minute before a recording, or for ten seconds after it.
const START_WAIT: Duration = Duration::from_secs(45);
const STOP_WAIT: Duration = Duration::from_secs(5);

/// The tables that [`add_table`] was given, until the control thread takes them.
static ADDED: Mutex<Vec<&'static HookTable>> = Mutex::new(Vec::new());

/// Has a table's hooks installed soon, for the rest of the present recording. Any thread may call this.
pub fn add_table(table: &'static HookTable) {
    let mut added = lock(&ADDED);
    if !added.iter().any(|known| std::ptr::eq(*known, table)) {
        added.push(table);
    }
}

/// Tells a JVM that is loading its agents that classes will be retransformed. It then records what each compiled method
/// has inlined from the start, and need never discard them all.
pub fn announce(jvm: &Jvm) {
    KNOWS_INLINING.store(transform::environment(jvm).is_ok(), Relaxed);
}

/// One recording's instrumentation. With no pattern and no table, it does nothing and costs nothing.
pub struct Instrumenter {
    jvm: &'static Jvm,
    jni: Jni,
    plan: Arc<Plan>,
    /// `None` until there is work, and after the stop.
    worker: Option<Worker>,
    notes: Vec<String>,
}

impl Instrumenter {
    /// Returns once the loaded classes have their probes. `spans::Runtime` must be open.
    pub fn start(
        jvm: &'static Jvm,
        jni: Jni,
        sampling: &Sampling,
        tables: Vec<&'static HookTable>,
    ) -> Result<Instrumenter, String> {
        lock(&ADDED).clear();
        let (has_work, plan) =
            (sampling.instruments() || !tables.is_empty(), Plan::new(Rule::all_of(sampling)));
        plan.add_tables(tables);
        let mut instrumenter =
            Instrumenter { jvm, jni, plan: Arc::new(plan), worker: None, notes: Vec::new() };
        if has_work {
            let worker = instrumenter.worker.insert(Worker::spawn(jvm, jni, instrumenter.plan.clone())?);
            if worker.await_start(START_WAIT).transpose()?.is_none() {
                let note =
                    "Classes were still being rewritten when the recording began, so it lacks some calls.";
                instrumenter.notes.push(note.into());
            }
        }
        Ok(instrumenter)
    }

    /// Takes up the tables that have been added.
    pub fn tick(&mut self) {
        let mut outcome = self.worker.as_ref().and_then(Worker::late_start);
        let added = std::mem::take(&mut *lock(&ADDED));
        if !self.plan.is_over() && self.plan.add_tables(added) {
            match &self.worker {
                Some(worker) => worker.wake(),
                None => {
                    let spawned = Worker::spawn(self.jvm, self.jni, self.plan.clone());
                    outcome = Some(spawned.map(|worker| self.worker = Some(worker)));
                }
            }
        }
        if let Some(Err(cause)) = outcome {
            self.notes.push(format!("No method is instrumented: {cause}."));
        }
    }

    /// Restores the classes, unless the JVM is exiting. It waits for that, but not for long.
    pub fn stop(&mut self) {
        self.plan.end();
        if self.worker.take().is_some_and(|worker| !worker.finish(STOP_WAIT)) {
            self.notes.push("The classes were still being restored when the recording ended.".into());
        }
    }

    /// What instrumentation has cost and missed so far, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        [notes::of(&self.plan), self.notes.clone()].concat()
    }

    /// For each pattern that has no traced method so far, why not.
    pub fn unmatched(&self) -> Vec<String> {
        notes::unmatched(&self.plan)
    }

    /// The names of the tables that have a hook in some method.
    pub fn hooked_tables(&self) -> Vec<&'static str> {
        self.plan.ledger().hooked_tables.iter().copied().collect()
    }
}

impl Drop for Instrumenter {
    fn drop(&mut self) {
        self.stop();
    }
}
