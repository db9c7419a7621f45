//! Five minutes of requests on 200 threads: a million samples of `wall`, 100,000 span markers, and sums for ten million more.

use jprof_profile::model::span::ENDPOINT;
use jprof_profile::model::{
    Bucket, Event, EventKind, InnerSpans, LabelSet, Marker, Nanos, Origin, Profile, Sample, Span, SpanId,
    SpanKind, SpanSum, Thread, ThreadId, ThreadState,
};

use super::Random;
use super::many_threads::stack;

const SECOND: u64 = 1_000_000_000;
const SECONDS: u64 = 300;
const TICK: u64 = SECOND / 20;
const THREADS: u32 = 200;
const ROUTES: u64 = 50;
/// Each has a query.
const REQUESTS_PER_THREAD: u64 = 250;

pub fn profile() -> Profile {
    let thread =
        |number| Thread { name: format!("http-exec-{number}"), os_id: 100 + number, ..Thread::default() };
    let mut profile = Profile {
        origin: Origin {
            command: "shop.Main".into(),
            duration: Nanos(SECONDS * SECOND),
            ..Origin::default()
        },
        events: vec![Event::of_kind(EventKind::Wall)],
        threads: (0..THREADS).map(thread).collect(),
        ..Profile::default()
    };
    let [of_spans, of_sums] =
        [Span::schema(), SpanSum::schema()].map(|it| profile.timeline.schemas.intern(it));
    let route = |route| {
        let (name, method) = (format!("GET /route/{route}"), format!("shop/Route{route}.get"));
        let stacks = ["org/json/Writer.write", "java/net/Socket.read"]
            .map(|leaf| stack(&mut profile, &[&method, leaf]));
        (profile.label_sets.intern(LabelSet::new([(ENDPOINT, &*name)])), name, stacks)
    };
    let (routes, mut random): (Vec<_>, _) = ((0..ROUTES).map(route).collect(), Random(1));
    let queries = |count, total| {
        vec![InnerSpans { kind: SpanKind::Query, name: "select".into(), count, total, queued: Nanos(0) }]
    };
    for number in 0..REQUESTS_PER_THREAD * u64::from(THREADS) {
        let (thread, (labels, name, stacks)) =
            (ThreadId(number as u32 % THREADS), &routes[random.below(ROUTES) as usize]);
        let start =
            number / u64::from(THREADS) * (SECONDS * SECOND / REQUESTS_PER_THREAD) + random.below(TICK);
        let (duration, ids) =
            (19 * TICK + random.below(3 * TICK), [1, 2].map(|it| SpanId((number << 20) + it)));
        let query = Span {
            kind: SpanKind::Query,
            id: ids[1],
            parent: ids[0],
            queued: Nanos(0),
            is_unfinished: false,
            inner: Vec::new(),
        };
        let request = Span {
            kind: SpanKind::Request,
            id: ids[0],
            parent: SpanId::NONE,
            inner: queries(1, Nanos(duration / 2)),
            ..query
        };
        for (name, span, duration) in [(name.as_str(), request, duration), ("select", query, duration / 2)] {
            let (start, duration, values) = (Nanos(start), Nanos(duration), span.values());
            let marker = Marker {
                schema: of_spans,
                name: name.into(),
                thread: Some(thread),
                start,
                duration,
                labels: *labels,
                values,
            };
            profile.timeline.markers.push(marker);
        }
        for tick in 0..duration / TICK {
            let inside = usize::from(tick * TICK < duration / 2);
            let (time, state) = (Nanos(start + tick * TICK), [ThreadState::Running, ThreadState::Io][inside]);
            let sample =
                Sample { time, thread, state, weight: TICK, count: 1, labels: *labels, ..Sample::default() };
            profile.samples.push(Sample { stack: stacks[inside], span: ids[inside], ..sample });
        }
    }
    for (second, (labels, name, _)) in
        (0..SECONDS).flat_map(|second| routes.iter().map(move |route| (second, route)))
    {
        let mut sum = SpanSum::empty(SpanKind::Request);
        for _ in 0..20 {
            let duration = Nanos((20 + random.below(100)) * (20 + random.below(100)) * 100);
            sum.histogram.add(Bucket::of(duration), 34);
            (sum.total, sum.longest) = (Nanos(sum.total.0 + 34 * duration.0), sum.longest.max(duration));
        }
        let values =
            SpanSum { inner: queries(sum.histogram.count(), Nanos(sum.total.0 / 2)), ..sum }.values();
        let (start, duration) = (Nanos(second * SECOND), Nanos(SECOND));
        profile.timeline.markers.push(Marker {
            schema: of_sums,
            name: name.clone(),
            thread: None,
            start,
            duration,
            labels: *labels,
            values,
        });
    }
    profile
}
