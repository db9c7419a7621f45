//! Labels samples with the processor that took them, and keeps only those of `--target-cpu`.

use jprof_profile::model::{EventKind, LabelSet, Sample};
use jprof_profile::options::{Placement, Sampling};
use jprof_sampler::sample_header::SampleHeader;

use super::Tables;

/// The key of the label that has the processor's number.
pub const PROCESSOR_LABEL: &str = "cpu";

/// What to do with each event's samples.
pub struct Processors {
    target: Option<u16>,
    /// The kind of each event. It is empty if no option asks for processors.
    kinds: Vec<EventKind>,
}

impl Processors {
    pub fn new(Sampling { placement, events, .. }: &Sampling) -> Processors {
        let is_wanted = placement.target.is_some() || placement.shows_processor;
        let kinds = events.iter().filter(|_| is_wanted).map(|request| request.event.kind).collect();
        Processors { target: placement.target, kinds }
    }

    /// The sample with its label, unless it is from another processor than the one asked for.
    pub fn admit(&self, header: &SampleHeader, sample: Sample, tables: &mut Tables) -> Option<Sample> {
        let kind = self.kinds.get(usize::from(header.event.0)).filter(|&&kind| Placement::applies_to(kind));
        let processor = match (kind, self.target) {
            (None, _) => return Some(sample),
            // The kernel counts only there, though the thread may have moved before it takes the signal.
            (Some(EventKind::PerfEvent), Some(target)) => target,
            (_, Some(target)) if target != header.processor => return None,
            _ => header.processor,
        };
        let labels = tables.label_set(LabelSet::new([(PROCESSOR_LABEL, &*processor.to_string())]));
        Some(Sample { labels, ..sample })
    }
}
