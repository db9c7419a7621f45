//! Spans: the traced calls, requests and tasks that samples are taken in. They are stored as markers.
//!
//! Every span is counted exactly once: as a [`Span`] of its own, or else in a [`SpanSum`]. A span that a sample is in has
//! a marker of its own, and so have its ancestors, unless the agent has run out of memory.

use serde::{Deserialize, Serialize};

use super::{Histogram, Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Unit};

/// The label that has the name of the innermost request.
pub const ENDPOINT: &str = "endpoint";
/// The label that has an OpenTelemetry trace's id, as 32 hexadecimal digits in lower case.
pub const TRACE_ID: &str = "trace_id";
/// The label that has an OpenTelemetry span's id, as 16 such digits.
pub const SPAN_ID: &str = "span_id";
/// The name of a tagged span whose tag is null or empty.
pub const NO_TAG: &str = "[no tag]";
/// How the name of the class begins that instrumented methods call. Each copy of the agent adds a character.
pub const PROBE_CLASS_PREFIX: &str = "java/lang/JprofProbes";

/// A span's identity, under 2^53. It is no position in a table, so it is the same in every part, window and file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpanId(pub u64);

impl SpanId {
    /// No span.
    pub const NONE: SpanId = SpanId(0);
    const VIRTUAL_THREAD: u64 = 1 << 62;

    /// What a carrier's sample has until tagged spans are joined to it: the Java id of the thread that it was running.
    pub fn of_virtual_thread(java_id: u64) -> SpanId {
        SpanId(SpanId::VIRTUAL_THREAD | java_id)
    }

    /// That id, if this is no span's.
    pub fn virtual_thread(self) -> Option<u64> {
        (self.0 >> 62 == 1).then_some(self.0 & !SpanId::VIRTUAL_THREAD)
    }
}

/// What a span is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    /// A call of a method that `--trace` matches, named as `methods[].name` spells it.
    Call,
    /// A request or a message that a framework has received, named by its route.
    Request,
    /// A statement that was sent to a database.
    Query,
    /// Work that was handed over from within its parent, and may run on another thread or outlast it.
    Task,
    /// A span that the application has made through the Java API.
    Custom,
}

impl SpanKind {
    /// Every kind.
    pub const ALL: [SpanKind; 5] = [Self::Call, Self::Request, Self::Query, Self::Task, Self::Custom];

    /// Its name in markers and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Request => "request",
            Self::Query => "query",
            Self::Task => "task",
            Self::Custom => "custom",
        }
    }

    fn named(name: &str) -> Option<SpanKind> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// The spans of one name that have ended within a root, on any thread. A span's **root** is its innermost request, or
/// else its outermost ancestor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InnerSpans {
    /// Their kind.
    pub kind: SpanKind,
    /// Their name.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// The sum of their durations.
    pub total: Nanos,
    /// The sum of their times in a queue.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub queued: Nanos,
}

fn is_zero(time: &Nanos) -> bool {
    time.0 == 0
}

/// The values of one span's marker. The marker has its name, thread, times and labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// What it is.
    pub kind: SpanKind,
    /// Its identity.
    pub id: SpanId,
    /// The span that it is in, or that handed it over. That one may have no marker, unless a sample is in this one.
    pub parent: SpanId,
    /// For a task, how long before its start it was handed over.
    pub queued: Nanos,
    /// Whether it had not ended when its marker was made. Of several markers with one id, only the longest counts.
    pub is_unfinished: bool,
    /// For a root, what has ended within it.
    pub inner: Vec<InnerSpans>,
}

/// The values of a marker that stands for spans without markers, of one name and with the same labels, which have ended
/// in its interval. It is on no thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanSum {
    /// What they are.
    pub kind: SpanKind,
    /// The durations of those that were timed.
    pub histogram: Histogram,
    /// The sum of those.
    pub total: Nanos,
    /// The longest of those.
    pub longest: Nanos,
    /// How many more were only counted.
    pub untimed: u64,
    /// For roots, the sum of what has ended within those that were timed.
    pub inner: Vec<InnerSpans>,
}

const TIME: Option<Unit> = Some(Unit::Nanoseconds);
const COUNT: Option<Unit> = Some(Unit::Count);

fn schema(name: &str, description: &str, fields: &[(&str, Option<Unit>)]) -> MarkerSchema {
    let fields = fields.iter().map(|&(name, unit)| MarkerField { name: name.to_owned(), unit }).collect();
    MarkerSchema { name: name.to_owned(), description: description.to_owned(), fields }
}

/// JSON, or nothing for an empty list.
fn inner_text(inner: &[InnerSpans]) -> MarkerValue {
    MarkerValue::Text(serde_json::to_string(inner).ok().filter(|_| !inner.is_empty()).unwrap_or_default())
}

fn parse_inner(text: &str) -> Option<Vec<InnerSpans>> {
    if text.is_empty() { Some(Vec::new()) } else { serde_json::from_str(text).ok() }
}

impl Span {
    /// The name of its markers' schema.
    pub const SCHEMA: &str = "span";

    /// Its markers' schema.
    pub fn schema() -> MarkerSchema {
        let fields = [
            ("kind", None),
            ("id", COUNT),
            ("parent", COUNT),
            ("queued", TIME),
            ("unfinished", COUNT),
            ("inner", None),
        ];
        schema(Span::SCHEMA, "A traced call, a request or a task.", &fields)
    }

    /// The name of the schema of a tagged span, which no sample names: it has its thread's samples by their times.
    pub const TAGGED_SCHEMA: &str = "tagged span";

    /// That schema. Its further value is [`Span::time_before_start`].
    pub fn tagged_schema() -> MarkerSchema {
        let mut fields = Span::schema().fields;
        fields.push(MarkerField { name: "before".into(), unit: TIME });
        let description = "A span that is joined to its thread's samples by time.".into();
        MarkerSchema { name: Span::TAGGED_SCHEMA.into(), description, fields }
    }

    /// How long before its marker's start a tagged span began, since no marker starts before its window.
    pub fn time_before_start(marker: &Marker) -> Nanos {
        Nanos(if let Some(&MarkerValue::Number(time)) = marker.values.get(6) { time } else { 0 })
    }

    /// What a marker of either schema says; `None` if its values are not a span's.
    pub fn of(marker: &Marker) -> Option<Span> {
        let Some(MarkerValue::Text(inner)) = marker.values.get(5) else { return None };
        Some(Span { inner: parse_inner(inner)?, ..Span::without_inner(marker)? })
    }

    /// The same with `inner` left empty, which is much quicker.
    pub fn without_inner(marker: &Marker) -> Option<Span> {
        use MarkerValue::{Number, Text};
        let [Text(kind), Number(id), Number(parent), Number(queued), Number(unfinished), Text(_), ..] =
            &marker.values[..]
        else {
            return None;
        };
        Some(Span {
            kind: SpanKind::named(kind)?,
            id: SpanId(*id),
            parent: SpanId(*parent),
            queued: Nanos(*queued),
            is_unfinished: *unfinished != 0,
            inner: Vec::new(),
        })
    }

    /// The values of its marker.
    pub fn values(&self) -> Vec<MarkerValue> {
        let numbers = [self.id.0, self.parent.0, self.queued.0, self.is_unfinished.into()];
        let kind = MarkerValue::Text(self.kind.name().to_owned());
        [kind].into_iter().chain(numbers.map(MarkerValue::Number)).chain([inner_text(&self.inner)]).collect()
    }
}

impl SpanSum {
    /// The name of its markers' schema.
    pub const SCHEMA: &str = "span sum";

    /// Its markers' schema.
    pub fn schema() -> MarkerSchema {
        let fields = [
            ("kind", None),
            ("histogram", None),
            ("total", TIME),
            ("longest", TIME),
            ("untimed", COUNT),
            ("inner", None),
        ];
        schema(SpanSum::SCHEMA, "The spans of one name that have no markers of their own.", &fields)
    }

    /// No spans of a kind.
    pub fn empty(kind: SpanKind) -> SpanSum {
        let (histogram, total, longest, untimed, inner) = Default::default();
        SpanSum { kind, histogram, total, longest, untimed, inner }
    }

    /// What a marker of that schema says; `None` if its values are not a sum's.
    pub fn of(marker: &Marker) -> Option<SpanSum> {
        use MarkerValue::{Number, Text};
        let [Text(kind), Text(histogram), Number(total), Number(longest), Number(untimed), Text(inner), ..] =
            &marker.values[..]
        else {
            return None;
        };
        Some(SpanSum {
            kind: SpanKind::named(kind)?,
            histogram: histogram.parse().ok()?,
            total: Nanos(*total),
            longest: Nanos(*longest),
            untimed: *untimed,
            inner: parse_inner(inner)?,
        })
    }

    /// The values of its marker.
    pub fn values(&self) -> Vec<MarkerValue> {
        let texts = [self.kind.name().to_owned(), self.histogram.to_string()].map(MarkerValue::Text);
        let numbers = [self.total.0, self.longest.0, self.untimed].map(MarkerValue::Number);
        texts.into_iter().chain(numbers).chain([inner_text(&self.inner)]).collect()
    }
}
