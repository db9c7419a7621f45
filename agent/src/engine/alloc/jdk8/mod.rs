//! The event `alloc` on JDK 8, which has no allocation sampler. The agent builds one on the heap's slow path.
//!
//! It lowers the end of each thread's TLAB to a random point, as later JDKs do, and hooks the two virtual functions that
//! the JVM calls when an object does not fit. That needs no symbols, and changes none of libjvm's code.

mod buffers;
mod detours;
mod hooks;
mod new_objects;
mod points;
mod vtable;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

use jprof_profile::model::{Coverage, FrameId, LabelSet, Sample, StackId};
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use rustc_hash::FxHashMap;

use self::buffers::Buffers;
use self::detours::Detours;
use self::hooks::{HOOKS, Hooks, NO_EVENT};
use self::new_objects::{NewObject, NewObjects};
use self::points::Points;
use self::vtable::Vtable;
use super::throttle::Throttle;
use super::tlab::TlabLayout;
use super::weight::{SPARSE_INTERVAL, finer_by};
use crate::collector::{Captured, Collector, class_frame};
use crate::engine::held_samples::{Held, HeldSamples};
use crate::engine::systematic_sampler::SystematicSampler;
use crate::engine::{Engine, Setup};
use crate::jvm::events::{Callbacks, Event};
use crate::jvm::headers::Headers;
use crate::jvm::jvmti::{Capability, Jvmti};
use crate::jvm::thread_list::ThreadList;
use crate::jvm::{Jni, Jvm, ThreadObject, at_safepoint, layout};
use crate::sync::wait_until;

/// There are this many points for each sample. Thinning them systematically halves the error of totals.
const POINTS_A_SAMPLE: u64 = 4;
/// The longest that a sample waits for its object's header, in nanoseconds.
const LONGEST_HOLD: u64 = 10_000_000_000;
const EVENTS: [Event; 2] = [Event::GarbageCollectionStart, Event::ThreadEnd];

/// What is learnt of the JVM once.
struct Machinery {
    hooks: &'static Hooks,
    vtable: Vtable,
    threads: ThreadList,
    events: Jvmti,
}

static MACHINERY: OnceLock<Machinery> = OnceLock::new();

fn refusal(cause: &str, fix: &str) -> String {
    format!("alloc cannot run on this JDK 8, because {cause}; {fix}, or use JDK 11 or later")
}

fn unexpected(part: &str) -> String {
    refusal(&format!("{part} is not as in OpenJDK"), "use a build of OpenJDK 8")
}

impl Machinery {
    /// Checks every assumption against the running JVM.
    fn learn(&Setup { jvm, jni, java_threads, .. }: &Setup) -> Result<Machinery, String> {
        /// A collection may spoil a trial.
        const TRIALS: usize = 8;
        /// What the agent's thread has left in its TLAB for a trial.
        const ROOM: u64 = 512;
        /// The elements of the array that fillers are modelled on.
        const MODEL_BYTES: u16 = 40;
        let tables = layout::vm(jvm).and_then(|_| layout::tables(jvm));
        let tables = tables.map_err(|error| refusal(&error.to_string(), "use a build of OpenJDK 8"))?;
        for (flag, is_needed) in
            [("UseTLAB", true), ("ZeroTLAB", false), ("UseShenandoahGC", false), ("UseZGC", false)]
        {
            if tables.is_on(flag) != is_needed {
                let sign = if is_needed { '-' } else { '+' };
                return Err(refusal(&format!("it runs with -XX:{sign}{flag}"), "remove that flag"));
            }
        }
        let counter = || {
            let offset = tables.offset("CollectedHeap", "_total_collections").ok()?;
            Some(tables.pointer("Universe", "_collectedHeap").ok()?.plus(offset))
        };
        let (Some(layout), Some(threads), Some(headers), Some(vtable), Some(counter), Some(own)) = (
            TlabLayout::find(jvm),
            ThreadList::find(jvm),
            Headers::discover(jvm, jni),
            Vtable::find(jvm),
            counter(),
            java_threads.current(),
        ) else {
            return Err(unexpected("the layout of its heap"));
        };
        // SAFETY: the thread is the caller's own, and the heap with this `unsigned` is never freed.
        let (own, collections) = unsafe { (layout.of(own), AtomicU32::from_ptr(counter.0 as *mut u32)) };
        let trial = |_| {
            jni.allocate_garbage(MODEL_BYTES).then_some(())?;
            let learn = || {
                let buffers = Buffers::learn(jvm, &headers, layout, own, MODEL_BYTES.into())?;
                // SAFETY: this runs at a safepoint.
                unsafe { buffers.use_up(own, ROOM) };
                Some(buffers)
            };
            let buffers = at_safepoint::run(jvm, jni, learn)??;
            Some((buffers, vtable.find_allocators(jni, &buffers, own)?))
        };
        let (buffers, allocators) =
            (0..TRIALS).find_map(trial).ok_or_else(|| unexpected("the way that it allocates"))?;
        let events = jvm.new_jvmti()?;
        events.set_callbacks::<Jdk8Alloc>()?;
        events.add_capability(Capability::GarbageCollectionEvents)?;
        let hooks = HOOKS.get_or_init(|| Hooks {
            java_threads,
            allocators,
            points: Points::new(buffers, collections),
            objects: NewObjects::new(headers, collections),
            event: AtomicU16::new(NO_EVENT),
            interval: Default::default(),
            sampler: SystematicSampler::new(),
            spent: Default::default(),
            dropped: Default::default(),
        });
        Ok(Machinery { hooks, vtable, threads, events })
    }

    /// Lowers every thread's TLAB to a point, in one safepoint, from which on the hooks work for `event`.
    fn place_all(&self, jvm: &Jvm, jni: Jni, event: EventIndex) -> Option<()> {
        let Hooks { points, event: wanted, .. } = self.hooks;
        at_safepoint::run(jvm, jni, || {
            // SAFETY: this runs at a safepoint.
            self.threads.for_each(|thread| unsafe { points.place(points.buffers.layout.of(thread), 0) });
            wanted.store(event.0.into(), SeqCst);
        })
    }
}

/// The engine.
pub struct Jdk8Alloc {
    event: EventIndex,
    jvm: &'static Jvm,
    machinery: &'static Machinery,
    detours: Detours,
    /// Whether C1's stubs turned out to be unknown.
    misses_c1: bool,
    /// The interval that was asked for.
    interval: u64,
    /// `None` if the interval is fixed.
    throttle: Option<Throttle>,
    /// The samples whose objects have no header yet, with their tags.
    held: HeldSamples<u64>,
    /// The classes of this drain, by the words in objects' headers. After it, a class may be unloaded and another take its place.
    classes: FxHashMap<u64, FrameId>,
    is_sampling: bool,
}

impl Jdk8Alloc {
    /// Installs the hooks, and gives every thread a sample point. An interval that `is_default` may be raised.
    pub fn start(setup: Setup, is_default: bool) -> Result<Jdk8Alloc, String> {
        let Setup { jvm, jni, event, interval, .. } = setup;
        let machinery = match MACHINERY.get() {
            Some(machinery) => machinery,
            None => Machinery::learn(&setup).map(|machinery| MACHINERY.get_or_init(|| machinery))?,
        };
        let Machinery { hooks, vtable, events, .. } = machinery;
        let alloc = Jdk8Alloc {
            event,
            jvm,
            machinery,
            detours: Detours::take(jvm).ok_or_else(|| unexpected("its generated code"))?,
            misses_c1: false,
            interval,
            throttle: is_default
                .then(|| Throttle::new(interval, clock::now()).frugal(setup.sampling.is_frugal)),
            held: HeldSamples::default(),
            classes: FxHashMap::default(),
            is_sampling: true,
        };
        alloc.set_interval(interval);
        hooks.points.clear();
        hooks.objects.clear();
        hooks.sampler.shuffle();
        hooks.spent.take();
        hooks.dropped.store(0, Relaxed);
        events.set_events(&EVENTS, true)?;
        // SAFETY: each hook has the signature that its slot was seen to have, and calls the original.
        if !unsafe { vtable.set(&hooks.functions(), true) } {
            return Err(refusal(
                "its heap's functions cannot be hooked",
                "stop any other agent that hooks them",
            ));
        }
        machinery.place_all(jvm, jni, event).ok_or_else(|| unexpected("its JVMTI"))?;
        Ok(alloc)
    }

    fn set_interval(&self, interval: u64) {
        self.machinery.hooks.interval.store(interval, Relaxed);
        self.machinery.hooks.points.mean.store(finer_by(POINTS_A_SAMPLE, interval), Relaxed);
    }

    /// The sample with its object's size, and its class as the leaf.
    fn complete(&mut self, sample: Sample, tag: u64, collector: &mut Collector) -> Sample {
        let (objects, tables) = (&self.machinery.hooks.objects, &mut collector.tables);
        let NewObject { bytes, class } = objects.take(tag);
        let leaf = match class {
            Some(class) => {
                *self.classes.entry(class.0).or_insert_with(|| class_frame(&objects.name(class), tables))
            }
            None => class_frame("", tables),
        };
        Sample { stack: tables.push(sample.stack, leaf), size: bytes, ..sample }
    }

    /// Adds the held samples that are ready, or have waited for `longest`.
    fn release(&mut self, longest: u64, collector: &mut Collector) {
        let now = clock::now();
        for mut held in self.held.take() {
            if !self.machinery.hooks.objects.is_ready(held.detail) && self.held.can_hold(&held, longest, now)
            {
                self.held.hold(held);
            } else {
                held.sample = self.complete(held.sample, held.detail, collector);
                held.release(LabelSet::default(), now, collector);
            }
        }
        self.classes.clear();
    }
}

impl Callbacks for Jdk8Alloc {
    fn thread_end(_: Jni, _: &ThreadObject) {
        HOOKS.get().and_then(|hooks| hooks.java_threads.current().map(|own| hooks.points.forget(own)));
    }

    fn garbage_collection_start() {
        HOOKS.get().inspect(|hooks| hooks.objects.read_headers());
    }
}

impl Engine for Jdk8Alloc {
    fn take(&mut self, Captured { header, sample, .. }: Captured, collector: &mut Collector) {
        if self.machinery.hooks.objects.is_ready(header.tag) {
            let sample = self.complete(sample, header.tag, collector);
            collector.tables.add(sample);
        } else {
            self.held.hold(Held::new(sample, header.tag, clock::now(), collector));
        }
    }

    fn tick(&mut self, collector: &mut Collector) {
        let hooks = self.machinery.hooks;
        self.release(LONGEST_HOLD, collector);
        collector.count_dropped(self.event, hooks.dropped.swap(0, Relaxed));
        match self.detours.catch_up(self.jvm) {
            // The stubs may have given threads TLABs that have no points.
            Some(true) => _ = self.machinery.place_all(self.jvm, collector.jni, self.event),
            Some(false) => {}
            None => self.misses_c1 = true,
        }
        if let Some(throttle) = self.throttle.as_mut().filter(|_| self.is_sampling) {
            let raised = throttle.adjust(hooks.spent.take(), clock::now());
            self.set_interval(raised);
        }
    }

    fn can_wait(&self) -> bool {
        self.interval >= SPARSE_INTERVAL && !self.detours.awaits_stubs()
    }

    fn flush(&mut self, collector: &mut Collector) {
        let held = self.held.take();
        wait_until(|| held.iter().all(|held| self.machinery.hooks.objects.is_ready(held.detail)));
        held.into_iter().for_each(|held| self.held.hold(held));
        self.release(0, collector);
        if !self.is_sampling {
            // This fails only once the JVM is dead.
            let _ = self.machinery.events.set_events(&EVENTS, false);
        }
    }

    fn window_ended(&mut self) {
        self.throttle.iter_mut().for_each(Throttle::window_ended);
    }

    fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.held.carry_over(carry);
        self.classes.clear();
    }

    fn describe(&self, coverage: &mut Coverage) {
        (coverage.engine, coverage.walker) = ("tlab".into(), "vm".into());
        (coverage.inexact_known, coverage.kernel_frames) = (false, None);
        coverage.notes.extend(self.throttle.as_ref().and_then(Throttle::note));
        let note = "Most of what C1's code allocates is missing, because its stubs are not as in OpenJDK; \
                    run the JVM with -XX:-FastTLABRefill.";
        coverage.notes.extend(self.misses_c1.then(|| note.into()));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_sampling) {
            let Machinery { hooks, vtable, .. } = self.machinery;
            hooks.event.store(NO_EVENT, SeqCst);
            self.detours = Detours::default();
            // SAFETY: this puts the originals back.
            unsafe { vtable.set(&hooks.functions(), false) };
            hooks.points.clear();
        }
    }
}

impl Drop for Jdk8Alloc {
    fn drop(&mut self) {
        if self.is_sampling {
            self.stop();
            let _ = self.machinery.events.set_events(&EVENTS, false);
        }
    }
}
