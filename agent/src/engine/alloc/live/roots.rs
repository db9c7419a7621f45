//! `--roots`: when the heap is walked for the paths to the tracked objects, and what the user is told of it.

use std::rc::Rc;
use std::time::Duration;

use jprof_profile::analysis::figure::time;
use jprof_profile::model::{Coverage, Nanos, Pauses, RootPath};
use jprof_profile::options::Sampling;
use jprof_sampler::clock;
use rustc_hash::FxHashMap;

use super::population::{Population, State, Tracked};
use crate::jvm::heap_walk::{self, Finding, Limits, Shortfall, Target};
use crate::jvm::{Jni, Jvm};
use crate::{exiting, failure, headroom};

/// Before the stop, walks are this many times their pause apart.
const REST: u64 = 50;
/// The JVM's exit gives up on a control thread that sleeps for a second, as it does during the pause.
const BUDGET_AT_EXIT: Duration = Duration::from_millis(600);
/// The parts of `--memlimit` for the walk, and for the text of the paths, which must fit the tables' share for labels.
const WALK_SHARE: usize = 2;
const TEXT_SHARE: usize = 1024;
const MAX_TEXT: usize = 256 << 10;
/// The walk and the JVM's marks may each take one part in this many of the memory that the process has left.
const HEADROOM_SHARE: u64 = 4;

/// The walks of a recording.
pub struct Roots {
    jvm: &'static Jvm,
    jni: Jni,
    budget: Duration,
    memory_limit: usize,
    /// By `clock::now()`.
    rested: u64,
    pauses: Pauses,
    /// What the last walk has missed.
    note: Option<String>,
}

impl Roots {
    /// `None` without `--roots`.
    pub fn new(jvm: &'static Jvm, jni: Jni, sampling: &Sampling) -> Option<Roots> {
        let (rested, pauses, note) = Default::default();
        Some(Roots {
            jvm,
            jni,
            budget: sampling.roots?,
            memory_limit: sampling.memory_limit as usize,
            rested,
            pauses,
            note,
        })
    }

    /// Gives the objects that are still to be reported their paths, and says whether it has a verdict on them all.
    pub fn walk(&mut self, population: &mut Population, is_stopped: bool) -> bool {
        population.sweep();
        // The examination can miss an object, so those that it has missed are asked for too, after the others.
        let mut wanted: Vec<&mut Tracked> =
            population.tracked.iter_mut().filter(|it| !it.is_reported).collect();
        wanted.sort_by_key(|it| it.state == State::Missed);
        let expected = wanted.partition_point(|it| it.state != State::Missed);
        let objects: Vec<_> =
            wanted.iter().map(|it| (it.handle.target_of_walk(), it.sample.weight)).collect();
        let began = clock::now();
        let Some(findings) = self.find(&objects, expected, is_stopped) else { return false };
        let mut verdicts = Vec::new();
        for (tracked, finding) in wanted.into_iter().zip(&findings) {
            match finding {
                Finding::Held(path) => {
                    tracked.path = Some(Rc::clone(path));
                    verdicts.push((tracked.id, true));
                }
                Finding::Unreachable => verdicts.push((tracked.id, false)),
                Finding::Unknown => {}
            }
        }
        let is_whole = !findings[..expected].iter().any(|it| matches!(it, Finding::Unknown));
        population.apply(if is_whole { began } else { population.examined }, verdicts.into_iter());
        is_whole
    }

    /// What holds each of these objects, which come with their weights. `None` if there is no walk now.
    fn find(&mut self, objects: &[(Target, u64)], expected: usize, is_stopped: bool) -> Option<Vec<Finding>> {
        if objects.is_empty() || failure::check().is_err() {
            return None;
        }
        // An exit flushes and then stops. One that is not orderly may hold up every safepoint.
        if exiting::is_under_way() && !(is_stopped && exiting::is_orderly()) {
            return self.refuse("the JVM ended abruptly");
        } else if !is_stopped && clock::now() < self.rested {
            return self.refuse(&format!("walks take at most {}% of the time until the stop", 100 / REST));
        }
        let budget = if exiting::is_under_way() { self.budget.min(BUDGET_AT_EXIT) } else { self.budget };
        // A JVM that leaks may be close to its container's limit by now.
        let spare = headroom::memory().unwrap_or(u64::MAX) / HEADROOM_SHARE;
        let memory = (self.memory_limit / WALK_SHARE).min(spare as usize);
        let limits = Limits { pause: Nanos::from(budget).0, memory, spare };
        let targets: Vec<Target> = objects.iter().map(|it| it.0).collect();
        let mut walk = match heap_walk::find_paths(self.jvm, self.jni, &targets, expected, limits) {
            Ok(walk) => walk,
            Err(cause) => return self.refuse(&cause),
        };
        for &pause in &walk.pauses {
            let Pauses { count, total, longest } = self.pauses;
            self.pauses = Pauses {
                count: count + 1,
                total: Nanos(total.0 + pause),
                longest: longest.max(Nanos(pause)),
            };
        }
        self.rested = clock::now() + REST * walk.pauses.iter().sum::<u64>();
        self.note = walk.shortfall.map(|shortfall| {
            let cause = match shortfall {
                Shortfall::Time => {
                    format!("ran out of its {}; allow a longer pause with --roots=TIME", time(budget.into()))
                }
                Shortfall::Memory => "ran out of memory; raise --memlimit, or the process's limit".into(),
                Shortfall::NewClass => "met a class that had only just been loaded".into(),
            };
            format!("Some objects have no path, and may be garbage, because the heap walk {cause}.")
        });
        shorten_light_paths(&mut walk.findings, objects, (self.memory_limit / TEXT_SHARE).min(MAX_TEXT));
        Some(walk.findings)
    }

    fn refuse(&mut self, cause: &str) -> Option<Vec<Finding>> {
        self.note = Some(format!("The heap was not walked for the newest paths: {cause}."));
        None
    }

    /// A window of `--loop` is complete.
    pub fn window_ended(&mut self) {
        (self.pauses, self.note) = Default::default();
    }

    /// Adds the pauses of this window, and what its last walk has missed.
    pub fn describe(&self, coverage: &mut Coverage) {
        coverage.pauses = Some(self.pauses);
        coverage.notes.extend(self.note.clone());
    }
}

/// Leaves the heaviest paths whole, as far as their text fits in `room`. The others keep their roots.
fn shorten_light_paths(findings: &mut [Finding], objects: &[(Target, u64)], mut room: usize) {
    const LABEL_SET_BYTES: usize = 256;
    let mut weights = FxHashMap::<Rc<RootPath>, u64>::default();
    for (finding, (_, weight)) in findings.iter().zip(objects) {
        if let Finding::Held(path) = finding {
            *weights.entry(Rc::clone(path)).or_default() += weight;
        }
    }
    let mut paths = Vec::from_iter(weights);
    paths.sort_unstable_by_key(|&(_, weight)| std::cmp::Reverse(weight));
    let mut fits = |path: &RootPath| {
        room = room.saturating_sub(LABEL_SET_BYTES + path.steps().iter().map(String::len).sum::<usize>());
        room > 0
    };
    let light = paths.into_iter().enumerate().filter(|(rank, (path, _))| !fits(path) && *rank > 0);
    let shortened: FxHashMap<_, _> =
        light.map(|(_, (path, _))| (Rc::clone(&path), Rc::new(path.shortened()))).collect();
    for finding in findings {
        if let Finding::Held(path) = finding
            && let Some(short) = shortened.get(path)
        {
            *path = Rc::clone(short);
        }
    }
}
