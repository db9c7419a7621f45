//! What each rule is given, and how it words a finding.

use super::code::{Code, Method};
use super::culprit::Culprit;
use super::evidence::{Evidence, Source};
use super::finding::{Cause, Finding, Proof, Subject};
use super::samples::Samples;
use super::work::Work;
use crate::analysis::figure::{percent, share};
use crate::analysis::{Deadlock, Resident, Share, Spans, Stalls};
use crate::model::{Nanos, SpanKind, ThreadState};

pub const MILLISECOND: u64 = 1_000_000;
/// The most findings that one rule makes.
pub const MAX_FINDINGS: usize = 3;

/// A recording, and what the other analyses say of it.
pub struct Case<'a> {
    pub evidence: &'a Evidence,
    pub code: &'a Code,
    pub work: Work<'a>,
    pub stalls: Stalls,
    pub spans: Option<Spans>,
    pub deadlocks: Vec<Deadlock>,
    pub resident: Option<Resident>,
    /// How many processors the JVM may run on, and the time that other processes had on them.
    pub neighbours: Option<(u64, Nanos)>,
    /// Whether the recorder is known to look for these.
    pub sees_deadlocks: bool,
    pub sees_pinning: bool,
    /// How many exceptions were made, if the cpu samples cannot show what they cost.
    pub exceptions: Option<u64>,
    pub subject: &'a Subject,
}

/// A rule's findings, or what the recording lacks for it.
pub type Verdict = Result<Vec<Claim>, &'static str>;

/// A finding before it is ranked.
pub struct Claim {
    pub finding: Finding,
    pub nature: Nature,
    /// Whether it gives way to another of about the same cost.
    pub doubt: bool,
    /// Another method whose slowness it explains.
    pub waiter: Option<String>,
}

/// How much of a finding's cost is a loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nature {
    /// It never ends.
    Fatal,
    /// It holds up all else, so it may be behind any other finding.
    Overriding,
    /// The time is lost outright.
    Loss,
    /// Some of it is the work itself, as with computing and calling.
    Effort,
    /// It is the effort of a job that nobody waits for.
    Background,
}

/// What a finding costs.
#[derive(Clone, Copy)]
pub struct Cost {
    pub percent: f64,
    error: Option<f64>,
}

impl Cost {
    pub fn measured(percent: f64) -> Cost {
        Cost { percent: percent.min(100.0), error: None }
    }
}

impl From<Share> for Cost {
    fn from(share: Share) -> Cost {
        Cost { percent: share.percent, error: Some(share.error) }
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.error {
            Some(error) => write!(out, "{:.0}% ±{:.0}", self.percent, error.ceil()),
            None => out.write_str(&percent(self.percent)),
        }
    }
}

impl<'a> Case<'a> {
    pub fn samples(&self, source: Source) -> Samples<'a> {
        Samples::of(self.evidence, &[source])
    }

    pub fn has(&self, source: Source) -> bool {
        self.evidence.event(source).is_some()
    }

    /// The time on processors.
    pub fn running(&self) -> Result<Samples<'a>, &'static str> {
        match (self.has(Source::Cpu), self.has(Source::Wall)) {
            (true, _) => Ok(self.samples(Source::Cpu)),
            (_, true) => Ok(self.samples(Source::Wall).in_states(&[ThreadState::Running])),
            _ => Err("the recording has no cpu samples"),
        }
    }

    pub fn needs_waits(&self) -> Result<(), &'static str> {
        (self.has(Source::Wall) || self.has(Source::Waits))
            .then_some(())
            .ok_or("the recording has no wall samples")
    }

    /// A time as a percentage of the time recorded.
    pub fn percent_of_time(&self, time: Nanos) -> f64 {
        share(time.0, self.stalls.recorded_ns.0)
    }

    /// The most that the heap may hold, or failing that, its size.
    pub fn heap_size(&self) -> Option<u64> {
        self.stalls.heap.and_then(|heap| heap.max_bytes.or(heap.committed_bytes))
    }

    /// The time in requests, or in a recording that has none, in the longest kind of span.
    pub fn time_in_requests(&self) -> u64 {
        let totals = |is_wanted: fn(SpanKind) -> bool| {
            let rows = self.spans.iter().flat_map(|spans| &spans.rows);
            rows.filter(move |row| is_wanted(row.kind)).filter_map(|row| Some(row.total_ns?.0))
        };
        let requests = totals(|kind| kind == SpanKind::Request).reduce(u64::saturating_add);
        requests.or_else(|| totals(|_| true).max()).unwrap_or(0)
    }

    /// Those of some samples that are in requests of this name.
    pub fn in_request(&self, samples: &Samples<'a>, name: &str) -> Samples<'a> {
        samples.filter(|it| self.evidence.request(it) == Some(name))
    }

    /// The samples' time in the requests that most of them are in, for each of those requests.
    pub fn time_per_request(&self, samples: &Samples) -> Option<Nanos> {
        let (name, inside) = samples.split_by(|it| self.evidence.request(it)).into_iter().next()?;
        let row = self.spans.as_ref()?.rows.iter().find(|row| row.name == name)?;
        self.work.has_spans.then(|| Nanos(inside.weight() / row.count.max(1)))
    }

    /// ` call of GET /cart`, by where the samples mainly are.
    pub fn of_request(&self, samples: &Samples) -> String {
        samples
            .mainly(|it| self.evidence.request(it))
            .map(|name| format!(" call of {name}"))
            .unwrap_or_default()
    }

    /// What a stall that took this percentage of the time has cost the work. Threads that arrive during one wait too.
    pub fn cost_of_stall(&self, percent: f64, state: ThreadState) -> (Cost, String) {
        let held = self.work.main.in_states(&[state]).share_of(&self.work.main);
        match held.percent - held.error > percent {
            true => (
                held.into(),
                format!(" That is {} of {}.", Cost::from(held), self.work.describe(&self.work.main)),
            ),
            false => (Cost::measured(percent), String::new()),
        }
    }

    /// `does I/O in fetchPrice → BufferedReader.readLine`: what a method mainly does in these samples.
    pub fn activity(&self, Culprit { method, samples }: &Culprit) -> String {
        let Some((state, samples)) = samples.split_by(|it| Some(it.state)).into_iter().next() else {
            return "runs".to_owned();
        };
        let calls = self.calls_beneath(*method, &samples);
        if calls.is_empty() { state.verb().to_owned() } else { format!("{} in {calls}", state.verb()) }
    }

    /// The application's next and last methods beneath one, and the call that leaves them.
    pub fn calls_beneath(&self, method: Method, samples: &Samples) -> String {
        let Some(stack) = samples.heaviest_stack() else { return String::new() };
        let beneath = self.code.methods_on(stack).into_iter().skip_while(|&it| it != method);
        let is_told = |&it: &Method| {
            self.code.is_own(it)
                && self.code.name(it) != self.code.name(method)
                && !self.code.function(it).name.contains('$')
        };
        let mut own = beneath.filter(is_told);
        let ends = [own.next(), own.last()];
        let out = self.code.call_out(stack).filter(|_| self.code.is_own(method));
        let names = ends.into_iter().flatten().chain(out).map(|it| match self.code.function(it) {
            callee if callee.class == self.code.function(method).class => callee.name.clone(),
            _ => self.code.short_name(it),
        });
        names.collect::<Vec<_>>().join(" → ")
    }

    /// ` on scheduler`, if the samples' threads have names.
    pub fn on_pool(&self, samples: &Samples) -> String {
        samples.pool_name().map(|name| format!(" on {name}")).unwrap_or_default()
    }

    /// A command that records with these flags.
    pub fn record(&self, flags: &str) -> String {
        format!("jprof {flags} {}", self.pid())
    }

    /// The JVM's pid, or a word for the user to replace.
    pub fn pid(&self) -> String {
        if let Subject::Running(pid) = self.subject { pid.to_string() } else { "PID".to_owned() }
    }

    /// A command that counts and times a method's calls.
    pub fn trace(&self, method: Method) -> String {
        self.record(&format!("--trace {}", quoted(&self.code.plain_name(method))))
    }

    /// A command that shows a method's callers, callees and lines in an event, from the files or a new recording.
    pub fn inspect(&self, event: &str, culprit: &Culprit) -> String {
        let method = quoted(&self.code.short_name(culprit.method));
        match self.subject {
            Subject::Files(files) => {
                let files: Vec<String> = files.iter().map(|file| quoted(file)).collect();
                let event = culprit
                    .samples
                    .mainly(|it| Some(it.event))
                    .map_or(event, |id| self.evidence.event_name(id));
                format!("jprof report -e {} --method {method} {}", quoted(event), files.join(" "))
            }
            _ => self.record(&format!("-e {event} -I {method} --lines -f {event}.html")),
        }
    }

    /// A finding whose proof is the flame graph of its culprit's samples, or else the timeline.
    pub fn claim(
        &self,
        cause: Cause,
        culprit: Option<&Culprit>,
        cost: Cost,
        text: String,
        next: String,
    ) -> Claim {
        let stack = culprit.and_then(|it| it.samples.heaviest_stack());
        let event = culprit.and_then(|it| it.samples.mainly(|it| Some(it.event)));
        let methods = stack.map(|it| self.code.methods_on(it)).unwrap_or_default();
        let finding = Finding {
            cause,
            method: culprit.map(|it| self.code.name(it.method)),
            stack: methods.iter().map(|&it| self.code.name(it)).collect(),
            lines: stack.map(|it| self.code.lines_of(it)).unwrap_or_default(),
            own: methods.iter().map(|&it| self.code.is_own(it)).collect(),
            percent: cost.percent,
            error: cost.error,
            text,
            next,
            proof: event.map_or(Proof::Timeline, |event| Proof::Graph {
                event,
                states: Vec::new(),
                label: None,
            }),
        };
        Claim { finding, nature: Nature::Loss, doubt: false, waiter: None }
    }
}

impl Claim {
    pub fn of_nature(self, nature: Nature) -> Claim {
        Claim { nature, ..self }
    }

    pub fn proved_by(self, proof: Proof) -> Claim {
        Claim { finding: Finding { proof, ..self.finding }, ..self }
    }
}

/// One word for a shell. Names come from the target, and the command is meant to be pasted.
pub fn quoted(text: &str) -> String {
    match !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-/".contains(it)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
