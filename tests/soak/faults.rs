//! Fails each site of the agent's allocations, thread starts, mappings, opens and writes in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crate::Failures;
use crate::harness::Jdk;
use crate::harness::faults::{self, Fault, RECORDINGS};

/// Works until every site has failed or the budget is spent, and prints the totals.
pub fn run(jdks: &[&Jdk], budget: Duration, failures: &Failures) {
    let (mut known, mut runs) = (BTreeSet::new(), Vec::new());
    for (index, &(options, since)) in RECORDINGS.iter().enumerate() {
        let able: Vec<&Jdk> = jdks.iter().copied().filter(|jdk| jdk.version >= since).collect();
        let jdk = able[index % able.len()];
        let sites = failures.attempt(options, || faults::sites(jdk, options)).unwrap_or_default();
        runs.extend(
            sites.into_iter().filter(|site| known.insert(site.clone())).map(|site| (jdk, options, site)),
        );
    }
    // The few sites of other kinds come first. The hashes are as good as random, so any prefix of the rest is a fair draw.
    runs.sort_by_key(|(.., site)| {
        (faults::kind(site) == "allocation", site.split_once(':').unwrap().1.to_owned())
    });
    let (queue, deadline) = (Mutex::new(runs.iter().enumerate()), Instant::now() + budget);
    let failed = Mutex::new(BTreeMap::<&str, u32>::new());
    let next = || queue.lock().unwrap().next().filter(|_| Instant::now() < deadline);
    let work = || {
        while let Some((position, (jdk, options, site))) = next() {
            // Allocations are most of the sites, so they take turns at failing once and for good.
            let ways =
                if faults::kind(site) == "allocation" { &[position % 2 == 0][..] } else { &[false, true] };
            let was_met = |&lasts: &bool| {
                let fault = Fault { site, lasts };
                let name = format!("{fault:?} in {options} on JDK {}", jdk.version);
                failures.attempt(&name, || faults::inject(jdk, options, fault)).flatten()
            };
            if ways.iter().filter_map(was_met).count() > 0 {
                *failed.lock().unwrap().entry(faults::kind(site)).or_default() += 1;
            }
        }
    };
    thread::scope(|scope| {
        // A run waits for about half of its time.
        (0..2 * thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
    });
    for (kind, count) in failed.into_inner().unwrap() {
        let all = known.iter().filter(|site| faults::kind(site) == kind).count();
        println!("{kind}: {count} of {all} sites were met again, and failed");
    }
    println!("{} sites were not tried", queue.into_inner().unwrap().count());
}
