//! One thread's timer or counter for one event, as the handler sees it.
//!
//! The signal carries the timer's number, so the handler needs no thread-local. The table is never
//! freed, and a timer names its thread, so a signal that arrives late finds nothing or is harmless.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

use crate::arch::{self, CacheAligned, Call, thread_pointer};
use crate::capture::Origin;
use crate::clock::{self, Tid};
use crate::context::Context;
use crate::fault::SafeMemory;
use crate::pacing::{Pacing, Step};
use crate::perf_ring::{KernelStack, PerfRing, set_period};
use crate::probe::Probe;
use crate::sample_header::{EventIndex, SampleHeader};
use crate::sampler::Sampler;
use crate::tick_clock::TickClock;

/// How many timers of each kind there can be.
pub const TIMERS_PER_KIND: usize = 1 << 15;
/// A counter that signals one thread this often within `BURST_NANOS` gets twice the period.
const BURST_SAMPLES: u32 = 64;
const BURST_NANOS: u64 = 8_000_000;

pub(crate) const PERF_EVENT_IOC_ENABLE: libc::Ioctl = libc::_IO(b'$' as u32, 0);
pub(crate) const PERF_EVENT_IOC_DISABLE: libc::Ioctl = libc::_IO(b'$' as u32, 1);

/// The state of a slot that has no timer.
pub(crate) const FREE: u8 = 0;
const READY: u8 = 1;
const BUSY: u8 = 2;

/// The perf events, by descriptor.
pub(crate) static PERF_TIMERS: [Slot; TIMERS_PER_KIND] = [const { Slot::free() }; TIMERS_PER_KIND];
/// The POSIX timers, by the number in the timer's `sigev_value`.
static POSIX_TIMERS: [Slot; TIMERS_PER_KIND] = [const { Slot::free() }; TIMERS_PER_KIND];

/// What raises a timer's signal.
#[derive(Clone, Copy)]
pub enum Driver {
    /// perf's `cpu-clock`.
    PerfClock(c_int, Pacing),
    /// A POSIX timer on the thread's ticking clock.
    Timer(TickTimer),
    /// A breakpoint or a uprobe.
    Probe(c_int, Probe),
    /// Any other perf event.
    Counter(c_int, Counter),
}

/// The state of a POSIX timer.
#[derive(Clone, Copy)]
pub struct TickTimer {
    /// The kernel's id.
    pub id: i32,
    /// The schedule, on `clock`.
    pub pacing: Pacing,
    /// The ticks that have found the thread.
    pub clock: TickClock,
    /// When the timer expires, on the thread's ticking clock.
    pub expiry: u64,
    /// Its samples get the first `SampleHeader::tag` until they stand for this CPU time, and then the second.
    pub young_until: u64,
    /// Those tags.
    pub tags: [u8; 2],
}

/// The state of a counting event.
#[derive(Clone, Copy, Default)]
pub struct Counter {
    /// The events that a sample stands for.
    pub interval: u64,
    /// The events that the kernel counts before the next signal.
    pub period: u64,
    /// Whether a signal that wakes the thread causes one such event itself.
    pub counts_switches: bool,
    /// When the current burst began.
    pub burst_start: u64,
    /// The signals since then.
    pub burst_samples: u32,
}

/// One thread's source of signals.
#[derive(Clone, Copy)]
pub struct ThreadTimer {
    /// The event.
    pub event: EventIndex,
    /// The event's mean interval.
    pub interval: u64,
    /// The thread.
    pub tid: Tid,
    /// Its thread pointer, once a signal has shown it; else 0.
    pub thread_pointer: u64,
    /// The source.
    pub driver: Driver,
    /// Where the kernel's frames are.
    pub ring: Option<PerfRing>,
}

/// A place for a timer.
pub struct Slot {
    /// Keeps the handlers of two threads off one cache line.
    _alignment: [CacheAligned<u8>; 0],
    state: AtomicU8,
    /// The thread of the timer that was here last, whose signal may still be on its way; or 0.
    former: AtomicU32,
    /// A copy of `ThreadTimer::due`, for other threads to read.
    due: AtomicU64,
    /// The same of [`Pacing::sampled_until`].
    sampled_until: AtomicU64,
    timer: UnsafeCell<MaybeUninit<ThreadTimer>>,
}

// SAFETY: only the thread that changed the state to `BUSY` reaches the timer.
unsafe impl Sync for Slot {}

impl Slot {
    /// Where the handler's entry point finds the state.
    pub(crate) const STATE_OFFSET: usize = core::mem::offset_of!(Slot, state);

    const fn free() -> Slot {
        Slot {
            _alignment: [],
            state: AtomicU8::new(FREE),
            former: AtomicU32::new(0),
            due: AtomicU64::new(0),
            sampled_until: AtomicU64::new(0),
            timer: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// The place for a perf event.
    pub fn of_descriptor(descriptor: c_int) -> Option<&'static Slot> {
        PERF_TIMERS.get(descriptor as usize % TIMERS_PER_KIND)
    }

    /// The place for a POSIX timer.
    pub fn of_timer(number: u32) -> Option<&'static Slot> {
        POSIX_TIMERS.get(number as usize)
    }

    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// Whether there is no timer here.
    pub fn is_free(&self) -> bool {
        self.state.load(Ordering::Relaxed) == FREE
    }

    /// When a clock should next signal the thread: in its CPU time for perf, and on its ticking clock for a timer.
    pub fn due(&self) -> u64 {
        self.due.load(Ordering::Relaxed)
    }

    /// The thread's CPU time up to which a clock's samples stand.
    pub fn sampled_until(&self) -> u64 {
        self.sampled_until.load(Ordering::Relaxed)
    }

    fn publish(&self, timer: &ThreadTimer) {
        self.due.store(timer.due(), Ordering::Relaxed);
        self.sampled_until.store(timer.pacing().map_or(0, Pacing::sampled_until), Ordering::Relaxed);
    }

    /// Puts a timer here, unless there is one.
    ///
    /// # Safety
    /// Its descriptor stays open, and its buffer mapped, until [`Slot::try_empty`] has succeeded.
    pub unsafe fn fill(&self, timer: ThreadTimer) -> bool {
        let free = self.change(FREE, BUSY);
        if free {
            // SAFETY: this thread made the slot busy.
            unsafe { (*self.timer.get()).write(timer) };
            self.publish(&timer);
            self.state.store(READY, Ordering::Release);
        }
        free
    }

    /// Takes the timer away, unless a handler is using it.
    pub fn try_empty(&self) -> Option<ThreadTimer> {
        self.change(READY, BUSY).then(|| {
            // SAFETY: this thread made the slot busy, and it was filled.
            let timer = unsafe { (*self.timer.get()).assume_init() };
            self.former.store(timer.tid.0, Ordering::Relaxed);
            self.state.store(FREE, Ordering::Release);
            timer
        })
    }

    /// Whether a signal that [`Slot::fire`] has refused is the last of a timer that the calling thread had here.
    pub(crate) fn takes_late_signal(&self) -> bool {
        self.former.compare_exchange(Tid::current().0, 0, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// What `work` says of the timer; false if there is none, or it is in use.
    pub(crate) fn with_timer(&self, work: impl FnOnce(&mut ThreadTimer) -> bool) -> bool {
        if !self.change(READY, BUSY) {
            return false;
        }
        // SAFETY: this thread made the slot busy, and it was filled.
        let result = work(unsafe { (*self.timer.get()).assume_init_mut() });
        self.state.store(READY, Ordering::Release);
        result
    }

    /// Handles a signal, and says whether it was this timer's.
    pub(crate) fn fire(&self, sampler: &Sampler, context: Context, time: u64) -> bool {
        self.with_timer(|timer| {
            let own = timer.thread_pointer == thread_pointer() || timer.tid == Tid::current();
            if own {
                timer.thread_pointer = thread_pointer();
                match timer.ring {
                    Some(ring) => ring
                        .consume(|overflows, kernel| timer.sample(sampler, context, time, overflows, kernel)),
                    None => timer.sample(sampler, context, time, 1, KernelStack::default()),
                }
                self.publish(timer);
            }
            own
        })
    }
}

impl ThreadTimer {
    /// The schedule of a clock.
    pub fn pacing(&self) -> Option<&Pacing> {
        match &self.driver {
            Driver::PerfClock(_, pacing) | Driver::Timer(TickTimer { pacing, .. }) => Some(pacing),
            Driver::Probe(..) | Driver::Counter(..) => None,
        }
    }

    fn due(&self) -> u64 {
        match &self.driver {
            Driver::PerfClock(_, pacing) => pacing.due(),
            Driver::Timer(timer) => timer.expiry,
            Driver::Probe(..) | Driver::Counter(..) => 0,
        }
    }

    fn sample(
        &mut self,
        sampler: &Sampler,
        context: Context,
        time: u64,
        overflows: u64,
        kernel: KernelStack,
    ) {
        let back_off = |pacing: &mut Pacing, mut step: Step| {
            if context.restarts_fork() {
                pacing.back_off(&mut step);
            }
            step
        };
        let (weight, tag) = match &mut self.driver {
            Driver::PerfClock(descriptor, pacing) => {
                let step = pacing.step(time, clock::thread_cpu_time);
                let step = back_off(pacing, step);
                step.period.inspect(|&period| set_period(*descriptor, period));
                (step.intervals.saturating_mul(self.interval), 0)
            }
            Driver::Timer(timer) => {
                let [young, old] = timer.tags;
                let tag = if timer.pacing.sampled_until() < timer.young_until { young } else { old };
                let step = timer.pacing.step(time, || read(&mut timer.clock));
                let step = back_off(&mut timer.pacing, step);
                step.period.inspect(|&period| timer.set(period, self.interval));
                (step.intervals.saturating_mul(self.interval), tag.into())
            }
            // It has a handler of its own.
            Driver::Probe(..) => return,
            Driver::Counter(descriptor, counter) => {
                let Counter { interval, period, .. } = *counter;
                counter.step(*descriptor, context, sampler.memory(), time);
                let weight = |further: u64| further.saturating_mul(period).saturating_add(interval);
                (overflows.checked_sub(1).map_or(0, weight), interval)
            }
        };
        if weight > 0 {
            let header = SampleHeader {
                event: self.event,
                tid: self.tid,
                time,
                weight,
                tag,
                ..SampleHeader::default()
            };
            sampler.record(header, Origin::Signal(context), kernel);
        }
        let elapsed = clock::now().wrapping_sub(time);
        match &mut self.driver {
            Driver::PerfClock(descriptor, pacing) if weight > 0 => {
                pacing
                    .rest_after(elapsed, clock::thread_cpu_time)
                    .inspect(|&period| set_period(*descriptor, period));
            }
            Driver::Timer(timer) if weight > 0 => {
                let period = timer.pacing.rest_after(elapsed, || read(&mut timer.clock));
                period.inspect(|&period| timer.set(period, self.interval));
            }
            // Time in the handler is no progress for the application, so it does not end a burst.
            Driver::Counter(_, counter) => counter.burst_start = counter.burst_start.wrapping_add(elapsed),
            _ => {}
        }
    }
}

impl TickTimer {
    fn set(&mut self, period: u64, interval: u64) {
        self.expiry = self.clock.ticked().saturating_add(period);
        set_timer(self.id, period, interval);
    }
}

/// Reads the calling thread's clock. In the id of a CPU clock, thread 0 is the caller.
fn read(tick_clock: &mut TickClock) -> u64 {
    tick_clock.read(clock::thread_cpu_time(), Tid(0).ticked_time().unwrap_or(0))
}

impl Counter {
    fn step(&mut self, descriptor: c_int, context: Context, memory: SafeMemory, time: u64) {
        // This bounds the cost of a frequent event, and ends the loop of one that each signal causes anew.
        self.burst_samples = self.burst_samples.wrapping_add(1);
        if self.burst_samples >= BURST_SAMPLES {
            if time.wrapping_sub(self.burst_start) < BURST_NANOS {
                self.interval = self.interval.saturating_mul(2);
            }
            (self.burst_start, self.burst_samples) = (time, 0);
        }
        let will_sleep_again = self.counts_switches && context.system_call(memory).was_asleep();
        let period = self.interval.saturating_add(will_sleep_again.into());
        if core::mem::replace(&mut self.period, period) != period {
            // A software event takes up a new period only when it is scheduled in.
            // SAFETY: neither request takes a pointer.
            unsafe {
                libc::ioctl(descriptor, PERF_EVENT_IOC_DISABLE, 0);
                set_period(descriptor, period);
                libc::ioctl(descriptor, PERF_EVENT_IOC_ENABLE, 0);
            }
        }
    }
}

/// Makes a timer expire after `first` nanoseconds, and then every `interval` in case a signal is lost.
pub fn set_timer(id: i32, first: u64, interval: u64) {
    const SECOND: u64 = 1_000_000_000;
    let span =
        |nanos: u64| libc::timespec { tv_sec: (nanos / SECOND) as i64, tv_nsec: (nanos % SECOND) as i64 };
    // Zero would disarm it.
    let setting = libc::itimerspec { it_value: span(first.max(1)), it_interval: span(interval) };
    // SAFETY: the kernel only reads `setting`.
    unsafe { arch::system_call(Call::TimerSettime, [id as usize, 0, &raw const setting as usize, 0]) };
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::{DISABLE, ENABLE};

    use super::*;

    #[test]
    fn the_requests_are_the_kernels() {
        let requests = [PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE];
        assert_eq!(requests.map(|request| request as u32), [ENABLE, DISABLE]);
    }
}
