//! The throughput that the service loses to the whole of `jprof diagnose`.
//!
//! Nobody diagnoses a JVM that has been prepared for it. So each round has new twins, with no flag for exact debug
//! information and no earlier recording, and the JIT's time counts.

use std::fs;

use crate::contender::Contender;
use crate::harness::Run;
use crate::service::{lost_by, service};
use crate::table::Table;
use crate::twins::{Sharing, Twins};
use crate::user::User;

/// The seconds after the command whose losses are charged to it: the JIT may still be at work.
const AFTERMATH: usize = 3;
const AFTERMATH_OF_HOOKS: usize = 10;

/// The rows `diagnose` and `diagnose-requests`, for one user.
pub fn lost(table: &Table) {
    let rows = [
        ("diagnose", "diagnose", AFTERMATH),
        ("diagnose-requests", "diagnose --requests", AFTERMATH_OF_HOOKS),
    ];
    let Some(&user) = table.plan.users.last() else { return };
    for (_, command, aftermath) in rows.into_iter().filter(|(word, ..)| table.plan.has_event(word)) {
        let names = [
            "Throughput lost by the service",
            "The same if the launcher shared its core",
            "The same by the clock",
        ];
        let names = names.map(|name| user.row(&format!("{name}, `{command}`, %")));
        table.rows(names, &[Contender::Jprof], |_| {
            let twins = Twins::start(user, Sharing::Swapping, |_| service());
            twins.warm_up();
            // Each is diagnosed in turn, which cancels any difference between their compiled code.
            let [(first, share), (second, _)] =
                [0, 1].map(|side| costs(&twins, side, user, command, aftermath));
            let figures = [0, 1, 2].map(|line| lost_by((first[line] * second[line]).sqrt()) / share);
            eprintln!("This round lost {figures:.2?}%.");
            figures
        });
    }
}

/// A request's cost to the twin that is diagnosed, over that to the other, for each line of the table; and the share
/// of the measured time in which the command ran.
fn costs(twins: &Twins, side: usize, user: User, command: &str, aftermath: usize) -> ([f64; 3], f64) {
    let before = seconds_of_children();
    let mut launcher = Contender::Jprof.jprof(user, command).arg(twins.jvms[side].pid()).start();
    let mut laps = Vec::new();
    while launcher.is_alive() {
        laps.push(twins.lap([None, None]));
    }
    let (running, output) = (laps.len(), launcher.finish().success());
    let outside = seconds_of_children() - before;
    laps.extend((0..aftermath).map(|_| twins.lap([None, None])));
    eprintln!("{}The launcher used {outside:.2} s of CPU in {running} s.", output.stdout);
    let total = |side: usize| {
        laps.iter().fold((0.0, 0.0), |sum, lap| (sum.0 + lap[side].work, sum.1 + lap[side].seconds))
    };
    let ((work, seconds), (other_work, other_seconds)) = (total(side), total(1 - side));
    let ratios = [seconds / other_seconds, (seconds + outside) / other_seconds, 1.0];
    (ratios.map(|ratio| ratio * other_work / work), running as f64 / laps.len() as f64)
}

/// The CPU time of the benchmark's children that have been collected: `cutime` and `cstime`.
fn seconds_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: f64 = fields.skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
