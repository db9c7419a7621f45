//! Keeps one timer or counter running on every thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use crate::roster::{Age, Listener};
use crate::signal::clock::Tid;
use crate::sync::lock;

/// Starts something on a thread, which runs until it is dropped.
pub trait Starter: Send + Sync {
    /// What runs.
    type Running: Send;

    /// Starts it, if possible.
    fn start(&self, tid: Tid, age: Age) -> Option<Self::Running>;

    /// Takes what ran on a thread that is now dead.
    fn finish(&self, _tid: Tid, _running: Self::Running) {}
}

/// What runs on each thread. Starting and dropping are slow, so neither happens under the lock.
pub struct PerThread<S: Starter> {
    /// What starts it.
    pub starter: S,
    /// `None` after `stop`. A thread has `None` while it is being started, or if that failed.
    running: Mutex<Option<FxHashMap<Tid, Option<S::Running>>>>,
    missed: AtomicUsize,
}

impl<S: Starter> PerThread<S> {
    /// Nothing runs yet.
    pub fn new(starter: S) -> Self {
        PerThread { starter, running: Mutex::new(Some(FxHashMap::default())), missed: AtomicUsize::new(0) }
    }

    /// Replaces what runs on a known thread.
    pub fn replace(&self, tid: Tid, mut running: Option<S::Running>) {
        if running.is_none() && tid.cpu_time().is_some() {
            self.missed.fetch_add(1, Ordering::Relaxed);
        }
        if let Some(place) = lock(&self.running).as_mut().and_then(|all| all.get_mut(&tid)) {
            std::mem::swap(place, &mut running);
        }
    }

    /// Whether what runs on a thread passes a test.
    pub fn holds(&self, tid: Tid, test: impl FnOnce(&S::Running) -> bool) -> bool {
        lock(&self.running).as_ref().and_then(|all| all.get(&tid)?.as_ref()).is_some_and(test)
    }

    /// Up to `most` threads on which what runs passes a test.
    pub fn find(&self, most: usize, test: impl Fn(&S::Running) -> bool) -> Vec<Tid> {
        let running = lock(&self.running);
        let passing = running.iter().flatten().filter(|(_, running)| running.as_ref().is_some_and(&test));
        passing.map(|(&tid, _)| tid).take(most).collect()
    }

    /// How many live threads have been left with nothing.
    pub fn missed(&self) -> usize {
        self.missed.load(Ordering::Relaxed)
    }

    /// Ends everything, for good.
    pub fn stop(&self) {
        let all = lock(&self.running).take();
        drop(all);
    }
}

impl<S: Starter> Listener for PerThread<S> {
    fn thread_found(&self, tid: Tid, age: Age) {
        let is_new = lock(&self.running)
            .as_mut()
            .is_some_and(|all| !all.contains_key(&tid) && all.insert(tid, None).is_none());
        if is_new {
            self.replace(tid, self.starter.start(tid, age));
        }
    }

    fn thread_gone(&self, tid: Tid) {
        let running = lock(&self.running).as_mut().and_then(|all| all.remove(&tid));
        if let Some(running) = running.flatten() {
            self.starter.finish(tid, running);
        }
    }
}
