//! perf's counters, and the kernel's tracepoints and kprobes.

use std::ffi::{CString, c_int};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jprof_profile::model::Coverage;
use jprof_profile::options::PerfSpec;
use jprof_sampler::clock::Tid;
use jprof_sampler::random::Random;
use jprof_sampler::thread_timer::{Counter, Driver};
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS, PERF_TYPE_BREAKPOINT, PERF_TYPE_RAW,
    PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

use super::per_thread::{PerThread, Starter};
use super::perf::{LACKS_BUFFERS, PerfEvent, PerfSource, explain_refusal};
use super::perf_attributes::{Attributes, Devices};
use super::quota::{BUFFERS, DESCRIPTORS, Need};
use super::stackless::{Amount, Cause, Stackless};
use super::{Engine, Setup};
use crate::collector::{Captured, Collector};
use crate::dispositions::Sender;

const TRACING: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

struct Counters {
    source: PerfSource,
    /// A kprobe's function, which the kernel reads each time that the event is opened.
    _function: Option<CString>,
    counts_switches: bool,
    lacks_buffers: AtomicBool,
    stackless: Stackless,
}

impl Starter for Counters {
    type Running = PerfEvent;

    fn start(&self, tid: Tid, signal: c_int, _: Need) -> Option<(PerfEvent, u64)> {
        let permit = DESCRIPTORS.take(Need::Busy)?;
        // A random first period gives a thread with few events its fair chance of a sample.
        let (interval, counts_switches) = (self.source.interval, self.counts_switches);
        let period = 1 + Random::seeded(tid.0.into()).below(interval);
        let counter = Counter { interval, period, counts_switches, ..Counter::default() };
        let driver = |descriptor| Driver::Counter(descriptor, counter);
        let event = self.source.start(tid, signal, period, permit, Need::Busy, driver)?;
        self.lacks_buffers.fetch_or(!event.is_mapped(), Ordering::Relaxed);
        Some((event, tid.cpu_time()?))
    }

    /// A counter does not follow CPU time, so all that is known is whether its signal is outstanding.
    fn lateness(&self, _: Tid, event: &PerfEvent, _: u64) -> u64 {
        event.may_have_undelivered().into()
    }

    fn finish(&self, tid: Tid, event: PerfEvent, cause: Cause) {
        if let count @ 1.. = event.take_undelivered() {
            let weight = count.saturating_mul(self.source.interval);
            self.stackless.add(tid, cause, Amount { weight, count, is_asleep: false });
        }
    }

    /// The events of that time were not counted, so the thread can only be named.
    fn account(&self, tid: Tid, _: u64, cause: Cause) {
        if cause != Cause::ThreadStart {
            self.stackless.add(tid, cause, Amount::default());
        }
    }
}

/// The engine.
pub struct Counting {
    threads: Arc<PerThread<Counters>>,
    /// Why events in the kernel are left out.
    refusal: Option<String>,
    longest_interval: u64,
}

/// The folder that has one for each group of tracepoints.
fn tracepoints() -> Option<String> {
    TRACING.iter().map(|root| format!("{root}/events")).find(|events| std::fs::read_dir(events).is_ok())
}

fn tracepoint(events: &str, name: &str) -> Option<Attributes> {
    let id = std::fs::read_to_string(format!("{events}/{}/id", name.replace(':', "/"))).ok()?;
    Some(Attributes::plain(PERF_TYPE_TRACEPOINT, id.trim().parse().ok()?))
}

fn software(config: u32) -> Attributes {
    Attributes::plain(PERF_TYPE_SOFTWARE, config.into())
}

/// A signal wakes a sleeping thread, which causes one more such event when it goes back to sleep.
fn is_switch(attributes: Attributes) -> bool {
    attributes == software(PERF_COUNT_SW_CONTEXT_SWITCHES)
        || attributes.perf_type == PERF_TYPE_TRACEPOINT
            && tracepoints().and_then(|events| tracepoint(&events, "sched:sched_switch")) == Some(attributes)
}

/// Why the kernel refused an event, where its numbers are the user's own.
fn explain(spec: Option<&PerfSpec>, error: &io::Error) -> String {
    let is_invalid = matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOENT | libc::EILSEQ));
    match (spec, error.raw_os_error()) {
        (Some(PerfSpec::Kprobe { .. } | PerfSpec::Breakpoint(_)), Some(libc::EACCES | libc::EPERM)) => {
            "a probe in the kernel needs CAP_SYS_ADMIN, and a kernel that is not locked down; give the JVM that".into()
        }
        (Some(PerfSpec::Kprobe { .. }), _) if is_invalid => {
            "the kernel has no such function or instruction, or allows no probe there; see /proc/kallsyms".into()
        }
        (Some(PerfSpec::Breakpoint(_)), _) if is_invalid => {
            "the kernel allows no breakpoint at that address of its own; try a tracepoint".into()
        }
        (Some(PerfSpec::TracepointId(_)), _) if is_invalid => {
            format!("this kernel has no tracepoint with that id; see {}/events/GROUP/NAME/id", TRACING[0])
        }
        (Some(PerfSpec::Pmu { .. } | PerfSpec::Raw(_)), Some(libc::EINVAL)) => {
            "the PMU has no such event, or cannot sample one thread; try it with `perf record`".into()
        }
        _ => explain_refusal(error),
    }
}

impl Counting {
    /// Starts sampling a tracepoint such as `sched:sched_switch`.
    pub fn start_tracepoint(setup: Setup, name: &str) -> Result<Counting, String> {
        let events = tracepoints().ok_or_else(|| {
            format!("cannot record {name}: the JVM cannot read {0}; mount tracefs there, and let its user read it", TRACING[0])
        })?;
        let attributes = tracepoint(&events, name).ok_or_else(|| {
            format!("unknown event '{name}': this kernel has no such tracepoint; see {events}")
        })?;
        Counting::start(setup, name, attributes)
    }

    /// Starts sampling an event that its name spells out, other than a probe in the process's own memory.
    pub fn start_spelled(setup: Setup, name: &str, spec: &PerfSpec) -> Result<Counting, String> {
        let mut function = None;
        let attributes = match spec {
            PerfSpec::TracepointId(id) => Ok(Attributes::plain(PERF_TYPE_TRACEPOINT, *id)),
            PerfSpec::Raw(config) => Ok(Attributes::plain(PERF_TYPE_RAW, *config)),
            PerfSpec::Pmu { device, terms } => Devices::of_system().descriptor(device, terms),
            PerfSpec::Kprobe { location, is_return } => {
                function = location.symbol.as_deref().and_then(|name| CString::new(name).ok());
                Devices::of_system().probe("kprobe", function.as_deref(), location.offset, *is_return)
            }
            PerfSpec::Breakpoint(it) if it.argument.is_none() => {
                Ok(Attributes::breakpoint(it.location.offset, it.access, it.length))
            }
            PerfSpec::Breakpoint(_) | PerfSpec::Uprobe { .. } => {
                Err("the arguments of the kernel's functions cannot be read; leave {N} out".into())
            }
        };
        let attributes = attributes.map_err(|reason| format!("cannot record {name}: {reason}"))?;
        Counting::open(setup, name, attributes, Some(spec), function)
    }

    /// Starts sampling an event by its numbers.
    pub fn start(setup: Setup, name: &str, attributes: Attributes) -> Result<Counting, String> {
        Counting::open(setup, name, attributes, None, None)
    }

    fn open(
        setup: Setup,
        name: &str,
        attributes: Attributes,
        spec: Option<&PerfSpec>,
        function: Option<CString>,
    ) -> Result<Counting, String> {
        let (mut source, counts_switches, event) =
            (PerfSource::of(attributes, &setup), is_switch(attributes), setup.event);
        source.is_slow_to_close = matches!(spec, Some(PerfSpec::Kprobe { .. }));
        let refusal = source.probe().err().map(|error| explain(spec, &error));
        if let Some(refusal) = &refusal {
            (source.user_only, source.kernel_frames) = (true, false);
            let only_in_kernel = counts_switches
                || [PERF_TYPE_TRACEPOINT, PERF_TYPE_BREAKPOINT].contains(&attributes.perf_type)
                || attributes == software(PERF_COUNT_SW_CPU_MIGRATIONS)
                || matches!(spec, Some(PerfSpec::Kprobe { .. }));
            let cannot = |reason: &str| format!("cannot record {name}: {reason}");
            source.probe().map_err(|error| cannot(&explain(spec, &error)))?;
            if only_in_kernel {
                return Err(cannot(refusal));
            }
        }
        let counters = Counters {
            source,
            _function: function,
            counts_switches,
            lacks_buffers: false.into(),
            stackless: Stackless::new(event),
        };
        let signal =
            setup.signals.claim(Sender::Perf).map_err(|reason| format!("cannot record {name}: {reason}"))?;
        let threads = Arc::new(PerThread::new(counters, signal));
        DESCRIPTORS.recount();
        BUFFERS.recount();
        setup.registry.subscribe(threads.clone());
        Ok(Counting { threads, refusal, longest_interval: 0 })
    }
}

/// A drain's work for a perf event on each thread: gives back what is over the quotas, and collects what has no stack.
pub(super) fn tick_threads<S: Starter<Running = PerfEvent>>(
    threads: &PerThread<S>,
    source: &PerfSource,
    stackless: &Stackless,
    collector: &mut Collector,
) {
    threads.restart(DESCRIPTORS.excess(), |_| true);
    threads.restart(BUFFERS.excess(), PerfEvent::is_mapped);
    threads.tick();
    stackless.collect(collector);
    collector.count_dropped(source.event, threads.signal().take_dropped());
}

impl Engine for Counting {
    fn take(&mut self, captured: Captured, collector: &mut Collector) {
        self.longest_interval = self.longest_interval.max(captured.header.tag);
        collector.tables.add(captured.sample);
    }

    fn tick(&mut self, collector: &mut Collector) {
        let Counters { source, stackless, .. } = &self.threads.starter;
        tick_threads(&self.threads, source, stackless, collector);
    }

    fn flush(&mut self, collector: &mut Collector) {
        self.threads.check();
        self.threads.starter.stackless.collect(collector);
    }

    fn window_ended(&mut self) {
        self.threads.starter.stackless.window_ended();
    }

    fn describe(&self, coverage: &mut Coverage) {
        let counters = &self.threads.starter;
        coverage.engine = "perf".into();
        coverage.kernel_frames = Some(counters.source.kernel_frames);
        if let Some(refusal) = &self.refusal {
            coverage.notes.push(format!("Only events in user code were counted: {refusal}."));
        }
        if self.longest_interval > counters.source.interval {
            let longest = self.longest_interval;
            coverage.notes.push(format!(
                "The event was so frequent that some threads were sampled once in {longest}; the weights allow for it."
            ));
        }
        if counters.lacks_buffers.load(Ordering::Relaxed) && counters.source.kernel_frames {
            coverage.notes.push(LACKS_BUFFERS.into());
        }
        describe_missed_threads(&counters.stackless, coverage);
    }

    fn stop(&mut self) {
        self.threads.stop();
    }
}

/// Names the threads on which a perf event did not count for a time.
pub fn describe_missed_threads(stackless: &Stackless, coverage: &mut Coverage) {
    let no_event =
        "were not sampled for a time, to leave the application its file descriptors; raise `ulimit -n`";
    coverage.notes.extend(stackless.note(Cause::NoTimer, no_event));
    let blocked = "ran with signals blocked, and the events of that time are missing";
    coverage.notes.extend(stackless.note(Cause::SignalsBlocked, blocked));
}
