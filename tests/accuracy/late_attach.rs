//! What a late attach makes of hot inlined code: on programs with one known culprit, and by the oracle on real ones.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Jdk, gradle, record, repository};

const PROGRAMS: [&str; 5] =
    ["Truth inlined 900", "Inlined printing", "Inlined entered", "Inlined stages", "Inlined stream"];
const WARM_UP: Duration = Duration::from_secs(60);

/// Prints the shares of the right method and of wrong ones in 8 s, with no other flag.
pub fn shapes(jdks: &[&Jdk]) {
    let names: String =
        PROGRAMS.map(|program| format!(" `{}` |", program.split(' ').nth(1).unwrap())).concat();
    println!("\n| Right / wrong |{names}\n| --- |{}", " --: |".repeat(PROGRAMS.len()));
    for jdk in jdks {
        let cell = |program| {
            let jvm = jdk.java(program).start();
            sleep(Duration::from_secs(1));
            let samples = record(&jvm, "-d 8");
            let right = samples.share(".culprit");
            let wrong = samples.share_where(|stack| {
                stack.frames.iter().any(|frame| frame.starts_with("Truth.") || frame.starts_with("Inlined."))
                    && !stack.has(".culprit")
                    && !stack.has("[inlined code]")
            });
            format!(" {right:.0} / {wrong:.1} |")
        };
        println!("| JDK {} |{}", jdk.version, PROGRAMS.map(cell).concat());
    }
}

/// Prints the oracle's verdicts, as shares of all samples.
pub fn oracle(jdks: &[&Jdk]) {
    println!("\n| Program | JDK | Wrong by the next safepoint | Wrong by jprof | `[inlined code]` |");
    println!("| --- | --: | --: | --: | --: |");
    for jdk in jdks {
        let javac = jdk.java("Compile 900").arg(repository().join("jvm-tests/Stress.java"));
        for (name, java) in [("javac", Some(javac)), ("Service", gradle::service(jdk, "orders 900"))] {
            let java = java.expect("the service needs Gradle");
            let jvm = java.flags(["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]).start();
            sleep(WARM_UP);
            let samples = record(&jvm, "-d 20 -i 1ms --walker oracle");
            let verdicts = ["[next safepoint: wrong]", "[jprof: wrong]", "[jprof: unnamed]"];
            let cells = verdicts.map(|verdict| format!(" {:.2}% |", samples.share(verdict)));
            println!("| {name} | {} |{}", jdk.version, cells.concat());
        }
    }
}
