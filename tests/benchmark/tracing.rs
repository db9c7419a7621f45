//! What tracing adds to a call.

use crate::contender::{Contender, exact, jdk};
use crate::recording::Recording;
use crate::table::Table;
use crate::user::User;

/// The time of a call of an empty method: as hot as can be, and at 50,000 calls a second, which jprof still times.
pub fn cost_of_a_call(table: &Table) {
    let user = User::current();
    for (pattern, what) in [("CallCost.traced", "A traced call"), ("CallCost.traced:1ms", "With `:1ms`")] {
        let names = [format!("{what}, in a tight loop, ns"), format!("{what}, 50,000 a second, ns")];
        table.rows(names, &[Contender::Jprof, Contender::AsyncProfiler], |contender| {
            let mut jvm = exact(jdk().java("CallCost")).start();
            let recording = Recording::start(contender, user, &jvm, &[("trace", pattern)]);
            // The tight loop comes first, so that the code is compiled. jprof times a method again a second after it cools.
            let [hot, _, paced] = ["0", "4000", "4000"].map(|pause| {
                jvm.send_line(pause);
                jvm.wait_for_line("COST_NS").parse::<f64>().unwrap()
            });
            recording.stop(&jvm);
            [hot, paced]
        });
    }
}
