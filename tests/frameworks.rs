//! The first screen on real frameworks, and on a server that no list of names knows.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Java, Jdk, Jvm, Recorded, Recording, Run, gradle, jprof, wait_until};

/// A shop that lives for seconds starts in half the processor time without C2.
const QUICK_START: &str = "-XX:TieredStopAtLevel=1";

fn screen(recorded: &Recorded, arguments: &str) -> String {
    let mut summary = jprof("convert -o text");
    let text = summary.args(arguments.split_whitespace()).arg(recorded.path()).run().success().stdout;
    println!("{text}");
    text
}

fn first_wait(recorded: &Recorded) -> String {
    let screen = screen(recorded, "-e wall");
    screen.lines().skip_while(|line| !line.contains("WHAT IT WAITS IN")).nth(1).unwrap().to_owned()
}

fn record_for_seconds(jvm: &Jvm, arguments: &str) -> Recorded {
    let recorded = Recorded::empty();
    jprof(arguments).args(["-d", "3", "-f"]).arg(recorded.path()).arg(jvm.pid()).run().success();
    recorded
}

/// Records until the stacks with this frame have waited for a second or two.
fn record_until_waited(jvm: &Jvm, events: &str, frame: &str) -> Recorded {
    let recording = Recording::start(jvm, &format!("-e {events} --wall 10ms"));
    wait_until("the planted call has waited", || recording.dump().collapsed("-e wall").count(frame) >= 150);
    recording.stop()
}

/// With no load, a table may have no samples at all, so the waits are held against the time of one thread.
fn assert_nothing_waits(server: Java) {
    let recorded = record_for_seconds(&server.start(), "-e wall -i 10ms");
    let event = &recorded.report("--state lock,io,sleep,wait")["events"][0];
    let waited = event["weight"].as_f64().unwrap() / event["duration_ns"].as_f64().unwrap();
    assert!(waited < 0.05, "{}", screen(&recorded, ""));
    let event = &recorded.report("--state all")["events"][0];
    assert!(event["samples"].as_u64() > Some(1000) && event["trust"]["agent_cpu_ns"].as_u64() > Some(0));
    assert!(!event["threads"].to_string().contains("jprof"), "{}", event["threads"]);
}

#[test]
fn spring_boot_with_no_load_waits_for_nothing() {
    let Some(shop) = gradle::spring_shop(Jdk::any(), "idle 900") else { return };
    assert_nothing_waits(shop.flag(QUICK_START));
}

#[test]
fn netty_with_no_load_waits_for_nothing() {
    for transport in ["nio", "epoll"] {
        let Some(service) = gradle::netty_service(Jdk::any(), &format!("idle 900 {transport}")) else {
            return;
        };
        assert_nothing_waits(service);
    }
}

#[test]
fn a_spring_boot_jar_leads_with_the_user_s_slow_call_and_methods() {
    let Some(shop) = gradle::spring_shop(Jdk::any(), "slow 900") else { return };
    let recorded = record_until_waited(&shop.flag(QUICK_START).start(), "cpu", "PriceClient.fetchPrice");
    let first = first_wait(&recorded);
    assert!(first.contains(" io ") && first.contains("PriceClient.fetchPrice") && first.contains("-exec-*"));
    assert!(screen(&recorded, "-e cpu").contains("\nsplit: application "));

    let document = recorded.report("-e wall");
    assert_eq!(document["origin"]["application"], json!(["com.example.pricing", "com.example.shop"]));
    for method in document["events"][0]["methods"].as_array().unwrap() {
        let name = method["name"].as_str().unwrap();
        assert_eq!(
            method["application"],
            name.starts_with("com.example.") && !name.contains("$$") && !name.contains("Proxy"),
            "{name}"
        );
    }
    let by_total = screen(&recorded, "-e wall").split_once("BY TOTAL").unwrap().1.to_owned();
    assert!(by_total.lines().nth(1).unwrap().contains("com.example."));
    for plumbing in
        ["doFilter", "Valve", "LambdaForm", "CGLIB", "$Proxy", "start_thread", "DispatcherServlet"]
    {
        assert!(!by_total.contains(plumbing), "{plumbing}");
    }
    let overridden = recorded.report("-e wall --app org.apache.catalina");
    let methods = overridden["events"][0]["methods"].as_array().unwrap().iter();
    let own: Vec<&str> =
        methods.filter(|it| it["application"] == true).filter_map(|it| it["name"].as_str()).collect();
    assert!(!own.is_empty() && own.iter().all(|name| name.starts_with("org.apache.catalina.")), "{own:?}");
}

#[test]
fn a_hung_request_in_a_war_is_the_first_wait() {
    let Some(shop) = gradle::spring_shop_war(Jdk::any(), "hung 900") else { return };
    let recorded = record_until_waited(&shop.flag(QUICK_START).start(), "wall", "awaitConfirmation");
    assert!(first_wait(&recorded).contains("PaymentController.awaitConfirmation → CompletableFuture.join"));
    assert_eq!(recorded.report("")["events"][0]["sites"][0]["application"], true);
}

#[test]
fn a_batch_job_that_has_every_connection_is_the_holder() {
    let Some(shop) = gradle::spring_shop(Jdk::any(), "batch 900") else { return };
    let jvm = shop.flag(QUICK_START).start();
    let recorded = Recorded::empty();
    jprof("-e holder -d 8 -f").arg(recorded.path()).arg(jvm.pid()).run().success();
    let screen = screen(&recorded, "");
    let first = screen.lines().skip_while(|line| !line.contains("HOLDER, WHAT")).nth(1).unwrap();
    assert!(first.contains("OrderExport.exportOrders on batch-*"), "{first}");
    let profile = recorded.collapsed("--where jprof.waited.for=java.util.concurrent.SynchronousQueue");
    // A request that has a connection is a true holder too, and on a loaded machine it has one for long.
    let profile = profile.filter(|stack| stack.has("[unknown holder]") || !stack.has("OrderController"));
    // The commit is under the method of Spring's proxy.
    assert!(profile.share(".exportOrders") >= 85.0, "{profile}");
}

#[test]
fn a_blocking_call_on_an_event_loop_has_a_row_of_its_own() {
    let Some(service) = gradle::netty_service(Jdk::any(), "blocking 900 nio") else { return };
    let screen = screen(&record_until_waited(&service.start(), "wall", "Routes.checkSession"), "");
    for row in ["(from Routes.buildReport) on reports-", "(from Routes.checkSession) on nioEventLoopGroup-"] {
        assert!(screen.lines().any(|line| line.contains("Backend.call → ") && line.contains(row)), "{row}");
    }
}

fn assert_only_the_stuck_wait(jvm: &Jvm, arguments: &str) {
    let recorded = record_for_seconds(jvm, &format!("-e wall {arguments}"));
    let threads = |states: &str, least: u64| -> BTreeSet<String> {
        let document = recorded.report(&format!("--state {states}"));
        let rows = document["events"][0]["threads"].as_array().unwrap().iter();
        let rows = rows.filter(|row| row["samples"].as_u64() >= Some(least));
        rows.map(|row| row["name"].as_str().unwrap()[1..].split(" tid=").next().unwrap().to_owned()).collect()
    };
    let (waiting, idle) = (threads("lock,io,sleep,wait", 3), threads("idle", 1));
    let count = |names: &BTreeSet<String>, start| names.iter().filter(|name| name.starts_with(start)).count();
    assert_eq!((count(&waiting, "stuck-"), waiting.len()), (40, 40), "{waiting:?}");
    assert_eq!(
        (count(&idle, "stuck-"), count(&idle, "idle-"), idle.contains("main")),
        (0, 9, true),
        "{idle:?}"
    );
    assert_eq!(recorded.report("")["origin"]["application"], json!([""]));
}

fn waiting_for_work_is_idle_and_a_hang_never_is(jdk: &Jdk) {
    assert_only_the_stuck_wait(&jdk.java("Waiters 900").start(), "");
}
on_jdks!(
    waiting_for_work_is_idle_and_a_hang_never_is: jdk8, jdk25, jdk27;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26
);

fn idleness_is_found_with_async_get_call_trace_too(jdk: &Jdk) {
    assert_only_the_stuck_wait(&jdk.java("Waiters 900").start(), "--walker agct");
}
on_jdks!(idleness_is_found_with_async_get_call_trace_too: jdk8, jdk25);

/// Each of the program's frames has probes, and is of a method that has since been replaced.
fn idleness_is_found_in_instrumented_and_obsolete_code(jdk: &Jdk) {
    let jvm = jdk.java("Waiters 900").agent("start,event=Waiters*.*,interval=1m").start();
    Recording::in_progress(&jvm).stop();
    assert_only_the_stuck_wait(&jvm, "");
}
on_jdks!(idleness_is_found_in_instrumented_and_obsolete_code: jdk21; ignored jdk8, jdk11, jdk17, jdk25);
