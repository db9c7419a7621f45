//! Twenty seconds of a service with known spans: a tail whose slow part is a task, an N+1 on virtual threads, and damage.

use jprof_profile::model::SpanKind::{Call, Custom, Query, Request, Task};
use jprof_profile::model::ThreadState::{Idle, Io, Running, Wait};
use jprof_profile::model::{
    Bucket, Event, EventId, EventKind, InnerSpans, LabelSet, LabelSetId, Marker, Nanos, Origin, Profile,
    Sample, Span, SpanId, SpanKind, SpanSum, Thread, ThreadId, ThreadState,
};

use super::{MARKUP, frame};

const MILLISECOND: u64 = 1_000_000;
/// The interval of `wall`, in milliseconds, as all times here are.
const TICK: u64 = 10;
const WEB: u32 = 0;
const LOADER: u32 = 1;
const CARRIER: u32 = 2;
const DAMAGED: u32 = 3;
const PINGER: u32 = 4;
const FIRST_VIRTUAL: u32 = 5;
const ORDERS: u32 = 20;

/// The profile, and the labels of what is added next.
struct Story(Profile, LabelSetId);

fn span(kind: SpanKind, id: u64, parent: u64) -> Span {
    // Ids are as large as they can be.
    let [id, parent] = [id, parent].map(|it| SpanId(if it == 0 { 0 } else { (1 << 53) - it }));
    Span { kind, id, parent, queued: Nanos(0), is_unfinished: false, inner: Vec::new() }
}

fn inner(kind: SpanKind, name: &str, count: u64, total: u64, queued: u64) -> InnerSpans {
    let [total, queued] = [total, queued].map(|time| Nanos(time * MILLISECOND));
    InnerSpans { kind, name: name.into(), count, total, queued }
}

impl Story {
    fn label(&mut self, labels: &[(&str, &str)]) {
        self.1 = self.0.label_sets.intern(LabelSet::new(labels.iter().copied()));
    }

    fn mark(&mut self, name: &str, thread: u32, [start, duration]: [u64; 2], span: Span) -> SpanId {
        let schema = self.0.timeline.schemas.intern(Span::schema());
        let [start, duration] = [start, duration].map(|time| Nanos(time * MILLISECOND));
        let (name, thread, values) = (name.into(), Some(ThreadId(thread)), span.values());
        self.0.timeline.markers.push(Marker {
            schema,
            name,
            thread,
            start,
            duration,
            labels: self.1,
            values,
        });
        span.id
    }

    /// Adds `count` spans that took `nanos` each to a sum over the whole time.
    fn sum(&mut self, name: &str, count: u64, nanos: u64, mut sum: SpanSum) {
        sum.histogram.add(Bucket::of(Nanos(nanos)), count);
        let values = SpanSum { total: Nanos(count * nanos), longest: Nanos(nanos), ..sum }.values();
        let (schema, duration) = (self.0.timeline.schemas.intern(SpanSum::schema()), self.0.origin.duration);
        let marker =
            Marker { schema, name: name.into(), duration, labels: self.1, values, ..Marker::default() };
        self.0.timeline.markers.push(marker);
    }

    /// Adds a sample of `wall` for each tick, and returns the last.
    fn sample(
        &mut self,
        stack: &str,
        thread: u32,
        [start, duration]: [u64; 2],
        state: ThreadState,
        span: SpanId,
    ) -> Sample {
        let frames: Vec<_> = stack.split(';').map(|name| frame(&mut self.0, name)).collect();
        let (stack, thread, weight) = (self.0.stacks.intern(frames), ThreadId(thread), TICK * MILLISECOND);
        let sample =
            Sample { thread, stack, weight, count: 1, state, labels: self.1, span, ..Sample::default() };
        let times = (start + TICK / 2..start + duration).step_by(TICK as usize);
        self.0.samples.extend(times.map(|time| Sample { time: Nanos(time * MILLISECOND), ..sample }));
        self.0.samples[self.0.samples.len() - 1]
    }

    /// Of 500 requests, 495 take 10 ms in a query. Five take 400 ms, of which they wait 390 for a task.
    fn carts(&mut self) {
        let (query, reload) = ("shop/Web.cart;shop/Db.query", "shop/Loader.run;shop/Catalogue.reload");
        for number in 0..500 {
            let start = number * 20 + (number + 50) / 100 * 1000;
            self.label(&[
                ("endpoint", "GET /cart"),
                ("span_id", &format!("{number:016x}")),
                ("visit", &number.to_string()),
            ]);
            let (id, is_slow) = (10 * (number + 1), number % 100 == 49);
            let inner = if is_slow { vec![inner(Task, "reload", 1, 300, 90)] } else { Vec::new() };
            let request = Span { inner, ..span(Request, id, 0) };
            let request = self.mark("GET /cart", WEB, [start, if is_slow { 400 } else { 10 }], request);
            self.sample(query, WEB, [start, 10], Io, request);
            if is_slow {
                self.sample("shop/Web.cart;java/util/Future.get", WEB, [start + 10, 390], Wait, request);
                let task = Span { queued: Nanos(90 * MILLISECOND), ..span(Task, id + 1, id) };
                self.mark("reload", LOADER, [start + 100, 300], task);
                let call = self.mark(
                    "shop.Catalogue.reload",
                    LOADER,
                    [start + 100, 290],
                    span(Call, id + 2, id + 1),
                );
                let last = self.sample(reload, LOADER, [start + 100, 290], Running, call);
                let (time, weight) = (Nanos((start + 100) * MILLISECOND), 290 * MILLISECOND);
                self.0.samples.push(Sample { event: EventId(1), time, weight, size: weight, ..last });
                self.0.samples.push(Sample { event: EventId(2), time, weight: 100, ..last });
            }
        }
    }

    /// Each has 101 queries. Those with markers are on virtual threads, whose samples are on their carrier.
    fn orders(&mut self) {
        for number in 0..ORDERS {
            let (start, tenant) = (u64::from(number) * 1000, if number < 5 { MARKUP } else { "b" });
            self.label(&[
                ("endpoint", "GET /orders"),
                ("tenant", tenant),
                ("jprof.waiter", "shop.Web.orders"),
            ]);
            let inner = vec![inner(Query, "select item", 100, 150, 0), inner(Query, MARKUP, 1, 2, 0)];
            let request = Span { inner, ..span(Request, 10_000 + u64::from(number), 0) };
            let request = self.mark("GET /orders", FIRST_VIRTUAL + number, [start, 200], request);
            self.sample(
                &format!("{}shop/Web.orders;shop/Db.query", "org/web/Chain.doFilter;".repeat(200)),
                CARRIER,
                [start, 200],
                Running,
                request,
            );
        }
        let inner = vec![inner(Query, "select item", 1000, 1500, 0), inner(Query, MARKUP, 10, 20, 0)];
        self.sum("GET /orders", 10, 100 * MILLISECOND, SpanSum { inner, ..SpanSum::empty(Request) });
    }

    /// Two spans that are each other's parent, one whose parent is missing, one with two markers, and one with none.
    fn damage(&mut self) {
        for (start, id, parent) in [(1000, 20_001, 20_002), (1100, 20_002, 20_001), (1200, 20_003, 20_009)] {
            let id = self.mark(MARKUP, DAMAGED, [start, 50], span(Custom, id, parent));
            self.sample("shop/Job.run", DAMAGED, [start, 50], Running, id);
        }
        self.mark(MARKUP, DAMAGED, [2000, 30], Span { is_unfinished: true, ..span(Custom, 20_004, 0) });
        let id = self.mark(MARKUP, DAMAGED, [2000, 80], span(Custom, 20_004, 0));
        self.sample("shop/Job.run", DAMAGED, [2000, 80], Running, id);
        self.sample("shop/Job.lost", DAMAGED, [3000, 20], Running, span(Custom, 20_005, 0).id);
    }
}

pub fn profile() -> Profile {
    let names = ["web", "loader", "carrier", "job", "pinger"].map(String::from).into_iter();
    let platform = names.zip(1..).map(|(name, os_id)| Thread { name, os_id, ..Thread::default() });
    let virtual_thread =
        |number| Thread { java_id: 100 + u64::from(number), is_virtual: true, ..Thread::default() };
    let wall = Event { interval: TICK * MILLISECOND, ..Event::of_kind(EventKind::Wall) };
    let call =
        Event { name: "shop.Catalogue.reload".into(), interval: 100, ..Event::of_kind(EventKind::Call) };
    let profile = Profile {
        origin: Origin {
            command: "shop.Main".into(),
            duration: Nanos(20_000 * MILLISECOND),
            ..Origin::default()
        },
        events: vec![wall, Event::of_kind(EventKind::Trace), call],
        threads: platform.chain((0..ORDERS).map(virtual_thread)).collect(),
        ..Profile::default()
    };
    let mut story = Story(profile, LabelSetId::EMPTY);
    story.carts();
    story.orders();
    // A tail of three among a million, in which no sample was taken.
    story.label(&[("endpoint", "GET /ping")]);
    story.sum("GET /ping", 1_000_000, 1000, SpanSum::empty(Request));
    for number in 0..3 {
        story.mark("GET /ping", PINGER, [4000 * (number + 1), 1000], span(Request, 30_000 + number, 0));
    }
    story.label(&[]);
    story.damage();
    story.sample("shop/Timer.tick", DAMAGED, [5000, 1000], Running, SpanId::NONE);
    story.sample("java/util/Pool.take", LOADER, [16_000, 4000], Idle, SpanId::NONE);
    story.sum("shop.Hash.mix", 0, 0, SpanSum { untimed: 5_000_000, ..SpanSum::empty(Call) });
    for number in 0..3000 {
        story.sum(&format!("shop.Step{number}.run"), 2, 1000 + number, SpanSum::empty(Call));
    }
    story.0
}
