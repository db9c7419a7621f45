//! Spans in the summary, under selections, and through the stored forms.

use proptest::prelude::*;

use super::summary;
use crate::analysis::{SpanRow, Spans};
use crate::fixture::service::{MS, Service};
use crate::fixture::spans::add_span;
use crate::fixture::{SECOND, profile_of, split, written};
use crate::formats::{from_stream, write};
use crate::model::ThreadState::{Io, Running, Wait};
use crate::model::{Bucket, EventId, Marker, Nanos, Profile, Sample, SpanId, SpanKind, SpanSum};
use crate::options::{Format, Setting, View};
use crate::transform::{Merger, Selected};

fn view(options: &str) -> View {
    let mut view = View::default();
    Setting::split(options).iter().for_each(|setting| assert!(view.apply(setting).unwrap()));
    view
}

/// 1,000 requests for a cart, of which 20 reload in a task, and 100 for orders, with 101 queries each.
fn shop() -> Service {
    let mut service = Service::new(MS, 1);
    for number in 1..=1000 {
        service.labels = vec![("endpoint", "GET /cart")];
        service.span(SpanKind::Request, "GET /cart", |service| {
            service.span(SpanKind::Call, "shop.Cart.total", |it| {
                it.spend("shop/Cart.get;shop/Cart.total", Running, MS / 5)
            });
            if number % 50 == 0 {
                let time = service.task(MS, |it| it.spend("shop/Cart.reload", Io, 99 * MS));
                service.spend("shop/Cart.get;java/util/concurrent/FutureTask.get", Wait, time);
            }
        });
        service.labels = vec![("endpoint", "GET /orders")];
        (number % 10 == 0).then(|| {
            let query =
                |it: &mut Service| it.spend("shop/Orders.lambda$list$0;org/h2/Query.run", Io, MS / 10);
            service.span(SpanKind::Request, "GET /orders", |it| {
                (0..101).for_each(|_| it.span(SpanKind::Query, "JDBC", query))
            });
        });
        service.labels.clear();
        service.spend("shop/Jobs.sweep", Running, MS);
    }
    service
}

fn output(parts: &[Profile], format: Format, options: &str) -> Vec<u8> {
    let (view, mut bytes) = (view(options), Vec::new());
    write(format, &Selected::new(parts, &view.selection).unwrap(), EventId(0), &view, &mut bytes).unwrap();
    bytes
}

fn text(parts: &[Profile], format: Format, options: &str) -> String {
    String::from_utf8(output(parts, format, options)).unwrap()
}

fn spans(profile: &Profile, options: &str) -> Spans {
    let view = view(options);
    Spans::of(&Selected::new(profile, &view.selection).unwrap(), &view).unwrap().unwrap()
}

fn counts(spans: &Spans) -> Vec<(&str, u64)> {
    spans.rows.iter().map(|row| (&*row.name, row.count)).collect()
}

#[test]
fn the_summary_has_the_endpoints_the_n_plus_one_and_the_rare_path() {
    let summary = text(&[shop().summed(50 * MS)], Format::Text, "");
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "1,000 2.2 s 199 µs 100 ms 100 ms GET /cart",
        "N+1: GET /orders makes 101 queries a request, from shop.Orders.list.",
        "ms io shop.Cart.reload wall:",
    ] {
        assert!(words.contains(expected), "{expected} in\n{summary}");
    }
    assert!(!summary.contains("pool"), "{summary}");
    let split = text(&[shop().profile], Format::Text, "by=endpoint");
    let (_, orders) = split.split_once("[endpoint=GET /orders]\n").unwrap();
    assert!(
        orders.lines().next().unwrap().contains("100.0%  shop.Orders.lambda$list$0 → Query.run"),
        "{split}"
    );
}

#[test]
fn quantiles_are_exact_by_rank_and_absent_if_most_calls_were_only_counted() {
    let mut profile = profile_of(&[]);
    (1..=300).for_each(|id| add_span(&mut profile, SpanKind::Call, "A.a", [id, 0], 0..1000 + id, |_| ()));
    let figures =
        |row: &SpanRow| (row.count, [row.p50_ns, row.p99_ns, row.max_ns].map(|time| time.map(|it| it.0)));
    assert_eq!(figures(&spans(&profile, "").rows[0]), (300, [Some(1151), Some(1298), Some(1300)]));
    let values = SpanSum { untimed: 301, ..SpanSum::empty(SpanKind::Call) }.values();
    let schema = profile.timeline.schemas.intern(SpanSum::schema());
    profile.timeline.markers.push(Marker { schema, name: "A.a".into(), values, ..Marker::default() });
    assert_eq!(figures(&spans(&profile, "").rows[0]), (601, [None; 3]));
    assert!(text(&[profile], Format::Text, "").contains("A.a   counted only"));
}

#[test]
fn a_hung_request_counts_once_and_is_pointed_out() {
    let mut profile = profile_of(&[("Pay.confirm;java/lang/Object.wait", 3000)]);
    profile.samples[0].span = SpanId(1);
    for end in [10, 30, 20] {
        add_span(&mut profile, SpanKind::Request, "POST /pay", [1, 0], 0..end * SECOND, |it| {
            it.is_unfinished = true
        });
    }
    assert_eq!(counts(&spans(&profile, "")), [("POST /pay", 1)]);
    let summary = text(&[profile], Format::Text, "");
    assert!(
        summary.contains("POST /pay is still unfinished after 30 s, mostly in Pay.confirm."),
        "{summary}"
    );
}

#[test]
fn thousands_of_names_take_one_screen() {
    let mut profile = profile_of(&[("A.a", 500)]);
    (1..=5000)
        .for_each(|id| add_span(&mut profile, SpanKind::Call, &format!("A.m{id}"), [id, 0], 0..id, |_| ()));
    assert!(text(&[profile], Format::Text, "slow").lines().count() < 45);
}

#[test]
fn spans_select_samples_through_their_ancestors_in_any_part() {
    let whole = shop().profile;
    let parts = split(&whole, &[100, 1000, 1500, 3000]);
    let leaves = |options| {
        let lines = text(&parts, Format::Collapsed, options);
        assert_eq!(lines, text(std::slice::from_ref(&whole), Format::Collapsed, options));
        lines
            .lines()
            .map(|line| line.rsplit_once(' ').unwrap().0.rsplit('.').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(leaves("span=GET /cart"), "get total reload");
    assert_eq!(leaves("span=Cart.total,span=/orders"), "total run");
    assert_eq!(leaves("latency=10ms,span=*orders"), "run");
    assert_eq!(leaves("latency=50ms,exclude=*.total"), "get reload");
    assert_eq!(leaves("latency=50ms,span=Cart.total"), "");
}

#[test]
fn the_table_follows_the_selection_and_says_where_sums_blur_it() {
    let (exact, summed) = (shop().profile, shop().summed(SECOND));
    for profile in [&exact, &summed] {
        assert_eq!(
            counts(&spans(profile, "where=endpoint=*orders")),
            [("GET /orders", 100), ("JDBC", 10_100)]
        );
        assert_eq!(counts(&spans(profile, "span=/cart,latency=50ms"))[0], ("GET /cart", 20));
        assert_eq!(counts(&spans(profile, "span=/cart"))[0], ("GET /cart", 1000));
        assert!((330..380).contains(&spans(profile, "to=1500ms").rows[0].count));
    }
    for options in ["to=1500ms", "thread=main", "span=/orders"] {
        assert_eq!([&exact, &summed].map(|profile| spans(profile, options).notes.len()), [0, 1], "{options}");
    }
    let mut sum = SpanSum { longest: Nanos(9 * MS), total: Nanos(25 * MS), ..SpanSum::empty(SpanKind::Call) };
    [(1, 7), (9, 2)].into_iter().for_each(|(ms, count)| sum.histogram.add(Bucket::of(Nanos(ms * MS)), count));
    let mut profile = profile_of(&[]);
    let schema = profile.timeline.schemas.intern(SpanSum::schema());
    profile.timeline.markers.push(Marker {
        schema,
        name: "A.a".into(),
        values: sum.values(),
        ..Marker::default()
    });
    let stored = from_stream(&mut &output(&[profile], Format::Jfr, "latency=5ms")[..], None).unwrap().profile;
    assert_eq!(counts(&spans(&stored, "")), [("A.a", 2)]);
}

#[test]
fn by_adds_a_root_once_and_leaves_jfr_as_it_is() {
    let parts = split(&shop().profile, &[1000, 3000]);
    let roots = |parts: &[Profile], options| {
        let lines = text(parts, Format::Collapsed, options);
        let mut roots: Vec<String> =
            lines.lines().map(|line| line.split(";shop").next().unwrap().into()).collect();
        roots.dedup();
        roots.join(" ")
    };
    let endpoints = "[endpoint=GET /cart] [endpoint=GET /orders] [no endpoint]";
    assert_eq!(roots(&parts, "by=endpoint"), endpoints);
    assert_eq!(roots(&parts, "by=span"), "[no span] [span=GET /cart] [span=JDBC] [span=shop.Cart.total]");
    assert_eq!(output(&parts, Format::Jfr, "by=endpoint"), output(&parts, Format::Jfr, ""));
    for format in [Format::Flamegraph, Format::Pprof, Format::Collapsed] {
        let stored = from_stream(&mut &output(&parts, format, "by=endpoint")[..], None).unwrap().profile;
        assert_eq!(roots(&[stored], "by=endpoint"), endpoints, "{format:?}");
    }
}

#[test]
fn a_selection_that_keeps_nothing_names_what_there_is() {
    let profile = shop().profile;
    let warning = |options| {
        Selected::new(&profile, &view(options).selection).unwrap().selection_warnings().unwrap().concat()
    };
    assert!(warning("span=pay").contains("the spans are GET /cart (up to 100.2ms), "));
    assert!(warning("where=endpoint=/pay").ends_with("the values of endpoint are GET /cart, GET /orders"));
    assert!(warning("by=tenant").ends_with("there is no label tenant, only endpoint"));
    assert_eq!(warning("by=span,latency=1ms"), "");
}

#[test]
fn spans_survive_jfr_and_a_merge_without_times() {
    let profile = shop().summed(50 * MS);
    let stored =
        from_stream(&mut &output(&split(&profile, &[2000]), Format::Jfr, "")[..], None).unwrap().profile;
    let mut folded = stored.clone();
    crate::transform::fold(&mut folded.samples, &folded.events);
    crate::transform::fold_timeline(&mut folded.timeline);
    let mut merger = Merger::in_memory();
    merger.add_profile(folded);
    let figures = |profile: &Profile| {
        let Spans { rows, slow, .. } = spans(profile, "");
        serde_json::to_string(&(rows, slow.rows, slow.spans)).unwrap()
    };
    assert_eq!([figures(&stored), figures(&merger.into_profile())], [figures(&profile), figures(&profile)]);
}

#[test]
fn names_and_labels_stay_text() {
    const ODD: &str = "a;b\n<script>\u{1b}[2J 7";
    let mut service = Service::new(MS, 0);
    service.labels = vec![("tenant", ODD)];
    (0..200).for_each(|at| {
        service.span(SpanKind::Custom, ODD, |it| it.spend("shop/A.a", Io, MS + at / 198 * 90 * MS))
    });
    let parts = [service.profile];
    for options in ["by=tenant,slow", "by=span"] {
        for format in [Format::Text, Format::Flat, Format::Traces, Format::Collapsed, Format::Svg] {
            let text = text(&parts, format, options);
            assert!(!text.contains('\u{1b}') && !text.contains("b\n<") && text.contains("[2J 7"), "{text}");
            assert!(format != Format::Svg || !text.contains("n<script>"));
            assert!(
                format != Format::Collapsed || (text.lines().count(), text.matches(';').count()) == (1, 1)
            );
        }
    }
}

proptest! {
    #![proptest_config(crate::formats::tests::seeded())]

    #[test]
    fn any_spans_have_a_summary(
        spans in prop::collection::vec((0..5usize, [0..150u64, 0..150], any::<[u64; 3]>(), [0..64u32, 40..64, 0..64]), 0..400),
        options in "(slow=50|slow=99[.]9999999|slow=60,by=span|latency=1us,thread=main|span=[*],from=1ms)",
    ) {
        let mut profile = Service::new(MS, 0).profile;
        for (kind, ids, [start, length, queued], shifts) in spans {
            let (start, length) = (start >> shifts[0], length >> (shifts[1] % 63));
            add_span(&mut profile, SpanKind::ALL[kind % 2 * 3], "A.a", ids, start..start.saturating_add(length), |span| {
                (span.queued, span.is_unfinished) = (Nanos(queued >> shifts[2]), kind == 4);
            });
            let (time, span) = (Nanos(start), SpanId(ids[0]));
            profile.samples.push(Sample { time, span, weight: length, count: 9, state: [Wait, Io][kind / 3], ..Sample::default() });
        }
        let view = view(&options);
        written(|out| summary(&Selected::new(&profile, &view.selection)?, &view, out));
    }
}
