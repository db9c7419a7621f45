//! The event `cpu`, by a perf `cpu-clock` event or a CPU timer on each thread.

mod balances;
mod choice;
mod clocks;

use std::sync::Arc;

use jprof_profile::model::Coverage;
use jprof_profile::options::CpuEngine;
use jprof_sampler::clock;
use jprof_sampler::sample_header::EventIndex;
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};

use self::balances::Pools;
use self::choice::Policy;
use self::clocks::{Clocks, Sampled, Tag};
use super::per_thread::PerThread;
use super::perf::{LACKS_BUFFERS, PerfSource, explain_refusal};
use super::perf_attributes::Attributes;
use super::quota::{BUFFERS, DESCRIPTORS, TIMERS};
use super::stackless::Cause;
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::dispositions::{Sender, Signal};
use crate::procfs;
use crate::thread_registry::ThreadRegistry;

/// The engine.
pub struct Cpu {
    threads: Arc<PerThread<Clocks>>,
    pools: Pools,
    requested: CpuEngine,
    /// Why perf events that see the kernel could not be used.
    refusal: Option<String>,
    weights: Weights,
}

/// The weight of this window's samples, by what took them.
#[derive(Default)]
struct Weights {
    perf: u64,
    chosen_timers: u64,
    /// Timers on threads that should have had a perf event.
    spare_timers: u64,
}

impl Cpu {
    /// Starts sampling, with perf events where they are wanted and permitted.
    ///
    /// `ITIMER_PROF` is never used, even for `itimer`. It outlives `execve`, and then kills the new program; and its
    /// signal goes to any thread that waits for one.
    pub fn start(setup: Setup, requested: CpuEngine) -> Result<Cpu, String> {
        let source = clock_source(setup.event, setup.interval, setup.sampling.kernel_frames);
        let (policy, refusal) = policy_for(requested, &source);
        let (policy, refusal, signal) = match (policy != Policy::Timers)
            .then(|| setup.signals.claim(Sender::Perf))
        {
            Some(Ok(signal)) => (policy, refusal, signal),
            taken => {
                (Policy::Timers, refusal.or(taken.and_then(Result::err)), setup.signals.claim(Sender::Timer)?)
            }
        };
        Ok(Cpu::subscribe(setup.registry, signal, Clocks::new(source, policy), requested, refusal))
    }

    /// Starts in the middle of a recording, on a signal that was claimed for [`Sender::Perf`].
    pub fn take_over(
        registry: &ThreadRegistry,
        signal: Signal,
        event: EventIndex,
        interval: u64,
        kernel_frames: bool,
    ) -> Cpu {
        let source = clock_source(event, interval, kernel_frames);
        let (policy, refusal) = policy_for(CpuEngine::Auto, &source);
        Cpu::subscribe(registry, signal, Clocks::new(source, policy), CpuEngine::Auto, refusal)
    }

    fn subscribe(
        registry: &ThreadRegistry,
        signal: Signal,
        clocks: Clocks,
        requested: CpuEngine,
        refusal: Option<String>,
    ) -> Cpu {
        TIMERS.recount();
        if clocks.policy.sees_kernel() {
            DESCRIPTORS.recount();
            BUFFERS.recount();
        }
        let (pools, threads) = (Pools::new(clocks.timers), Arc::new(PerThread::new(clocks, signal)));
        registry.subscribe(threads.clone());
        Cpu { threads, pools, requested, refusal, weights: Weights::default() }
    }

    fn collect(&mut self, collector: &mut Collector) {
        let clocks = &self.threads.starter;
        for (tid, nanos) in self.pools.collect(&clocks.balances, collector) {
            clocks.add_stackless(tid, nanos, Cause::NoTick);
        }
        clocks.stackless.collect(collector);
    }

    /// Says which samples are from timers, and why.
    fn timer_notes(&self) -> Vec<String> {
        let (clocks, Weights { perf, chosen_timers, spare_timers }) = (&self.threads.starter, &self.weights);
        let limits = format!(
            "CPU timers see no kernel frames, and fire only at the scheduler's tick, every {} ms.",
            clocks.timers.tick.div_ceil(100_000) as f64 / 10.0
        );
        let share = |weight: u64, rest: &str| {
            let percent = 100 * u128::from(weight) / u128::from(perf + chosen_timers + spare_timers).max(1);
            (percent > 0).then(|| format!("{percent}% of the samples are from {rest}"))
        };
        let notes = match &self.refusal {
            Some(refusal) => [
                Some(format!("perf events were refused: {refusal}. {limits}")),
                share(*perf, "perf events that see only user code, on threads that hardly enter the kernel."),
            ],
            None if self.requested == CpuEngine::Itimer => {
                [Some(format!("itimer gives each thread a CPU timer, as ctimer does. {limits}")), None]
            }
            None if clocks.policy == Policy::Timers => [Some(limits), None],
            None => [
                share(
                    *chosen_timers,
                    &format!(
                        "CPU timers, on threads that switch so often that a perf event would slow them; \
                         -e cpu-clock gives them one anyway. {limits}"
                    ),
                ),
                share(
                    *spare_timers,
                    &format!("CPU timers, to leave the application its file descriptors. {limits}"),
                ),
            ],
        };
        notes.into_iter().flatten().collect()
    }
}

fn clock_source(event: EventIndex, interval: u64, kernel_frames: bool) -> PerfSource {
    let clock = PerfSource::unmapped(Attributes::plain(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into()));
    PerfSource { user_only: false, kernel_frames, mapped: kernel_frames, event, interval, ..clock }
}

/// How the clocks are chosen, and why perf events that see the kernel cannot be among them.
fn policy_for(requested: CpuEngine, source: &PerfSource) -> (Policy, Option<String>) {
    if matches!(requested, CpuEngine::Ctimer | CpuEngine::Itimer) {
        return (Policy::Timers, None);
    }
    let may_choose = requested == CpuEngine::Auto;
    match source.probe() {
        // No timer can keep an interval that is shorter than a tick.
        Ok(()) if may_choose && source.interval >= clock::tick_length() => (Policy::BySwitches, None),
        Ok(()) => (Policy::Perf, None),
        Err(error) => {
            // The first perf event on a machine takes milliseconds to open, so this is tried only when one is wanted.
            let allows_user_code =
                error.raw_os_error() == Some(libc::EACCES) && procfs::perf_event_paranoid() == Some(2);
            let policy = if may_choose && allows_user_code { Policy::UserCode } else { Policy::Timers };
            (policy, Some(explain_refusal(&error)))
        }
    }
}

impl Engine for Cpu {
    fn take(&mut self, Captured { header, mut sample, .. }: Captured, collector: &mut Collector) {
        let tag = Tag::from_bits(header.tag);
        if let Some(tag) = tag {
            sample.weight = self.pools.reweigh(&header, sample.weight, tag.is_young, collector);
        }
        *match tag {
            None => &mut self.weights.perf,
            Some(Tag { is_spare: true, .. }) => &mut self.weights.spare_timers,
            Some(_) => &mut self.weights.chosen_timers,
        } += sample.weight;
        if sample.weight > 0 {
            collector.tables.add(sample);
        }
    }

    fn tick(&mut self, collector: &mut Collector) {
        let (threads, clocks) = (&self.threads, &self.threads.starter);
        if clocks.policy != Policy::Timers {
            threads.restart(DESCRIPTORS.excess(), Sampled::has_perf_event);
        }
        if clocks.policy.sees_kernel() {
            threads.restart(BUFFERS.excess(), Sampled::has_buffer);
        }
        threads.restart(TIMERS.excess(), |sampled| !sampled.has_perf_event());
        threads.tick();
        collector.count_dropped(clocks.timers.event, threads.signal().take_dropped());
        self.collect(collector);
    }

    fn can_wait(&self) -> bool {
        DESCRIPTORS.is_negligible()
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.threads.check();
        self.collect(collector);
    }

    fn window_ended(&mut self) {
        self.threads.starter.stackless.window_ended();
        self.weights = Weights::default();
    }

    fn describe(&self, coverage: &mut Coverage) {
        let (clocks, weights) = (&self.threads.starter, &self.weights);
        let has_timers = weights.chosen_timers + weights.spare_timers > 0;
        let has_perf = weights.perf > 0 || !has_timers && clocks.policy.sees_kernel();
        coverage.engine = match self.requested {
            CpuEngine::Itimer => "itimer",
            _ if has_perf && has_timers => "perf+ctimer",
            _ if has_perf => "perf",
            _ => "ctimer",
        }
        .into();
        coverage.kernel_frames = Some(has_perf && clocks.perf.kernel_frames);
        coverage.notes.extend(self.timer_notes());
        coverage.notes.extend(clocks.lacks_buffers().then(|| LACKS_BUFFERS.into()));
        for (cause, rest) in [
            (
                Cause::NoTimer,
                "ran while no timer was to be had, so that time has no stack; raise `ulimit -i`",
            ),
            (
                Cause::NoTick,
                "ran only between the scheduler's ticks, so that time has no stack; perf events would see it",
            ),
            (Cause::SignalsBlocked, "ran with signals blocked, so that time has no stack"),
        ] {
            coverage.notes.extend(clocks.stackless.note(cause, rest));
        }
    }

    fn stop(&mut self) {
        self.threads.stop();
    }
}
