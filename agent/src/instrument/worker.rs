//! The thread that rewrites the loaded classes, and restores them when its recording ends in whatever way.
//!
//! Linking a class runs the application's class loaders and other agents' transformers, which may block. So the control
//! thread does none of this, and never waits for it without a limit.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::Plan;
use super::probes::{self, digest};
use super::retransform::{self, Purpose};
use super::survey::{Loaded, Survey};
use super::transform::Tools;
use crate::jvm::flags::Flag;
use crate::jvm::{Jni, Jvm};
use crate::sync::lock;
use crate::{exiting, failure};

/// A class that is being loaded has passed the hook, and is not yet among the loaded classes. It is looked for this much
/// later.
const LOADING_TIME: Duration = Duration::from_millis(500);
/// How often at most it is looked for again, to be restored.
const LATE_PASSES: u32 = 4;
const POLL: Duration = Duration::from_millis(10);

/// The control thread's hold on the thread.
pub struct Worker {
    /// Dropping it has the classes restored.
    wake: Sender<()>,
    /// The outcome of the first search. The sender is dropped once the classes are restored.
    started: Receiver<Result<(), String>>,
}

impl Worker {
    /// Starts the thread.
    pub fn spawn(jvm: &'static Jvm, jni: Jni, plan: Arc<Plan>) -> Result<Worker, String> {
        /// A recording may begin while the last one's classes are still being restored.
        static TURN: Mutex<()> = Mutex::new(());
        let ((wake, woken), (report, started)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        jvm.spawn_to_attach(jni, c"jprof-rewriter", move |jni| {
            let _turn = lock(&TURN);
            match jni.and_then(|jni| Ok((jni, Tools::get(jvm, jni)?))) {
                Ok((jni, tools)) => Work {
                    tools,
                    jni,
                    plan,
                    searched: FxHashSet::default(),
                    doubtful: FxHashSet::default(),
                    tables: 0,
                }
                .run(report, &woken),
                Err(cause) => _ = report.send(Err(cause)),
            }
        })?;
        Ok(Worker { wake, started })
    }

    /// The outcome of the first search, once, if it comes in time.
    pub fn await_start(&self, limit: Duration) -> Option<Result<(), String>> {
        self.receive(limit).ok()
    }

    /// The same without waiting.
    pub fn late_start(&self) -> Option<Result<(), String>> {
        self.started.try_recv().ok()
    }

    /// Has the classes of the tables that were added rewritten.
    pub fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    /// Has the classes restored; false if that is still going on after a time.
    pub fn finish(mut self, limit: Duration) -> bool {
        self.wake = crossbeam_channel::bounded(0).0;
        loop {
            if let Err(cause) = self.receive(limit) {
                return cause.is_disconnected() || exiting::is_under_way();
            }
        }
    }

    fn receive(&self, limit: Duration) -> Result<Result<(), String>, RecvTimeoutError> {
        let began = Instant::now();
        loop {
            let is_last = began.elapsed() >= limit || exiting::is_under_way();
            match self.started.recv_timeout(if is_last { Duration::ZERO } else { POLL }) {
                Err(RecvTimeoutError::Timeout) if !is_last => {}
                outcome => return outcome,
            }
        }
    }
}

/// The classes that have been restored, by the digest of their name.
type Restored = FxHashMap<u64, Vec<Loaded>>;

struct Work {
    tools: &'static Tools,
    jni: Jni,
    plan: Arc<Plan>,
    /// The digests of the names of the classes that have been searched.
    searched: FxHashSet<u64>,
    /// Those of the classes that the hook may have rewritten before it knew of all that is for them.
    doubtful: FxHashSet<u64>,
    /// How many of the plan's tables they were searched for.
    tables: usize,
}

impl Work {
    fn run(mut self, report: Sender<Result<(), String>>, woken: &Receiver<()>) {
        let outcome =
            failure::catch(|| self.start()).unwrap_or_else(|| failure::check().map_err(String::from));
        let is_started = outcome.is_ok();
        let _ = report.send(outcome);
        if is_started {
            failure::catch(|| self.keep_up(woken));
        }
        self.plan.end();
        probes::switch_hooks(false);
        let mut restored = Restored::default();
        let is_loading =
            self.plan.ledger().last_load.is_some_and(|at| at.elapsed() < LATE_PASSES * LOADING_TIME);
        failure::catch(|| self.restore(&mut restored));
        drop(report);
        for _ in (0..LATE_PASSES).filter(|_| is_loading) {
            std::thread::sleep(LOADING_TIME);
            failure::catch(|| self.restore(&mut restored));
        }
        self.tools.rest();
    }

    fn start(&mut self) -> Result<(), String> {
        self.tools.follow(self.jni, self.plan.clone())?;
        self.rewrite(true)?;
        if self.has_abstract_methods() { self.rewrite(false) } else { Ok(()) }
    }

    /// The hook does not know the implementations of these until the first search has found them.
    fn has_abstract_methods(&self) -> bool {
        self.plan.ledger().findings.iter().any(|finding| !finding.abstract_methods.is_empty())
    }

    /// Searches again for each table that is added, and for the classes that the hook has missed.
    fn keep_up(&mut self, woken: &Receiver<()>) {
        // JDK 8 does not offer the hook a class from its shared archive.
        let jvm = self.tools.jvm;
        let misses_classes =
            jvm.release() == 8 && Flag::named(jvm, "UseSharedSpaces").is_some_and(|flag| flag.is_set());
        let mut wait = LOADING_TIME;
        loop {
            wait = match woken.recv_timeout(wait) {
                Ok(()) => LOADING_TIME,
                Err(RecvTimeoutError::Timeout) if misses_classes => 4 * LOADING_TIME,
                Err(RecvTimeoutError::Timeout) => Duration::MAX,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let _ = self.rewrite(false);
        }
    }

    fn rewrite(&mut self, is_first: bool) -> Result<(), String> {
        let (plan, began) = (&*self.plan, Instant::now());
        let (survey, tables) = (Survey::new(self.tools, self.jni, plan)?, plan.tables());
        if is_first {
            survey.check()?;
        } else {
            self.searched.extend(plan.ledger().rewritten.keys().filter(|name| !self.doubtful.contains(name)));
        }
        let is_new = |loaded: &Loaded| !self.searched.contains(&digest(&*loaded.name));
        let mut found = survey.for_rules(&is_new);
        if is_first {
            survey.check_size()?;
        }
        let (known, added) = tables.split_at(self.tables);
        found.extend([survey.for_tables(known, &is_new), survey.for_tables(added, &|_| true)].concat());
        found.sort_unstable();
        found.dedup();
        let has_learned = if is_first { self.has_abstract_methods() } else { !added.is_empty() };
        self.doubtful = plan.ledger().rewritten.keys().copied().filter(|_| has_learned).collect();
        self.searched = survey.all.iter().map(|loaded| digest(&*loaded.name)).collect();
        self.tables = tables.len();
        if !found.is_empty() {
            let found: Vec<&Loaded> = found.into_iter().map(|position| &survey.all[position]).collect();
            retransform::run(self.tools, plan, &found, Purpose::Rewrite);
            plan.ledger().rewriting.time += began.elapsed();
        }
        Ok(())
    }

    /// Restores the loaded classes that have the name of one that was rewritten, unless they have been.
    fn restore(&self, restored: &mut Restored) {
        let (began, names) = (Instant::now(), self.plan.ledger().rewritten.clone());
        if names.is_empty() || exiting::is_under_way() {
            return;
        }
        let Ok(mut survey) = Survey::new(self.tools, self.jni, &self.plan) else {
            return self.plan.ledger().unrestored.add("any class".into());
        };
        survey.all.retain(|loaded| {
            let name = digest(&*loaded.name);
            let mut earlier = restored.get(&name).into_iter().flatten();
            names.contains_key(&name) && !earlier.any(|other| self.jni.is_same(&other.class, &loaded.class))
        });
        // A class that cannot be linked or initialised cannot run its probes either. A later pass tries it again.
        let mut ready = std::mem::take(&mut survey.all);
        ready.retain(|it| !exiting::is_under_way() && survey.is_ready(it));
        let found: Vec<&Loaded> = ready.iter().collect();
        retransform::run(self.tools, &self.plan, &found, Purpose::Restore);
        self.plan.ledger().restoring.time += began.elapsed();
        ready.into_iter().for_each(|loaded| restored.entry(digest(&*loaded.name)).or_default().push(loaded));
    }
}
