//! The throughput that a real service loses to a profiler, and to recompiling.

use crate::contender::{
    ALLOC, CPU, Contender, DEFAULTS, FIXED_ALLOC, HOLDER, LOCK, PROFILERS, REQUESTS, WALL, WALL_PROFILERS,
    exact, jdk,
};
use crate::diagnosing;
use crate::harness::{Java, Recorded, Run, gradle};
use crate::table::Table;
use crate::twins::{Lap, Line, Row, Sharing, Twins};
use crate::user::User;

/// A heap that never changes its size, so that neither twin collects more often or touches new pages.
const FIXED_HEAP: [&str; 4] = ["-Xms512m", "-Xmx512m", "-Xmn256m", "-XX:+AlwaysPreTouch"];

/// The service saturates its core, so its throughput is the inverse of its CPU time per request. That leaves out the
/// time that other processes take. The count by the clock does not, but it alone would show a stall.
const LOST: [Line; 2] = [
    Line { name: "Throughput lost by the service", cost: Lap::seconds_per_task, percentage: lost_by },
    Line { name: "The same by the clock", cost: |lap| lap.work.recip(), percentage: lost_by },
];

/// The percentage of throughput that is lost, given the ratio of the costs of a request.
pub fn lost_by(cost: f64) -> f64 {
    100.0 * (1.0 - cost.recip())
}

/// The service, saturating its core.
pub fn service() -> Java {
    gradle::service(jdk(), "orders 360000").expect("the benchmark needs Gradle").flags(FIXED_HEAP)
}

/// The throughput that the service loses at the default intervals.
pub fn lost(table: &Table) {
    let table = &table.for_twins();
    for &user in &table.plan.users {
        let mut rows = vec![
            Row { name: "none", events: &[], contenders: &[], seconds: 3 },
            Row { name: "cpu", events: &[CPU], contenders: &PROFILERS, seconds: 6 },
            Row { name: "wall", events: &[WALL], contenders: &WALL_PROFILERS, seconds: 2 },
            Row { name: "all", events: &DEFAULTS, contenders: &PROFILERS, seconds: 2 },
        ];
        // These need no privilege, so one user's rows stand for both.
        if Some(&user) == table.plan.users.last() {
            rows.push(Row { name: "alloc", events: &[ALLOC], contenders: &PROFILERS, seconds: 4 });
            rows.push(Row { name: "alloc", events: &[FIXED_ALLOC], contenders: &PROFILERS, seconds: 2 });
            rows.push(Row { name: "lock", events: &[LOCK], contenders: &PROFILERS, seconds: 4 });
            rows.push(Row { name: "holder", events: &[HOLDER], contenders: &[Contender::Jprof], seconds: 4 });
            rows.push(Row {
                name: "requests",
                events: &[REQUESTS],
                contenders: &[Contender::Jprof],
                seconds: 12,
            });
        }
        rows.retain(|row| table.plan.has_event(row.name));
        if rows.is_empty() {
            continue;
        }
        let twins = Twins::start(user, Sharing::Swapping, |_| exact(service()));
        twins.prime(table, &rows);
        twins.warm_up();
        rows.iter().for_each(|row| twins.measure(table, row, LOST));
    }
    diagnosing::lost(table);
}

/// What recompiling costs the service while it goes on, and what is left of the speed afterwards.
///
/// The twin records too, without recompiling. Each has one core, so the JIT's time all comes out of the service's.
pub fn recompiling(table: &Table) {
    let names = [
        "throughput in the first 30 s, %",
        "in the worst second, %",
        "in the worst of the 30 s before, %",
        "in the 30 s after it all, %",
        "inexact samples, %",
    ];
    for (what, flag) in [("Recompiling by default", None), ("`--recompile`", Some("--recompile"))] {
        table.rows(
            names.map(|name| format!("{what} on the service: {name}")),
            &[Contender::Jprof, Contender::Baseline],
            |contender| {
                let twins = Twins::start(User::current(), Sharing::Swapping, |_| service());
                twins.warm_up();
                let race = || [(); 30].map(|()| twins.lap([None, None])).map(|[a, b]| a.work / b.work);
                let (before, recorded) = (race(), Recorded::empty());
                let mut first = contender
                    .jprof(User::current(), "-d 30 -f")
                    .arg(recorded.path())
                    .args(flag)
                    .arg(twins.jvms[0].pid())
                    .start();
                let mut second =
                    contender.jprof(User::current(), "-d 30 --no-recompile").arg(twins.jvms[1].pid()).start();
                let during = race();
                eprintln!("{}{during:.2?}", first.finish().success().stderr);
                second.finish().success();
                let mean = |seconds: [f64; 30]| seconds.iter().sum::<f64>() / 30.0;
                let worst = |seconds: [f64; 30]| seconds.into_iter().fold(f64::MAX, f64::min);
                let [a, b, c, d] = [mean(during), worst(during), worst(before), mean(race())]
                    .map(|it| 100.0 * it / mean(before));
                [a, b, c, d, recorded.trust()[0]["inexact_percent"].as_f64().unwrap()]
            },
        );
    }
}
