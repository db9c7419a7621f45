//! Samples a thread that is off its processor, with no signal: finds where it stopped, and walks its stack from there.
//!
//! Nothing holds the thread still, and no safepoint stops the walk. But all that a frame refers to lives as long as
//! the frame, and a thread's frames change only when it runs, or when the JVM patches a word of them. So a walk is kept if
//! the thread's CPU clock is the same after it as before.

mod hotspot;
mod sites;

use jprof_sampler::capture::Outline;
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::sample_header::{EventIndex, Pause, SampleHeader};
use jprof_sampler::sampler::Sampler;
use jprof_sampler::spans::ContextId;
use jprof_sampler::system_call::SystemCall;
use jprof_walk::{Address, Memory, Registers};

pub use self::hotspot::Execution;
use self::hotspot::{Anchor, HotSpotThreads};
use self::sites::{Site, Sites};
use crate::arch;
use crate::engine::Setup;
use crate::jvm::park_permit::ParkPermit;
use crate::jvm::safepoints::{Safepoints, VmWait};
use crate::procfs::{self, Scheduling, SleepingCall};

/// In a sample's tag, the bit that sets a walk's serial number apart from a signal's.
pub const WALKED: u64 = 1 << 63;
/// A thread that the JVM is still setting up may have no `Thread` to find yet.
const MAX_SEARCHES: u8 = 3;
/// The bytes at the top of a stack that are loaded ahead of a walk: the native frames, and a few of Java's.
const PREFETCHED_STACK: u64 = 1536;

/// Whose thread it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Native code has started it, or it is starting or ending.
    Unknown,
    /// The JVM's: a collector's, a compiler's or a service's.
    Jvm,
    /// JVMTI shows it.
    Application,
}

/// A thread, as far as HotSpot knows it.
#[derive(Clone, Copy)]
pub struct Identity {
    /// Whose it is.
    pub owner: Owner,
    /// Its `JavaThread` and its stack's base, which tells if that has been freed and given to another thread.
    java_thread: Option<(Address, Address)>,
    searches_left: u8,
}

impl Identity {
    /// Of a thread that is new.
    pub const UNKNOWN: Identity =
        Identity { owner: Owner::Unknown, java_thread: None, searches_left: MAX_SEARCHES };
    /// Of one that has left the JVM.
    pub const DETACHED: Identity = Identity { searches_left: 0, ..Identity::UNKNOWN };
}

/// Where a thread has stopped.
#[derive(Clone, Copy)]
pub struct Place {
    /// Whether it is asleep, and in what.
    pub call: SystemCall,
    /// Its park permit, if it is asleep until that is given.
    permit: Option<Address>,
    /// When its wait times out, if that is known and still to come.
    deadline: Option<u64>,
    /// Its pc and stack pointer, if they are known.
    registers: Option<(Address, Address)>,
    java_thread: Address,
    anchor: Option<Anchor>,
    execution: Option<Execution>,
    /// What the JVM's functions on its stack wait for.
    vm_wait: Option<VmWait>,
    /// What the JVM has stopped it for. Without a `vm_wait`, that is a guess.
    pause: Pause,
    /// Whether it is in `Object.wait`, where `notify` changes its state and does not wake it.
    awaits_notification: bool,
}

impl Place {
    /// Whether the thread is asleep in `LockSupport.park`.
    pub fn is_parked(&self) -> bool {
        self.permit.is_some()
    }
}

/// What a look at a thread gives.
pub struct Stop {
    /// Where it is.
    pub place: Place,
    /// The call, if the kernel was asked.
    sleeping: Option<SleepingCall>,
}

impl Stop {
    /// Where an earlier look found a thread that has not run since.
    pub fn at(place: Place) -> Stop {
        Stop { place, sleeping: None }
    }

    /// Whether the thread is in `sigwait` or one of its kind.
    pub fn waits_for_signals(&self) -> bool {
        self.sleeping.as_ref().is_some_and(|call| call.number == libc::SYS_rt_sigtimedwait)
    }
}

/// A walk that is kept, or that equals the one before.
#[derive(Clone, Copy)]
pub struct Walk {
    /// Stands for its frames and its state.
    pub fingerprint: u64,
    /// Whether all frames were found.
    pub is_whole: bool,
}

/// How a walk came out.
pub enum Outcome {
    /// The sample is in a ring.
    Recorded(Walk),
    /// It is as before, so nothing was recorded.
    Unchanged,
    /// The thread ran meanwhile.
    Spoilt,
    /// It found no room, and has been counted.
    Dropped,
}

/// The sweeping thread's means of sampling others.
pub struct Outside {
    event: EventIndex,
    threads: HotSpotThreads,
    sites: Sites,
    safepoints: Safepoints,
    /// Whether a walk from known registers tells its `VmWait`.
    sees_vm_waits: bool,
}

impl Outside {
    /// `None` if the own walker refuses this JVM.
    pub fn new(setup: &Setup) -> Option<Outside> {
        let threads = HotSpotThreads::find(setup)?;
        let safepoints = Safepoints::find(setup.jvm, threads.memory);
        let sees_vm_waits = safepoints.knows_functions() && setup.sampling.native_frames;
        Some(Outside { event: setup.event, threads, sites: Sites::default(), safepoints, sees_vm_waits })
    }

    /// The identity of a thread that JVMTI shows.
    pub fn identify(&self, java_thread: Address) -> Identity {
        let java_thread = self.threads.stack_base(java_thread).map(|base| (java_thread, base));
        Identity { owner: Owner::Application, java_thread, searches_left: 0 }
    }

    /// Logs a thread's spans and labels.
    pub fn context_of(&self, identity: &Identity) -> ContextId {
        identity.java_thread.map_or(ContextId::NONE, |(thread, _)| self.threads.layout.context_of(thread))
    }

    /// Whether a thread, or the virtual thread that it carries, is in a span.
    pub fn is_in_span(&self, identity: &Identity) -> bool {
        identity.java_thread.is_some_and(|(thread, _)| self.threads.layout.is_in_span(thread))
    }

    fn java_thread(&self, identity: &Identity) -> Option<Address> {
        let (thread, base) = identity.java_thread?;
        (self.threads.stack_base(thread) == Some(base)).then_some(thread)
    }

    /// Whose code a thread is in, if it has a `JavaThread`.
    pub fn execution(&self, identity: &Identity) -> Option<Execution> {
        self.threads.execution(self.java_thread(identity)?)
    }

    /// Begins to load what the next visit reads if the thread is at this place again. Misses are most of a visit's cost.
    pub fn prefetch(&self, place: &Place, will_walk: bool) {
        place.permit.inspect(|permit| arch::prefetch(permit.0, 1));
        if will_walk {
            self.threads.prefetch(place.java_thread);
            place.registers.inspect(|(_, sp)| arch::prefetch(sp.0, PREFETCHED_STACK));
        }
    }

    /// Whether a thread that was asleep is known to have been woken since, though it may not have run.
    pub fn is_woken(&self, place: &Place, now: u64) -> bool {
        let follows_pauses = place.vm_wait.is_some() || place.pause != Pause::None;
        self.is_unparked(place)
            || place.awaits_notification && self.threads.is_notified(place.java_thread)
            || place.deadline.is_some_and(|deadline| deadline <= now)
            || follows_pauses && place.call.was_asleep() && self.pause_of(place.vm_wait) != place.pause
    }

    fn pause_of(&self, vm_wait: Option<VmWait>) -> Pause {
        if vm_wait == Some(VmWait::Collector) { Pause::Gc } else { self.safepoints.pause() }
    }

    fn is_unparked(&self, place: &Place) -> bool {
        place.permit.is_some_and(|permit| self.threads.memory.u32(permit) != Some(0))
    }

    /// Where a thread has stopped; `None` if it is running, or ready to run at a place that is not known.
    ///
    /// `is_still` says that it has not run since the last reading of its clock.
    pub fn locate(&self, tid: Tid, identity: &mut Identity, is_still: bool) -> Option<Stop> {
        let mut stop = self.find_stop(tid, identity, is_still)?;
        let place = &mut stop.place;
        // Where its frames cannot tell, a thread that has just gone to sleep in the JVM may have been stopped.
        let frames_tell = self.sees_vm_waits && place.registers.is_some();
        let may_be_stopped =
            !frames_tell && !is_still && !place.is_parked() && place.execution == Some(Execution::Blocked);
        if place.call.was_asleep() && (place.vm_wait.is_some() || may_be_stopped) {
            place.pause = self.pause_of(place.vm_wait);
        }
        Some(stop)
    }

    fn find_stop(&self, tid: Tid, identity: &mut Identity, is_still: bool) -> Option<Stop> {
        let (memory, thread) = (self.threads.memory, self.java_thread(identity));
        let execution = thread.and_then(|thread| self.threads.execution(thread));
        let anchor = thread.and_then(|thread| self.threads.anchor(thread));
        let java_thread = thread.unwrap_or_default();
        let mut place = Place {
            call: SystemCall::Returned,
            deadline: None,
            permit: None,
            registers: None,
            java_thread,
            anchor,
            execution,
            vm_wait: None,
            pause: Pause::None,
            awaits_notification: thread
                .zip(self.threads.reentries)
                .is_some_and(|(thread, it)| it.awaits_notification(thread)),
        };
        if let Some(anchor) = anchor.filter(|_| execution != Some(Execution::Managed))
            && let Some(site) = self.sites.find(memory, anchor).filter(|site| site.execution == execution)
        {
            let deadline = site.deadline(memory, anchor);
            let has_expired = deadline.map(|deadline| deadline != u64::MAX && deadline <= clock::now());
            place.deadline = deadline.filter(|_| has_expired == Some(false));
            place.registers = Some((site.pc, anchor.sp.offset(-(site.depth as i64))));
            place.vm_wait = site.vm_wait;
            if has_expired == Some(true) {
                place.call = SystemCall::Expired;
            }
            if site.is_park && has_expired == Some(false) {
                place.permit = self.threads.permit.and_then(|permit| permit.address(java_thread));
                let asleep = Place { call: site.call, ..place };
                let woken = Place { permit: None, ..place };
                return Some(Stop::at(if self.is_unparked(&place) { woken } else { asleep }));
            }
            // The end of a pause wakes those that waited for it.
            let may_be_woken =
                has_expired == Some(true) || site.vm_wait.is_some() && self.safepoints.pause() == Pause::None;
            if is_still && execution == Some(Execution::Blocked) && !may_be_woken {
                return Some(Stop::at(Place { call: site.call, ..place }));
            }
        }
        match procfs::scheduling(tid) {
            Some(Scheduling::Asleep(sleeping)) => Some(self.asleep_in(sleeping, tid, identity, place)),
            Some(Scheduling::Running) => place.registers.map(|_| Stop::at(place)),
            None => {
                let call = call_by_wait_channel(tid, execution, is_still);
                (call.is_some() || place.registers.is_some())
                    .then(|| Stop::at(Place { call: call.unwrap_or(place.call), ..place }))
            }
        }
    }

    fn asleep_in(&self, sleeping: SleepingCall, tid: Tid, identity: &mut Identity, mut place: Place) -> Stop {
        if identity.searches_left > 0 {
            identity.searches_left -= 1;
            if let Some(thread) = self.threads.search(tid, sleeping.sp) {
                let java_thread = Some(thread).filter(|&thread| self.threads.layout.is_java_thread(thread));
                let java_thread = java_thread.zip(self.threads.stack_base(thread));
                *identity = Identity { owner: Owner::Jvm, java_thread, searches_left: 0 };
                place.java_thread = java_thread.map_or(Address::NULL, |(thread, _)| thread);
                place.anchor = java_thread.and_then(|(thread, _)| self.threads.anchor(thread));
            }
        }
        // After a stop or a freeze, the kernel goes on with a timed wait under this number.
        let number = Some(sleeping.number).filter(|&number| number != libc::SYS_restart_syscall);
        place.call = SystemCall::asleep_in(&self.threads.memory, number, sleeping.arguments);
        place.vm_wait = place.vm_wait.filter(|_| place.registers == Some((sleeping.pc, sleeping.sp)));
        place.registers = Some((sleeping.pc, sleeping.sp));
        let is_park = |permit: &ParkPermit| {
            number == Some(libc::SYS_futex)
                && place.anchor.is_some()
                && permit.guards(place.java_thread, Address(sleeping.arguments[0]))
        };
        place.permit =
            self.threads.permit.filter(is_park).and_then(|permit| permit.address(place.java_thread));
        Stop { place, sleeping: Some(sleeping) }
    }

    /// Walks a thread whose clock was at `cpu_time` before it was located. `header` has its id, weight and tag.
    pub fn walk(
        &mut self,
        header: SampleHeader,
        stop: &mut Stop,
        cpu_time: u64,
        last: Option<Walk>,
    ) -> Outcome {
        // The header is written before the frames, which at a new site may show that the JVM has stopped the thread.
        self.try_walk(header, stop, cpu_time, last).unwrap_or_else(|vm_wait| {
            stop.place.vm_wait = vm_wait;
            stop.place.pause = vm_wait.map_or(Pause::None, |_| self.pause_of(vm_wait));
            self.try_walk(header, stop, cpu_time, last).unwrap_or(Outcome::Spoilt)
        })
    }

    /// Fails with what the frames wait for, if the place says otherwise.
    fn try_walk(
        &mut self,
        header: SampleHeader,
        stop: &Stop,
        cpu_time: u64,
        last: Option<Walk>,
    ) -> Result<Outcome, Option<VmWait>> {
        let Place { call, java_thread, anchor, execution, vm_wait, pause, .. } = stop.place;
        let Outside { event, threads, sites, safepoints, .. } = self;
        let is_java = java_thread != Address::NULL;
        let entering_monitor =
            is_java && (threads.layout.is_entering_monitor(java_thread) || threads.is_notified(java_thread));
        let header = SampleHeader {
            event: *event,
            time: clock::now(),
            system_call: call,
            pause,
            pause_is_guess: vm_wait.is_none(),
            entering_monitor,
            java_thread,
            ..header
        };
        let registers = stop.place.registers.map(|(pc, sp)| Registers::new(pc, sp, Address::NULL));
        let mut outcome = Ok(Outcome::Dropped);
        let mut keep = |outline: Outline| {
            if is_java && stop.sleeping.is_some() && call == SystemCall::Futex && !stop.place.is_parked() {
                let callers = (1..).map_while(|index| outline.return_address(index));
                let found = callers.filter_map(|pc| safepoints.wait_at(pc)).max();
                if found != vm_wait {
                    outcome = Err(found);
                    return false;
                }
            }
            let state = (pause as u64) << 4 | (call as u64) << 1 | u64::from(entering_monitor);
            let fingerprint = outline.fingerprint().wrapping_add(state);
            let unchanged = last.filter(|last| last.fingerprint == fingerprint);
            let walk = unchanged.unwrap_or_else(|| Walk { fingerprint, is_whole: outline.is_whole() });
            let new_site = anchor.zip(stop.sleeping.as_ref()).filter(|&(anchor, sleeping)| {
                let known =
                    sites.find(threads.memory, anchor).map(|site| (site.pc, site.depth, site.execution));
                walk.is_whole && known != Some((sleeping.pc, anchor.sp.since(sleeping.sp), execution))
            });
            let new_site = new_site.and_then(|(anchor, sleeping)| {
                Some((anchor, Site::of(threads.memory, anchor, sleeping, call, outline)?))
            });
            // A stack that equals an earlier one is no mixture of two. A guest's clocks can stand still while the host
            // runs it, so the anchor is compared too.
            let needs_proof = unchanged.is_none() || new_site.is_some() || !call.was_asleep();
            if needs_proof
                && (header.tid.cpu_time() != Some(cpu_time)
                    || is_java && threads.anchor(java_thread) != anchor)
            {
                outcome = Ok(Outcome::Spoilt);
                return false;
            }
            if let Some((anchor, mut site)) = new_site {
                (site.execution, site.is_park) = (execution, stop.place.permit.is_some());
                site.vm_wait = vm_wait;
                sites.add(anchor, site);
            }
            outcome = Ok(if unchanged.is_some() { Outcome::Unchanged } else { Outcome::Recorded(walk) });
            unchanged.is_none()
        };
        let fitted =
            Sampler::with_active(|sampler| sampler.record_other(header, registers.as_ref(), &mut keep));
        if fitted == Some(true) { outcome } else { Ok(Outcome::Dropped) }
    }
}

/// What a thread is asleep in, where its `syscall` file may not be read: in a process that has changed its user or gained
/// capabilities, under another pid namespace's `/proc`, or in a sandbox.
fn call_by_wait_channel(tid: Tid, execution: Option<Execution>, is_still: bool) -> Option<SystemCall> {
    let is_off_processor = || is_still || tid.cpu_time() == tid.cpu_time();
    // Java code that waits for a page has no last Java frame to walk from.
    let is_in_call = execution != Some(Execution::Managed);
    let by_state = |state: procfs::SignalState| state.is_asleep || is_in_call && state.is_uninterruptible;
    if !procfs::signal_state(tid).map_or_else(|| is_in_call && is_off_processor(), by_state) {
        return None;
    }
    if execution == Some(Execution::Blocked) {
        return Some(SystemCall::Futex);
    }
    Some(match procfs::wait_channel(tid).unwrap_or_default() {
        name if name.contains("futex") => SystemCall::Futex,
        name if name.contains("nanosleep") => SystemCall::Sleep,
        _ => SystemCall::Blocked,
    })
}
