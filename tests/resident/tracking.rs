//! The areas against Native Memory Tracking. That tells what is committed, so the heap is touched at the start.

use super::{MB, OPTIONS, assert_near, fixture, obey, sizes_now};
use crate::harness::{Jdk, Recording, Run};

/// The output of `jcmd VM.native_memory`.
struct Tracking(String);

impl Tracking {
    /// The megabytes of a category after the first `key` in one of its lines that has `line`; 0 if there is none.
    fn figure(&self, category: &str, line: &str, key: &str) -> f64 {
        let is_category = |text: &&str| text.trim_start().starts_with(&format!("{category} ("));
        let figure = || {
            let line = self.0.split("\n-").find(is_category)?.lines().find(|text| text.contains(line))?;
            line.split_once(key)?.1.split_once("KB")?.0.parse::<f64>().ok()
        };
        figure().unwrap_or(0.0) * 1024.0 / MB
    }

    fn mapped(&self, category: &str) -> f64 {
        self.figure(category, "mmap:", "committed=")
    }
}

fn assert_agreement(jdk: &Jdk, collector: &str) {
    let flags = ["-XX:NativeMemoryTracking=summary", "-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch"];
    let mut jvm = fixture(jdk).collector(collector).flags(flags).checking_jni().start();
    let recording = Recording::start(&jvm, OPTIONS);
    ["classes 48", "direct 64", "collect 1"].iter().for_each(|command| obey(&mut jvm, command));
    let tracking = Tracking(
        jdk.tool("jcmd").arg(jvm.pid()).args(["VM.native_memory", "scale=KB"]).run().success().stdout,
    );
    let sizes = sizes_now(&recording, &jvm);
    let near = |area: &str, expected: f64, slack: f64| {
        assert_near(&format!("{collector} {area}"), sizes[area], expected, slack + 0.05 * expected)
    };
    near("heap", tracking.mapped("Java Heap"), 0.0);
    near("metaspace", tracking.mapped("Class") + tracking.mapped("Metaspace"), 2.0);
    // JDK 8 has them among the JVM's own blocks.
    let buffers = tracking.figure(if jdk.version == 8 { "Internal" } else { "Other" }, "malloc=", "malloc=");
    near("direct buffers", buffers, 2.0);
    let mark_stacks = if jdk.version == 11 && collector.contains("ZGC") { 32.0 } else { 0.0 };
    // These are committed ahead of their use.
    for (area, committed) in [
        ("code cache", tracking.mapped("Code")),
        // CMS on JDK 8 does not say whose its tables are, and ZGC on JDK 11 leaves its mark stacks out.
        ("gc tables", tracking.mapped("GC") + tracking.mapped("Unknown") + mark_stacks),
        ("thread stacks", tracking.figure("Thread", "stack:", "reserved=")),
    ] {
        let size = sizes.get(area).copied().unwrap_or(0.0);
        eprintln!("{collector} {area}: {size:.1} MB of {committed:.1}");
        assert!(size <= committed + 0.5 && (size > 0.0 || collector.contains("ZGC")), "{area}");
    }
    eprintln!("{collector} other: {:.1} MB of {:.1}", sizes["other"], sizes.values().sum::<f64>());
    assert!(sizes["other"] < 0.02 * sizes.values().sum::<f64>());
}

fn the_areas_agree_with_native_memory_tracking(jdk: &Jdk) {
    assert_agreement(jdk, "-XX:+UseG1GC");
}
on_jdks!(the_areas_agree_with_native_memory_tracking: jdk8, jdk25; ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);

fn they_agree_under_the_other_collectors(jdk: &Jdk) {
    let cms = (jdk.version < 14).then_some("-XX:+UseConcMarkSweepGC");
    jdk.collectors().into_iter().skip(1).chain(cms).for_each(|collector| assert_agreement(jdk, collector));
}
on_jdks!(they_agree_under_the_other_collectors: jdk21; ignored jdk8, jdk11, jdk17, jdk25, jdk27);
