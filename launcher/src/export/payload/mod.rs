//! A slice of a window as the requests that a server takes, within its default limits.

use std::collections::BTreeSet;

use jprof_profile::formats::excerpt::{Encoded, Excerpt, type_name};
use jprof_profile::formats::otlp;
use jprof_profile::formats::pprof::{self, Column, Layout};
use jprof_profile::model::{EventId, Nanos, Profile, PyroscopeSeries, Sample};
use jprof_profile::options::View;
use prost::Message;

use super::labels::Labels;
use super::limits;
use super::protocol::Protocol;
use super::sample_labels::SampleLabels;

const MILLISECOND: u64 = 1_000_000;
/// How many of the latest times are kept from being given twice.
const MAX_STAMPS: usize = 4096;
/// How near the leaf a parked thread's call to `park` is. A virtual thread has the most frames after it.
const PARK_DEPTH: usize = 12;
const PARKING_CLASSES: [&str; 3] =
    ["java/util/concurrent/locks/LockSupport", "jdk/internal/misc/Unsafe", "sun/misc/Unsafe"];

/// The samples of a span of time.
pub struct Slice<'a> {
    pub profile: &'a Profile,
    pub samples: Vec<&'a Sample>,
    /// Since the Unix epoch.
    pub start: Nanos,
    pub duration: Nanos,
}

/// A request. It holds one profile: of several, Pyroscope stores some before it fails, and a retry would repeat those.
pub struct Request {
    pub body: Vec<u8>,
    /// The time that the server will file it under.
    pub start: Nanos,
    pub has_cut_stack: bool,
}

/// Makes the requests for one server.
pub struct Packer {
    pub protocol: Protocol,
    /// The milliseconds that each event's series have had. Pyroscope takes two profiles of one series and one
    /// millisecond for replicas, and keeps one.
    stamps: BTreeSet<(u64, EventId, usize)>,
    /// The labels that samples have had.
    pub sample_labels: SampleLabels,
}

impl Packer {
    pub fn new(protocol: Protocol) -> Packer {
        Packer { protocol, stamps: BTreeSet::new(), sample_labels: SampleLabels::default() }
    }

    /// The requests that together hold a slice.
    pub fn pack(&mut self, slice: &Slice, view: &View, labels: &Labels) -> Vec<Request> {
        let (&Slice { profile, start, duration, .. }, mut requests) = (slice, Vec::new());
        let (fitted, label_sets) =
            self.sample_labels.fit(self.protocol, labels, &profile.label_sets, &slice.samples);
        for (id, event) in profile.each_event() {
            let mut samples: Vec<&Sample> = fitted.iter().filter(|it| it.event == id).collect();
            samples.sort_by_key(|sample| sample.stack);
            let (max_depth, max_value_bytes) = (limits::STACK_DEPTH, limits::LABEL_VALUE_BYTES);
            let all = Excerpt {
                profile,
                event: id,
                samples: &samples,
                label_sets: &label_sets,
                view,
                start,
                duration,
                max_depth,
                max_value_bytes,
            };
            if self.protocol == Protocol::Otlp {
                requests.extend(self.in_parts(all, 0, |part| otlp::encode(part, labels)));
                continue;
            }
            let (own_type, unit) = pprof::sample_type(event);
            let own_type = type_name(own_type);
            for (number, series) in event.kind.spec().pyroscope.iter().enumerate() {
                let is_taken =
                    |sample: &&Sample| series.parked.is_none_or(|it| it == is_parked(profile, sample));
                let samples: Vec<&Sample> = samples.iter().copied().filter(is_taken).collect();
                let (name, layout) = (series.name.unwrap_or(&own_type), layout(series, (&own_type, unit)));
                let parts = self.in_parts(Excerpt { samples: &samples, ..all }, number, |part| {
                    pprof::encode(part, &layout)
                });
                requests.extend(
                    parts.into_iter().map(|part| Request { body: push(name, labels, part.body), ..part }),
                );
            }
        }
        requests
    }

    /// Halves the samples of a series until each part fits, and gzips those.
    fn in_parts(
        &mut self,
        all: Excerpt,
        series: usize,
        encode: impl Fn(&Excerpt) -> Encoded,
    ) -> Vec<Request> {
        let (mut parts, mut waiting, mut start) = (Vec::new(), vec![all.samples], all.start);
        while let Some(samples) = waiting.pop().filter(|samples| !samples.is_empty()) {
            let stamp = |start: Nanos| (start.0 / MILLISECOND, all.event, series);
            while self.stamps.contains(&stamp(start)) && start.0 < u64::MAX - MILLISECOND {
                start.0 += MILLISECOND;
            }
            let encoded = encode(&Excerpt { samples, start, ..all });
            if samples.len() > 1
                && (encoded.samples > limits::SAMPLES || encoded.pprof_bytes > limits::PROFILE_BYTES)
            {
                waiting.extend(<[_; 2]>::from(samples.split_at(samples.len() / 2)));
                continue;
            }
            self.stamps.insert(stamp(start));
            if self.stamps.len() > MAX_STAMPS {
                self.stamps.pop_first();
            }
            parts.push(Request {
                body: pprof::gzip(&encoded.bytes).expect("nothing leaves memory"),
                start,
                has_cut_stack: encoded.has_cut_stack,
            });
        }
        parts
    }
}

/// Whether a wait is a park, and not for a monitor. The lock's class does not tell: any object has a monitor.
fn is_parked(profile: &Profile, sample: &Sample) -> bool {
    let mut functions =
        profile.stacks.leaf_first(sample.stack).take(PARK_DEPTH).map(|it| profile.function_of(it));
    functions.any(|function| {
        function.name.starts_with("park") && PARKING_CLASSES.contains(&function.class.as_str())
    })
}

/// A series' layout. `own` is its event's sample type in pprof.
fn layout<'a>(series: &PyroscopeSeries, own: (&'a str, &'a str)) -> Layout<'a> {
    // A sample stands for its weight, in objects or waits of its own size.
    let number = |name| Column {
        sample_type: (name, "count"),
        value: |sample| {
            sample.weight.saturating_add(sample.size / 2).checked_div(sample.size).unwrap_or(1).max(1)
        },
    };
    let weight =
        Column { sample_type: (series.weight.unwrap_or(own.0), own.1), value: |sample| sample.weight };
    let columns = series.count.map(number).into_iter().chain(series.has_weight.then_some(weight)).collect();
    // Pyroscope makes a series of each value of a sample's label, and threads are too many for that.
    Layout { columns, period_type: series.period.unwrap_or(own), with_threads: false }
}

fn push(name: &str, labels: &Labels, raw_profile: Vec<u8>) -> Vec<u8> {
    let given = labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let pairs = [("__name__", name), ("__delta__", "false")].into_iter().chain(given);
    let labels = pairs.map(|(name, value)| LabelPair { name: name.into(), value: value.into() }).collect();
    PushRequest { series: vec![Series { labels, samples: vec![RawSample { raw_profile }] }] }.encode_to_vec()
}

#[derive(Clone, PartialEq, Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Clone, PartialEq, Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Clone, PartialEq, Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, PartialEq, Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}

#[cfg(test)]
mod tests;
