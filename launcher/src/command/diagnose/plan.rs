//! Chooses the events of a diagnosis and their intervals, by what the look has seen.

use jprof_profile::model::Coverage;
use jprof_profile::options::Setting;

use super::look::Look;

/// A JVM that uses this share of the CPU that it may use has none to spare.
const SATURATED: f64 = 0.85;
/// A JVM that wants as much, and gets less than this share on processors that are never idle, has none either.
const STARVED: f64 = 0.6;
/// A JVM that must compile all its code again needs about as much CPU as it already uses.
const TOO_BUSY_TO_RECOMPILE: f64 = 0.5;
/// The processors that must be left for the engines' usual budgets, which add up to a tenth of one.
const LEAST_SPARE: f64 = 0.3;
/// Below so many processors in use, a JVM gives few samples, and finer intervals cost little.
const LIGHT: f64 = 0.25;
const MODERATE: f64 = 0.5;

/// The microseconds of a tick of `wall`: to wake, and for a thread that is running, that has run, and that has not. They
/// follow the service's row in docs/performance.md.
const TICK_COST: [f64; 4] = [50.0, 40.0, 5.0, 1.5];
/// The agent visits no more threads that have not run at each tick.
const MOST_DORMANT: usize = 256;
/// The share of a processor for `wall`: in a frugal recording, on a full machine, and with a processor to spare.
const WALL_BUDGETS: [f64; 3] = [0.005, 0.015, 0.04];
const WALL_MILLISECONDS: [u64; 9] = [5, 10, 20, 30, 50, 100, 200, 300, 500];

/// What the user has said of request spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requests {
    /// Nothing, so the plan decides.
    Auto,
    /// `--requests`.
    Forced,
    /// `--no-requests`.
    Refused,
}

/// What to record.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The agent's options. Every event is optional, so one that the JVM cannot give fails nothing.
    pub settings: Vec<Setting>,
    /// What is left out and why, a sentence each.
    pub notes: Vec<String>,
}

impl Plan {
    /// For a running JVM.
    pub fn after(look: &Look, requests: Requests) -> Plan {
        let (mut plan, load) = (Plan::default(), look.cpu_used / look.cpu_allowed);
        let is_starved = load < STARVED
            && look.cpu_used + look.cpu_waited >= SATURATED * look.cpu_allowed
            && look.cpu_idle < (1.0 - SATURATED) * look.cpu_allowed;
        let is_frugal =
            is_starved || load >= SATURATED || look.cpu_allowed - look.cpu_used < LEAST_SPARE && load >= 0.5;
        // As root, `cpu` interrupts every process on the machine, so an idle JVM alone does not make it free.
        let is_light = look.cpu_used < LIGHT && look.cpu_idle >= 0.5 * look.cpu_allowed;
        let [cpu, holder, ttsp, alloc] = match look.cpu_used {
            _ if is_frugal => ["20ms", "100ms", "50ms", "512k"],
            _ if is_light => ["2ms", "20ms", "10ms", "64k"],
            ..MODERATE => ["5ms", "20ms", "10ms", "128k"],
            _ => ["10ms", "20ms", "10ms", "128k"],
        };
        plan.add_events([cpu, &format!("{}ms", wall_milliseconds(look, is_frugal)), holder, ttsp, alloc]);
        match look.may_be_growing {
            true => plan.settings.push(Setting::new("optional", "unfreed")),
            false => plan.leave_out(
                "native memory",
                "the resident size was below its peak and did not grow; `jprof --leak` records it",
            ),
        }
        plan.settings.extend(is_frugal.then(|| Setting::flag("frugal")));

        let busy = format!("the JVM uses {:.0}% of the CPU that it may use", 100.0 * load.min(1.0));
        let harm = if load >= SATURATED {
            Some(format!("{busy}, and hooks would slow it"))
        } else if is_starved {
            Some("other processes leave the JVM no CPU to spare, and hooks would slow it".into())
        } else {
            (load >= TOO_BUSY_TO_RECOMPILE && !look.spares_compiled_code)
                .then(|| format!("{busy}, and hooks would make this JDK discard all compiled code"))
        };
        match (requests, &look.frameworks, harm) {
            (Requests::Forced, ..) | (Requests::Auto, Some(_), None) => {
                plan.settings.push(Setting::flag("requests"))
            }
            (_, None, _) => {
                plan.leave_out("requests", "no known framework is loaded; --trace names their method")
            }
            (Requests::Refused, ..) => plan.leave_out("requests", "--no-requests was given"),
            (Requests::Auto, Some(names), Some(harm)) => plan.leave_out(
                &format!("the requests of {names}"),
                &format!("{harm}; --requests records them all the same"),
            ),
        }
        plan
    }

    /// For the JVMs of a command, of which nothing is known. The agent raises the intervals under load.
    pub fn from_the_start(requests: Requests) -> Plan {
        let mut plan = Plan::default();
        plan.add_events(["10ms", "10ms", "20ms", "10ms", "128k"]);
        plan.settings.push(Setting::new("optional", "unfreed"));
        match requests {
            Requests::Auto => plan.settings.push(Setting::new("requests", "auto")),
            Requests::Forced => plan.settings.push(Setting::flag("requests")),
            Requests::Refused => plan.leave_out("requests", "--no-requests was given"),
        }
        plan
    }

    fn add_events(&mut self, [cpu, wall, holder, ttsp, alloc]: [&str; 5]) {
        let events = [
            ("cpu", cpu),
            ("wall", wall),
            ("holder", holder),
            ("ttsp", ttsp),
            ("alloc", alloc),
            ("live", alloc),
        ];
        self.settings
            .extend(events.map(|(name, interval)| Setting::new("optional", format!("{name}:{interval}"))));
    }

    fn leave_out(&mut self, what: &str, reason: &str) {
        self.notes.push(Coverage::not_recorded(what, reason));
    }
}

/// The shortest interval at which `wall` keeps to its budget.
fn wall_milliseconds(look: &Look, is_frugal: bool) -> u64 {
    let ([wake, running, active, dormant], [frugal, full, roomy]) = (TICK_COST, WALL_BUDGETS);
    let dormant_threads = look.threads.saturating_sub(look.active_threads).min(MOST_DORMANT);
    let tick = wake
        + running * look.cpu_used
        + active * look.active_threads as f64
        + dormant * dormant_threads as f64;
    let spare = (look.cpu_allowed - look.cpu_used).min(look.cpu_idle).clamp(0.0, 1.0);
    let budget = if is_frugal { frugal } else { full + (roomy - full) * spare };
    // A running thread is signalled at each tick, which costs that thread itself.
    let least = (tick / 1000.0 / budget).max(if look.cpu_used < MODERATE { 0.0 } else { 10.0 });
    let [.., longest] = WALL_MILLISECONDS;
    WALL_MILLISECONDS.into_iter().find(|&interval| interval as f64 >= least).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use jprof_profile::model::EventKind;
    use jprof_profile::options::{Options, Sampling};

    use super::*;

    const MS: u64 = 1_000_000;

    /// A server with a few threads, on two processors that it has to itself.
    fn server(cpu_used: f64) -> Look {
        Look {
            cpu_allowed: 2.0,
            cpu_used,
            cpu_waited: 0.0,
            cpu_idle: 2.0 - cpu_used,
            threads: 25,
            active_threads: 5,
            may_be_growing: true,
            frameworks: Some("Jetty".into()),
            spares_compiled_code: true,
        }
    }

    fn sampling(plan: &Plan) -> Sampling {
        Options::from_settings(&plan.settings).unwrap().sampling
    }

    fn interval(look: &Look, kind: EventKind) -> Option<u64> {
        let events = sampling(&Plan::after(look, Requests::Auto)).events;
        events.iter().find(|it| it.event.kind == kind).map(|it| it.event.interval)
    }

    #[test]
    fn every_event_is_optional_and_there_is_room_for_slow_calls() {
        for mut plan in [Plan::after(&server(0.1), Requests::Auto), Plan::from_the_start(Requests::Auto)] {
            assert!(sampling(&plan).events.iter().all(|it| it.is_optional) && plan.notes.is_empty());
            plan.settings.push(Setting::new("trace", "a.B.c:1ms"));
            let names = Vec::from_iter(sampling(&plan).events.into_iter().map(|it| it.event.name));
            assert_eq!(names, ["cpu", "wall", "holder", "ttsp", "alloc", "live", "unfreed", "trace"]);
        }
    }

    #[test]
    fn intervals_grow_with_the_load() {
        let of = |kind| [0.1, 0.4, 1.0, 1.9].map(|used| interval(&server(used), kind).unwrap() / MS);
        assert_eq!(of(EventKind::Cpu), [2, 5, 10, 20]);
        assert_eq!(of(EventKind::Wall), [5, 5, 10, 50]);
        assert_eq!(interval(&Look { cpu_idle: 0.1, ..server(0.1) }, EventKind::Cpu), Some(5 * MS));
    }

    #[test]
    fn wall_is_slower_among_many_threads() {
        let of = |threads, active_threads, cpu_used| {
            interval(&Look { threads, active_threads, ..server(cpu_used) }, EventKind::Wall).unwrap() / MS
        };
        assert_eq!(
            [of(5000, 5, 0.1), of(220, 220, 0.1), of(220, 220, 2.0), of(5000, 5000, 2.0)],
            [20, 30, 300, 500]
        );
    }

    #[test]
    fn a_quota_counts_as_processors_do() {
        let is_frugal = |cpu_allowed, used| {
            sampling(&Plan::after(&Look { cpu_allowed, ..server(used) }, Requests::Auto)).is_frugal
        };
        assert!(is_frugal(0.5, 0.45) && is_frugal(1.0, 0.75) && is_frugal(64.0, 60.0));
        assert!(!is_frugal(0.25, 0.02) && !is_frugal(2.0, 1.0));
    }

    #[test]
    fn classes_are_rewritten_only_for_a_framework_in_a_jvm_with_cpu_to_spare() {
        let decide = |look: &Look, requests| {
            let plan = Plan::after(look, requests);
            (sampling(&plan).instruments(), plan.notes.concat())
        };
        let (plain, old) =
            (Look { frameworks: None, ..server(0.1) }, Look { spares_compiled_code: false, ..server(1.2) });
        assert_eq!(decide(&server(1.6), Requests::Auto), (true, String::new()));
        assert_eq!(decide(&Look { cpu_used: 0.5, ..old.clone() }, Requests::Auto), (true, String::new()));
        for (look, reason) in [
            (&server(1.8), "90% of the CPU"),
            (&old, "discard all compiled code"),
            (&plain, "no known framework"),
        ] {
            let (instruments, note) = decide(look, Requests::Auto);
            assert!(!instruments && note.contains(reason), "{note}");
            assert_eq!(note.contains("--requests"), look.frameworks.is_some());
            assert_eq!(decide(look, Requests::Forced), (true, String::new()));
        }
        assert!(!decide(&server(0.1), Requests::Refused).0);
        assert!(!sampling(&Plan::from_the_start(Requests::Refused)).awaits_framework);
    }

    #[test]
    fn a_jvm_that_others_keep_from_its_processors_has_no_cpu_to_spare() {
        let of = |cpu_waited, cpu_idle| {
            let sampling =
                sampling(&Plan::after(&Look { cpu_waited, cpu_idle, ..server(0.5) }, Requests::Auto));
            (sampling.is_frugal, sampling.requests)
        };
        assert_eq!([of(3.0, 0.0), of(0.2, 0.0), of(3.0, 1.5)], [(true, false), (false, true), (false, true)]);
    }

    #[test]
    fn native_memory_is_left_out_of_a_steady_process() {
        let steady = Look { may_be_growing: false, ..server(0.1) };
        assert_eq!(interval(&steady, EventKind::Unfreed), None);
        assert!(Plan::after(&steady, Requests::Auto).notes[0].starts_with("Not recorded: native memory"));
    }
}
