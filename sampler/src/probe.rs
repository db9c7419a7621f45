//! Turns the hits of a breakpoint or a uprobe into samples, within a budget.
//!
//! Each hit's registers are in the event's buffer, and tell the application's hits from those in the handlers of other
//! events.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crate::arch::{self, perf_registers};
use crate::capture::Origin;
use crate::context::Context;
use crate::perf_ring::{KernelStack, PerfRing, set_period};
use crate::random::Random;
use crate::sample_header::SampleHeader;
use crate::sampler::Sampler;
use crate::stacks;

/// In a sample's tag, beside the number of its hits: the signal came when the thread had moved on.
pub const LATE: u64 = 1 << 63;
/// The argument was too large to be a size, and weighs nothing.
pub const NO_SIZE: u64 = 1 << 62;
/// The interval had been raised.
pub const THINNED: u64 = 1 << 61;
/// The bits of the number.
pub const HITS: u64 = THINNED - 1;

/// The most CPU time, in nanoseconds, that a probe has in hand. Below half of it, the interval is raised.
const FULL_CREDIT: i64 = 4_000_000_000;
/// Each hit costs a trap whatever the interval, so the handler looks at the budget at least this often.
pub const LONGEST_PERIOD: u64 = 1024;
/// From here on a value is a pointer or a negative number, and a few of them would overflow a sum.
const LARGEST_SIZE: u64 = 1 << 40;
const LONGEST_INSTRUCTION: u64 = 15;
const WORD: u64 = size_of::<u64>() as u64;

/// The CPU time that one event's traps and samples may still take, on all threads together.
///
/// Handlers spend it, because the control thread may be held at a safepoint by the very threads that a probe slows.
#[derive(Default)]
pub struct Budget {
    credit: AtomicI64,
    has_lifted: AtomicBool,
}

impl Budget {
    /// One with nothing in it.
    pub const fn empty() -> Budget {
        Budget { credit: AtomicI64::new(0), has_lifted: AtomicBool::new(false) }
    }

    /// Fills it, for a new recording.
    pub fn reset(&self) {
        self.credit.store(FULL_CREDIT, Relaxed);
        self.has_lifted.store(false, Relaxed);
    }

    /// Adds nanoseconds, and gives how many there are now.
    pub fn refill(&self, nanos: u64) -> i64 {
        let added = FULL_CREDIT.saturating_sub(self.credit.load(Relaxed)).min(nanos as i64);
        self.credit.fetch_add(added, Relaxed).saturating_add(added)
    }

    /// Whether a handler has left its thread's event off for want of credit, since the last call.
    pub fn take_lifted(&self) -> bool {
        self.has_lifted.swap(false, Relaxed)
    }
}

/// What all threads' events have in common.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The hits that a sample stands for.
    pub interval: u64,
    /// The argument that a hit weighs, from 1.
    pub argument: Option<u8>,
    /// The nanoseconds of one trap.
    pub trap_cost: u64,
    /// `None` if every hit is sampled, whatever that costs.
    pub budget: Option<&'static Budget>,
    /// The most hits that the kernel is asked to count before a signal.
    pub longest_period: u64,
    /// Whether another probe's handler may hit this one, which only a buffer tells from the application's hits.
    pub needs_buffer: bool,
}

/// The registers at one hit.
#[derive(Clone, Copy)]
struct Hit {
    pc: u64,
    stack_pointer: u64,
    /// The argument, or 1.
    value: u64,
}

/// Hits, and what they weigh.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// How many.
    pub hits: u64,
    /// Their weight.
    pub weight: u64,
    flags: u64,
}

impl Tally {
    fn add(&mut self, hits: u64, value: u64) {
        self.hits = self.hits.saturating_add(hits);
        match value < LARGEST_SIZE {
            true => self.weight = self.weight.saturating_add(hits.saturating_mul(value)),
            false => self.flags |= NO_SIZE,
        }
    }
}

/// What a buffer held.
#[derive(Default)]
pub(crate) struct Found {
    newest: Option<Hit>,
    /// The application's hits before that.
    earlier: Tally,
    /// The overflows in the agent's handlers.
    own: u64,
}

impl Terms {
    fn argument_register(&self) -> Option<u32> {
        perf_registers::ARGUMENTS.get(usize::from(self.argument?).wrapping_sub(1)).copied()
    }

    /// `perf_event_attr::sample_regs_user`.
    pub fn registers(&self) -> u64 {
        let argument = self.argument_register().map_or(0, |number| 1u64.wrapping_shl(number));
        1 << perf_registers::PC | 1 << perf_registers::STACK_POINTER | argument
    }

    /// The hits that are left in the buffer of a thread that takes no more signals.
    pub fn undelivered(&self, ring: PerfRing) -> Tally {
        let period = self.interval.min(self.longest_period);
        let Found { newest, mut earlier, .. } = self.read(ring, period);
        newest.inspect(|hit| earlier.add(period, hit.value));
        earlier
    }

    fn read(&self, ring: PerfRing, period: u64) -> Found {
        let (mut found, mask, handlers) = (Found::default(), self.registers(), stacks::span());
        let lost = ring.consume_registers(mask, |register| {
            let hit = Hit {
                pc: register(perf_registers::PC),
                stack_pointer: register(perf_registers::STACK_POINTER),
                value: self.argument_register().map_or(1, register),
            };
            if handlers.contains(&hit.stack_pointer) {
                found.own = found.own.saturating_add(1);
            } else if let Some(earlier) = found.newest.replace(hit) {
                found.earlier.add(period, earlier.value);
            }
        });
        found.earlier.add(lost.saturating_mul(period), self.argument.is_none().into());
        found
    }

    /// Without a buffer, the signal is taken to have come at once.
    fn guess(&self, context: Context) -> Found {
        let value = self.argument.map_or(1, |number| arch::argument(context.0, number));
        let hit = Hit { pc: context.pc().0, stack_pointer: context.stack_pointer().0, value };
        Found { newest: Some(hit), ..Found::default() }
    }
}

/// The state of one thread's event.
#[derive(Clone, Copy)]
pub struct Probe {
    terms: Terms,
    /// The hits that the next sample stands for.
    goal: u64,
    /// Those of them that have been.
    pending: u64,
    /// The hits that the kernel counts before the next signal.
    period: u64,
    random: Random,
}

impl Probe {
    /// A random head start gives a thread with few hits its fair chance of a sample.
    pub fn new(terms: Terms, mut random: Random) -> Probe {
        let pending = random.below(terms.interval);
        let period = terms.interval.saturating_sub(pending).min(terms.longest_period).max(1);
        Probe { terms, goal: terms.interval, pending, period, random }
    }

    /// The period to open the event with.
    pub fn period(&self) -> u64 {
        self.period
    }

    /// Whether it can run on a thread that has this buffer.
    pub(crate) fn can_run_with(&self, ring: Option<PerfRing>) -> bool {
        ring.is_some() || !self.terms.needs_buffer
    }

    /// The hits since the last signal, unless all were in the agent's handlers. This calls nothing of libc.
    pub(crate) fn find(&mut self, ring: Option<PerfRing>, context: Context) -> Option<Found> {
        let found = ring.map_or_else(|| self.terms.guess(context), |ring| self.terms.read(ring, self.period));
        self.pending = self.pending.saturating_add(found.own.saturating_mul(self.period.saturating_sub(1)));
        (found.newest.is_some() || found.earlier.hits > 0).then_some(found)
    }

    /// Takes the samples that are due, and gives the number of traps since the last signal.
    pub(crate) fn sample(
        &mut self,
        header: SampleHeader,
        found: &Found,
        context: Context,
        sampler: &Sampler,
    ) -> u64 {
        let Found { newest, earlier: mut late, own } = *found;
        let overflows = own.saturating_add(newest.is_some().into());
        let traps = late.hits.saturating_add(overflows.saturating_mul(self.period));
        let mut prompt = Tally::default();
        match newest {
            Some(hit) if hit.is_at(context) => {
                self.pending = self.pending.saturating_add(self.period);
                if self.pending >= self.goal {
                    prompt.add(core::mem::take(&mut self.pending), hit.value);
                }
            }
            Some(hit) => late.add(self.period, hit.value),
            None => {}
        }
        let thinned = if self.goal > self.terms.interval { THINNED } else { 0 };
        for (Tally { hits, weight, flags }, kind) in [(prompt, thinned), (late, LATE)] {
            if hits > 0 {
                let header = SampleHeader { weight, tag: hits & HITS | flags | kind, ..header };
                sampler.record(header, Origin::Signal(context), KernelStack::default());
            }
        }
        traps
    }

    /// Pays for the traps and for this signal, and plans the next. Says whether the event may be turned on again.
    pub(crate) fn settle(&mut self, descriptor: c_int, traps: u64, handler_time: u64) -> bool {
        let Terms { interval, trap_cost, budget, .. } = self.terms;
        // Turning the event off and on, and the signal itself, take about as long as two more traps.
        let signal_cost = handler_time.saturating_add(trap_cost.saturating_mul(2));
        let cost = traps.saturating_mul(trap_cost).saturating_add(signal_cost) as i64;
        let credit = budget.map_or(FULL_CREDIT, |it| it.credit.fetch_sub(cost, Relaxed).saturating_sub(cost));
        if self.pending == 0 {
            // Then the samples take a quarter of the time of the traps. A fixed stride could keep in step with a loop.
            let stride =
                signal_cost.saturating_mul(4).checked_div(trap_cost).unwrap_or(0).clamp(8, LONGEST_PERIOD);
            let raised = (stride / 2).saturating_add(self.random.below(stride));
            self.goal = if credit < FULL_CREDIT / 2 { interval.max(raised) } else { interval };
        }
        let period = self.goal.saturating_sub(self.pending).min(self.terms.longest_period).max(1);
        if core::mem::replace(&mut self.period, period) != period {
            set_period(descriptor, period);
        }
        budget.filter(|_| credit <= 0).inspect(|budget| budget.has_lifted.store(true, Relaxed)).is_none()
    }
}

impl Hit {
    /// Whether the thread is still there. A uprobe's signal comes after the instruction, which may be a jump.
    fn is_at(&self, context: Context) -> bool {
        context.pc().0.wrapping_sub(self.pc) <= LONGEST_INSTRUCTION
            || context.stack_pointer().0.abs_diff(self.stack_pointer) <= WORD
    }
}
