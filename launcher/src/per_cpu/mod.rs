//! Opens a perf event on each processor for a JVM's `cpu`, which only a privileged launcher can.
//!
//! The agent gets the descriptors and enables the events. The launcher keeps none, and pins nothing, so all of it ends
//! with the recording or with the JVM.

mod bpf;
mod program;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail, ensure};
use jprof_profile::options::{CpuEngine, Options, Source};
use jprof_profile::seccomp;
use jprof_profile::wire::{PerCpuEvents, Request, Verb};
use jprof_sampler::per_cpu::tick_table::TickTable;
use perf_event_open_sys::bindings::{PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_TIME, perf_event_attr};
use rustix::fs::{OFlags, fstat, major, minor};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::program::Target;
use crate::perf_access::{self, Access, CPU_CLOCK, Policy};
use crate::target::Process;

/// The events interrupt every process on the machine. Below this interval that shows, so they are the last resort.
const SHORT_INTERVAL: u64 = 1_000_000;
/// Each JVM has events of its own, so a command that starts many gets them for only this many at a time.
const MAX_JVMS: usize = 8;
/// The inode of the first pid namespace, whose first process BPF may not signal.
const FIRST_NAMESPACE: u64 = 0xEFFF_FFFC;
const CPU_DIRECTORY: &str = "/sys/devices/system/cpu";

/// Counts the recordings that have events.
static RECORDINGS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// To be kept for as long as a recording has its events.
pub struct Permit(#[expect(dead_code, reason = "it is held for its count")] Arc<()>);

/// The events for a request that begins a recording of `cpu`, if they can be had. Else the agent does without.
pub fn for_request(process: &Process, request: &Request) -> Option<(PerCpuEvents, Permit)> {
    let options = matches!(request.verb, Verb::Record | Verb::Start)
        .then(|| Options::from_settings(&request.settings).ok())??;
    let cpu = options.sampling.events.iter().find(|it| it.source == Source::Cpu(CpuEngine::Auto))?;
    let kernel_frames = options.sampling.kernel_frames;
    let has_own_events = || Policy::read().is_some_and(|policy| policy.access_of(process) == Access::Open);
    let permit = Permit(RECORDINGS.clone());
    if cpu.event.interval < SHORT_INTERVAL && has_own_events()
        || Arc::strong_count(&RECORDINGS) > 1 + MAX_JVMS
    {
        return None;
    }
    let mut events = open(process, kernel_frames).ok()?;
    // Whether this list shows addresses depends on who opened it.
    if kernel_frames && !options.destination.files.is_empty() {
        events.kernel_names = File::open("/proc/kallsyms").ok().map(OwnedFd::from);
    }
    Some((events, permit))
}

/// Opens the events, disabled. An error says why this JVM cannot have them.
pub fn open(process: &Process, kernel_frames: bool) -> anyhow::Result<PerCpuEvents> {
    ensure!(!seccomp::may_kill(), seccomp::MAY_KILL);
    // Before Linux 5.11, maps and programs count as locked memory.
    let locked = getrlimit(Resource::Memlock);
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
    let loaded = load(process, kernel_frames);
    let _ = setrlimit(Resource::Memlock, locked);
    let (table, program) = loaded?;
    let processors = processors()?;
    check_descriptors(process, processors.len())?;
    let event = |processor| Ok((processor, open_event(processor, &program, kernel_frames)?));
    let events = processors.into_iter().map(event).collect::<io::Result<_>>();
    Ok(PerCpuEvents { table, kernel_names: None, events: events.context("perf_event_open failed")? })
}

fn load(process: &Process, kernel_frames: bool) -> anyhow::Result<(OwnedFd, OwnedFd)> {
    let table = bpf::shared_value(size_of::<TickTable>()).map_err(refusal)?;
    let program = program::assemble(&identify(process)?, table.as_fd(), kernel_frames);
    Ok((table, program.load_for_perf_events().map_err(refusal)?))
}

fn refusal(error: io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        Some(libc::EPERM) => anyhow::anyhow!("BPF needs root, or CAP_BPF and CAP_PERFMON"),
        _ => anyhow::anyhow!("the kernel refused the BPF program ({error}); it needs Linux 5.8"),
    }
}

fn identify(process: &Process) -> anyhow::Result<Target> {
    let namespace = fstat(process.entry("ns/pid", OFlags::RDONLY)?)?;
    let pid = process.status()?.numbers("NSpid").last().copied().context("the JVM has exited")?;
    ensure!(
        (namespace.st_ino, pid) != (FIRST_NAMESPACE, 1),
        "BPF may not signal the machine's first process"
    );
    let device = u64::from(major(namespace.st_dev)) << 20 | u64::from(minor(namespace.st_dev));
    Ok(Target { device, inode: namespace.st_ino, pid })
}

/// The processors that are online.
fn processors() -> anyhow::Result<Vec<u32>> {
    let read = |name: &str| std::fs::read_to_string(format!("{CPU_DIRECTORY}/{name}"));
    for name in ["isolated", "nohz_full"] {
        if read(name).is_ok_and(|list| list.starts_with(|first: char| first.is_ascii_digit())) {
            bail!("this machine keeps interrupts off some processors ({CPU_DIRECTORY}/{name})");
        }
    }
    let online = read("online").ok().and_then(|list| parse_list(&list));
    online.with_context(|| format!("cannot read {CPU_DIRECTORY}/online"))
}

/// The numbers in the kernel's form of a list, such as `0-3,8`.
fn parse_list(list: &str) -> Option<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(u32::from(first.parse::<u16>().ok()?)..=u32::from(last.parse::<u16>().ok()?))
    };
    Some(list.trim().split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The agent keeps to the same budget, but could only give back what it had already been sent.
fn check_descriptors(process: &Process, needed: usize) -> anyhow::Result<()> {
    let limit = process.descriptor_limit().map_or(usize::MAX, |limit| limit as usize);
    // From Linux 6.2 on, the directory's size is the count.
    let used = match fstat(process.entry("fd", OFlags::DIRECTORY)?)?.st_size {
        0 => process.numeric_entries("fd").count(),
        count => count as usize,
    };
    ensure!(
        needed <= limit / 8 && used <= limit / 2,
        "the JVM is short of file descriptors; raise its limit"
    );
    Ok(())
}

fn open_event(processor: u32, program: &OwnedFd, kernel_frames: bool) -> io::Result<OwnedFd> {
    let mut attributes = perf_event_attr { type_: CPU_CLOCK.0, config: CPU_CLOCK.1, ..Default::default() };
    attributes.sample_type =
        (PERF_SAMPLE_TIME | if kernel_frames { PERF_SAMPLE_CALLCHAIN } else { 0 }).into();
    attributes.__bindgen_anon_1.sample_period = SHORT_INTERVAL;
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_exclude_idle(1);
    attributes.set_exclude_callchain_user(1);
    attributes.set_write_backward(1);
    let event = perf_access::open(attributes, -1, processor as i32)?;
    // SAFETY: both descriptors are open, and the request takes no pointer.
    match unsafe { perf_event_open_sys::ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd() as u32) } {
        0 => Ok(event),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_processors_may_have_gaps() {
        assert_eq!(parse_list("0-2,5,7-8\n"), Some(vec![0, 1, 2, 5, 7, 8]));
        assert_eq!(["", "0-", "0-99999999"].map(parse_list), [None, None, None]);
    }
}
