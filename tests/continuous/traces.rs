//! The OpenTelemetry bridge: the ids by which servers join samples to traces, as independent readers find them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::receiver::{Receiver, Reply};
use super::requests::{exporting, pushed, save};
use crate::formats::{labels_by_method, read_otlp};
use crate::harness::{Collapsed, Java, Jdk, Output, Run, gradle, jprof, maven, scratch};

fn traced(jdk: &Jdk, source: &str) -> Option<Java> {
    let mut jars = maven::jars(maven::OPENTELEMETRY_SDK)?;
    jars.extend([gradle::java_jar("api")?, gradle::java_jar("otel")?]);
    let no_exporters = ["traces", "metrics", "logs"].map(|signal| format!("-Dotel.{signal}.exporter=none"));
    Some(
        jdk.java("otel/Traced")
            .jars(jars)
            .portable()
            .flags(no_exporters)
            .flag("-XX:TieredStopAtLevel=1")
            .arg(source),
    )
}

fn record(java: &Java, flags: &str, directory: &Path) -> Output {
    exporting(&format!("run -e cpu -i 2ms {flags} --"), directory).args(java.argv()).run().success()
}

fn line<'a>(output: &'a Output, name: &str) -> &'a str {
    output.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap()
}

/// The ids of the trace and of `ROOT` or `CHILD`.
fn ids<'a>(output: &'a Output, span: &str) -> (&'a str, &'a str) {
    line(output, span).split_once(' ').unwrap()
}

/// Checks the samples' labels and the spans' attribute, where the child's work has the id of the span `joined`.
fn assert_joined(output: &Output, files: &[PathBuf], tier: &str, joined: &str) {
    let Some(found) = labels_by_method(files) else { return };
    let ((trace, root), (_, child)) = (ids(output, "ROOT"), ids(output, joined));
    let within = |span| format!("endpoint=GET /cart span_id={span} trace_id={trace} {tier}=<gold>");
    for (method, labels) in [
        ("inRoot", within(root)),
        ("inChild", within(child)),
        ("onOtherThread", format!("span_id={child} trace_id={trace}")),
        ("inNoSpan", format!("endpoint=GET /cart {tier}=<gold>")),
    ] {
        assert_eq!(found[&format!("Traced.{method}")], BTreeSet::from([labels]), "{method}");
    }
    for (span, id) in [("ROOT_SPAN", root), ("CHILD_SPAN", child)] {
        assert!(line(output, span).contains(&format!("pyroscope.profile.id={id}")), "{output}");
    }
}

#[test]
fn both_servers_get_the_current_spans_ids_and_the_labels() {
    let Some(java) = traced(Jdk::any(), "automatic") else { return };
    let ([pyroscope, otlp], directory) = ([(); 2].map(|()| Receiver::start(&[Reply::Accept])), scratch());
    let flags = format!("-f all.pb.gz --pyroscope {} --otlp {}", pyroscope.url, otlp.url);
    let output = record(&java, &flags, directory.path());
    let pushes = save(directory.path(), "pprof", pyroscope.accepted().iter().map(|it| pushed(it).1));
    assert_joined(&output, &pushes, "user_tier", "CHILD");

    let (trace, child) = ids(&output, "CHILD");
    let mut convert = jprof(&format!("convert -o collapsed --total --where span_id={child}"));
    let read_back = Collapsed::parse(&convert.arg(directory.path().join("all.pb.gz")).run().success().stdout);
    assert!(read_back.count("Traced.inChild") > 0 && read_back.count("Traced.inRoot") == 0);

    let files = save(directory.path(), "otlp", otlp.accepted().into_iter().map(|request| request.body));
    let Some(read) = read_otlp(&files) else { return };
    let stacks = Collapsed::parse(&read.stdout);
    assert_eq!(stacks.count(&format!("link={trace}-{child}")), read_back.total());
    assert_eq!(stacks.under("Traced.inNoSpan").count("link="), 0);
    assert!(read.stderr.contains("endpoint=GET /cart\nuser_tier=<gold>\n"), "{read}");
    assert!(!read.stderr.contains("span_id") && !read.stderr.contains("trace_id"), "{read}");
}

fn one_line_installs_the_bridge(jdk: &Jdk) {
    let (Some(java), directory) = (traced(jdk, "manual"), scratch()) else { return };
    let output = record(&java, "-f all.pb.gz", directory.path());
    assert_joined(&output, &[directory.path().join("all.pb.gz")], "user-tier", "CHILD");
}
on_jdks!(one_line_installs_the_bridge: jdk8);

#[test]
fn on_request_every_span_has_its_roots_id() {
    let (Some(java), directory) = (traced(Jdk::any(), "automatic"), scratch()) else { return };
    let output = record(&java.flag("-Dotel.jprof.root.span.only=true"), "-f all.pb.gz", directory.path());
    assert_joined(&output, &[directory.path().join("all.pb.gz")], "user-tier", "ROOT");
}

#[test]
fn no_span_gets_the_attribute_without_an_agent_or_with_a_bridge_that_came_too_late() {
    let Some(java) = traced(Jdk::any(), "late") else { return };
    let (alone, recorded) = (java.run().success(), java.agent("start").run().success());
    assert!(alone.stderr.is_empty() && !alone.stdout.contains("pyroscope"), "{alone}");
    assert_eq!(recorded.stderr.matches("samples get no trace ids").count(), 1, "{recorded}");
    assert!(!recorded.stdout.contains("pyroscope"), "{recorded}");
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn the_bridge_is_an_extension_of_opentelemetrys_agent() {
    let (Some(java), directory) = (traced(Jdk::any(), "agent"), scratch()) else { return };
    let (agent, bridge) =
        (&maven::jars(maven::OPENTELEMETRY_AGENT).unwrap()[0], gradle::java_jar("otel").unwrap());
    let java = java.flag(format!("-javaagent:{}", agent.display()));
    let java = java.flag(format!("-Dotel.javaagent.extensions={}", bridge.display()));
    let output = record(&java, "-f all.pb.gz", directory.path());
    assert_joined(&output, &[directory.path().join("all.pb.gz")], "user-tier", "CHILD");
}
