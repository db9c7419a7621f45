//! Has warm JVMs recompiled, and fails if one crashes, hangs, gives a wrong result or stays slower.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Failures;
use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Jdk, Jvm, Run, jprof};

const POLICIES: [&str; 4] =
    ["-XX:+TieredCompilation", "-XX:-TieredCompilation", "-XX:TieredStopAtLevel=1", "-Xbatch"];
const SHAPES: [&str; 3] = ["returning", "looping", "endless"];
/// Those in which the JVM discards and frees code by itself, or moves frames, meanwhile.
const SCENARIOS: [&str; 5] = ["deopt", "unload", "gc", "deep", "virtual"];
const RECORDINGS: [&str; 2] = ["-d 2", "--recompile -d 100ms"];
const WARM_UP: Duration = Duration::from_secs(2);
/// A lower tier would leave less than half of the speed.
const MIN_SPEED: f64 = 0.8;
/// A shared core can lose a third of its speed for several seconds, and each rate takes one.
const MAX_RATES: usize = 15;

/// Goes round the JDKs until the budget is spent, with another combination each time.
pub fn run(jdks: &[&Jdk], budget: Duration, failures: &Failures) {
    let deadline = Instant::now() + budget;
    let rounds = (0..).flat_map(|round| jdks.iter().zip(round..));
    for (jdk, turn) in rounds.take_while(|_| Instant::now() < deadline) {
        let (policy, shape) = (POLICIES[turn % POLICIES.len()], SHAPES[turn % SHAPES.len()]);
        let arguments = RECORDINGS[turn / POLICIES.len() % RECORDINGS.len()];
        let scenario =
            Some(SCENARIOS[turn % SCENARIOS.len()]).filter(|&name| name != "virtual" || jdk.version >= 21);
        let scenario = scenario.unwrap_or(SCENARIOS[0]);
        let name =
            format!("JDK {} {policy} HotLoop {shape} with {arguments}, Stress {scenario}", jdk.version);
        let attempt = || {
            let speed = speed_after(jdk.java("HotLoop").arg(shape).flag(policy).start(), arguments);
            let mut jvm = stress(jdk, scenario).flag(policy).start();
            sleep(WARM_UP);
            let summary = jprof("--recompile -d 100ms").arg(jvm.pid()).run().success().stderr;
            assert_verdict(&mut jvm);
            let recompiled = summary.lines().find(|line| line.contains("before recording began"));
            println!("ok {name}: {:.0}% of the speed; {}", 100.0 * speed, recompiled.unwrap_or_default());
        };
        failures.attempt(&name, attempt);
    }
}

fn speed_after(mut jvm: Jvm, arguments: &str) -> f64 {
    let rate = |jvm: &mut Jvm| {
        jvm.send_line("measure");
        jvm.wait_for_line("RATE").parse::<f64>().unwrap()
    };
    let before = rate(&mut jvm);
    jprof(arguments).arg(jvm.pid()).run().success();
    let mut speeds = (0..MAX_RATES).map(|_| rate(&mut jvm) / before);
    speeds.find(|&speed| speed >= MIN_SPEED).expect("the loop stays slower")
}
