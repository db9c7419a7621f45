//! The rules, on made-up recordings. Each fault stands beside innocent code, and beside a case just short of it.

use super::*;
use crate::fixture::spans::add_span;
use crate::fixture::threads::{LENGTH, Step, Threads};
use crate::fixture::{SECOND, add_readings, add_stall, profile_of, written};
use crate::formats::text::Sheet;
use crate::model::ThreadState::{Io, Lock, Runnable, Running, Safepoint, Sleep, Wait};
use crate::model::blame::{DEADLOCK, HOLDER, HOLDER_THREAD};
use crate::model::{
    EventKind, Frame, FrameKind, Incident, InnerSpans, Marker, MarkerValue, Profile, SpanId, SpanKind, Stall,
    StallTotal, ThreadState, code_cache_full,
};

const MB: u64 = 1 << 20;
const PACE: Step = ("app/Shop.main;app/Shop.serve;app/Shop.pause;java/lang/Thread.sleep", Sleep, 5.0);
const PARSE: Step = ("app/Shop.main;app/Shop.serve;app/Shop.handle;app/Shop.parseOrder", Running, 0.2);
const METRICS: [Step; 2] = [
    ("app/Jobs.repeat;app/Jobs.pushMetrics;app/Net.call;java/net/Socket.read", Io, 200.0),
    ("app/Jobs.repeat;app/Shop.pause;java/lang/Thread.sleep", Sleep, 20.0),
];

fn in_handle(calls: &str) -> String {
    format!("app/Shop.main;app/Shop.serve;app/Shop.handle;{calls}")
}

/// A service whose requests also take these steps, beside a slow job that nobody waits for.
fn service(more: &[Step]) -> Threads {
    let mut threads = Threads::none();
    threads.run("main", &[&[PACE, PARSE], more].concat()).run("metrics", &METRICS);
    threads
}

fn diagnose(profile: &Profile) -> Diagnosis {
    Diagnosis::of(&Selected::whole(profile), &View::default(), &Subject::Running(7)).unwrap()
}

fn findings(threads: &Threads) -> Vec<String> {
    let name = |it: &Finding| format!("{} {}", it.cause.name(), it.method.as_deref().unwrap_or("-"));
    diagnose(&threads.profile).findings.iter().map(name).collect()
}

/// Stalls of 30 ms that take this percentage of the time.
fn stall(threads: &mut Threads, stall: Stall, percent: u64) -> &mut Marker {
    let total =
        StallTotal { count: percent * 5, total: Nanos(LENGTH / 100 * percent), longest: Nanos(30_000_000) };
    add_stall(&mut threads.profile, stall, 0..LENGTH, total)
}

#[test]
fn a_slow_job_in_the_background_and_quick_calls_are_no_findings() {
    let query = in_handle("app/Shop.findOrder;app/Net.call;java/net/Socket.read");
    assert_eq!(findings(&service(&[])), [""; 0]);
    assert_eq!(findings(&service(&[(&query, Io, 8.0)])), [""; 0]);
    let mut alone = Threads::none();
    alone.run("main", &[("app/Shop.main;app/Shop.startWorkers;java/lang/Thread.join", Wait, 1e6)]);
    assert_eq!(findings(alone.run("metrics", &[METRICS[0], (METRICS[1].0, Sleep, 400.0)])), [""; 0]);
}

#[test]
fn a_slow_call_is_named_past_the_helpers_that_others_use_too() {
    let call = in_handle("app/Shop.fetchQuote;app/Net.call;java/net/Socket.read");
    assert_eq!(findings(&service(&[(&call, Io, 80.0)])), ["io app.Shop.fetchQuote"]);
}

#[test]
fn a_lone_virtual_thread_is_the_work_although_it_runs_under_its_carrier_s_name() {
    let (call, mut threads) = (in_handle("app/Shop.fetchQuote;app/Net.call"), Threads::none());
    threads.run("", &[(PACE.0, Sleep, 80.0), (&call, Io, 80.0)]).run("metrics", &METRICS);
    threads.run("carrier-1", &[(PARSE.0, Running, 1.0), ("java/util/Queue.take", ThreadState::Idle, 49.0)]);
    threads.profile.threads[0].is_virtual = true;
    assert_eq!(findings(&threads), ["io app.Shop.fetchQuote"]);
}

#[test]
fn a_rare_path_is_told_from_the_usual_call_that_takes_more_time_in_all() {
    let [query, reload] =
        ["findOrder", "reloadPrices"].map(|it| in_handle(&format!("app/Shop.{it};app/Store.query")));
    for usual in [0.1, 8.0] {
        let rounds = [(&*query, Io, usual), PACE, PARSE].repeat(60);
        let rare = service(&[&rounds[..], &[(&reload, Io, 120.0)]].concat());
        assert_eq!(findings(&rare), ["slow-path app.Shop.reloadPrices"]);
    }
    let burst = "app/Shop.main;app/Shop.serve;app/Shop.takeBurst;app/Shop.handle;app/Shop.parseOrder";
    assert_eq!(
        findings(&service(&[&[PACE, PARSE].repeat(400)[..], &[(burst, Running, 200.0)]].concat())),
        [""; 0]
    );
}

#[test]
fn a_holder_is_blamed_for_its_waiters_and_its_own_slow_call_is_no_second_finding() {
    for (state, wait, cause) in
        [(Lock, "java/util/Lock.lock", "lock"), (Wait, "java/util/concurrent/Semaphore.acquire", "pool")]
    {
        let (waiter, holder) = (
            in_handle(&format!("app/Rates.readRate;{wait}")),
            "app/Jobs.repeat;app/Jobs.runNightly;app/Rates.refreshRates;app/Net.call",
        );
        let (mut threads, blame) = (Threads::none(), [(HOLDER, "app.Jobs.runNightly")]);
        let labels = |it| if it == state { blame.to_vec() } else { Vec::new() };
        threads.run_with("main", &[PACE, PARSE, (&waiter, state, 20.0)], labels).run("metrics", &METRICS);
        threads
            .run("job-1", &[(holder, Io, 200.0), METRICS[1]])
            .run("job-2", &[(holder, Io, 200.0), METRICS[1]]);
        threads.spread(EventKind::Holder, ("job-1", holder, Io), &blame, |_| SECOND * 8 / 10);
        assert_eq!(findings(&threads), [format!("{cause} app.Rates.refreshRates")]);
        let found = &diagnose(&threads.profile).findings[0];
        assert!(found.percent > 95.0 && found.stack.last().unwrap() == "app.Net.call", "{found:?}");
    }
}

#[test]
fn the_code_that_takes_a_lock_is_blamed_unless_it_is_a_library_s_that_calls_back() {
    for (lock, expected) in
        [("java/util/Lock.lock", "app.Shop.saveOrder"), ("org/Log.info", "app.Audit.sendLine")]
    {
        let (waiter, blame) =
            (in_handle(&format!("app/Shop.saveOrder;{lock}")), [(HOLDER, "app.Audit.sendLine")]);
        let (holder, mut threads) = (format!("{waiter};app/Audit.sendLine"), Threads::none());
        threads.run_with("main", &[PACE, (&waiter, Lock, 20.0)], |it| {
            if it == Lock { blame.to_vec() } else { Vec::new() }
        });
        threads.spread(EventKind::Holder, ("other", &holder, Io), &blame, |_| SECOND);
        assert_eq!(findings(&threads), [format!("lock {expected}")]);
    }
}

#[test]
fn a_stand_in_for_a_remote_service_and_a_consumer_of_a_resting_producer_are_not_the_work() {
    let call = in_handle("app/Shop.fetchQuote;java/net/Socket.read");
    let mut threads = service(&[(&call, Io, 80.0)]);
    let reply = ("app/Far.answerClient;app/Far.replyLater;java/lang/Thread.sleep", Sleep, 80.0);
    for name in ["far-1", "far-2"] {
        threads.run(name, &[("app/Far.answerClient;java/net/Socket.read", Io, 90.0), reply]);
    }
    assert_eq!(findings(&threads), ["io app.Shop.fetchQuote"]);

    let (mut threads, blame) = (service(&[]), [(HOLDER, "app.Shop.serve")]);
    let take =
        ("app/Mail.run;app/Mail.nextMessage;java/util/concurrent/LinkedBlockingQueue.take", Wait, 20.0);
    for name in ["mail-1", "mail-2"] {
        threads
            .run_with(name, &[take, ("app/Mail.run;app/Mail.deliverOne", Running, 0.5)], |_| blame.to_vec());
    }
    assert_eq!(
        findings(threads.spread(EventKind::Holder, ("main", PACE.0, Sleep), &blame, |_| 2 * SECOND)),
        [""; 0]
    );
}

#[test]
fn the_one_slow_call_that_could_keep_a_pool_s_resources_is_suspected_of_it() {
    let mut threads =
        service(&[(&in_handle("app/Shop.findUser;app/Slots.take;java/lang/Object.wait"), Wait, 200.0)]);
    for name in ["batch-1", "batch-2"] {
        threads.run(
            name,
            &[
                ("app/Batch.run;app/Batch.printBills;java/net/Socket.read", Io, 200.0),
                ("app/Batch.run", Running, 5.0),
            ],
        );
    }
    assert_eq!(findings(&threads), ["pool app.Batch.printBills"]);
    assert!(diagnose(&threads.profile).findings[0].text.contains("probably"));
}

#[test]
fn n_plus_one_names_the_method_that_makes_the_first_query_too() {
    let [first, each] = ["org/Db.find", "app/Shop.totalOf;org/Db.load"]
        .map(|it| in_handle(&format!("app/Shop.listOrders;{it}")));
    let mut threads = Threads::none();
    let profile = &mut threads.run("main", &[(&first, Io, 2.0), (&each, Io, 18.0)]).profile;
    let inner = InnerSpans {
        kind: SpanKind::Query,
        name: "query".into(),
        count: 41,
        total: Nanos(1),
        queued: Nanos(0),
    };
    for (id, start) in (1..).step_by(2).zip((0..LENGTH).step_by(20_000_000)) {
        let time = start..start + 20_000_000;
        add_span(profile, SpanKind::Request, "GET /orders", [id, 0], time.clone(), |it| {
            it.inner = vec![inner.clone()]
        });
        add_span(profile, SpanKind::Query, "query", [id + 1, id], time, |_| ());
    }
    profile.samples.iter_mut().for_each(|it| it.span = SpanId(it.time.0 / 20_000_000 * 2 + 2));
    assert_eq!(findings(&threads), ["io app.Shop.listOrders"]);
    assert!(diagnose(&threads.profile).findings[0].text.starts_with("N+1: GET /orders makes 41 queries"));
}

#[test]
fn a_deadlock_comes_before_all_else_and_its_waits_are_no_lock() {
    let mut threads = service(&[(&in_handle("app/Shop.rankProducts"), Running, 50.0)]);
    for (name, other, method) in [("a", "[b tid=4]", "debit"), ("b", "[a tid=3]", "credit")] {
        let stack = format!("app/Bank.run;app/Bank.{method}Account");
        threads.run_with(name, &[(&stack, Lock, 1e6)], |_| vec![(DEADLOCK, "3"), (HOLDER_THREAD, other)]);
    }
    assert_eq!(findings(&threads), ["deadlock app.Bank.debitAccount", "cpu app.Shop.rankProducts"]);
}

#[test]
fn blocking_on_an_event_loop_or_a_carrier_comes_before_a_longer_call_elsewhere() {
    for (root, leaf, cause) in [
        ("io/netty/channel/nio/NioEventLoop.run", "", "event-loop"),
        ("java/lang/VirtualThread.run", ";[pinned]", "pinning"),
    ] {
        let (call, idle) =
            (format!("{root};app/Routes.checkSession;app/Net.ask{leaf}"), (root, ThreadState::Idle, 100.0));
        let mut threads = Threads::none();
        threads.run("loop-1", &[(&call, Io, 30.0), idle]);
        for name in ["reports-1", "reports-2"] {
            threads.run(
                name,
                &[
                    ("app/Routes.buildReport;app/Net.ask", Io, 200.0),
                    ("java/util/Queue.take", ThreadState::Idle, 50.0),
                ],
            );
        }
        assert_eq!(findings(&threads)[0], format!("{cause} app.Routes.checkSession"));
    }
}

#[test]
fn a_hot_method_is_a_finding_unless_it_is_light_or_over_by_the_end() {
    let hot = in_handle("app/Shop.rankProducts;app/Shop.spin;java/util/TimSort.sort");
    assert_eq!(findings(&service(&[(&hot, Running, 5.0)])), ["cpu app.Shop.rankProducts"]);
    assert_eq!(findings(&service(&[(&hot, Running, 0.5)])), [""; 0]);
    assert_eq!(findings(&service(&[(&hot, Running, 7e3), (PACE.0, Sleep, 9e3)])), [""; 0]);
}

#[test]
fn exceptions_and_the_interpreter_explain_the_cpu_time_that_they_take() {
    let throws = in_handle("app/Shop.parseAmount;java/lang/Integer.parseInt;java/lang/Throwable.<init>");
    assert_eq!(findings(&service(&[(&throws, Running, 5.0)])), ["exceptions app.Shop.parseAmount"]);
    let mut threads = service(&[(&in_handle("app/Rules.evaluateAll"), Running, 5.0)]);
    let frames: Vec<Frame> = threads.profile.frames.iter().map(|(_, &it)| it).collect();
    threads.profile.frames = Default::default();
    for frame in frames {
        let is_huge = threads.profile.functions[frame.function].name == "evaluateAll";
        threads
            .profile
            .frames
            .intern(Frame { kind: if is_huge { FrameKind::Interpreted } else { frame.kind }, ..frame });
    }
    assert_eq!(findings(&threads), ["jit app.Rules.evaluateAll"]);
    let schema = threads.profile.timeline.schemas.intern(code_cache_full());
    threads.profile.timeline.markers.push(Marker { schema, ..Marker::default() });
    assert_eq!(diagnose(&threads.profile).findings[0].next, "-XX:ReservedCodeCacheSize=240m");
}

#[test]
fn pauses_are_put_down_to_what_survives_or_else_to_what_is_allocated_or_asks_for_them() {
    let (garbage, cache) =
        (("main", PARSE.0, Running), ("loader", "app/Jobs.repeat;app/Cache.refill", Running));
    let mut threads = service(&[]);
    threads
        .spread(EventKind::Alloc, garbage, &[], |_| 300 * MB)
        .spread(EventKind::Alloc, cache, &[], |_| 40 * MB);
    stall(&mut threads, Stall::Gc, 3);
    assert_eq!(findings(&threads), [""; 0]);
    stall(&mut threads, Stall::Gc, 10);
    assert_eq!(findings(&threads), ["gc app.Shop.parseOrder"]);
    assert_eq!(findings(threads.spread(EventKind::Live, cache, &[], |_| 5 * MB)), ["gc app.Cache.refill"]);

    let mut threads = service(&[]);
    threads.run(
        "cleaner",
        &[
            ("app/Jobs.repeat;app/Jobs.tidyUp;java/lang/Runtime.gc", ThreadState::Gc, 30.0),
            (METRICS[1].0, Sleep, 970.0),
        ],
    );
    stall(&mut threads, Stall::Gc, 3).values.push(MarkerValue::Text("System.gc()".into()));
    assert_eq!(findings(&threads), ["gc app.Jobs.tidyUp"]);
}

#[test]
fn a_late_thread_is_blamed_only_if_it_had_a_processor() {
    for (state, expected) in [(Running, vec!["safepoint app.Jobs.auditLedger"]), (Runnable, vec![])] {
        let mut threads = service(&[(PACE.0, Safepoint, 1.0)]);
        threads.spread(
            EventKind::Ttsp,
            ("audit", "app/Jobs.repeat;app/Jobs.auditLedger", state),
            &[],
            |_| SECOND / 5,
        );
        stall(&mut threads, Stall::TimeToSafepoint, 20);
        assert_eq!(findings(&threads), expected);
    }
}

#[test]
fn a_queue_for_processors_is_the_limit_s_or_other_processes_and_never_the_jvm_s_own_threads() {
    let hot = in_handle("app/Shop.rankProducts");
    for (others, throttled, first) in [(0, 0, "cpu"), (60, 0, "starved"), (60, 40, "throttled")] {
        let mut threads = service(&[(&hot, Running, 20.0), (&hot, Runnable, 30.0)]);
        stall(&mut threads, Stall::RunQueue, 55);
        stall(&mut threads, Stall::Throttled, throttled);
        add_readings(&mut threads.profile, JvmCounter::Processors, |_| 1);
        add_readings(&mut threads.profile, JvmCounter::OthersCpu, |second| second * SECOND / 100 * others);
        assert_eq!(findings(&threads), [format!("{first} app.Shop.rankProducts")]);
    }
}

#[test]
fn a_leak_is_steady_and_more_than_a_trickle() {
    let site = in_handle("app/Shop.openSession");
    for (kind, cause) in [(EventKind::Live, "heap-leak"), (EventKind::Unfreed, "native-leak")] {
        let found = |growth, rate: fn(u64) -> u64| {
            findings(service(&[]).spread(kind, ("main", &site, Running), &[("growth", growth)], rate))
        };
        assert_eq!(found("growing", |_| MB), [format!("{cause} app.Shop.openSession")]);
        for none in
            [found("plateau", |_| MB), found("growing", |_| 5000), found("growing", |it| 9 * MB / (1 + it))]
        {
            assert_eq!(none, [""; 0]);
        }
    }
}

#[test]
fn one_slow_request_among_many_is_explained_only_if_the_recording_was_written_for_it() {
    let (quick, slow) =
        (in_handle("app/Shop.parseOrder"), in_handle("app/Shop.renewToken;java/net/Socket.read"));
    let mut threads = Threads::none();
    threads.run("main", &[(&quick, Running, 0.1), (PACE.0, Sleep, 9.9)]);
    threads.run("other", &[("java/util/Queue.take", ThreadState::Idle, 12e3), (&slow, Io, 200.0)]);
    let (profile, time) = (&mut threads.profile, 12 * SECOND..12 * SECOND + SECOND / 5);
    for id in 1..50 {
        let time = if id == 1 { time.clone() } else { id * SECOND / 5..id * SECOND / 5 + 1000 };
        add_span(profile, SpanKind::Request, "GET /cart", [id, 0], time, |_| ());
    }
    profile.samples.iter_mut().filter(|it| it.state == Io).for_each(|it| it.span = SpanId(1));
    assert_eq!(findings(&threads), [""; 0]);
    let incident =
        Incident { condition: "span>100ms".into(), time: Nanos(time.end), observed: "it took 200 ms".into() };
    incident.mark(&mut threads.profile);
    assert_eq!(findings(&threads), ["io app.Shop.renewToken"]);
}

#[test]
fn plain_stacks_have_a_hottest_method_and_say_what_they_cannot_show() {
    let diagnosis = diagnose(&profile_of(&[("Shop.main;Shop.rank", 70), ("Shop.main;Shop.log", 10)]));
    assert_eq!((diagnosis.findings.len(), &diagnosis.checked[..]), (1, &[Cause::Cpu, Cause::Exceptions][..]));
    assert_eq!(diagnosis.unchecked.len(), Cause::ALL.len() - 2);
    assert_eq!(diagnose(&Profile::default()).unchecked.len(), Cause::ALL.len());
}

#[test]
fn a_name_from_the_target_stays_text_in_the_terminal_and_one_word_in_a_command() {
    let diagnosis = diagnose(&service(&[(&in_handle("app/Shop.a'$(b)\u{1b}[2J"), Running, 9.0)]).profile);
    assert_eq!(
        diagnosis.findings[0].next,
        "jprof -e cpu -I 'Shop.a'\\''$(b)\u{1b}[2J' --lines -f cpu.html 7"
    );
    let screen = written(|out| Sheet::new(out, false).diagnosis(&diagnosis));
    assert!(
        !screen.contains('\u{1b}') && screen.contains("1. cpu · 98% · app.Shop.a'$(b)\\u{1b}[2J\n"),
        "{screen}"
    );
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config::with_cases(12))]
    #[test]
    fn any_samples_give_percentages_and_no_panic(samples: Vec<(u8, u8, u8, u64, u64, u64)>, duration: u64) {
        let mut threads = service(&[(&in_handle("app/Shop.a;app/Shop.b;app/Shop.a;[pinned]"), Lock, 9.0)]);
        _ = [EventKind::Holder, EventKind::Alloc, EventKind::Live, EventKind::Unfreed].map(|it| threads.event(it));
        let (profile, mut known) = (&mut threads.profile, Vec::new());
        for (at, event, state, weight, count, time) in samples {
            let sample = profile.samples[usize::from(at)];
            let (event, state) = (crate::model::EventId(u16::from(event % 6)), ThreadState::ALL[usize::from(state % 9)]);
            known.push(crate::model::Sample { event, state, weight: weight >> 8, count: count >> 8, time: Nanos(time), ..sample });
        }
        (profile.samples, profile.origin.duration) = (known, Nanos(duration));
        assert!(diagnose(profile).findings.iter().all(|it| (0.0..=100.0).contains(&it.percent)));
    }
}
