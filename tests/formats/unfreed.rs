//! `--leak` on files: async-profiler's, whose frees jprof matches itself, and jprof's own.

use std::fs;

use serde_json::Value;

use super::{collapse, collapse_with_converter, varied};
use crate::harness::{Jdk, Run, jprof, maven};

#[test]
fn async_profilers_frees_are_matched_as_its_converter_does_and_the_result_converts_back() {
    let Some(library) = maven::async_profiler_library() else { return };
    let flag = format!("-agentpath:{}=start,nativemem,chunksize=262144,file=out.jfr", library.display());
    let mut jvm = Jdk::any().java("Incidents native-leak 3").flag(flag).spawn();
    jvm.finish().success();
    let (theirs, own) = (jvm.path("out.jfr"), jvm.path("own.jfr"));
    let leaked = collapse(&theirs, "--leak --total");
    let Some(expected) = collapse_with_converter(&theirs, "--nativemem --leak --tail 0 --total") else {
        return;
    };
    for method in ["Incidents.compress", "Incidents.compressTidily"] {
        let under = |all: &crate::harness::Collapsed| {
            all.filter(|stack| stack.frames.iter().any(|frame| frame.split("_[").next() == Some(method)))
                .total()
        };
        assert_eq!(under(&leaked), under(&expected), "{method}");
    }
    assert!(
        leaked.under("Incidents.compressTidily").total() * 100 < leaked.under("Incidents.deflate").total()
    );

    let report = jprof("report --leak --json").arg(&theirs).run().success().stdout;
    let [event] = &serde_json::from_str::<Value>(&report).unwrap()["events"].as_array().unwrap().clone()[..]
    else {
        panic!("{report}")
    };
    let first = &event["sites"][0];
    assert_eq!(
        (&first["method"], &first["caller"]),
        (&"Incidents.deflate".into(), &"Incidents.compress".into())
    );
    assert!(first["growing"].as_u64().unwrap() > first["weight"].as_u64().unwrap() / 2, "{first}");

    // With both events, a format that holds one writes what was allocated, under the name that was given.
    jprof("convert").arg(&theirs).arg("-f").arg(&own).run().success();
    jprof("convert --total -f all.collapsed").arg(&own).current_dir(jvm.path("")).run().success();
    assert!(fs::read_to_string(jvm.path("all.collapsed")).unwrap().contains("compressTidily"));
    assert_eq!(collapse(&own, "-e nativemem --leak --total").total(), leaked.total());
    let allocated = collapse_with_converter(&own, "--nativemem --total").unwrap();
    assert_eq!(allocated.total(), collapse(&theirs, "--total").total());
    jprof("convert --leak").arg(&theirs).arg("-f").arg(&own).run().success();
    let unfreed = collapse_with_converter(&own, "--nativemem --leak --tail 0 --total").unwrap();
    assert_eq!(unfreed.total(), leaked.total());
}

#[test]
fn leak_is_refused_for_a_file_without_frees() {
    let output = jprof("report --leak").arg(varied()).run();
    assert!(!output.status.success() && output.stderr.contains("record with -e nativemem"), "{output}");
}
