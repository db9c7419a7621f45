//! Finds a wait's state from its stack: async-profiler says only `sleeping`, and the JDK only which call it was.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_FRAMES, java_frames, java_methods, service_loop};
use crate::analysis::application::{Application, Role, is_jdk};
use crate::analysis::waiting::frames::{asleep, carries_virtual_thread, does_io, is_parking, parked, polls};
use crate::analysis::waiting::{Frame, QUIET, Verdict};
use crate::formats::input::{Builder, Problem};
use crate::formats::jfr::read::sources::{LOCK_EVENT, NATIVE_EVENT};
use crate::model::{
    Event, EventKind, FrameId, FrameKind, Function, Id, Nanos, Profile, StackId, ThreadId, ThreadState, Unit,
};

/// What a sample's event leaves open about its state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Doubt {
    /// async-profiler found the thread in a system call.
    Sleeping,
    /// The JDK found it in a native method, which may compute or wait.
    InNative,
    /// The JDK timed a wait.
    Timed,
}

impl Doubt {
    fn of(event: &Event, state: ThreadState) -> Option<Doubt> {
        match event.kind {
            EventKind::Wall if event.name == NATIVE_EVENT => Some(Doubt::InNative),
            EventKind::Wall if state == ThreadState::Sleep => Some(Doubt::Sleeping),
            EventKind::Lock if event.name != LOCK_EVENT => Some(Doubt::Timed),
            EventKind::Blocked => Some(Doubt::Timed),
            _ => None,
        }
    }
}

/// What a stack says.
#[derive(Clone, Copy)]
struct Reading {
    state: ThreadState,
    verdict: Verdict,
    is_pinned: bool,
}

/// Gives each wait of the current part its state.
pub fn refine(builder: &mut Builder, application: &Application) -> Result<(), Problem> {
    let (mut readings, mut roles) = (FxHashMap::default(), FxHashMap::default());
    let (mut idle_threads, mut open, mut is_server) = (FxHashSet::default(), Vec::new(), false);
    let mut collecting = None;
    for position in 0..builder.profile.samples.len() {
        let (profile, mut sample) = (&builder.profile, builder.profile.samples[position]);
        let Some(doubt) = Doubt::of(&profile.events[sample.event.index()], sample.state) else { continue };
        let reading: Reading = *readings.entry((sample.stack, sample.state, doubt)).or_insert_with(|| {
            let mut role = |frame: FrameId| {
                *roles
                    .entry(profile.frames[frame].function)
                    .or_insert_with(|| application.role(profile, frame))
            };
            read(profile, sample.stack, sample.state, doubt, &mut role)
        });
        is_server |= reading.verdict == Verdict::Listening;
        sample.state = if reading.verdict.is_idle() { ThreadState::Idle } else { reading.state };
        if reading.verdict.is_idle() {
            idle_threads.insert(sample.thread);
        } else if reading.verdict != Verdict::Working {
            open.push((position, reading.verdict));
        }
        if sample.state == ThreadState::Safepoint {
            let times = collecting.get_or_insert_with(|| collections(profile));
            let next =
                times.get(times.partition_point(|time| time.0 < sample.time.0.saturating_sub(sample.weight)));
            if next.is_some_and(|time| time.0.abs_diff(sample.time.0) <= sample.weight) {
                sample.state = ThreadState::Gc;
            }
        }
        if reading.is_pinned {
            let pinned = builder.profile.named_frame(Function::PINNED, FrameKind::Pseudo);
            sample.stack = builder.push(sample.stack, pinned)?;
        }
        builder.profile.samples[position] = sample;
    }
    let busy = if open.is_empty() { FxHashSet::default() } else { busy_threads(&builder.profile) };
    for (position, verdict) in open {
        let sample = &mut builder.profile.samples[position];
        let is_idle = match verdict {
            Verdict::IdleInServer => is_server,
            Verdict::IdleIfQuiet => !busy.contains(&sample.thread),
            _ => idle_threads.contains(&sample.thread),
        };
        if is_idle {
            sample.state = ThreadState::Idle;
        }
    }
    Ok(())
}

fn read(
    profile: &Profile,
    stack: StackId,
    given: ThreadState,
    doubt: Doubt,
    role: &mut dyn FnMut(FrameId) -> Role,
) -> Reading {
    let methods = java_methods(profile, stack);
    let state = match (doubt, methods.first()) {
        (Doubt::Sleeping, _) => of_sleeper(profile, stack, &methods),
        (Doubt::InNative, Some(top)) if does_io(top) || polls(top) => ThreadState::Io,
        (Doubt::Timed, Some(top)) if given == ThreadState::Wait && is_parking(top) => parked(&methods),
        _ => given,
    };
    let is_blocked =
        matches!(state, ThreadState::Lock | ThreadState::Io | ThreadState::Sleep | ThreadState::Wait);
    if !is_blocked || methods.is_empty() {
        return Reading { state, verdict: Verdict::Working, is_pinned: false };
    }
    let frame =
        |(index, id): (usize, FrameId)| Frame { method: profile.function_of(id), role: role(id), index };
    let mut frames: Vec<Frame> = java_frames(profile, stack).enumerate().map(frame).collect();
    // Before JDK 15 a lambda's class is spelt with dots, which hides that it is the JDK's.
    frames.retain(|frame| {
        !(frame.role.is_glue
            && frame.method.class.contains('.')
            && is_jdk(&frame.method.class.replace('.', "/")))
    });
    frames.reverse();
    let root = profile.stacks.leaf_first(stack).take(MAX_FRAMES).enumerate().last();
    let is_whole = root.is_some_and(|(depth, root)| {
        depth + 1 < MAX_FRAMES && profile.function_of(root).name != Function::TRUNCATED
    });
    let is_pinned = doubt == Doubt::Sleeping && carries_virtual_thread(&methods);
    Reading { state, verdict: service_loop::verdict(&frames, is_whole, state), is_pinned }
}

/// The state of a thread in a system call, by HotSpot's and the C library's functions above its Java frames.
fn of_sleeper(profile: &Profile, stack: StackId, methods: &[&Function]) -> ThreadState {
    let Some(top) = methods.first() else { return ThreadState::Idle };
    let above = profile.stacks.leaf_first(stack).take(MAX_FRAMES);
    let above = above.take_while(|&frame| !profile.frames[frame].kind.is_java());
    let natives: Vec<&str> = above.map(|frame| profile.function_of(frame).name.as_str()).collect();
    let has = |words: &[&str]| natives.iter().any(|name| words.iter().any(|word| name.contains(word)));
    let asks_for_operation = has(&["VMThread::execute"]);
    if has(&["SafepointSynchronize::block"]) {
        ThreadState::Safepoint
    } else if has(&["ObjectMonitor::enter", "ObjectMonitor::Reenter", "ObjectMonitor::reenter"]) {
        ThreadState::Lock
    } else if has(&["JVM_GC", "MemAllocator::", "mem_allocate"]) || (asks_for_operation && has(&["Heap::"])) {
        ThreadState::Gc
    } else if asks_for_operation {
        ThreadState::Safepoint
    } else if is_parking(top) || natives.is_empty() {
        asleep(methods)
    } else if has(&["nanosleep"]) {
        ThreadState::Sleep
    } else if has(&["futex", "pthread_", "sem_wait", "lll_lock", "libjvm"]) || top.class == "java/lang/Object"
    {
        ThreadState::Wait
    } else {
        ThreadState::Io
    }
}

/// The times of the samples in which the VM thread runs one of a collector's operations, in order.
fn collections(profile: &Profile) -> Vec<Nanos> {
    let collects = |function: &Function| {
        function.name.starts_with("VM_")
            && ["GC", "Collect", "G1", "Shenandoah", "VM_Z"].iter().any(|word| function.name.contains(word))
    };
    let functions: Vec<bool> = profile.functions.iter().map(|(_, function)| collects(function)).collect();
    let mut stacks = vec![false];
    for (_, caller, frame) in profile.stacks.nodes() {
        stacks.push(stacks[caller.index()] || functions[profile.frames[frame].function.index()]);
    }
    let mut times: Vec<Nanos> =
        profile.samples.iter().filter(|it| stacks[it.stack.index()]).map(|it| it.time).collect();
    times.sort_unstable();
    times
}

/// The threads that are not quiet, by any event that samples running code.
fn busy_threads(profile: &Profile) -> FxHashSet<ThreadId> {
    let (mut running, mut first, mut last) = (FxHashMap::default(), u64::MAX, 0);
    for sample in &profile.samples {
        let event = &profile.events[sample.event.index()];
        if event.unit != Unit::Nanoseconds {
            continue;
        }
        (first, last) = (first.min(sample.time.0), last.max(sample.time.0.saturating_add(sample.size)));
        if matches!(event.kind, EventKind::Cpu | EventKind::Wall) && sample.state == ThreadState::Running {
            let sum: &mut u64 = running.entry((sample.thread, sample.event)).or_default();
            *sum = sum.saturating_add(sample.weight);
        }
    }
    let most = last.saturating_sub(first) / QUIET;
    running.into_iter().filter(|&(_, sum)| sum > most).map(|((thread, _), _)| thread).collect()
}
