//! `jprof doctor`: what would stand in a profile's way, and the fix.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use clap::Args;
use jprof_profile::cgroup::{CpuGroup, Quota, Throttling};
use jprof_profile::seccomp::MAY_KILL;
use jprof_profile::symbols::{Names, TargetFiles};
use jprof_profile::transform::printable;
use jprof_profile::wire::Activity;

use crate::attach::{self, TargetFs, UnpackedLibrary};
use crate::console;
use crate::exit::Exit;
use crate::flags::AgentFlags;
use crate::per_cpu;
use crate::perf_access::{self, Access, CPU_CLOCK, Policy};
use crate::session::background;
use crate::target::{self, Jvm, Process, Runtime};

/// The agent's socket, and the files that it opens for a moment.
const DESCRIPTORS_NEEDED: u64 = 16;
/// A JVM that is throttled in at most one of this many periods, as while it starts, is not held back by its limit.
const RARE_THROTTLING: u64 = 100;
/// What a JVM that may not open perf events lacks, without the launcher's events and with them.
const NO_KERNEL_FRAMES: &str = "cpu uses CPU timers and has no kernel frames";
const NO_KERNEL_COUNTERS: &str = "context-switches and tracepoints cannot be recorded";

/// Say what would stand in a profile's way, here or in one JVM, and the fix; exits with 1 if anything blocks it
#[derive(Args)]
#[command(after_help = "Examples:\n  jprof doctor\n  jprof doctor 4121")]
pub struct Doctor {
    /// A pid, or a main class or jar name that exactly one JVM has
    target: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

/// The outcome of one check, in words that give the fix too.
enum Finding {
    Fine(String),
    /// A profile is possible, but sees less.
    Limited(String),
    Blocked(String),
}

use Finding::{Blocked, Fine, Limited};

impl From<anyhow::Result<String>> for Finding {
    fn from(result: anyhow::Result<String>) -> Finding {
        result.map_or_else(|error| Blocked(format!("{error:#}")), Fine)
    }
}

impl Doctor {
    /// Prints a line for each check. A JVM that does not have the agent yet is not touched.
    pub fn run(self) -> anyhow::Result<Exit> {
        let agent_dir = self.agent.agent_dir.as_deref();
        let mut findings = match &self.target {
            Some(target) => examine(target::find(target)?, agent_dir),
            None => vec![
                ("agent", UnpackedLibrary::for_own_use(agent_dir).map(|library| unpacked(&library)).into()),
                ("perf events", own_perf_events()),
                ("JVMs", Fine(format!("{} here; `jprof doctor PID` examines one", target::all()?.len()))),
            ],
        };
        findings.push(("kernel symbols", kernel_symbols()));
        console::print_with(|out| {
            findings.iter().try_for_each(|(subject, finding)| {
                let (verdict, text) = match finding {
                    Fine(text) => ("ok", text),
                    Limited(text) => ("limited", text),
                    Blocked(text) => ("BLOCKED", text),
                };
                writeln!(out, "{verdict:<8} {subject:<15} {}", printable(text))
            })
        })?;
        Ok(if findings.iter().any(|(_, finding)| matches!(finding, Blocked(_))) {
            Exit::FAILED
        } else {
            Exit::DONE
        })
    }
}

fn examine(jvm: Jvm, agent_dir: Option<&Path>) -> Vec<(&'static str, Finding)> {
    let (jvm, readiness) = attach::await_start(jvm);
    let is_ready = readiness.is_ok();
    let version = jvm.version().unwrap_or_else(|| "of unknown version".into());
    let readiness = readiness.and_then(|()| attach::check_listener(&jvm));
    let mut findings = vec![(
        "attach",
        readiness.map(|()| format!("HotSpot {version}, run by {}", jvm.process.user)).into(),
    )];
    if jvm.runtime != Runtime::HotSpot {
        return findings;
    }
    if is_ready {
        let placed = TargetFs::of(&jvm.process)
            .map_err(Into::into)
            .and_then(|target_fs| attach::place(&jvm, &target_fs, agent_dir));
        findings.push(("agent", placed.map(|library| unpacked(&library)).into()));
        findings.push(("recording", recording(&jvm, agent_dir)));
    }
    let per_cpu = per_cpu::open(&jvm.process, true).map(drop);
    let loss = if per_cpu.is_ok() { NO_KERNEL_COUNTERS } else { NO_KERNEL_FRAMES };
    findings.push(("cpu engine", cpu_engine(per_cpu)));
    findings.push(("perf events", perf_events(&jvm.process, loss)));
    findings.push(("descriptors", descriptors(&jvm.process)));
    findings.push(("cpu limit", cpu_limit(&jvm.process.cpu_groups())));
    findings.push(("debug info", debug_information(&jvm)));
    findings.push(("JVM symbols", jvm_symbols(&jvm)));
    findings
}

fn unpacked(library: &UnpackedLibrary) -> String {
    format!("unpacks to {}", library.path.display())
}

fn recording(jvm: &Jvm, agent_dir: Option<&Path>) -> Finding {
    if !jvm.may_have_agent() {
        return Fine("none is active".into());
    }
    background::status(jvm, agent_dir).map_or_else(
        |error| Err(error).into(),
        |status| match status.activity {
            Activity::None => Fine("none is active".into()),
            Activity::Foreground => {
                Blocked("another jprof has a recording already active; wait for it, or end it".into())
            }
            _ => Blocked(format!(
                "a recording is already active; end it with `jprof stop {}`",
                jvm.process.pid
            )),
        },
    )
}

fn own_perf_events() -> Finding {
    match perf_access::try_open(CPU_CLOCK, true) {
        Ok(()) => Fine("open for this user, with kernel frames".into()),
        Err(error) => no_perf_events(&format!("refused ({error})"), NO_KERNEL_FRAMES, Policy::read()),
    }
}

fn cpu_engine(per_cpu: anyhow::Result<()>) -> Finding {
    Fine(match per_cpu {
        Ok(()) => {
            "a perf event on each processor, with kernel frames, whatever the JVM may open itself".into()
        }
        Err(cause) => format!("a clock on each thread, and not one on each processor: {cause:#}"),
    })
}

/// The JVM opens these events itself, so its rights count and not the launcher's.
fn perf_events(process: &Process, loss: &str) -> Finding {
    let Some(policy) = Policy::read() else { return no_perf_events("not in this kernel", loss, None) };
    match policy.access_of(process) {
        Access::Open => Fine("open to the JVM, with kernel frames".into()),
        Access::Refused => no_perf_events(
            &format!("refused, since kernel.perf_event_paranoid is {}", policy.paranoid),
            loss,
            Some(policy),
        ),
        Access::Untried => Limited(format!("not tried, since {MAY_KILL}")),
        Access::UpToSeccomp => Limited(format!(
            "the JVM has a seccomp filter, which cannot be read from here; `jprof list {}` tries them, and in a \
             container {} opens them",
            process.pid,
            policy.capability()
        )),
    }
}

fn no_perf_events(cause: &str, loss: &str, policy: Option<Policy>) -> Finding {
    let fix = match policy {
        Some(policy) if policy.paranoid > 1 => {
            format!("run `sysctl kernel.perf_event_paranoid=1`, or give the JVM {}", policy.capability())
        }
        Some(policy) => format!("allow perf_event_open, or give the container {}", policy.capability()),
        None => "use a kernel with CONFIG_PERF_EVENTS".into(),
    };
    Limited(format!("{cause}, so {loss}; {fix}"))
}

fn descriptors(process: &Process) -> Finding {
    let limit = process.descriptor_limit().unwrap_or(u64::MAX);
    let used = process.numeric_entries("fd").count() as u64;
    let figures = format!("{used} of {limit} in use, by {} threads", process.numeric_entries("task").count());
    match used + DESCRIPTORS_NEEDED <= limit {
        true => Fine(figures),
        false => Limited(format!(
            "{figures}, so attaching may fail; raise the limit with `prlimit --pid {} --nofile=N`",
            process.pid
        )),
    }
}

/// Names the tightest quota, and another that has throttled for longer: its cgroup's other members use it too.
fn cpu_limit(groups: &[CpuGroup]) -> Finding {
    let Some(own) = groups.first() else {
        return Fine("unknown, since the JVM's cgroup is not mounted here".into());
    };
    let limits = groups.iter().filter_map(|it| Some((it, it.quota()?, it.throttling().unwrap_or_default())));
    let limits: Vec<_> = limits.collect();
    let Some(tightest) = limits.iter().min_by_key(|(_, quota, _)| quota.per_second()) else {
        return match own.time_throttled_by_any().map(Duration::from).filter(|time| !time.is_zero()) {
            Some(time) => Limited(format!(
                "none in sight, but its cgroup has been throttled for {time:.1?}, by an earlier limit or one above \
                 this container; run `jprof doctor` on the host"
            )),
            None => Fine("none".into()),
        };
    };
    let other = limits.iter().filter(|it| it.2.time > tightest.2.time).max_by_key(|it| it.2.time);
    let named = || [tightest].into_iter().chain(other);
    let text: Vec<String> = named().map(|&(group, quota, done)| describe_limit(group, quota, done)).collect();
    let text = text.join("; and ");
    match named().any(|(.., done)| done.throttled_periods > done.periods / RARE_THROTTLING) {
        true => Limited(format!(
            "{text}; all its threads stop each time, so raise or remove the limit (`docker update --cpus`, \
             Kubernetes' resources.limits.cpu, systemd's CPUQuota), or run fewer threads at once"
        )),
        false => Fine(text),
    }
}

fn describe_limit(group: &CpuGroup, quota: Quota, done: Throttling) -> String {
    let cores = (Duration::from(quota.per_second()).as_secs_f64() * 1000.0).round() / 1000.0;
    let history = match done.throttled_periods {
        0 => "never throttled".into(),
        count => {
            format!("throttled in {count} of {} periods, for {:.1?}", done.periods, Duration::from(done.time))
        }
    };
    format!(
        "{cores} {} ({:?} in each {:?}, by {}), {history}",
        if cores == 1.0 { "core" } else { "cores" },
        Duration::from(quota.time),
        Duration::from(quota.period),
        group.directory.join(group.quota_file()).display()
    )
}

fn debug_information(jvm: &Jvm) -> Finding {
    let began_with_agent = jvm
        .arguments
        .options
        .iter()
        .any(|option| option.starts_with("-agentpath:") && option.contains("jprof"));
    match jvm.arguments.flag("DebugNonSafepoints").unwrap_or(began_with_agent) {
        true => Fine("exact from the start".into()),
        false => Limited(
            "code compiled before the first attach shows as [inlined code] until jprof has it recompiled; for all \
             of it record with --recompile, or start with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"
                .into(),
        ),
    }
}

/// Looks for names in the way that a recording does.
fn jvm_symbols(jvm: &Jvm) -> Finding {
    let path = jvm.libjvm().and_then(|path| jvm.process.inner_path(path)).unwrap_or_default();
    let files = jvm.process.retry_as_user(|| TargetFiles::of_process(jvm.process.pid));
    let names = files.map_or(Names::None, |files| Names::of(&path, jvm.libjvm_start().unwrap_or(0), &files));
    let is_replaced = jvm.libjvm_on_disk().is_none();
    match names {
        Names::All if is_replaced => {
            Fine("libjvm.so was deleted or replaced on disk, but the symbols of the loaded one can be read".into())
        }
        Names::All => Fine("libjvm.so has its symbol table".into()),
        _ if is_replaced => Limited(
            "libjvm.so was deleted or replaced on disk, so GC and JIT frames have no names; restart the JVM, or \
             if that file was not stripped, run jprof with CAP_SYS_ADMIN"
                .into(),
        ),
        Names::Exported => Limited(
            "libjvm.so is stripped, so GC and JIT frames have no names; install the JDK's debug symbols".into(),
        ),
        Names::None => {
            Limited(format!("cannot read {}, so GC and JIT frames have no names; make it readable", path.display()))
        }
    }
}

fn kernel_symbols() -> Finding {
    let symbols =
        std::fs::File::open("/proc/kallsyms").map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let shows_address =
        |line: String| line.split(' ').next().is_some_and(|address| address.contains(|c| c != '0'));
    // The per-processor symbols at the start of the list can be at address zero.
    match symbols.is_ok_and(|lines| lines.take(2000).any(shows_address)) {
        true => Fine("/proc/kallsyms shows addresses".into()),
        false => Limited(
            "kernel frames get no names; run jprof as root, or `sysctl kernel.kptr_restrict=0`".into(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use jprof_profile::cgroup::Version;

    use super::*;

    fn finding(levels: &[(&str, [u64; 3])]) -> (bool, String) {
        let root = tempfile::tempdir().unwrap();
        let group = |(index, (max, [periods, throttled, time])): (usize, &(&str, [u64; 3]))| {
            let directory = root.path().join(index.to_string());
            std::fs::create_dir(&directory).unwrap();
            std::fs::write(directory.join("cpu.max"), max).unwrap();
            let stat = format!("nr_periods {periods}\nnr_throttled {throttled}\nthrottled_usec {time}\n");
            std::fs::write(directory.join("cpu.stat"), stat).unwrap();
            CpuGroup { directory, version: Version::V2 }
        };
        let finding = cpu_limit(&levels.iter().enumerate().map(group).collect::<Vec<_>>());
        let (Fine(text) | Limited(text) | Blocked(text)) = &finding;
        (matches!(finding, Fine(_)), text.replace(root.path().to_str().unwrap(), ""))
    }

    #[test]
    fn the_tightest_limit_of_version_2_is_named_and_so_is_one_that_throttles_more() {
        assert_eq!(finding(&[("max 100000", [0; 3])]), (true, "none".into()));
        let quiet = "0.5 cores (50ms in each 100ms, by /1/cpu.max), never throttled";
        assert_eq!(
            finding(&[("200000 100000", [9, 0, 0]), ("50000 100000", [9, 0, 0])]),
            (true, quiet.into())
        );
        let (is_fine, text) =
            finding(&[("100000 100000", [9, 0, 0]), ("400000 100000", [263, 261, 23_400_000])]);
        let shared =
            "; and 4 cores (400ms in each 100ms, by /1/cpu.max), throttled in 261 of 263 periods, for 23.4s";
        assert!(!is_fine && text.starts_with("1 core (") && text.contains(shared), "{text}");
    }
}
