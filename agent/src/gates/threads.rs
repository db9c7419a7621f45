//! A recording's thread filter: judges each thread by the name that it has when the recording, or the thread, starts.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use jprof_profile::options::{Sampling, ThreadFilter};
use jprof_profile::transform::Glob;
use jprof_sampler::clock::Tid;
use jprof_sampler::thread_choice::{self, Choice, IS_FILTERING};

use super::choices;
use crate::jvm::java_thread::JavaThreads;
use crate::jvm::{Jni, Jvm, ThreadObject};
use crate::procfs;
use crate::sync::lock;
use crate::thread_registry::{self, Age, Listener, ThreadRegistry};

/// The filter. It holds until the next recording of `wall` begins.
pub struct ThreadGate {
    jvm: &'static Jvm,
    java_threads: JavaThreads,
    filter: ThreadFilter,
    include: Vec<Glob>,
    exclude: Vec<Glob>,
    /// Keeps a verdict on the kernel's name from replacing one on Java's. No JNI call is made under it.
    turn: Mutex<()>,
}

impl ThreadGate {
    /// Judges the threads that exist, and has the registry tell of later ones. `None` if there is no filter.
    pub fn open(
        (jvm, jni, java_threads): (&'static Jvm, Jni, JavaThreads),
        registry: &ThreadRegistry,
        sampling: &Sampling,
    ) -> Option<Arc<ThreadGate>> {
        IS_FILTERING.store(sampling.gates.threads.is_some(), Relaxed);
        let filter = sampling.gates.threads.as_ref()?;
        choices::prepare(jvm, java_threads);
        choices::reset(sampling.is_resumed);
        let globs = |patterns: &[String]| patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        let gate = Arc::new(ThreadGate {
            jvm,
            java_threads,
            filter: filter.clone(),
            include: globs(&filter.include),
            exclude: globs(&filter.exclude),
            turn: Mutex::default(),
        });
        registry.subscribe(gate.clone());
        for tid in registry.application_threads().into_iter().filter(|_| gate.has_patterns()) {
            if let Some(thread) = registry.java_thread_of(tid).and_then(|it| registry.describe(jni, tid, it))
            {
                gate.judge(tid, &thread.name);
            }
        }
        Some(gate)
    }

    fn has_patterns(&self) -> bool {
        !(self.include.is_empty() && self.exclude.is_empty())
    }

    fn fits(&self, name: &str) -> bool {
        let matches = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
        self.has_patterns() && (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }

    fn judge(&self, tid: Tid, name: &str) {
        let verdict = if self.fits(name) { Choice::Named } else { Choice::None };
        choices::change(
            tid,
            |old| if matches!(old, Choice::Added | Choice::Removed) { old } else { verdict },
        );
    }

    /// Whether an unmounted virtual thread is chosen now.
    pub fn takes_virtual(&self, jni: Jni, thread: &ThreadObject) -> bool {
        thread_choice::is_virtual_added(self.java_threads.id_of(jni, thread)).unwrap_or_else(|| {
            self.has_patterns() && self.fits(&self.java_threads.describe(self.jvm, jni, thread).name)
        })
    }

    /// The sentence that says which threads the profile has.
    pub fn note(&self) -> String {
        let ThreadFilter { include, exclude } = &self.filter;
        let list = |patterns: &[String]| format!("'{}'", patterns.join("' or '"));
        let which = match (include.is_empty(), exclude.is_empty()) {
            (true, true) => "that the application adds".to_owned(),
            (false, true) => format!("named {}", list(include)),
            (true, false) => format!("not named {}", list(exclude)),
            (false, false) => format!("named {}, but not {}", list(include), list(exclude)),
        };
        format!("A thread filter is on: wall samples only the threads {which}.")
    }
}

impl Listener for ThreadGate {
    fn thread_found(&self, tid: Tid, _: Age) {
        if !self.has_patterns() {
            return;
        }
        let own_name = || {
            let jni = self.jvm.jni().filter(|_| tid == Tid::remembered())?;
            self.jvm.jvmti.with_current_thread(jni, |it| self.java_threads.describe(self.jvm, jni, it).name)
        };
        match own_name() {
            Some(name) => {
                let _turn = lock(&self.turn);
                self.judge(tid, &name);
            }
            None => {
                let (name, _turn) = (procfs::thread_name(tid), lock(&self.turn));
                if let Some(name) = name.filter(|_| thread_registry::java_thread_of(tid).is_none()) {
                    self.judge(tid, &name);
                }
            }
        }
    }

    fn thread_gone(&self, tid: Tid) {
        choices::change(tid, |_| Choice::None);
    }
}
