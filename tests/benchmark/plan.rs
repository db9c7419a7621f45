//! What the arguments ask for. Each kind of word narrows the run, and a kind that is not named is not narrowed.

use crate::contender::{BASELINE, Contender};
use crate::user::User;

const DEFAULT_ROUNDS: usize = 4;
/// What `targets` stands for: the measures of what a profiler that is left on costs.
const TARGETS: [&str; 7] = ["handoff", "service", "bystander", "parked", "sample", "attach", "footprint"];
/// The rows of `handoff` and `service`.
const EVENTS: [&str; 8] = ["none", "cpu", "wall", "alloc", "lock", "holder", "requests", "all"];
/// The rows of `service` that take minutes each, and so are measured only if they are named.
const LONG_ROWS: [&str; 2] = ["diagnose", "diagnose-requests"];

/// The rows and columns to measure.
#[derive(Clone)]
pub struct Plan {
    /// How often each cell is measured.
    pub rounds: usize,
    /// Who runs the JVMs and the profilers.
    pub users: Vec<User>,
    /// In the order of the columns.
    pub contenders: Vec<Contender>,
    /// Whether the baseline is there only for the rows whose target is to be no worse than it.
    pub spares_baseline: bool,
    measures: Vec<&'static str>,
    events: Vec<&'static str>,
}

impl Plan {
    /// Reads the arguments, in any order.
    pub fn parse(arguments: &[String], measures: &[&'static str]) -> Result<Plan, String> {
        let (rounds, mut words): (Vec<_>, Vec<_>) =
            arguments.iter().map(String::as_str).partition(|word| word.parse::<usize>().is_ok());
        if words.contains(&"targets") {
            words.extend(TARGETS);
        }
        let (users, contenders) = (User::ALL.map(User::name), Contender::ALL.map(Contender::name));
        let known = [measures, &["targets"], &EVENTS, &LONG_ROWS, &users, &contenders];
        if let Some(unknown) = words.iter().find(|word| !known.concat().contains(word)) {
            return Err(format!(
                "unknown word '{unknown}'; choose from {}",
                known.map(|it| it.join(", ")).join("; ")
            ));
        }
        if words.contains(&Contender::Baseline.name()) && BASELINE.is_none() {
            return Err("'baseline' needs an earlier binary; set JPROF_BASELINE".into());
        }
        if words.contains(&User::Root.name()) && !User::Root.is_available() {
            return Err("'root' needs the benchmark itself to run as root".into());
        }
        let mut users = named(&words, &User::ALL, User::name).unwrap_or(User::ALL.into());
        users.retain(|user| user.is_available());
        let others = match *BASELINE {
            Some(_) if words.contains(&"targets") => {
                &[Contender::Baseline, Contender::AsyncProfiler, Contender::Jfr][..]
            }
            Some(_) => &[Contender::Baseline],
            None => &[Contender::AsyncProfiler, Contender::Jfr],
        };
        Ok(Plan {
            rounds: rounds.last().map_or(DEFAULT_ROUNDS, |rounds| rounds.parse::<usize>().unwrap().max(1)),
            users,
            spares_baseline: words.contains(&"targets") && !words.contains(&Contender::Baseline.name()),
            contenders: named(&words, &Contender::ALL, Contender::name)
                .unwrap_or([&Contender::JPROF, others].concat()),
            measures: named(&words, measures, |name| name).unwrap_or(measures.into()),
            events: named(&words, &[&EVENTS[..], &LONG_ROWS].concat(), |name| name).unwrap_or(EVENTS.into()),
        })
    }

    /// Whether to run this measure.
    pub fn has_measure(&self, name: &str) -> bool {
        self.measures.contains(&name)
    }

    /// Whether to measure the twins under this event.
    pub fn has_event(&self, name: &str) -> bool {
        self.events.contains(&name)
    }
}

/// Those of `all` that the words name, if they name any.
fn named<T: Copy>(words: &[&str], all: &[T], name: impl Fn(T) -> &'static str) -> Option<Vec<T>> {
    let chosen: Vec<T> = all.iter().copied().filter(|&it| words.contains(&name(it))).collect();
    (!chosen.is_empty()).then_some(chosen)
}
