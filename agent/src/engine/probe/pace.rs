//! Keeps a probe on a hot function from stalling the JVM. Each hit is a trap, which no interval makes cheaper.

use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use jprof_profile::options::{Access, MAX_EVENTS};
use jprof_sampler::clock::{self, Tid};
use jprof_sampler::probe::Budget;
use jprof_sampler::sample_header::EventIndex;
use perf_event_open_sys::ioctls;

use crate::engine::perf::PerfSource;
use crate::engine::perf_attributes::Attributes;

/// In the long run a probe takes one part in this many of the process's CPU time.
const DUTY: u64 = 5;
/// Or of one processor, if that is more. A process that is starved or throttled may not get much more.
const IDLE_DUTY: u64 = 100;
/// Lifted events go on once this many nanoseconds have been saved up.
const RESUME_AT: i64 = 20_000_000;
/// The nanoseconds of a uprobe's two traps, on a machine that has no breakpoint to measure.
const USUAL_TRAP_COST: u64 = 5000;

/// A late signal may still use its event's, so they are never freed.
static BUDGETS: [Budget; MAX_EVENTS] = [const { Budget::empty() }; MAX_EVENTS];

/// What the engine has to do.
pub enum Turn {
    Nothing,
    /// Handlers have begun to leave their events off.
    Lifted,
    /// Those can be turned on again.
    Resume,
}

/// The control thread's side of a budget.
pub struct Pace {
    budget: &'static Budget,
    /// The time and the process's CPU time at the last tick.
    last: (u64, u64),
    is_lifted: bool,
    /// The nanoseconds of this window, and those of them in which some thread's event was off.
    elapsed: u64,
    lifted: u64,
}

impl Pace {
    pub fn new(event: EventIndex) -> Pace {
        let budget = &BUDGETS[usize::from(event.0) % MAX_EVENTS];
        budget.reset();
        Pace {
            budget,
            last: (clock::now(), clock::process_cpu_time()),
            is_lifted: false,
            elapsed: 0,
            lifted: 0,
        }
    }

    pub fn budget(&self) -> &'static Budget {
        self.budget
    }

    pub fn tick(&mut self) -> Turn {
        let now = (clock::now(), clock::process_cpu_time());
        let (then, cpu_then) = std::mem::replace(&mut self.last, now);
        let credit =
            self.budget.refill(((now.0 - then) / IDLE_DUTY).max(now.1.saturating_sub(cpu_then) / DUTY));
        let was_lifted = self.is_lifted;
        self.is_lifted |= self.budget.take_lifted();
        self.elapsed += now.0 - then;
        // On average they were lifted half way between two ticks.
        self.lifted += (now.0 - then) * (u64::from(was_lifted) + u64::from(self.is_lifted)) / 2;
        match (was_lifted, self.is_lifted) {
            (false, true) => Turn::Lifted,
            (true, _) if credit >= RESUME_AT => Turn::Resume,
            _ => Turn::Nothing,
        }
    }

    /// Every thread's event has been turned on.
    pub fn resumed(&mut self) {
        self.is_lifted = false;
    }

    pub fn window_ended(&mut self) {
        (self.elapsed, self.lifted) = (0, 0);
    }

    pub fn note(&self) -> Option<String> {
        (self.lifted > 0).then(|| {
            format!(
                "The hits slowed the JVM so much that jprof stopped counting for {}% of the time, so the totals are \
                 too low. -i 1 counts every hit, whatever that costs.",
                (100 * u128::from(self.lifted)).div_ceil(self.elapsed.into())
            )
        })
    }
}

/// The nanoseconds of one trap: about a microsecond, but tens of them in a virtual machine.
pub fn trap_cost() -> u64 {
    static COST: OnceLock<u64> = OnceLock::new();
    *COST.get_or_init(|| measure().unwrap_or(USUAL_TRAP_COST))
}

/// Times a breakpoint on a function of the agent's, which sends no signal.
fn measure() -> Option<u64> {
    const CALLS: u64 = 16;
    #[inline(never)]
    fn trapped(number: u64) -> u64 {
        number.wrapping_mul(0x9E37_79B9)
    }
    let function = black_box(trapped as fn(u64) -> u64);
    let attributes = Attributes::breakpoint(function as usize as u64, Access::Execute, 1);
    let event = PerfSource::unmapped(attributes).open(Tid::current(), 1 << 20).ok()?;
    // SAFETY: the descriptor is open.
    unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) };
    let round = |_| {
        let before = clock::thread_cpu_time();
        (0..CALLS).for_each(|number| _ = black_box(function(number)));
        (clock::thread_cpu_time() - before) / CALLS
    };
    (0..4).map(round).min().map(|nanos| nanos.max(1))
}
