//! The thread that rewrites the loaded classes, and restores them when its recording ends in whatever way.
//!
//! Linking a class runs the application's class loaders and other agents' transformers, which may block. So the control
//! thread does none of this, and never waits for it without a limit.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rustc_hash::FxHashSet;

use super::plan::Plan;
use super::probes::digest;
use super::retransform;
use super::survey::{Loaded, Survey};
use super::transform::Tools;
use crate::jvm::flags::Flag;
use crate::jvm::{Class, Jni, Jvm};
use crate::sync::lock;
use crate::{exiting, failure};

/// A class that is being loaded has passed the hook, and is not yet among the loaded classes. It is looked for this much
/// later.
const LOADING_TIME: Duration = Duration::from_millis(500);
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
                Ok((jni, tools)) => {
                    Work { tools, jni, plan, searched: FxHashSet::default(), tables: 0, batch: 0 }
                        .run(report, &woken)
                }
                Err(cause) => _ = report.send(Err(cause)),
            }
        })?;
        Ok(Worker { wake, started })
    }

    /// The outcome of the first search, once, if it comes in time.
    pub fn await_start(&self, limit: Duration) -> Option<Result<(), String>> {
        self.receive(limit).ok()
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

struct Work {
    tools: &'static Tools,
    jni: Jni,
    plan: Arc<Plan>,
    /// The digests of the names of the classes that have been searched.
    searched: FxHashSet<u64>,
    /// How many of the plan's tables they were searched for.
    tables: usize,
    /// The size of batch that has proved right for this JVM.
    batch: usize,
}

impl Work {
    fn run(mut self, report: Sender<Result<(), String>>, woken: &Receiver<()>) {
        let start = || self.tools.follow(self.jni, self.plan.clone()).and_then(|()| self.rewrite(true));
        let outcome = failure::catch(start).unwrap_or_else(|| failure::check().map_err(String::from));
        let is_started = outcome.is_ok();
        let _ = report.send(outcome);
        if is_started {
            failure::catch(|| self.keep_up(woken));
        }
        self.plan.end();
        self.tools.rest();
        let (began, mut left) = (Instant::now(), self.plan.ledger().rewritten.keys().copied().collect());
        if exiting::is_under_way() {
            return;
        }
        self.restore(&mut left);
        self.plan.ledger().restoring = Some(began.elapsed()).filter(|_| !exiting::is_under_way());
        drop(report);
        if !left.is_empty() && self.plan.ledger().last_load.is_some_and(|at| at + 10 * LOADING_TIME > began) {
            std::thread::sleep(LOADING_TIME);
            self.restore(&mut left);
        }
    }

    /// Searches again for each table that is added, and for the classes that the hook has missed.
    fn keep_up(&mut self, woken: &Receiver<()>) {
        // JDK 8 does not offer the hook a class from its shared archive.
        let jvm = self.tools.jvm;
        let misses_classes =
            jvm.release() == 8 && Flag::named(jvm, "UseSharedSpaces").is_some_and(|flag| flag.is_set());
        let mut wait = LOADING_TIME;
        while woken.recv_timeout(wait) != Err(RecvTimeoutError::Disconnected) {
            let _ = self.rewrite(false);
            wait = if misses_classes { 4 * LOADING_TIME } else { Duration::MAX };
        }
    }

    fn rewrite(&mut self, is_first: bool) -> Result<(), String> {
        let (tools, jni, plan, began) = (self.tools, self.jni, &*self.plan.clone(), Instant::now());
        let search = |classes: &[Class]| {
            let (survey, tables) = (Survey::new(tools, jni, plan, classes), plan.tables());
            if is_first {
                survey.check()?;
            } else {
                self.searched.extend(plan.ledger().rewritten.keys());
            }
            let is_new = |loaded: &Loaded| !self.searched.contains(&digest(&*loaded.name));
            let (known, added) = tables.split_at(self.tables);
            let traced = survey.for_rules(&is_new);
            if is_first {
                survey.check_size()?;
            }
            let mut found =
                [traced, survey.for_tables(known, &is_new), survey.for_tables(added, &|_| true)].concat();
            found.sort_unstable();
            found.dedup();
            self.searched = survey.all.iter().map(|loaded| digest(&*loaded.name)).collect();
            self.tables = tables.len();
            if !found.is_empty() {
                let found: Vec<&Loaded> = found.into_iter().map(|position| &survey.all[position]).collect();
                self.batch = self.batch.max(retransform::rewrite(tools.jvmti, plan, &found));
                plan.ledger().rewriting.time += began.elapsed();
            }
            Ok(())
        };
        tools
            .jvmti
            .with_loaded_classes(jni, search)
            .unwrap_or_else(|| Err("the JVM does not list its classes".into()))
    }

    /// Restores the loaded classes whose names have these digests, and removes those.
    fn restore(&self, left: &mut FxHashSet<u64>) {
        if left.is_empty() {
            return;
        }
        self.tools.jvmti.with_loaded_classes(self.jni, |classes| {
            let survey = Survey::new(self.tools, self.jni, &self.plan, classes);
            let mut found: Vec<&Loaded> =
                survey.all.iter().filter(|it| left.contains(&digest(&*it.name))).collect();
            found.iter().for_each(|loaded| _ = left.remove(&digest(&*loaded.name)));
            found.retain(|loaded| !exiting::is_under_way() && survey.is_ready(loaded));
            retransform::restore(self.tools.jvmti, &found, self.batch);
        });
    }
}
