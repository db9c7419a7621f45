//! `jprof report` and `jprof diff`, on files whose answers are known and on real recordings.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{
    Jdk, Jvm, Output, Recording, Run, jprof, repository, sampling_error, scratch, wait_until,
};

fn run_in(folder: &Path, arguments: &str) -> Output {
    jprof(arguments).current_dir(folder).run()
}

fn json(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap()
}

fn row<'a>(table: &'a Value, name: &str) -> &'a Value {
    let found = table.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {table}"))
}

/// The line of a table that ends in this name, with single spaces.
fn line(text: &str, name: &str) -> String {
    let found =
        text.lines().find(|line| line.ends_with(name)).unwrap_or_else(|| panic!("no {name} in\n{text}"));
    found.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn shop(folder: &Path, name: &str, total: u32, render: u32, lambda: &str) {
    let root = format!("shop/Main.main;shop/Main$$Lambda{lambda}.run");
    let text = format!(
        "{root};shop/Cart.total;java/math/BigDecimal.add {total}\n{root};shop/Page.render {render}\n"
    );
    std::fs::write(folder.join(name), text).unwrap();
}

#[test]
fn a_report_gives_self_and_total_with_their_error() {
    let folder = scratch();
    shop(folder.path(), "a.collapsed", 300, 700, "$1/0x01");
    let text = run_in(folder.path(), "report a.collapsed").success().stdout;
    assert!(line(&text, "java.math.BigDecimal.add").starts_with("30.0% ±2.8 30.0% ±2.8 300"), "{text}");
    assert!(line(&text, "shop.Cart.total").starts_with("0.0% 30.0% ±2.8 300"), "{text}");

    let document =
        json(&run_in(folder.path(), "report a.collapsed a.collapsed --json -X *.render").success());
    let event = &document["events"][0];
    assert_eq!((&event["samples"], &event["trust"]["samples"]), (&600.into(), &2000.into()));
    assert_eq!(row(&event["methods"], "shop.Cart.total")["total"]["percent"], 100.0);
}

#[test]
fn a_method_s_samples_at_an_unknown_line_are_told() {
    let folder = scratch();
    let text = "shop/Main.main:3;shop/Cart.total:12 300\nshop/Main.main:3;shop/Cart.total:0 700\n";
    std::fs::write(folder.path().join("a.collapsed"), text).unwrap();
    let focus = |name| run_in(folder.path(), &format!("report a.collapsed --method {name}")).success().stdout;
    let (total, main) = (focus("total"), focus("main"));
    assert!(total.contains("note: 70.0% of the samples are in this method at an unknown line"), "{total}");
    assert!(!main.contains("unknown line"), "{main}");
}

#[test]
fn a_report_s_bad_input_gets_one_line() {
    let folder = scratch();
    shop(folder.path(), "a.collapsed", 300, 700, "");
    for (arguments, status, message) in [
        ("report a.collapsed --method Cart", 1, "did you mean shop.Cart.total?"),
        ("report a.collapsed --source nowhere", 1, "cannot read nowhere"),
        ("report missing.jfr", 1, "missing.jfr"),
        ("report a.collapsed --limit -1", 2, "--limit"),
        ("diff a.collapsed", 2, "give BASE NEW"),
        ("diff a.collapsed a.collapsed --fail-above -1", 2, "from 0 to 100"),
        ("diff a.collapsed a.collapsed -f out.svg", 2, ".html"),
        ("diff a.collapsed a.collapsed -I nothing", 1, "no samples to compare"),
    ] {
        let output = run_in(folder.path(), arguments).exits_with(status);
        assert!(output.stderr.contains(message) && output.stderr.lines().count() == 1, "{}", output.stderr);
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn diff_fails_only_on_significant_growth_above_the_limit() {
    let folder = scratch();
    shop(folder.path(), "base.collapsed", 3000, 7000, "$1/0x01");
    shop(folder.path(), "same.collapsed", 6060, 13_940, "/0x7f");
    shop(folder.path(), "slow.collapsed", 3500, 6500, "/0x7f");
    let same = run_in(folder.path(), "diff base.collapsed same.collapsed --fail-above 0").success().stdout;
    assert!(same.contains("No change beyond noise") && same.contains("+100.0%"), "{same}");

    run_in(folder.path(), "diff base.collapsed slow.collapsed --fail-above 6").success();
    let slow =
        run_in(folder.path(), "diff base.collapsed slow.collapsed --fail-above 4 -f diff.html").exits_with(3);
    assert_eq!(line(&slow.stdout, "BigDecimal.add"), "+5.0 ±1.8 30.0% 35.0% java.math.BigDecimal.add");
    assert!(slow.stderr.contains("java.math.BigDecimal.add grew by 5.0 points"), "{}", slow.stderr);
    assert!(std::fs::read_to_string(folder.path().join("diff.html")).unwrap().contains("</html>"));

    let runs = "diff --json --base base.collapsed same.collapsed --new slow.collapsed slow.collapsed";
    let document = json(&run_in(folder.path(), runs).success());
    assert_eq!(document["regressions"], serde_json::json!(["java.math.BigDecimal.add", "shop.Cart.total"]));
    assert_eq!(row(&document["methods"], "shop.Main$$Lambda.run")["presence"], "both");
}

/// Records a second of processor time, however long a loaded machine takes to give it.
fn record_busy(jvm: &mut Jvm, file: &Path) {
    jprof("start -i 500us").arg(jvm.pid()).run().success();
    jvm.wait_for_cpu(Duration::from_secs(1));
    jprof("stop -f").arg(file).arg(jvm.pid()).run().success();
}

#[test]
fn a_real_recording_is_followed_down_to_its_source_line() {
    let mut jvm = Jdk::any().java("Truth split 600").start();
    let folder = scratch();
    // The loop has no lines until it is recompiled, which is put off while the process is starved.
    let earlier = Recording::start(&jvm, "");
    wait_until("the loop has its line", || {
        jvm.wait_for_cpu(Duration::from_millis(300));
        earlier.dump().collapsed("--lines").count("Truth.spin:65") > 10
    });
    earlier.stop();
    record_busy(&mut jvm, &folder.path().join("a.jfr"));
    let focus = |more: &[&str]| {
        let mut command = jprof("report a.jfr --method spin --source");
        command.arg(repository().join("jvm-tests")).args(more).current_dir(folder.path()).run().success()
    };
    let document = json(&focus(&["--json"]));
    let spin = &document["events"][0]["focus"][0];
    let (large, all) = (&row(&spin["callers"], "Truth.large")["weight"], &spin["total"]["weight"]);
    let share = 100.0 * large.as_f64().unwrap() / all.as_f64().unwrap();
    let tolerance = 1.0 + sampling_error(60.0, spin["total"]["samples"].as_u64().unwrap());
    assert!((share - 60.0).abs() < tolerance, "large has {share}% of spin");

    let listing = focus(&[]).stdout;
    let hot = line(&listing, "x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L;");
    assert!(hot.split('%').next().unwrap().parse::<f64>().unwrap() > 50.0, "{listing}");
}

#[test]
fn diff_names_a_regression_planted_in_a_running_jvm() {
    let mut jvm = Jdk::any().java("Regression").start();
    let (folder, pid) = (scratch(), jvm.pid());
    record_busy(&mut jvm, &folder.path().join("base.jfr"));
    jvm.send_line("20");
    jvm.wait_for_line("PLANTED");
    record_busy(&mut jvm, &folder.path().join("new.jfr"));
    let output = run_in(folder.path(), "diff base.jfr new.jfr --fail-above 5").exits_with(3);
    assert!(output.stderr.contains("regression: Regression.validate grew"), "{}", output.stderr);

    run_in(folder.path(), &format!("-d 1 -e wall -f wall.jfr {pid}")).success();
    let refusal = run_in(folder.path(), "diff base.jfr wall.jfr").exits_with(1).stderr;
    assert!(refusal.contains("base.jfr has cpu and wall.jfr has wall"), "{refusal}");
}

#[test]
fn diff_gives_the_base_its_own_range_and_fills_in_the_pages_name() {
    let folder = scratch();
    std::fs::copy(repository().join("tests/recordings/version-1.jfr"), folder.path().join("a.jfr")).unwrap();
    let diff = |range: &str| run_in(folder.path(), &format!("diff a.jfr a.jfr -e cpu --json {range}"));
    let sides = json(&diff("--from 3s --to 4s --base-from 0s -f %n.html").success());
    assert_eq!(
        [&sides["base"]["duration_ns"], &sides["new"]["duration_ns"]],
        [30_000_000_000u64, 1_000_000_000]
    );
    // The two intervals of 10 ms that `convert` finds in that second.
    assert_eq!(sides["new"]["weight"], 20_000_000);
    assert!(folder.path().join("0.html").exists());
    // This run is empty, as a window outside the range is.
    run_in(folder.path(), "convert a.jfr -e cpu --to 2s -f early.jfr").success();
    run_in(folder.path(), "diff --base a.jfr early.jfr --new a.jfr -e cpu --from 3s").success();
}

#[test]
fn every_reading_command_selects_and_splits_by_span() {
    let mut jvm = Jdk::any()
        .java("Incidents tail 3")
        .agent("start,trace=Incidents.reloadCatalogue,trace=Incidents.query,file=a.jfr")
        .start();
    jvm.finish().success();
    let file = jvm.path("a.jfr");
    let run = |arguments: &str| run_in(file.parent().unwrap(), arguments).success();

    let stacks = run("convert a.jfr -o collapsed --span *.query --by span").stdout;
    assert!(
        !stacks.is_empty() && stacks.lines().all(|line| line.starts_with("[span=Incidents.query];")),
        "{stacks}"
    );
    let split = json(&run("report a.jfr --json --by span --slow 90"));
    assert!(
        row(&split["events"][0]["by"], "[span=Incidents.query]")["sites"].is_array()
            && split["slow"].is_array()
    );
    let compared = json(&run("diff a.jfr a.jfr --json --by span --latency 5ms"));
    row(&compared["methods"], "[span=Incidents.query]");
    assert!(!compared.to_string().contains("[no span]"));
    assert!(run("report a.jfr --span pay").stderr.contains("Incidents.query (up to "));
    assert!(json(&run("report a.jfr --json"))["slow"].is_null());
}
