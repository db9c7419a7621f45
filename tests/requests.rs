//! `--requests` on real frameworks: each request is counted once, under its route, with its queries.

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{Java, Jdk, Jvm, Recorded, Recording, Run, gradle, jprof, scratch, wait_until};

/// A server that lives for seconds starts in half the processor time without C2.
const QUICK_START: &str = "-XX:TieredStopAtLevel=1";
/// A client has its answer a little before the server is done with the request.
const LAST_REQUEST_ENDS: Duration = Duration::from_secs(20);

/// The spans of each name, and the queries within them.
type Counts = BTreeMap<String, [u64; 2]>;

fn summary(recorded: &Recorded) -> String {
    let text = jprof("convert -o text").arg(recorded.path()).run().success().stdout;
    println!("{text}");
    text
}

fn notes(recorded: &Recorded) -> String {
    recorded.trust()[0].to_string()
}

fn spans(recorded: &Recorded) -> Vec<Value> {
    recorded.report("")["spans"].as_array().cloned().unwrap_or_default()
}

fn counts(spans: &[Value]) -> Counts {
    let count = |span: &Value| span["count"].as_u64().unwrap();
    let row = |span: &Value| {
        let queries = span["inner"].as_array().unwrap().iter().filter(|inner| inner["kind"] == "query");
        (span["name"].as_str().unwrap().to_owned(), [count(span), queries.map(count).sum()])
    };
    spans.iter().map(row).collect()
}

/// Stops once no request is left unfinished.
fn stop(recording: Recording) -> Recorded {
    let deadline = Instant::now() + LAST_REQUEST_ENDS;
    let has_ended = || spans(&recording.dump()).iter().all(|span| span["unfinished"] == 0);
    wait_until("the requests have ended", || has_ended() || Instant::now() > deadline);
    recording.stop()
}

/// Holds the table against the program's own counts, which leave out the queries that are in requests.
fn assert_counts(spans: &[Value], mut expected: Counts) {
    let queries = expected.values().map(|[_, queries]| queries).sum();
    expected.insert("JDBC executeQuery".into(), [queries, 0]);
    let found = counts(spans);
    let names = expected.keys().chain(found.keys().filter(|&name| !expected.contains_key(name)));
    let wrong = names.filter(|&name| found.get(name) != expected.get(name));
    let wrong = wrong.map(|name| format!("{name}: {:?}, not {:?}\n", found.get(name), expected.get(name)));
    assert_eq!(wrong.collect::<String>(), "");
    spans.iter().for_each(|span| assert_eq!(span["unfinished"], 0, "{span}"));
}

/// Has `Frameworks` make some rounds of requests, and gives its counts.
fn run_rounds(jvm: &mut Jvm, rounds: u32) -> Counts {
    let before = jvm.stdout().len();
    jvm.send_line(&rounds.to_string());
    jvm.wait_for_line("DONE");
    let row = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        ["COUNT", name, spans, queries] => {
            Some((name.to_owned(), [spans, queries].map(|it| it.parse().unwrap())))
        }
        _ => None,
    };
    jvm.stdout()[before..].lines().filter_map(row).collect()
}

fn start_checked(frameworks: Java) -> Jvm {
    frameworks.checking_jni().flags([QUICK_START, "-XX:SoftRefLRUPolicyMSPerMB=0"]).start()
}

fn check_every_framework(jdk: &Jdk, generation: &str) {
    let Some(frameworks) = gradle::frameworks(jdk, generation) else { return };
    let mut jvm = start_checked(frameworks);
    let recording = Recording::start(&jvm, "--requests --wall 5ms");
    let expected = run_rounds(&mut jvm, 3);
    let recorded = stop(recording);
    let spans = spans(&recorded);
    assert_counts(&spans, expected);
    assert!(!jvm.stdout().contains("JprofProbes"), "-Xcheck:jni objects to a hook: {}", jvm.stdout());

    // Each sleeps for 20 ms on another thread, after the method that the server called has returned.
    let mut later = vec!["GET /flux/elastic/{id}".to_owned()];
    for container in ["tomcat", "jetty", "undertow"] {
        later.extend(
            ["async/dispatch", "async/start", "callable/{id}"]
                .map(|route| format!("GET /{container}/{route}")),
        );
    }
    for name in &later {
        let span = spans.iter().find(|span| span["name"] == **name).unwrap();
        assert!(span["p50_ns"].as_u64() > Some(19_000_000), "{span}");
    }
    let stacks = |state: &str| {
        let mut convert = jprof("convert -o collapsed --by endpoint --state");
        convert.arg(state).arg(recorded.path()).run().success().stdout
    };
    // A running sample that stands in for an unanswered one has no span, so only those that sleep are sure of theirs.
    let sleeping = stacks("sleep");
    let mut sleeping = sleeping.lines().filter(|stack| stack.contains("Database.queryLater")).peekable();
    assert!(sleeping.peek().is_some());
    sleeping.for_each(|stack| assert!(stack.starts_with("[endpoint=GET "), "{stack}"));
    for stack in stacks("all").lines().filter(|stack| stack.contains("(no route)]")) {
        assert!(!stack.contains("Database.query") && !stack.contains("CoyoteAdapter"), "{stack}");
    }

    let file = fs::read(recorded.path()).unwrap().to_ascii_lowercase();
    let is_value = |text: &[u8]| text.starts_with(b"secret") && !text[6].is_ascii_alphabetic();
    assert!(!file.windows(7).any(is_value), "the recording has a URL's value or SQL");
    let found = "found Tomcat, Jetty, Undertow, Reactor Netty, the JDK's HTTP server, Servlet, Spring MVC, \
                 Spring WebFlux, Jersey, RESTEasy, gRPC, Kafka, JDBC.";
    assert!(notes(&recorded).contains(found), "{}", notes(&recorded));

    // A second recording finds what the first has cached.
    let recording = Recording::start(&jvm, "--requests");
    let expected = run_rounds(&mut jvm, 1);
    assert_counts(&self::spans(&stop(recording)), expected);
}

fn the_javax_frameworks_give_their_own_counts(jdk: &Jdk) {
    check_every_framework(jdk, "javax");
}
on_jdks!(the_javax_frameworks_give_their_own_counts: jdk8);

fn the_newest_frameworks_give_their_own_counts(jdk: &Jdk) {
    check_every_framework(jdk, "newest");
}
on_jdks!(the_newest_frameworks_give_their_own_counts: jdk25; others);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1"]
fn the_frameworks_give_their_own_counts_on_the_jdks_between() {
    for (version, generation) in [(11, "javax"), (17, "jakarta"), (21, "jakarta")] {
        Jdk::find(version).inspect(|jdk| check_every_framework(jdk, generation));
    }
}

/// Kafka's server, on loopback, with its address.
fn kafka_broker(data: &Path) -> Option<(Jvm, String)> {
    let jars = gradle::framework_jars("broker")?;
    let listeners = [(); 2].map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let [broker, controller] = listeners.map(|listener| listener.local_addr().unwrap().to_string());
    let settings = data.join("settings");
    let text = format!(
        "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@{controller}\nnum.partitions=2\n\
         listeners=PLAINTEXT://{broker},CONTROLLER://{controller}\ncontroller.listener.names=CONTROLLER\nlog.dirs={}\n",
        data.join("log").display()
    );
    fs::write(&settings, text).unwrap();
    let kafka = |class| Java::main_class(Jdk::any(), class).jars(jars.clone()).flag(QUICK_START);
    kafka("kafka.tools.StorageTool")
        .args(["format", "-t", "AAAAAAAAAAAAAAAAAAABAA", "-c"])
        .arg(&settings)
        .run()
        .success();
    let jvm = kafka("kafka.Kafka").arg(&settings).spawn();
    wait_until("the broker listens", || TcpStream::connect(&broker).is_ok());
    Some((jvm, broker))
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1"]
fn a_consumer_of_a_real_broker_gives_its_own_counts_and_waits_outside_any_request() {
    for generation in ["javax", "newest"] {
        let data = scratch();
        let Some((frameworks, (_broker, address))) =
            gradle::frameworks(Jdk::any(), generation).zip(kafka_broker(data.path()))
        else {
            return;
        };
        let mut jvm = start_checked(frameworks.arg(address));
        let recording = Recording::start(&jvm, "--requests --wall 5ms");
        let expected = run_rounds(&mut jvm, 10);
        let recorded = stop(recording);
        assert_counts(&spans(&recorded), expected);
        let waits = recorded
            .collapsed("--state all --by endpoint")
            .under("KafkaConsumer.poll")
            .count("Selector.select");
        assert!(waits > 0);
        assert_eq!(recorded.collapsed("--state all --span Kafka*").count("NetworkClient.poll"), 0);
    }
}

/// Holds the shop's clients back, and gives the answers that they have had for each URL's path.
fn pause(shop: &mut Jvm) -> BTreeMap<String, u64> {
    shop.send_line("pause");
    let entry = |entry: &str| {
        let (path, count) = entry.splitn(4, '/').nth(3).unwrap().split_once('=').unwrap();
        (path.to_owned(), count.parse().unwrap())
    };
    shop.wait_for_line("TRAFFIC").split('\t').map(entry).collect()
}

fn resume(shop: &mut Jvm) {
    shop.send_line("resume");
    shop.wait_for_line("TRAFFIC");
}

#[test]
fn the_spring_shop_s_summary_names_the_n_plus_one_and_the_rare_path() {
    const PRICE: &str = "products/tea/price";
    let Some(shop) = gradle::spring_shop(Jdk::any(), "tail 900") else { return };
    let mut shop = shop.flag(QUICK_START).start();
    let before = pause(&mut shop);
    let recording = Recording::start(&shop, "--requests");
    let mut after = before.clone();
    while after[PRICE] < before[PRICE] + 4000 {
        resume(&mut shop);
        shop.wait_for_cpu(Duration::from_secs(1));
        after = pause(&mut shop);
    }
    let recorded = stop(recording);
    let routes = [
        ("customers/4/orders", "GET /customers/{customer}/orders", 101),
        ("customers/4/orders/joined", "GET /customers/{customer}/orders/joined", 1),
        (PRICE, "GET /products/{product}/price", 0),
    ];
    let row = |(path, name, queries): (&str, &str, u64)| {
        (name.to_owned(), [1, queries].map(|each| each * (after[path] - before[path])))
    };
    assert_counts(&spans(&recorded), routes.map(row).into());

    let summary = summary(&recorded);
    assert!(summary.contains("GET /customers/{customer}/orders makes 101 queries a request"));
    assert!(summary.contains("PriceListController.reloadPrices"));
    let slow = recorded.report("--slow --span *price");
    // On a loaded machine, the wait for a processor is a cause too.
    let mut rows = slow["slow"].as_array().unwrap().iter().filter(|row| row["state"] != "runnable");
    assert!(rows.next().unwrap()["method"].as_str().unwrap().contains("reloadPrices"), "{}", slow["slow"]);
}

#[test]
fn a_program_with_no_framework_is_told_of_trace() {
    let jvm = Jdk::any().java("Truth split 900").start();
    let notes = notes(&Recording::start(&jvm, "--requests").stop());
    assert!(notes.contains("--requests found no framework") && notes.contains("--trace"), "{notes}");
}
