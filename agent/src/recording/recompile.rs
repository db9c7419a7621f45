//! `--recompile`: finds hot code that lacks exact debug information, has it compiled again, and waits.
//!
//! Discarded code runs slowly until it is replaced, so the hottest goes first, and only as fast as the JIT keeps up.

use std::time::{Duration, Instant};

use jprof_profile::model::{FrameKind, Function, Sample};
use jprof_profile::options::{Options, Sampling, Setting, Walker};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Recording;
use crate::collector::Tables;
use crate::jvm::Jvm;
use crate::jvm::jni::Jni;
use crate::jvm::white_box::Deoptimizer;

const ROUND: Duration = Duration::from_millis(500);
/// Code is discarded only until then.
const LONGEST_SEARCH: Duration = Duration::from_secs(20);
/// Recording begins by then, settled or not.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The share of the Java samples that may be out of the top tier because their code was discarded.
const IN_FLIGHT: f64 = 0.2;
/// Less than this share of the Java samples in inexact code is not worth another round.
const NEGLIGIBLE: f64 = 0.01;
/// The JIT has settled when the share in its top tier is back to within this of what it was.
const SETTLED: f64 = 0.05;
/// An application that gives fewer samples in a round is too idle to warm anything up.
const FEWEST_SAMPLES: usize = 20;

/// The search, which samples the application in rounds.
pub struct Recompiler {
    jvm: &'static Jvm,
    probe: Recording,
    deoptimizer: &'static Deoptimizer,
    round_start: Instant,
    /// The shares of the top tier and of the interpreter before anything was discarded.
    before: Option<(f64, f64)>,
    discarded: FxHashSet<Function>,
}

/// What a round saw.
#[derive(Default)]
struct Round {
    java_samples: usize,
    optimised: usize,
    interpreted: usize,
    inexact: usize,
    /// The methods whose compiled code holds the inexact samples, with their number.
    culprits: FxHashMap<Function, usize>,
}

impl Round {
    fn of(tables: &Tables, release: u32) -> Round {
        let mut round = Round::default();
        for &Sample { stack, inexact, .. } in tables.samples() {
            let Some((owner, tier)) =
                tables.each_java_frame(stack).find(|&(_, kind)| kind != FrameKind::Inlined)
            else {
                continue;
            };
            round.java_samples += 1;
            round.optimised += usize::from(!matches!(tier, FrameKind::Interpreted | FrameKind::C1));
            round.interpreted += usize::from(tier == FrameKind::Interpreted);
            // JDK 8 may leave a loop in the interpreter for good once it has lost C1's code for it.
            if inexact && (release > 8 || tier != FrameKind::C1) {
                round.inexact += 1;
                *round.culprits.entry(owner.clone()).or_default() += 1;
            }
        }
        round
    }

    /// The hottest culprits, until they have this share between them.
    fn hottest(&self, mut share: f64) -> Vec<Function> {
        let mut culprits: Vec<_> = self.culprits.iter().collect();
        culprits.sort_by_key(|&(_, &samples)| std::cmp::Reverse(samples));
        let chosen = culprits.into_iter().take_while(|&(_, &samples)| {
            let rest = share - self.share(samples);
            std::mem::replace(&mut share, rest) > 0.0
        });
        chosen.map(|(method, _)| method.clone()).collect()
    }

    fn share(&self, count: usize) -> f64 {
        count as f64 / self.java_samples.max(1) as f64
    }
}

impl Recompiler {
    /// Begins the first round.
    pub fn start(jvm: &'static Jvm, jni: Jni) -> Result<Recompiler, String> {
        let cannot = |reason: &str| {
            format!("cannot recompile: {reason}; start the JVM with -agentpath or -XX:+DebugNonSafepoints")
        };
        let deoptimizer = Deoptimizer::find(jvm, jni)
            .ok_or_else(|| cannot("this JVM has no safe way to discard compiled code"))?;
        let defaults =
            Options::from_settings(&[Setting::new("interval", "1ms")]).map_err(|error| error.0)?.sampling;
        let sampling =
            Sampling { walker: Walker::Vm, kernel_frames: false, native_frames: false, ..defaults };
        let probe = Recording::start(jvm, jni, &sampling).map_err(|reason| cannot(&reason))?;
        Ok(Recompiler {
            jvm,
            probe,
            deoptimizer,
            round_start: Instant::now(),
            before: None,
            discarded: FxHashSet::default(),
        })
    }

    /// How long until the next call of `tick`.
    pub fn tick_length(&self) -> Duration {
        self.probe.tick_length()
    }

    /// Goes on with the search. Once recording can begin, it gives a sentence on what was done.
    pub fn tick(&mut self) -> Option<String> {
        self.probe.tick();
        if self.round_start.elapsed() < ROUND {
            return None;
        }
        let mut round = Round::of(&self.probe.next_window().1, self.jvm.release());
        let (optimised, elapsed) = (round.share(round.optimised), self.probe.began.elapsed());
        let interpreted = round.share(round.interpreted);
        let (was_optimised, was_interpreted) = *self.before.get_or_insert((optimised, interpreted));
        let settled = optimised + SETTLED >= was_optimised && interpreted <= was_interpreted + SETTLED;
        round.culprits.retain(|method, _| !self.discarded.contains(method));
        let searching =
            round.share(round.inexact) > NEGLIGIBLE && !round.culprits.is_empty() && elapsed < LONGEST_SEARCH;
        if searching {
            let methods = round.hottest(IN_FLIGHT - (was_optimised - optimised).max(0.0));
            self.discard(&methods);
            self.discarded.extend(methods);
        }
        self.round_start = Instant::now();
        let gives_up = round.java_samples < FEWEST_SAMPLES && elapsed > 4 * ROUND || elapsed > LONGEST_WAIT;
        (!searching && settled || gives_up).then(|| {
            let outcome = if settled { "and the JIT settled" } else { "but the JIT had not settled" };
            format!(
                "{} hot methods were recompiled, {outcome} in {:.1} s.",
                self.discarded.len(),
                elapsed.as_secs_f64()
            )
        })
    }

    fn discard(&self, methods: &[Function]) {
        if methods.is_empty() {
            return;
        }
        let (jni, jvmti) = (self.probe.collector.jni, self.jvm.jvmti);
        let mut by_class: FxHashMap<String, Vec<&Function>> = FxHashMap::default();
        for method in methods {
            by_class.entry(plain_name(&method.class)).or_default().push(method);
        }
        jni.frame(|| {
            for class in jvmti.loaded_classes(jni) {
                let Some(wanted) = jvmti.class_name(class).and_then(|name| by_class.get(&plain_name(&name)))
                else {
                    continue;
                };
                for id in jvmti.methods_of(class) {
                    let Some(Function { name, signature, .. }) =
                        jvmti.method(jni, id).map(|method| method.function)
                    else {
                        continue;
                    };
                    if wanted.iter().any(|method| method.name == name && method.signature == signature) {
                        self.deoptimizer.discard(self.jvm, jni, id);
                    }
                }
            }
        });
    }
}

/// A class's name without the address or hash that JVMTI and HotSpot each add to a hidden class in their own way.
fn plain_name(class: &str) -> String {
    let is_suffix = |suffix: &str| suffix.starts_with(|first: char| first.is_ascii_digit());
    class
        .rsplit_once(['.', '+', '/'])
        .filter(|(_, suffix)| is_suffix(suffix))
        .map_or(class, |(name, _)| name)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hottest_go_first_and_none_while_the_jit_is_behind() {
        let culprits =
            [("a", 5), ("b", 60), ("c", 15)].map(|(name, samples)| (Function::named(name), samples));
        let round = Round { java_samples: 100, culprits: culprits.into_iter().collect(), ..Round::default() };
        let names = |share| round.hottest(share).into_iter().map(|method| method.name).collect::<String>();
        assert_eq!([-0.1, 0.2, 0.7, 1.0].map(names), ["", "b", "bc", "bca"]);
    }
}
