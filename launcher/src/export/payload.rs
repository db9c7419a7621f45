//! A window as the requests that each kind of server takes, within its default size limits.

use std::io;

use jprof_profile::formats::otlp;
use jprof_profile::formats::pprof::{self, Column, Layout};
use jprof_profile::model::{Event, Nanos, Profile, Sample};
use jprof_profile::options::View;
use prost::Message;

/// Pyroscope's rate limiter never lets through more than 2 MB at once, counted unpacked.
const PYROSCOPE_BYTES: usize = 1_900_000;
/// Its `max-profile-stacktrace-samples`.
const PYROSCOPE_STACKS: usize = 16_000;
/// A collector may pass a request on over gRPC, which takes 4 MiB.
const OTLP_BYTES: usize = 4_000_000;
const PYROSCOPE_SERVICE_NAME: &str = "service_name";
const MILLISECOND: u64 = 1_000_000;

/// What a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// `push.v1.PusherService` over Connect.
    Pyroscope,
    /// OTLP over HTTP, as protobuf.
    Otlp,
}

impl Protocol {
    pub fn flag(self) -> &'static str {
        match self {
            Protocol::Pyroscope => "--pyroscope",
            Protocol::Otlp => "--otlp",
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Protocol::Pyroscope => "http://localhost:4040",
            Protocol::Otlp => "http://localhost:4318",
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Protocol::Pyroscope => "/push.v1.PusherService/Push",
            Protocol::Otlp => "/v1development/profiles",
        }
    }

    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Protocol::Pyroscope => {
                &[("content-type", "application/proto"), ("connect-protocol-version", "1")]
            }
            Protocol::Otlp => &[("content-type", "application/x-protobuf"), ("content-encoding", "gzip")],
        }
    }

    /// A label's name as this kind of server spells it.
    pub fn label_name(self, name: &str) -> String {
        match self {
            Protocol::Pyroscope => name.replace(['.', '-'], "_"),
            Protocol::Otlp if name == PYROSCOPE_SERVICE_NAME => otlp::SERVICE_NAME.to_owned(),
            Protocol::Otlp => name.to_owned(),
        }
    }

    /// The bodies that together hold a window; none if it has no samples.
    pub fn requests(
        self,
        window: &Profile,
        view: &View,
        labels: &[(String, String)],
    ) -> io::Result<Vec<Vec<u8>>> {
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| (self.label_name(name), value.clone())).collect();
        if self == Protocol::Otlp {
            let parts = in_parts(window.samples.iter().collect(), |samples, _| {
                let body = otlp::encode(window, samples, view, &labels);
                (body.len() <= OTLP_BYTES, body)
            });
            return parts.iter().map(|body| pprof::gzip(body)).collect();
        }
        let mut requests = Vec::new();
        for (id, event) in window.each_event() {
            let sample_type = pprof::sample_type(event);
            let sample_type = (&*sample_type.0.replace([':', '-'], "_"), sample_type.1);
            let (name, mut layout) = pyroscope_layout(event, sample_type);
            let parts = in_parts(window.samples_of(id).collect(), |samples, number| {
                // Pyroscope takes profiles of one series and one millisecond for replicas, and keeps one.
                layout.start = Nanos(window.origin.start.0 + number as u64 * MILLISECOND);
                let (body, stacks) = pprof::encode(window, event, samples, view, &layout);
                (body.len() <= PYROSCOPE_BYTES && stacks <= PYROSCOPE_STACKS, body)
            });
            for part in parts {
                let samples = vec![RawSample { raw_profile: pprof::gzip(&part)? }];
                let series = vec![Series { labels: series_labels(name, window, &labels), samples }];
                requests.push(PushRequest { series }.encode_to_vec());
            }
        }
        Ok(requests)
    }
}

/// Halves the samples until `encode`, given them and the number of parts so far, says that they fit.
fn in_parts(
    mut samples: Vec<&Sample>,
    mut encode: impl FnMut(&[&Sample], usize) -> (bool, Vec<u8>),
) -> Vec<Vec<u8>> {
    samples.sort_by_key(|sample| sample.stack);
    let (mut parts, mut waiting) = (Vec::new(), vec![&samples[..]]);
    while let Some(samples) = waiting.pop().filter(|samples| !samples.is_empty()) {
        match encode(samples, parts.len()) {
            (false, _) if samples.len() > 1 => {
                waiting.extend(<[_; 2]>::from(samples.split_at(samples.len() / 2)))
            }
            (_, body) => parts.push(body),
        }
    }
    parts
}

/// An event's series name and layout. `own` is its sample type in pprof.
fn pyroscope_layout<'a>(event: &Event, own: (&'a str, &'a str)) -> (&'a str, Layout<'a>) {
    let weight = |sample_type| Column { sample_type, value: |sample| sample.weight };
    // A sample stands for its weight, in objects or waits of its own size.
    let number = |name| Column {
        sample_type: (name, "count"),
        value: |sample| (sample.weight + sample.size / 2).checked_div(sample.size).unwrap_or(1).max(1),
    };
    let series = event.kind.spec().pyroscope;
    let weights = weight((series.weight.unwrap_or(own.0), own.1));
    let columns = series.count.map(number).into_iter().chain([weights]).collect();
    let (name, period_type) = (series.name.unwrap_or(own.0), series.period.unwrap_or(own));
    // Pyroscope makes a series of each value of a sample's label, and threads are too many for that.
    (name, Layout { columns, period_type, with_labels: false, start: Nanos(0) })
}

fn series_labels(name: &str, window: &Profile, given: &[(String, String)]) -> Vec<LabelPair> {
    let service = (PYROSCOPE_SERVICE_NAME, otlp::service_name(&window.origin));
    let defaults = [("__name__", name), ("__delta__", "false"), service];
    let defaults = defaults.into_iter().filter(|(name, _)| given.iter().all(|(given, _)| given != name));
    let pairs = defaults.chain(given.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    pairs.map(|(name, value)| LabelPair { name: name.into(), value: value.into() }).collect()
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
mod tests {
    use jprof_profile::model::FrameKind;

    use super::*;

    #[test]
    fn a_window_with_too_many_stacks_is_split_and_loses_none() {
        let mut window = Profile::default();
        window.events.push(Event { name: "cpu".into(), interval: 1, ..Event::default() });
        let frames: Vec<_> =
            (0..150).map(|number| window.named_frame(&format!("f{number}"), FrameKind::Native)).collect();
        for number in 0..20_000 {
            let stack = window.stacks.intern([frames[number / 150], frames[number % 150]]);
            window.samples.push(Sample { stack, weight: 3, count: 1, ..Sample::default() });
        }
        let requests = Protocol::Pyroscope.requests(&window, &View::default(), &[]).unwrap();
        let parts = requests.iter().map(|body| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &PushRequest::decode(&body[..]).unwrap().series[0].samples[0].raw_profile)
                .unwrap();
            let part = jprof_profile::formats::read(file.path()).unwrap().profile;
            (
                part.origin.start.0,
                part.samples.len(),
                part.samples.iter().map(|sample| sample.weight).sum::<u64>(),
            )
        });
        assert_eq!(parts.collect::<Vec<_>>(), [(0, 10_000, 30_000), (MILLISECOND, 10_000, 30_000)]);
    }
}
