//! A part's spans, their sums and its samples' spans, as the columns that follow those of the samples.
//!
//! | Rows | Columns, in order |
//! | --- | --- |
//! | ids, ascending from 0, which is not stored | the increase |
//! | spans | name; thread + 1; start (zigzag, from the row before); duration; labels; inner rows; id; parent; queued; unfinished |
//! | sums | the same first six; buckets; total; longest; untimed |
//! | inner rows, of the spans and then of the sums | name; count; total; queued |
//! | buckets | the increase of its start within its sum; count |
//! | samples | span |
//!
//! A column of ids has 0 for none, and otherwise one more than the zigzag from its last id's row to this one's.

use std::io::{self, BufRead, Write};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::numbers::{Column, Numbers, after_step, damaged, step};
use crate::formats::input::{Builder, Problem};
use crate::model::{
    Bucket, Histogram, InnerSpans, LabelSetId, Marker, Nanos, Sample, Span, SpanId, SpanKind, SpanSum,
    ThreadId,
};
use crate::transform::Part;

/// The columns that spans and sums share come first.
type Row = [u64; 10];
const START: usize = 2;
const ID: usize = 6;
const PARENT: usize = 7;
/// The most bytes that an inner row takes while its marker is made, and that a byte of its name takes as JSON.
const PER_INNER: usize = 256;
const PER_NAME_BYTE: usize = 8;

/// What the header says of the columns: the names, and how many rows each table has.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredSpans {
    names: Vec<(SpanKind, String)>,
    ids: usize,
    spans: usize,
    sums: usize,
    inner: usize,
    buckets: usize,
}

/// The rows of a part that is being written.
#[derive(Default)]
pub(super) struct SpanRows {
    names: FxHashMap<(SpanKind, String), u64>,
    ids: Vec<u64>,
    /// Those of spans, and those of sums.
    markers: [Vec<Row>; 2],
    inner: [Vec<[u64; 4]>; 2],
    buckets: Vec<[u64; 2]>,
}

impl SpanRows {
    /// Takes a marker with its stored thread and labels, if it is a span's or a sum's.
    pub fn take(&mut self, schema: &str, marker: &Marker, thread: Option<u32>, labels: u32) -> bool {
        let (table, kind, inner, rest) = if schema == Span::SCHEMA
            && let Some(span) = Span::of(marker)
        {
            (0, span.kind, span.inner, [span.id.0, span.parent.0, span.queued.0, span.is_unfinished.into()])
        } else if schema == SpanSum::SCHEMA
            && let Some(sum) = SpanSum::of(marker)
        {
            let (first, mut last) = (self.buckets.len(), 0);
            for (bucket, count) in sum.histogram.iter() {
                let start = bucket.range().start().0;
                self.buckets.push([start - std::mem::replace(&mut last, start), count]);
            }
            (
                1,
                sum.kind,
                sum.inner,
                [(self.buckets.len() - first) as u64, sum.total.0, sum.longest.0, sum.untimed],
            )
        } else {
            return false;
        };
        let (name, thread) = (self.name(kind, marker.name.clone()), thread.map_or(0, |it| u64::from(it) + 1));
        let shared = [name, thread, marker.start.0, marker.duration.0, labels.into(), inner.len() as u64];
        self.markers[table].push(std::array::from_fn(|at| if at < ID { shared[at] } else { rest[at - ID] }));
        for InnerSpans { kind, name, count, total, queued } in inner {
            let name = self.name(kind, name);
            self.inner[table].push([name, count, total.0, queued.0]);
        }
        true
    }

    fn name(&mut self, kind: SpanKind, name: String) -> u64 {
        let next = self.names.len() as u64;
        *self.names.entry((kind, name)).or_insert(next)
    }

    /// Numbers the ids, once every marker is taken. It gives the header's part, unless nothing is to be stored.
    pub fn finish(&mut self, part: Part) -> Option<StoredSpans> {
        let of_samples = part.samples().map(|sample| sample.span.0).filter(|&id| id != 0);
        let of_spans = self.markers[0].iter().flat_map(|row| [row[ID], row[PARENT]]);
        self.ids = [0].into_iter().chain(of_spans).chain(of_samples).collect();
        self.ids.sort_unstable();
        self.ids.dedup();
        self.ids.shrink_to_fit();
        let mut names: Vec<_> = std::mem::take(&mut self.names).into_iter().collect();
        names.sort_unstable_by_key(|&(_, number)| number);
        (self.ids.len() > 1 || !names.is_empty()).then(|| StoredSpans {
            names: names.into_iter().map(|(name, _)| name).collect(),
            ids: self.ids.len() - 1,
            spans: self.markers[0].len(),
            sums: self.markers[1].len(),
            inner: self.inner.iter().map(Vec::len).sum(),
            buckets: self.buckets.len(),
        })
    }

    pub fn write(&self, part: Part, out: &mut impl Write) -> io::Result<()> {
        Column::write(out, self.ids.windows(2).map(|pair| pair[1] - pair[0]))?;
        for (table, rows) in self.markers.iter().enumerate() {
            for column in 0..Row::default().len() {
                let (values, mut last) = (rows.iter().map(|row| row[column]), 0);
                match (table, column) {
                    (_, START) => {
                        Column::write(out, values.map(|it| step(std::mem::replace(&mut last, it), it)))
                    }
                    (0, ID | PARENT) => self.write_ids(values, out),
                    _ => Column::write(out, values),
                }?;
            }
        }
        (0..4).try_for_each(|at| Column::write(out, self.inner.iter().flatten().map(|row| row[at])))?;
        (0..2).try_for_each(|at| Column::write(out, self.buckets.iter().map(|row| row[at])))?;
        self.write_ids(part.samples().map(|sample| sample.span.0), out)
    }

    fn write_ids(&self, ids: impl Iterator<Item = u64>, out: &mut impl Write) -> io::Result<()> {
        let mut last = 0;
        let stored = |id| match self.ids.partition_point(|&other| other < id) as u64 {
            0 => 0,
            row => step(std::mem::replace(&mut last, row), row) + 1,
        };
        Column::write(out, ids.map(stored))
    }
}

/// Decodes one column of ids.
struct IdColumn<'a> {
    ids: &'a [u64],
    last: u64,
}

impl IdColumn<'_> {
    fn next(&mut self, stored: u64) -> Result<SpanId, Problem> {
        let Some(step) = stored.checked_sub(1) else { return Ok(SpanId::NONE) };
        self.last = after_step(self.last, step);
        entry(self.ids, self.last, "span").copied().map(SpanId)
    }
}

fn entry<'a, T>(table: &'a [T], position: u64, what: &str) -> Result<&'a T, Problem> {
    let found = usize::try_from(position).ok().and_then(|position| table.get(position));
    found.ok_or_else(|| damaged(format_args!("no such {what}")))
}

/// Takes a marker's rows off the start of a table.
fn first_rows<'a, T>(table: &mut &'a [T], count: u64) -> Result<&'a [T], Problem> {
    let rows = usize::try_from(count).ok().and_then(|count| table.split_off(..count));
    rows.ok_or_else(|| damaged("a span's rows are missing"))
}

fn histogram_of(buckets: &[[u64; 2]]) -> Histogram {
    let (mut histogram, mut start) = (Histogram::default(), 0u64);
    for &[increase, count] in buckets {
        start = start.saturating_add(increase);
        histogram.add(Bucket::of(Nanos(start)), count);
    }
    histogram
}

impl StoredSpans {
    /// Reads the columns: it adds the markers to the profile, and gives the samples from `first` on their spans.
    pub fn read(
        &self,
        numbers: &mut Numbers<impl BufRead>,
        builder: &mut Builder,
        first: usize,
        threads: &[ThreadId],
        label_sets: &[LabelSetId],
    ) -> Result<(), Problem> {
        let rows = [(self.ids, 2), (self.spans, 10), (self.sums, 10), (self.inner, 4), (self.buckets, 2)];
        let held = rows.iter().fold(0, |sum: usize, &(rows, columns)| {
            sum.saturating_add(rows.saturating_mul(columns * size_of::<u64>())).min(isize::MAX as usize / 4)
        });
        builder.hold(held)?;
        let mut ids = vec![0u64];
        for _ in 0..self.ids {
            ids.push(ids[ids.len() - 1].saturating_add(numbers.next()?));
        }
        let tables: [Vec<Row>; 2] = [numbers.rows(self.spans)?, numbers.rows(self.sums)?];
        let (inner, buckets) = (numbers.rows(self.inner)?, numbers.rows(self.buckets)?);
        let (mut inner, mut buckets) = (&inner[..], &buckets[..]);
        let [mut own_ids, mut parents, mut of_samples] = [0; 3].map(|last| IdColumn { ids: &ids, last });
        for (table, rows) in tables.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let schema = if table == 0 { Span::schema() } else { SpanSum::schema() };
            let (schema, mut start) = (builder.profile.timeline.schemas.intern(schema), 0);
            for [name, thread, step, duration, labels, inner_rows, rest @ ..] in rows {
                let &(kind, ref name) = entry(&self.names, name, "span name")?;
                let inner = self.inner_spans(first_rows(&mut inner, inner_rows)?, builder, held)?;
                let values = if table == 0 {
                    let [id, parent, queued, unfinished] = rest;
                    let (id, parent) = (own_ids.next(id)?, parents.next(parent)?);
                    Span { kind, id, parent, queued: Nanos(queued), is_unfinished: unfinished != 0, inner }
                        .values()
                } else {
                    let [rows, total, longest, untimed] = rest;
                    let histogram = histogram_of(first_rows(&mut buckets, rows)?);
                    SpanSum { kind, histogram, total: Nanos(total), longest: Nanos(longest), untimed, inner }
                        .values()
                };
                start = after_step(start, step);
                builder.marker(Marker {
                    schema,
                    name: name.clone(),
                    thread: thread
                        .checked_sub(1)
                        .map(|it| entry(threads, it, "thread").copied())
                        .transpose()?,
                    start: Nanos(start),
                    duration: Nanos(duration),
                    labels: *entry(label_sets, labels, "label set")?,
                    values,
                })?;
            }
        }
        for Sample { span, .. } in &mut builder.profile.samples[first..] {
            *span = of_samples.next(numbers.next()?)?;
        }
        Ok(())
    }

    /// Each row gets a copy of its name, so their bytes are counted first, beside the `held` ones.
    fn inner_spans(
        &self,
        rows: &[[u64; 4]],
        builder: &mut Builder,
        held: usize,
    ) -> Result<Vec<InnerSpans>, Problem> {
        let (mut spans, mut bytes) = (Vec::new(), held);
        for &[name, count, total, queued] in rows {
            let &(kind, ref name) = entry(&self.names, name, "span name")?;
            bytes += PER_INNER + PER_NAME_BYTE * name.len();
            builder.hold(bytes)?;
            spans.push(InnerSpans {
                kind,
                name: name.clone(),
                count,
                total: Nanos(total),
                queued: Nanos(queued),
            });
        }
        Ok(spans)
    }
}
