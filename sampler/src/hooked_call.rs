//! What a hook knows of its sample beyond the header. It travels in the stack's record.

use crate::clock::Tid;
use crate::record::{Reader, Writer};
use crate::sample_header::{EventIndex, SampleHeader};

/// A call that is to be a sample.
#[derive(Clone, Copy)]
pub struct HookedCall {
    /// The name of the leaf frame.
    pub function: &'static str,
    /// When it happened, by `clock::now()`.
    pub time: u64,
    /// What it stands for, in the event's unit.
    pub weight: u64,
    /// The call's own bytes or nanoseconds.
    pub size: u64,
    /// A value that the engine passes to itself.
    pub tag: u64,
}

impl HookedCall {
    pub(crate) fn header(&self, event: EventIndex, tid: Tid) -> SampleHeader {
        let HookedCall { time, weight, tag, .. } = *self;
        SampleHeader { event, tid, time, weight, tag, is_hooked: true, ..SampleHeader::default() }
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        writer.push(self.size);
        writer.push_bytes(self.function.as_bytes());
    }

    /// Takes the size and the function's name, which follow the header of a hooked call.
    pub fn read<'a>(record: &mut Reader<'a>) -> Option<(u64, impl Iterator<Item = u8> + use<'a>)> {
        Some((record.word()?, record.bytes()?))
    }
}
