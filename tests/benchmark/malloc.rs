//! What `nativemem` adds to `malloc` and `free`.

use crate::contender::{Contender, NO_FREE, complete, jdk};
use crate::harness::Jvm;
use crate::table::Table;
use crate::user::User;

/// async-profiler writes a record for each free, which bounds how many there can be.
const PAIRS: u32 = 2_000_000;

fn cost(jvm: &mut Jvm) -> f64 {
    jvm.send_line(&format!("cost {PAIRS}"));
    jvm.wait_for_line("COST_NS").parse().unwrap()
}

/// The CPU time of a `malloc` and its `free` in a loop: before a recording, in it, and after its stop.
pub fn cost_of_a_pair(table: &Table) {
    let user = User::current();
    for (interval, frees) in [("2m", None), ("16k", None), ("2m", Some(NO_FREE)), ("16k", Some(NO_FREE))] {
        let events = Vec::from_iter([("nativemem", interval)].into_iter().chain(frees));
        let what = format!("`malloc` and `free` at {interval}{}", frees.map_or("", |_| ", `--nofree`"));
        let names =
            [format!("{what}, before, ns"), format!("{what}, ns"), format!("{what}, after the stop, ns")];
        table.rows(names, &[Contender::Jprof, Contender::AsyncProfiler], |contender| {
            let mut jvm = jdk().java("NativeLeaks").native("native_leaks").start();
            let [_, before] = [cost(&mut jvm), cost(&mut jvm)];
            complete(&mut contender.starter(user, &jvm, &events));
            let [_, during] = [cost(&mut jvm), cost(&mut jvm)];
            complete(&mut contender.stopper(user, &jvm));
            [before, during, cost(&mut jvm)]
        });
    }
}
