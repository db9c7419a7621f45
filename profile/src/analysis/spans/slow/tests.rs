//! Simulated services with one planted cause each, over several seeds of the sampler.

use super::*;
use crate::analysis::Spans;
use crate::fixture::service::{MS, Service};
use crate::model::ThreadState::{self, Gc, Io, Lock, Running, Sleep, Wait};
use crate::model::{Profile, blame};
use crate::options::View;
use crate::transform::Selected;

const HANDLE: &str = "shop.A.handle";
const PARK: &str = "shop/A.remoteCall;shop/A.pause;java/util/concurrent/locks/LockSupport.parkNanos;futex";
const GET: &str =
    "shop/A.main;shop/A.handle;shop/A.lookUp;java/util/concurrent/FutureTask.get;jdk/Unsafe.park";
const WORKER: &str =
    "java/lang/Thread.run;java/util/concurrent/FutureTask.run;shop/A$$Lambda/0x1.run;shop/A.lambda$lookUp$0";
const TOMCAT: &str =
    "java/lang/Thread.run;org/apache/Valve.invoke;shop/Auth.doFilter;org/spring/Servlet.service";

fn slow_of(profile: &Profile) -> Slow {
    Spans::of(&Selected::whole(profile), &View::default()).unwrap().unwrap().slow
}

/// So many requests, each given its number, at the default interval.
fn serve(
    seed: u64,
    (kind, name): (SpanKind, &str),
    requests: u64,
    handle: impl Fn(&mut Service, u64),
) -> Service {
    let mut service = Service::new(50 * MS, seed);
    for number in 1..=requests {
        service.spend("shop/A.main;shop/A.pause", Sleep, MS);
        service.span(kind, name, |service| handle(service, number));
    }
    service
}

fn traced(seed: u64, requests: u64, handle: impl Fn(&mut Service, u64)) -> Service {
    serve(seed, (SpanKind::Call, HANDLE), requests, handle)
}

/// A remote call from a method beneath `lookUp`, with some jitter.
fn call(service: &mut Service, method: &str, ms: u64) {
    let time = ms * MS + service.random(service.now, MS / 4);
    service.spend(
        &format!("shop/A.main;shop/A.handle;shop/A$$Lambda/0x2.run;shop/A.lookUp;shop/A.{method};{PARK}"),
        Sleep,
        time,
    );
}

/// Checks that there is one row, for every seed, with markers alone and with sums. Gives the last.
fn only_row(
    make: impl Fn(u64) -> Service,
    method: &str,
    state: SlowState,
    ms: std::ops::Range<u64>,
) -> SlowRow {
    let profiles =
        (0..6).map(|seed| if seed % 2 == 0 { make(seed).profile } else { make(seed).summed(50 * MS) });
    let check = |profile: Profile| {
        let slow = slow_of(&profile);
        let [row] = &slow.rows[..] else { panic!("{slow:#?}") };
        assert_eq!((&*row.method, row.state), (method, state), "{slow:#?}");
        assert!(ms.contains(&(row.difference().0 / MS)), "{slow:#?}");
        row.clone()
    };
    profiles.map(check).last().unwrap()
}

const fn on(state: ThreadState) -> SlowState {
    SlowState::Thread(state)
}

#[test]
fn the_rare_call_is_named_though_another_has_most_of_the_time_and_twice_as_many_take_it_as_are_slow() {
    let tail = |service: &mut Service, number| {
        call(service, "query", 8);
        (number % 50 == 0).then(|| call(service, "reload", 100));
    };
    let row = only_row(|seed| traced(seed, 700, tail), "shop.A.reload", on(Sleep), 80..112);
    assert_eq!(row.typical_ns, Nanos(0));
    assert_eq!(
        (&*row.stack[0], &*row.calls[2]),
        ("shop.A.main", "java.util.concurrent.locks.LockSupport.parkNanos")
    );
}

#[test]
fn the_roots_of_a_mounted_and_an_unmounted_virtual_thread_do_not_part_them() {
    let tail = |service: &mut Service, number| {
        service.spend(
            "java/util/concurrent/ForkJoinPool.scan;shop/A.task;shop/A.handle;shop/A.lookUp;shop/A.query",
            Running,
            8 * MS,
        );
        let unmounted =
            format!("java/lang/VirtualThread.run;shop/A.handle;shop/A.lookUp;shop/A.reload;{PARK}");
        service.spend(&unmounted, Sleep, u64::from(number % 50 == 0) * 100 * MS);
    };
    only_row(|seed| traced(seed, 700, tail), "shop.A.reload", on(Sleep), 80..112);
}

#[test]
fn a_call_that_all_make_is_named_and_not_its_helpers() {
    let uneven = |service: &mut Service, number| {
        call(service, "query", if number % 100 == 0 { 200 } else { 8 });
        call(service, "audit", 2);
    };
    only_row(|seed| traced(seed, 1000, uneven), "shop.A.query", on(Sleep), 170..205);
}

#[test]
fn one_request_in_a_thousand_comes_first_with_its_own_cost_even_under_frames_too_quick_to_sample() {
    let rare = |service: &mut Service, number: u64| {
        service.spend(&format!("{TOMCAT};com/json/Writer.write"), Running, MS + service.random(number, MS));
        let path = format!(
            "{TOMCAT};shop/Cart.get;shop/Prices.find;shop/Prices.reload?;shop/Client.fetch?;java/net/Socket.read"
        );
        service.spend(&path, Io, u64::from(number.is_multiple_of(1000)) * 150 * MS);
    };
    let make = |seed| serve(seed, (SpanKind::Request, "GET /cart"), 5000, rare);
    let row = only_row(make, "shop.Prices.reload", on(Io), 9..152);
    assert_eq!((row.seen_in, row.each_ns.0 / (10 * MS)), (5, 15));
}

#[test]
fn a_task_stands_in_for_the_wait_for_it() {
    let tail = |service: &mut Service, number| {
        let (method, ms) = if number % 50 == 0 { ("reload", 100) } else { ("query", 8) };
        let time =
            service.task(MS / 10, |it| it.spend(&format!("{WORKER};shop/A.{method};{PARK}"), Sleep, ms * MS));
        service.spend(GET, Wait, time);
    };
    only_row(|seed| traced(seed, 700, tail), "shop.A.reload", on(Sleep), 90..102);
}

#[test]
fn tasks_that_run_together_share_the_time() {
    let fan_out = |service: &mut Service, number| {
        let (method, ms) = if number % 100 == 0 { ("reload", 300) } else { ("query", 8) };
        let work = |it: &mut Service| it.spend(&format!("{WORKER};shop/A.{method};{PARK}"), Sleep, ms * MS);
        let time = (0..5).map(|_| service.task(0, work)).max().unwrap();
        service.spend(GET, Wait, time);
    };
    only_row(|seed| traced(seed, 700, fan_out), "shop.A.reload", on(Sleep), 280..302);
}

#[test]
fn a_task_that_nobody_waits_for_is_not_blamed() {
    let tail = |service: &mut Service, number| {
        service.task(0, |it| it.spend(&format!("{WORKER};shop/A.sendMail;{PARK}"), Sleep, 400 * MS));
        call(service, "query", 8);
        (number % 50 == 0).then(|| call(service, "reload", 100));
    };
    only_row(|seed| traced(seed, 700, tail), "shop.A.reload", on(Sleep), 80..112);
}

#[test]
fn time_in_a_queue_is_a_row_even_if_the_task_has_no_marker() {
    let queue = |service: &mut Service, number| {
        let queued = if number % 100 == 0 { 200 * MS } else { 0 };
        let time = service.task(queued, |it| it.spend(&format!("{WORKER};shop/A.query"), Running, 2 * MS));
        service.spend(GET, Wait, time);
    };
    only_row(|seed| traced(seed, 700, queue), "shop.A.lookUp", SlowState::Queued, 199..201);
}

#[test]
fn a_wait_names_its_holder_and_a_pause_blames_no_frame_that_it_happened_to_hit() {
    let locked = |service: &mut Service, number| {
        service.labels = vec![(blame::HOLDER, "shop.A.refresh"), (blame::HOLDER_THREAD, "[scheduler tid=9]")];
        let stack = "shop/A.handle;shop/A.readRate;java/util/concurrent/locks/ReentrantLock.lock";
        service.spend(stack, Lock, if number % 50 == 0 { 200 * MS } else { 1000 });
    };
    let row = only_row(|seed| traced(seed, 700, locked), "shop.A.readRate", on(Lock), 190..201);
    assert_eq!(
        (row.holder.unwrap(), row.holder_pool.unwrap()),
        ("shop.A.refresh".into(), "scheduler".into())
    );
    let paused = |service: &mut Service, number| {
        call(service, "query", 8);
        service.spend(
            &format!("shop/A.handle;shop/A.step{number}"),
            Gc,
            u64::from(number % 100 == 0) * 200 * MS,
        );
    };
    only_row(|seed| traced(seed, 700, paused), HANDLE, on(Gc), 175..210);
}

#[test]
fn waiting_for_a_processor_on_a_rare_path_is_a_part_of_that_path() {
    let starved = |service: &mut Service, number| {
        call(service, "query", 8);
        if number % 100 == 0 {
            call(service, "reload", 200);
            service.spend(
                &format!("shop/A.handle;shop/A.lookUp;shop/A.reload;{PARK}"),
                ThreadState::Runnable,
                100 * MS,
            );
        }
    };
    only_row(|seed| traced(seed, 700, starved), "shop.A.reload", on(Sleep), 280..312);
}

#[test]
fn a_busy_machine_does_not_hide_a_rare_path_and_one_short_pause_is_no_finding() {
    let busy = |service: &mut Service, number| {
        call(service, "query", 8);
        service.spend("shop/A.handle", ThreadState::Runnable, u64::from(number % 100 == 1) * 90 * MS);
        (number % 1000 == 0).then(|| call(service, "reload", 400));
    };
    only_row(|seed| traced(seed, 3000, busy), "shop.A.reload", on(Sleep), 30..45);
    assert!(slow_of(&traced(0, 3000, busy).profile).spans[0].run_queue_ns > Some(Nanos(50 * MS)));
    let mut service = Service::new(MS, 0);
    for number in 0..500 {
        let (state, time) = if number == 7 { (Gc, 20 * MS) } else { (Running, MS / 10) };
        service.span(SpanKind::Call, HANDLE, |it| it.spend("shop/A.handle", state, time));
    }
    assert!(slow_of(&service.profile).rows.is_empty());
}

#[test]
fn more_queries_are_told_from_slower_ones() {
    let orders = |service: &mut Service, number| {
        for _ in 0..if number % 100 == 0 { 200 } else { 2 } {
            let stack = format!("{TOMCAT};shop/Orders.list;shop/Orders.lines;org/h2/Statement.execute");
            service.span(SpanKind::Query, "JDBC", |it| it.spend(&stack, Io, MS));
        }
    };
    let make = |seed| serve(seed, (SpanKind::Request, "GET /orders"), 700, orders);
    only_row(make, "shop.Orders.lines", SlowState::Queries, 190..201);
    assert_eq!(slow_of(&make(0).summed(50 * MS)).spans[0].queries, Some([200.0, 2.0]));
}

#[test]
fn nested_spans_do_not_repeat_a_cause() {
    let tail = |service: &mut Service, number| {
        service.span(SpanKind::Call, "shop.A.lookUp", |service| {
            service.span(SpanKind::Call, "shop.A.pause", |it| call(it, "query", 8));
            (number % 50 == 0)
                .then(|| service.span(SpanKind::Call, "shop.A.pause", |it| call(it, "reload", 100)));
        });
    };
    assert_eq!(only_row(|seed| traced(seed, 700, tail), "shop.A.reload", on(Sleep), 80..112).span, HANDLE);
}

#[test]
fn a_healthy_service_has_no_rows_and_too_few_spans_or_samples_are_said_to_be() {
    let note = |service: Service| {
        let slow = slow_of(&service.profile);
        assert!(slow.rows.is_empty(), "{slow:#?}");
        slow.spans[0].note.clone().unwrap()
    };
    for seed in 0..20 {
        assert!(note(traced(seed, 2000, |it, _| call(it, "query", 8))).starts_with("No difference"));
        let spread = |it: &mut Service, number| {
            it.spend("shop/A.handle;shop/A.add", Running, 20_000 + it.random(number, 60_000))
        };
        assert!(note(traced(seed, 2000, spread)).contains("too few samples"));
    }
    let short = traced(0, 60, |it, number| call(it, "query", if number == 50 { 100 } else { 8 }));
    assert!(note(short).contains("too few to tell: 60 spans, and p99 needs over 100"));
}

#[test]
fn cpu_samples_say_what_they_cannot_see() {
    let mut profile =
        traced(0, 700, |it, number| call(it, "query", if number % 50 == 0 { 200 } else { 8 })).profile;
    profile.events[0].kind = EventKind::Cpu;
    profile.samples.clear();
    let slow = slow_of(&profile);
    assert!(
        slow.note.unwrap().contains("-e wall")
            && slow.spans[0].note.as_ref().unwrap().contains("spent waiting")
    );
}
