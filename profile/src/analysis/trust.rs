//! The trust summary: how an event was sampled, and what the profile does not show.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Stalls;
use super::figure::{count, counted, percent, share, time};
use crate::model::{Event, EventId, EventKind, Id, Nanos, Pauses, Profile, Tally, Trigger, Unit};
use crate::options::Selection;
use crate::transform::{Defects, Selected};

/// Below this, a share's 95% interval can be wider than 7 points either way.
pub(crate) const ENOUGH_SAMPLES: u64 = 200;
/// The percentage of one core below which a process counts as mostly idle.
const IDLE_BELOW: f64 = 10.0;
/// The percentage of used CPU time that the samples may be off by, beyond their noise.
const CPU_TOLERANCE: f64 = 10.0;
/// The percentage of samples from which broken stacks get a warning.
const MANY_BROKEN: f64 = 5.0;
/// The same for inexact samples. A late attach takes a few before the hottest code has been recompiled.
const MANY_INEXACT: f64 = 5.0;
/// The percentage of samples from which a defect that has a remedy gets a warning.
const WORTH_A_REMEDY: f64 = 1.0;

/// How far one event of a profile can be believed.
///
/// Every figure but `selected_samples` describes the recording as it was before any selection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    /// The event's name.
    pub event: String,
    /// What took the samples; empty if unknown.
    pub engine: String,
    /// What walked the stacks; empty if unknown.
    pub walker: String,
    /// The samples recorded.
    pub samples: u64,
    /// Those of them that the selection kept.
    pub selected_samples: u64,
    /// The processor time that the samples stand for, if the event measures that.
    pub sampled_cpu_ns: Option<Nanos>,
    /// The processor time that the process used, by the kernel's count, without `agent_cpu_ns`.
    pub used_cpu_ns: Option<Nanos>,
    /// The processor time of jprof's own threads in the JVM, which are not sampled.
    pub agent_cpu_ns: Option<Nanos>,
    /// Samples whose walk failed.
    pub broken: u64,
    /// The same, by reason.
    pub broken_by_reason: BTreeMap<String, u64>,
    /// Samples cut at the depth limit.
    pub truncated: u64,
    /// Samples that were taken but lost. They are not part of `samples`.
    pub dropped: u64,
    /// Samples whose labels were cut or left out, because they passed a bound.
    pub label_overflow: u64,
    /// The percentage of samples in compiled code that lacks exact debug information, if known.
    pub inexact_percent: Option<f64>,
    /// Whether kernel frames were visible, where the event can have them.
    pub kernel_frames: Option<bool>,
    /// The pauses that the safepoint sampler or the heap walk of `--roots` caused.
    pub pauses: Option<Pauses>,
    /// What the sampler says that it could not see, a sentence each.
    pub notes: Vec<String>,
    /// What follows from the figures, and what to do about it, a sentence each.
    pub warnings: Vec<String>,
    /// Whether the event is the CPU time of a process that wanted little.
    #[serde(skip)]
    pub is_mostly_idle: bool,
}

impl Trust {
    /// The summary of one event.
    pub fn of(profile: &Profile, id: EventId) -> Trust {
        let Some(event) = profile.events.get(id.index()) else { return Trust::default() };
        let (defects, mut tally) = (Defects::of(profile), Tally::default());
        profile.samples_of(id).for_each(|sample| defects.count(sample, &mut tally));
        let stalls = Stalls::of(profile, &Selection::default());
        Trust::of_tally(event, profile.origin.duration, tally, stalls.as_ref())
    }

    /// The summary of one event of a window.
    pub(crate) fn of_window(window: &Selected, id: EventId) -> Trust {
        let stalls =
            Stalls::of_sums(&window.all_stalls, &window.origin, &window.events, &Selection::default());
        let of =
            |event| Trust::of_tally(event, window.origin.duration, window.totals(id).tally, stalls.as_ref());
        window.events.get(id.index()).map(of).unwrap_or_default()
    }

    /// The summary of an event whose selected samples have been counted, with the whole recording's stalls.
    pub(crate) fn of_tally(
        event: &Event,
        duration: Nanos,
        mut tally: Tally,
        stalls: Option<&Stalls>,
    ) -> Trust {
        let coverage = &event.coverage;
        let selected_samples = tally.samples;
        tally.add(&coverage.unselected);
        let measures_cpu = event.kind == EventKind::Cpu && event.unit == Unit::Nanoseconds;
        let mut trust = Trust {
            event: event.name.clone(),
            engine: coverage.engine.clone(),
            walker: coverage.walker.clone(),
            samples: tally.samples,
            selected_samples,
            sampled_cpu_ns: measures_cpu.then_some(Nanos(tally.weight)),
            used_cpu_ns: coverage.used_cpu,
            agent_cpu_ns: coverage.agent_cpu,
            broken: tally.broken.values().fold(0, |sum, &samples| sum.saturating_add(samples)),
            broken_by_reason: tally.broken,
            truncated: tally.truncated,
            dropped: coverage.dropped,
            label_overflow: tally.label_overflow,
            inexact_percent: coverage.inexact_known.then(|| share(tally.inexact, tally.samples)),
            kernel_frames: coverage.kernel_frames,
            pauses: coverage.pauses,
            notes: coverage.notes.clone(),
            warnings: Vec::new(),
            is_mostly_idle: false,
        };
        let idleness = trust
            .idleness(event, coverage.recorded.unwrap_or(duration))
            .filter(|_| !stalls.is_some_and(Stalls::lacked_cpu));
        trust.is_mostly_idle = idleness.is_some();
        let warnings = [idleness, trust.scarcity(event), trust.missing_cpu(event)];
        trust.warnings = warnings.into_iter().chain(trust.defects()).flatten().collect();
        trust
    }

    /// The figures as short phrases, such as `engine perf`. What is unknown is left out.
    pub fn facts(&self) -> Vec<String> {
        let of_samples = |part| percent(share(part, self.samples));
        let mut facts = Vec::new();
        for (role, name) in [("engine", &self.engine), ("walker", &self.walker)] {
            facts.extend((!name.is_empty()).then(|| format!("{role} {name}")));
        }
        if let (Some(sampled), Some(used)) = (self.sampled_cpu_ns, self.used_cpu_ns) {
            let covered = share(sampled.0, used.0);
            facts.push(format!("sampled {} of {} CPU used ({covered:.0}%)", time(sampled), time(used)));
        }
        facts.push(match self.broken {
            0 => "0 broken".to_owned(),
            broken => format!("{} broken ({}: {})", count(broken), of_samples(broken), self.main_reasons()),
        });
        facts.push(format!("{} truncated", count(self.truncated)));
        facts.push(format!("{} dropped", count(self.dropped)));
        facts.extend(
            (self.label_overflow > 0).then(|| format!("{} with labels cut", count(self.label_overflow))),
        );
        facts.extend(self.inexact_percent.map(|inexact| format!("{} in inexact code", percent(inexact))));
        facts.extend(
            self.kernel_frames
                .map(|seen| if seen { "kernel frames visible" } else { "no kernel frames" }.into()),
        );
        facts.extend(self.agent_cpu_ns.map(|cpu| format!("jprof's own threads used {} of CPU", time(cpu))));
        facts.extend(self.pauses.map(|Pauses { count, total, longest }| {
            format!(
                "{} ({} in all, longest {})",
                counted(count, "safepoint pause"),
                time(total),
                time(longest)
            )
        }));
        facts
    }

    fn main_reasons(&self) -> String {
        let mut reasons: Vec<_> = self.broken_by_reason.iter().collect();
        reasons.sort_by_key(|&(_, &samples)| std::cmp::Reverse(samples));
        let mut parts: Vec<String> = reasons
            .iter()
            .take(3)
            .map(|&(reason, &samples)| format!("{reason} {}", count(samples)))
            .collect();
        parts.extend((reasons.len() > 3).then(|| "…".to_owned()));
        parts.join(", ")
    }

    fn idleness(&self, event: &Event, recorded: Nanos) -> Option<String> {
        let busy = share(self.used_cpu_ns?.0, recorded.0);
        (event.kind == EventKind::Cpu && recorded > Nanos(0) && busy < IDLE_BELOW).then(|| {
            format!(
                "The process was mostly idle ({} of one core); -e wall shows where it waits.",
                percent(busy)
            )
        })
    }

    fn scarcity(&self, event: &Event) -> Option<String> {
        let spec = event.kind.spec();
        let remedy = match (self.selected_samples < self.samples, spec.trigger) {
            (true, _) => "widen the selection or record for longer",
            (_, Trigger::Threshold) => "record for longer",
            _ => "record for longer, or with a smaller -i",
        };
        Some(match (self.selected_samples, self.samples, spec.when_empty) {
            (ENOUGH_SAMPLES.., ..) => return None,
            (0, 0, Some(meaning)) => format!("There are no samples: {meaning}."),
            (0, 0, None) => format!("There are no samples; {remedy}."),
            (0, all, _) => format!(
                "The selection keeps none of the {}; a pattern must match a whole name, so try *NAME*.",
                counted(all, "sample")
            ),
            // These have every call that was asked for.
            _ if event.kind == EventKind::Trace || (event.kind == EventKind::Call && event.interval <= 1) => {
                return None;
            }
            (few, ..) => format!("Too few samples ({few}) to rank methods reliably; {remedy}."),
        })
    }

    fn missing_cpu(&self, event: &Event) -> Option<String> {
        let (sampled, used) = (self.sampled_cpu_ns?.0, self.used_cpu_ns?.0);
        let noise = 4.0 * event.intervals(used).max(1.0).sqrt() * event.interval as f64;
        let gap = sampled.abs_diff(used);
        (share(gap, used) > CPU_TOLERANCE && gap as f64 > noise).then(|| {
            let effect =
                if sampled < used { "the rest is in no stack" } else { "absolute times are too high" };
            format!("The samples stand for {:.0}% of the CPU time used; {effect}.", share(sampled, used))
        })
    }

    fn defects(&self) -> [Option<String>; 5] {
        let warn =
            |part: f64, least: f64, rest: &str| (part >= least).then(|| format!("{} {rest}", percent(part)));
        [
            warn(
                self.inexact_percent.unwrap_or(0.0),
                MANY_INEXACT,
                "of samples are in code compiled without exact debug information, where it is not known \
                 which inlined method ran; --recompile names most of it, and -agentpath all.",
            ),
            warn(
                share(self.broken, self.samples),
                MANY_BROKEN,
                "of stacks could not be walked to the root; totals miss their callers.",
            ),
            warn(
                share(self.truncated, self.samples),
                WORTH_A_REMEDY,
                "of stacks were cut at the depth limit and lack their roots; record with a greater -j.",
            ),
            warn(
                share(self.dropped, self.samples.saturating_add(self.dropped)),
                WORTH_A_REMEDY,
                "of samples were dropped because a buffer was full; record at a longer interval (-i).",
            ),
            warn(
                share(self.label_overflow, self.samples),
                WORTH_A_REMEDY,
                "of samples had too many or too long labels, so --where may miss them; \
                 --where jprof.overflow=true selects them.",
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{SECOND, profile_of};
    use crate::model::LabelSet;
    use crate::options::Selection;
    use crate::transform::select;

    fn recording(stacks: &[(&str, u32)], used_seconds: u64, seconds: u64) -> Profile {
        let mut profile = profile_of(stacks);
        profile.origin.duration = Nanos(seconds * SECOND);
        profile.events[0].coverage.used_cpu = Some(Nanos(used_seconds * SECOND));
        profile.events[0].coverage.inexact_known = true;
        profile
    }

    fn only_warning(profile: &Profile) -> String {
        let [warning] = Trust::of(profile, EventId(0)).warnings.try_into().unwrap();
        warning
    }

    #[test]
    fn a_selection_does_not_distort_the_figures() {
        let stacks = [("A.a", 700), ("A.b", 275), ("[broken: stub];x", 20), ("[truncated];A.b", 5)];
        let mut profile = recording(&stacks, 10, 10);
        profile.samples[3].inexact = true;
        let whole = Trust::of(&profile, EventId(0));
        assert_eq!(
            whole.facts().join("|"),
            "sampled 10 s of 10 s CPU used (100%)|20 broken (2.0%: stub 20)|5 truncated|0 dropped|0.5% in inexact code"
        );
        assert_eq!(whole.warnings, [""; 0]);
        select(&mut profile, &Selection { include: vec!["A.a".into()], ..Selection::default() });
        assert_eq!(Trust::of(&profile, EventId(0)), Trust { selected_samples: 700, ..whole });
    }

    #[test]
    fn samples_whose_labels_overflowed_are_counted() {
        let mut profile = recording(&[("A.a", 900), ("A.b", 100)], 10, 10);
        profile.samples[0].labels = profile.label_sets.intern(LabelSet::new([("sql", "select 1")]));
        profile.samples[1].labels = profile.label_sets.intern(LabelSet::new([("sql", &*"x".repeat(999))]));
        assert!(Trust::of(&profile, EventId(0)).facts().contains(&"100 with labels cut".to_owned()));
        assert!(only_warning(&profile).starts_with("10.0% of samples had too many or too long labels"));
    }

    #[test]
    fn each_doubt_gets_a_sentence_with_its_remedy() {
        assert!(only_warning(&recording(&[("A.a", 300)], 3, 60)).contains("(5.0% of one core); -e wall"));
        assert!(only_warning(&recording(&[("A.a", 100)], 1, 1)).starts_with("Too few samples (100)"));
        assert!(only_warning(&recording(&[("A.a", 500)], 10, 10)).contains("50% of the CPU time"));
        let mut late = recording(&[("A.a", 900), ("A.b", 100)], 10, 10);
        late.samples[0].inexact = true;
        assert!(
            only_warning(&late).starts_with("90.0% of samples")
                && only_warning(&late).contains("--recompile")
        );
    }
}
