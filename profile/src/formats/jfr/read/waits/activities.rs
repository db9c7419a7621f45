//! What each thread did when, and which of that was waiting for something that another thread had.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Awaited, java_frames, java_methods};
use crate::analysis::application::Application;
use crate::analysis::waiting::blame::{called_class, is_way_in, name_of, nearest_methods};
use crate::analysis::waiting::signature::{acquires, fetches};
use crate::formats::jfr::read::sources::{LOCK_EVENT, NATIVE_EVENT};
use crate::model::{
    Event, EventKind, FrameId, FrameKind, Function, FunctionId, Id, Nanos, Profile, Sample, StackId,
    ThreadId, ThreadState, Unit,
};

/// Samples that are more than this many intervals apart are not of one stretch of work.
const LONGEST_GAP: u64 = 3;
/// The outermost methods that tell one sampled job from another. Those below change from sample to sample.
const JOB_DEPTH: usize = 2;
/// The most gates that one method is taken to hold.
const GATES_PER_METHOD: usize = 4;

/// The time that a sample stands for: a timed wait's own, or the interval around a periodic sample.
#[derive(Clone, Copy)]
pub struct Activity {
    pub start: u64,
    pub end: u64,
    /// Its position in the profile.
    pub sample: usize,
}

/// One thread's activities in order of time. No periodic sample is inside a timed wait.
#[derive(Default)]
pub struct Lane {
    pub timed: Vec<Activity>,
    pub sampled: Vec<Activity>,
}

/// A wait for a lock, a permit, an element of a queue or a result.
pub struct Wait {
    pub during: Activity,
    /// By how much its end may be off.
    pub slack: u64,
    pub gate: usize,
    pub awaited: Awaited,
}

/// The end of a piece of work, at which its thread may have released something.
pub struct Ending {
    pub time: u64,
    pub slack: u64,
    /// What endings of the same code have in common.
    pub job: u64,
    pub sample: usize,
}

/// A class of thing that is waited for, through one caller of the JDK.
pub struct Gate {
    pub class: String,
    /// The work of threads that had passed it, in order of time: they are in a method that waits there, past that line.
    pub inside: Vec<Activity>,
}

/// The activities of a part.
#[derive(Default)]
pub struct Activities {
    pub lanes: FxHashMap<ThreadId, Lane>,
    pub waits: Vec<Wait>,
    /// The position among `waits` of each sample that is of one.
    pub wait_of: FxHashMap<usize, usize>,
    pub gates: Vec<Gate>,
    /// In order of time.
    pub endings: Vec<Ending>,
    /// The nanoseconds from the first activity to the last.
    pub duration: u64,
}

impl Activities {
    /// `None` if no thread waited for another.
    pub fn of(
        profile: &Profile,
        application: &Application,
        awaited: &FxHashMap<(ThreadId, Nanos), Awaited>,
    ) -> Option<Activities> {
        let is_wall = |event: &Event| event.kind == EventKind::Wall && event.name != NATIVE_EVENT;
        let has_wall = profile.events.iter().any(is_wall);
        let cpu = profile.events.iter().find(|event| event.kind == EventKind::Cpu).map(|event| &event.name);
        let is_timed = |event: &Event| match event.kind {
            _ if event.unit != Unit::Nanoseconds => None,
            EventKind::Lock if event.name == LOCK_EVENT => Some(true),
            _ if has_wall => is_wall(event).then_some(false),
            EventKind::Lock | EventKind::Blocked => Some(true),
            kind => (kind == EventKind::Wall || Some(&event.name) == cpu).then_some(false),
        };
        let are_timed: Vec<Option<bool>> = profile.events.iter().map(is_timed).collect();
        let used = || {
            let all = profile.samples.iter().enumerate();
            all.filter_map(|(position, sample)| Some((position, sample, are_timed[sample.event.index()]?)))
        };
        let mut gates = Gates { profile, application, found: Found::default() };
        if used().filter(|(_, sample, _)| gates.of(sample).is_some()).count() == 0 {
            return None;
        }
        let (mut all, mut lanes) = (Activities::default(), FxHashMap::<ThreadId, Lane>::default());
        let (mut first, mut last) = (u64::MAX, 0);
        for (sample, &Sample { thread, time, weight, .. }, is_timed) in used() {
            let start = if is_timed { time.0 } else { time.0.saturating_sub(weight / 2) };
            let (lane, end) = (lanes.entry(thread).or_default(), start.saturating_add(weight));
            let activities = if is_timed { &mut lane.timed } else { &mut lane.sampled };
            activities.push(Activity { start, end, sample });
            (first, last) = (first.min(start), last.max(end));
        }
        let mut jobs = FxHashMap::default();
        let mut job = |sample: &Sample, depth: usize| {
            let new = || job_of(&java_methods(profile, sample.stack), depth, application);
            *jobs.entry((sample.stack, depth)).or_insert_with(new)
        };
        for lane in lanes.values_mut() {
            lane.timed.sort_unstable_by_key(|activity| activity.start);
            lane.sampled.sort_unstable_by_key(|activity| activity.start);
            all.add_timed(lane, &mut gates, awaited, &mut job);
            all.add_sampled(lane, &mut gates, &mut job);
        }
        all.endings.sort_unstable_by_key(|ending| (ending.time, ending.sample));
        (all.lanes, all.duration) = (lanes, last.saturating_sub(first));
        all.gates = gates.finish(&all);
        Some(all)
    }

    /// Also takes the periodic samples that are inside timed waits out of the lane.
    fn add_timed(
        &mut self,
        Lane { timed, sampled }: &mut Lane,
        gates: &mut Gates,
        awaited: &FxHashMap<(ThreadId, Nanos), Awaited>,
        job: &mut dyn FnMut(&Sample, usize) -> Option<u64>,
    ) {
        let profile = gates.profile;
        for &during in timed.iter() {
            let sample = &profile.samples[during.sample];
            if let Some(gate) = gates.of(sample) {
                let awaited = awaited.get(&(sample.thread, sample.time)).copied().unwrap_or_default();
                self.wait_of.insert(during.sample, self.waits.len());
                self.waits.push(Wait { during, slack: 0, gate, awaited });
            } else if sample.state != ThreadState::Idle
                && let Some(job) = job(sample, usize::MAX)
            {
                self.endings.push(Ending { time: during.end, slack: 0, job, sample: during.sample });
            }
        }
        sampled.retain(|activity| {
            let Sample { time: Nanos(time), state, .. } = profile.samples[activity.sample];
            let begun = timed[..timed.partition_point(|wait| wait.start <= time)].last();
            let Some(around) = begun.filter(|wait| time < wait.end) else { return true };
            if let Some(&wait) = self.wait_of.get(&around.sample)
                && matches!(state, ThreadState::Lock | ThreadState::Wait)
            {
                self.wait_of.insert(activity.sample, wait);
            }
            false
        });
    }

    /// Joins consecutive samples of one wait, or of one job.
    fn add_sampled(
        &mut self,
        lane: &Lane,
        gates: &mut Gates,
        job: &mut dyn FnMut(&Sample, usize) -> Option<u64>,
    ) {
        let profile = gates.profile;
        let mut key = |activity: &Activity| {
            let sample = &profile.samples[activity.sample];
            let is_work = sample.state != ThreadState::Idle;
            gates.of(sample).ok_or_else(|| if is_work { job(sample, JOB_DEPTH) } else { None })
        };
        let keyed: Vec<(Activity, Result<usize, Option<u64>>)> =
            lane.sampled.iter().map(|it| (*it, key(it))).collect();
        let runs = keyed.chunk_by(|(left, of_left), (right, of_right)| {
            of_left == of_right
                && right.start.saturating_sub(left.start)
                    <= (left.end - left.start).saturating_mul(LONGEST_GAP)
        });
        for run in runs {
            let ((first, key), (last, _)) = (run[0], run[run.len() - 1]);
            let slack = (last.end - last.start) / 2;
            match key {
                Ok(gate) => {
                    self.wait_of.extend(run.iter().map(|(it, _)| (it.sample, self.waits.len())));
                    let during = Activity { start: first.start, ..last };
                    self.waits.push(Wait { during, slack, gate, awaited: Awaited::default() });
                }
                Err(Some(job)) => {
                    self.endings.push(Ending { time: last.end, slack, job, sample: last.sample })
                }
                Err(None) => {}
            }
        }
    }
}

/// A hash of the outermost of the user's methods; `None` without Java frames.
fn job_of(methods: &[&Function], depth: usize, application: &Application) -> Option<u64> {
    let nearest = nearest_methods(methods, application);
    let outermost: Vec<&Function> =
        nearest.into_iter().rev().filter(|it| !is_way_in(it)).take(depth).collect();
    (!methods.is_empty()).then(|| FxBuildHasher.hash_one(outermost))
}

/// Finds the gates.
struct Gates<'a> {
    profile: &'a Profile,
    application: &'a Application,
    found: Found,
}

#[derive(Default)]
struct Found {
    of_stacks: FxHashMap<(StackId, ThreadState), Option<usize>>,
    by_class_and_caller: FxHashMap<(String, String), usize>,
    all: Vec<Gate>,
    /// The methods that have what they waited for from some line on, with the gate.
    holding: FxHashMap<FunctionId, Vec<(usize, u32)>>,
}

impl Gates<'_> {
    /// The gate at which a sample waits. The JDK's own threads, such as the recorder's, wait at none.
    fn of(&mut self, &Sample { stack, state, .. }: &Sample) -> Option<usize> {
        if !matches!(state, ThreadState::Lock | ThreadState::Wait) {
            return None;
        }
        if let Some(&known) = self.found.of_stacks.get(&(stack, state)) {
            return known;
        }
        let gate = self.add(stack, state);
        self.found.of_stacks.insert((stack, state), gate);
        gate
    }

    fn add(&mut self, stack: StackId, state: ThreadState) -> Option<usize> {
        let (profile, application) = (self.profile, self.application);
        let methods = java_methods(profile, stack);
        let caller = methods.iter().find(|method| application.role_of(method).is_outside_jdk())?;
        let called = called_class(&methods, application);
        // A plain condition or `notify` may stand for anything, and has a holder only in a pool.
        if state != ThreadState::Lock && called.is_none() && !acquires(caller) {
            return None;
        }
        let leaf =
            profile.stacks.leaf_first(stack).take(2).find(|&it| profile.frames[it].kind == FrameKind::Class);
        let class = called.or(leaf.map(|leaf| profile.function_of(leaf).name.clone())).unwrap_or_default();
        let is_result = class.contains("Future") || class.contains("Task");
        let Found { by_class_and_caller, all, holding, .. } = &mut self.found;
        let key = (class.clone(), name_of(caller));
        let gate = *by_class_and_caller.entry(key).or_insert_with(|| {
            all.push(Gate { class: class.replace('/', "."), inside: Vec::new() });
            all.len() - 1
        });
        // A method that only gets the thing returns it to the one that holds it.
        let nearest = nearest_methods(&methods, application);
        let only_gets = |method: &Function| acquires(method) || fetches(method) || method.name == "lock";
        let keeper = nearest.into_iter().find(|method| !only_gets(method)).filter(|_| !is_result);
        let is_keeper =
            |&frame: &FrameId| keeper.is_some_and(|it| std::ptr::eq(it, profile.function_of(frame)));
        if let Some(frame) = java_frames(profile, stack).find(is_keeper).map(|frame| profile.frames[frame]) {
            let places = holding.entry(frame.function).or_default();
            if places.len() < GATES_PER_METHOD && places.iter().all(|&(known, _)| known != gate) {
                places.push((gate, frame.line));
            }
        }
        Some(gate)
    }

    fn finish(self, activities: &Activities) -> Vec<Gate> {
        let (profile, Found { mut all, holding, .. }) = (self.profile, self.found);
        let passed = |stack: StackId| {
            let at = |frame: FrameId| {
                let frame = profile.frames[frame];
                let places = holding.get(&frame.function).into_iter().flatten();
                places.filter(move |&&(_, line)| frame.line >= line).map(|&(gate, _)| gate)
            };
            java_frames(profile, stack).flat_map(at).take(GATES_PER_METHOD).collect::<Vec<usize>>()
        };
        let mut of_stacks = FxHashMap::default();
        for activity in activities.lanes.values().flat_map(|lane| lane.timed.iter().chain(&lane.sampled)) {
            let Sample { stack, state, .. } = profile.samples[activity.sample];
            if state == ThreadState::Idle {
                continue;
            }
            let waits_at = activities.wait_of.get(&activity.sample).map(|&wait| activities.waits[wait].gate);
            for &gate in of_stacks.entry(stack).or_insert_with(|| passed(stack)).iter() {
                // Without its class, a sampled wait for a monitor is at another gate than the timed ones.
                let is_waiting = waits_at.is_some_and(|at| at == gate || all[at].class.is_empty());
                all[gate].inside.extend((!is_waiting).then_some(*activity));
            }
        }
        all.iter_mut().for_each(|gate| gate.inside.sort_unstable_by_key(|it| (it.start, it.sample)));
        all
    }
}
