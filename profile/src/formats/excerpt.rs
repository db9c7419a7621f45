//! Some samples of one event as one message for a server, which pprof and OTLP can both be.

use crate::model::{EventId, LabelSets, Nanos, Profile, Sample};
use crate::options::View;

/// What goes into a message.
#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    /// The profile whose tables the samples refer to.
    pub profile: &'a Profile,
    /// The samples' event.
    pub event: EventId,
    /// The samples.
    pub samples: &'a [&'a Sample],
    /// The table that the samples' labels refer to, in place of the profile's.
    pub label_sets: &'a LabelSets,
    /// How frames are named.
    pub view: &'a View,
    /// The time to give as the start, since the Unix epoch.
    pub start: Nanos,
    /// The time to give as the length.
    pub duration: Nanos,
    /// The most frames in a stack. A deeper one keeps both of its ends.
    pub max_depth: usize,
    /// The most bytes in the value of a sample's attribute.
    pub max_value_bytes: usize,
}

/// A message that is not yet gzipped, and the measures that servers limit.
pub struct Encoded {
    /// The message.
    pub bytes: Vec<u8>,
    /// The number of its distinct samples.
    pub samples: usize,
    /// No less than its size as pprof, to which a server may convert it.
    pub pprof_bytes: usize,
    /// Whether a stack lost frames to [`Excerpt::max_depth`].
    pub has_cut_stack: bool,
}

/// A sample type as Pyroscope takes it over either protocol, where it also names a series: `[a-zA-Z_][a-zA-Z0-9_]*`.
pub fn type_name(name: &str) -> String {
    let prefix = if name.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" };
    prefix.to_owned() + &name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
