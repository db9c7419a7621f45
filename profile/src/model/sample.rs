//! Samples, and when two of them may be added up.

use serde::{Deserialize, Serialize};

use super::{EventId, LabelSetId, Nanos, SpanId, StackId, ThreadId, ThreadState};

/// One observation of a stack, or several equal ones that have been added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sample {
    /// When, since `Origin::start`. For a live object, when it was allocated. 0 if unknown.
    pub time: Nanos,
    /// The event that took it.
    pub event: EventId,
    /// The thread that it was taken on.
    pub thread: ThreadId,
    /// The stack.
    pub stack: StackId,
    /// How much it stands for, in the event's unit. Shares are shares of this.
    pub weight: u64,
    /// How many observations it holds. Sampling error follows from this.
    pub count: u64,
    /// The allocated object's own bytes, or this one wait's nanoseconds; else 0.
    pub size: u64,
    /// What the thread was doing.
    pub state: ThreadState,
    /// Whether the top Java method is unknown, since its compiled code lacks exact debug information.
    pub inexact: bool,
    /// Its labels.
    pub labels: LabelSetId,
    /// The innermost span that it was taken in.
    pub span: SpanId,
}

/// The values of a sample's attributes, in the order of [`Sample::ATTRIBUTES`]. 0 is each one's default.
pub type Attributes = [u64; Sample::ATTRIBUTES.len()];

impl Sample {
    /// The names of the attributes: the fields that have no place of their own in the wire format, JFR and the page.
    /// Those three carry them as numbers. The wire goes by position, so a new one comes last.
    pub const ATTRIBUTES: [&str; 2] = ["labels", "span"];

    /// Its attributes. The pattern names every field, so a new one does not compile until it has a way to be stored.
    pub fn attributes(&self) -> Attributes {
        let Sample {
            time: _,
            event: _,
            thread: _,
            stack: _,
            weight: _,
            count: _,
            size: _,
            state: _,
            inexact: _,
            labels,
            span,
        } = *self;
        [labels.0.into(), span.0]
    }

    /// The sample with these attributes, which may come from a damaged input. The caller checks the ids among them.
    pub fn with_attributes(self, [labels, span]: Attributes) -> Sample {
        Sample { labels: LabelSetId(labels.try_into().unwrap_or(u32::MAX)), span: SpanId(span), ..self }
    }

    /// What samples have in common if they may be added up over spans of `resolution`.
    ///
    /// It is the whole sample but for its amounts, so any new field keeps samples apart.
    pub fn merge_key(&self, resolution: Nanos) -> Sample {
        Sample { time: Nanos(self.time.0 / resolution.0), weight: 0, count: 0, size: 0, ..*self }
    }

    /// The sum of two samples with the same [`Self::merge_key`]; `None` if its count would overflow.
    pub fn checked_add(&self, other: &Sample) -> Option<Sample> {
        let (weight, count) =
            (self.weight.saturating_add(other.weight), self.count.checked_add(other.count)?);
        // Weight over size is how many objects or waits a sample stands for, and this size keeps their number.
        let number = |sample: &Sample| sample.weight as f64 / sample.size as f64;
        let size = match self.size == other.size {
            true => self.size,
            false => (weight as f64 / (number(self) + number(other))).round() as u64,
        };
        Some(Sample { weight, count, size, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_that_differ_in_anything_but_their_amounts_stay_apart() {
        let (first, resolution) = (Sample { time: Nanos(100), ..Sample::default() }, Nanos(100));
        let same = Sample { time: Nanos(199), weight: 3, count: 2, size: 8, ..first };
        assert_eq!(same.merge_key(resolution), first.merge_key(resolution));
        let with_attribute =
            |position| first.with_attributes(std::array::from_fn(|at| (at == position).into()));
        let others = [
            Sample { time: Nanos(200), ..first },
            Sample { event: EventId(1), ..first },
            Sample { thread: ThreadId(1), ..first },
            Sample { stack: StackId(1), ..first },
            Sample { state: ThreadState::Io, ..first },
            Sample { inexact: true, ..first },
        ];
        for other in others.into_iter().chain((0..Sample::ATTRIBUTES.len()).map(with_attribute)) {
            assert_ne!(other.merge_key(resolution), first.merge_key(resolution));
        }
    }

    #[test]
    fn a_sum_stands_for_as_many_objects_as_its_parts() {
        let of_size = |size| Sample { weight: 1200, count: 1, size, ..Sample::default() };
        let sum = of_size(20).checked_add(&of_size(60)).unwrap();
        assert_eq!((sum.weight, sum.count, sum.weight / sum.size), (2400, 2, 60 + 20));
        assert_eq!(Sample { count: u64::MAX, ..sum }.checked_add(&sum), None);
    }
}
