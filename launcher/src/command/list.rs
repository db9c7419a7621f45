//! `jprof list`: the events that really open, here or in a JVM.

use std::io::ErrorKind;

use clap::Args;
use jprof_profile::model::{EVENT_KINDS, EventKind, EventSpec};
use jprof_profile::options::{PERF_COUNTERS, PerfSpec, Setting, Source};
use jprof_profile::transform::printable;
use jprof_profile::wire::{Probe, Record, Verb};

use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::perf_access::{self, CPU_CLOCK, TRACEPOINT};
use crate::{attach, console, per_cpu, session};

/// The names that choose an engine of `cpu`.
const CPU_ENGINES: [(&str, &str); 3] = [
    ("cpu-clock", "processor time, by a perf event on every thread"),
    ("ctimer", "processor time, by a CPU timer per thread"),
    ("itimer", "the same as ctimer"),
];
const A_TRACEPOINT: (&str, &str) =
    ("sched:sched_switch", "or any other GROUP:NAME in /sys/kernel/tracing/events");
const A_FUNCTION: (&str, &str) = ("malloc", "or any other native function, by a hardware breakpoint");
const A_KPROBE: (&str, &str) = ("kprobe:vfs_read", "or any other function of the kernel");
const NOT_PERMITTED: &str = "not permitted; see `jprof doctor`";

const FORMS: &str = "
Events that are spelled out:
  FUNCTION[+OFF][{N}]    a native function's calls, as os::malloc or 'JVM_Get*'; {N} weighs each by that argument
  mem:WHERE[/LEN][:rwx]  accesses to an address, or to SYMBOL[+OFF]
  uprobe:PATH:FUNCTION   or uprobe:PATH+OFF, and uretprobe; the file may be loaded later
  kprobe:FUNCTION[+OFF]  and kretprobe
  trace:ID               a tracepoint by its number
  rNNN, PMU/TERMS/       a processor's own event, as r4d2 or cpu/event=0xd2,umask=4/
";

const METHODS: &str = "
Java methods, which `--trace PATTERN` counts and times, and `-e PATTERN` samples:
  pkg.Class.method       with * and an optional signature, as 'pkg.Class.find*(String,int)'
  @pkg.Annotation        the methods that have it, and the public ones of the classes that do
  --requests             needs no pattern: the requests and queries of known frameworks
";

/// Each name that `-e` takes, apart from perf's counters, with what it records.
fn described() -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_kind = |spec: &'static EventSpec| {
        let engines = CPU_ENGINES.into_iter().filter(|_| spec.kind == EventKind::Cpu);
        spec.help.map(|help| (spec.name, help)).into_iter().chain(engines)
    };
    EVENT_KINDS.iter().flat_map(of_kind).chain([A_TRACEPOINT, A_FUNCTION, A_KPROBE])
}

/// List the events that can be recorded on this machine, or in one JVM
#[derive(Args)]
#[command(
    after_help = "Examples:\n  jprof list\n  jprof list 4121    loads the agent, and tries each event inside the JVM"
)]
pub struct List {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

impl List {
    /// Tries every event, and prints the outcome.
    pub fn run(self) -> anyhow::Result<Exit> {
        let names = described().map(|(name, _)| name).chain(PERF_COUNTERS.iter().map(|counter| counter.name));
        let mut probes = Vec::new();
        if let Some(target) = &self.target {
            let settings = names.map(|name| Setting::new("event", name)).collect();
            let jvm = attach::find(target)?;
            session::ask(&jvm, self.agent.agent_dir.as_deref(), Verb::Probe, settings, |record| {
                if let Record::Probe(probe) = record {
                    probes.push(probe);
                }
                Ok(())
            })?;
            // The agent has tried only what it can open itself.
            let has_own_engine =
                |probe: &&mut Probe| probe.event == "cpu" && per_cpu::open(&jvm.process, true).is_ok();
            probes.iter_mut().filter(has_own_engine).for_each(|probe| probe.remark.clear());
        } else {
            probes = names.map(try_here).collect::<anyhow::Result<_>>()?;
        }
        console::print(table(&probes) + FORMS + METHODS)?;
        Ok(Exit::DONE)
    }
}

fn try_here(name: &str) -> anyhow::Result<Probe> {
    let probe =
        |available, remark: &str| Probe { event: name.to_owned(), available, remark: remark.to_owned() };

    let (event, is_in_kernel) = match Source::named(name)? {
        _ if matches!(name, "cpu" | "cpu-clock") && perf_access::try_open(CPU_CLOCK, true).is_err() => {
            return Ok(probe(true, "here by timers, with no kernel frames; see `jprof doctor`"));
        }
        Source::Counter(counter) => {
            ((counter.perf_type, counter.config), matches!(name, "context-switches" | "cpu-migrations"))
        }
        Source::Tracepoint(_) => match perf_access::tracepoint_id(name) {
            Some(id) => ((TRACEPOINT, id), true),
            None => {
                return Ok(probe(false, "tracefs is not mounted, or not readable, at /sys/kernel/tracing"));
            }
        },
        Source::Spelled(_, spec) => {
            let (outcome, lack) = match spec {
                PerfSpec::Kprobe { .. } => {
                    (perf_access::try_kprobe(c"vfs_read"), "this kernel has no kprobes")
                }
                _ => (perf_access::try_breakpoint(), "this machine has no hardware breakpoints"),
            };
            return Ok(match outcome {
                Ok(()) => probe(true, ""),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => probe(false, NOT_PERMITTED),
                Err(_) => probe(false, lack),
            });
        }
        _ => return Ok(probe(true, "")),
    };
    Ok(match perf_access::try_open(event, is_in_kernel) {
        Ok(()) => probe(true, ""),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => probe(false, NOT_PERMITTED),
        Err(_) => probe(false, "this machine has no such counter, as is usual in a virtual machine"),
    })
}

fn table(probes: &[Probe]) -> String {
    let mut text = String::new();
    for (heading, available) in [("Available:\n", true), ("\nNot available:\n", false)] {
        for (index, probe) in probes.iter().filter(|probe| probe.available == available).enumerate() {
            let meaning =
                described().find(|(name, _)| available && *name == probe.event).map(|(_, meaning)| meaning);
            let remarks: Vec<&str> =
                meaning.into_iter().chain([probe.remark.as_str()]).filter(|part| !part.is_empty()).collect();
            let line = format!("  {:<22} {}", probe.event, remarks.join("; "));
            text += &format!("{}{}\n", if index == 0 { heading } else { "" }, printable(line.trim_end()));
        }
    }
    text
}
