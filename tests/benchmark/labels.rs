//! What the Java API's labels cost the thread that sets them.

use crate::contender::{CPU, Contender, jdk};
use crate::harness::gradle;
use crate::table::Table;

/// The CPU time of opening and closing a scope, in a recording of `cpu`.
pub fn cost_of_a_label(table: &Table) {
    let Some(jar) = gradle::java_jar("api") else { return };
    let java = jdk().java("api/LabelCost").jars([jar]);
    let names = ["A label", "A label whose value is new", "A trace's ids"];
    table.rows(names.map(|name| format!("{name}, set and removed, ns")), &[Contender::Jprof], |contender| {
        let output = contender.at_start(java.clone(), CPU).run().success();
        ["LABEL_NS", "NEW_VALUE_NS", "LINK_NS"].map(|name| output.figure(name))
    });
}
