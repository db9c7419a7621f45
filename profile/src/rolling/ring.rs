//! The newest slices of a recording, as encoded batches, within a limit of memory.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use prost::Message;

use crate::model::Nanos;
use crate::options::Rolling;
use crate::wire::{Batch, Header, Record, SampleRecord};

/// About what a header takes for each event, beside its notes.
const EVENT_BYTES: usize = 512;

/// An encoded [`Batch`].
type Piece = Arc<[u8]>;

#[derive(Clone)]
enum Content {
    Growing(Vec<Piece>),
    /// The pieces, deflated as one, and the length of each.
    Complete(Arc<[u8]>, Arc<[usize]>),
}

/// One window of the agent's.
#[derive(Clone)]
pub(super) struct Slice {
    pub header: Header,
    content: Content,
    /// The samples of each snapshot event whose latest snapshot was taken in this slice.
    snapshots: BTreeMap<u32, Vec<Piece>>,
}

impl Slice {
    /// Its end, since the start of the recording.
    pub fn end(&self) -> Nanos {
        self.header.offset.saturating_add(self.header.origin.duration)
    }

    /// Reads its batches in order.
    pub fn read(&self, mut visit: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let mut decode = |bytes: &[u8]| visit(Batch::decode(bytes)?);
        match &self.content {
            Content::Growing(pieces) => pieces.iter().try_for_each(|piece| decode(piece))?,
            Content::Complete(deflated, lengths) => {
                let (mut input, mut piece) = (DeflateDecoder::new(&deflated[..]), Vec::new());
                for &length in lengths.iter() {
                    piece.resize(length, 0);
                    input.read_exact(&mut piece)?;
                    decode(&piece)?;
                }
            }
        }
        self.snapshots.values().flatten().try_for_each(|piece| decode(piece))
    }

    fn complete(&mut self) {
        let Content::Growing(pieces) = &self.content else { return };
        let mut output = DeflateEncoder::new(Vec::new(), Compression::fast());
        // Writing to memory does not fail.
        pieces.iter().for_each(|piece| _ = output.write_all(piece));
        let lengths = pieces.iter().map(|piece| piece.len()).collect();
        self.content = Content::Complete(output.finish().unwrap_or_default().into(), lengths);
    }

    /// What it takes for as long as it is kept. A snapshot has a bound of its own, and moves on to the next slice.
    fn lasting_bytes(&self) -> usize {
        let Content::Complete(deflated, lengths) = &self.content else { return 0 };
        let notes = self.header.events.iter().flat_map(|event| &event.coverage.notes).map(String::len);
        let header = size_of::<Slice>() + EVENT_BYTES * self.header.events.len() + notes.sum::<usize>();
        header + deflated.len() + size_of_val(&lengths[..])
    }
}

/// The fewest slices that cover the last TIME, or as many as there is room for. A copy shares their bytes.
#[derive(Clone)]
pub struct Ring {
    pub(super) last: Nanos,
    follow_up: Nanos,
    limit: usize,
    /// The oldest first. Only the newest can be growing.
    pub(super) slices: VecDeque<Slice>,
}

impl Ring {
    /// An empty ring.
    pub fn new(rolling: &Rolling) -> Ring {
        Ring {
            last: rolling.last.into(),
            follow_up: rolling.follow_up().into(),
            limit: rolling.memory_limit,
            slices: VecDeque::new(),
        }
    }

    /// How many slices it has.
    pub fn count(&self) -> usize {
        self.slices.len()
    }

    /// The bytes of its complete slices.
    pub fn bytes(&self) -> usize {
        self.slices.iter().map(Slice::lasting_bytes).sum()
    }

    /// Sets how many those may be, from the end of the next slice on. The newest always stays.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Takes a header, a batch or the end of a window, and ignores other records.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Header(header) => self.add_header(header),
            Record::Batch(batch) => self.add_batch(batch),
            Record::WindowEnd => {
                self.slices.back_mut().into_iter().for_each(Slice::complete);
                while self.slices.len() > 1 && self.bytes() > self.limit {
                    self.slices.pop_front();
                }
            }
            _ => {}
        }
    }

    fn add_header(&mut self, header: Header) {
        match self.slices.back_mut() {
            Some(growing @ Slice { content: Content::Growing(_), .. }) => growing.header = header,
            _ => {
                let content = Content::Growing(Vec::new());
                self.slices.push_back(Slice { header, content, snapshots: BTreeMap::new() });
            }
        }
        // An incident that waits to be written keeps what led up to it.
        let pending = self
            .header()
            .into_iter()
            .flat_map(|header| &header.firings.pending)
            .map(|it| it.time.saturating_add(self.follow_up));
        let end = pending.fold(self.slices.back().map_or(Nanos(0), Slice::end), Nanos::min);
        while self.slices.get(1).is_some_and(|next| next.header.offset.saturating_add(self.last) <= end) {
            self.slices.pop_front();
        }
    }

    fn add_batch(&mut self, mut batch: Batch) {
        for event in std::mem::take(&mut batch.retracted_events) {
            self.slices.iter_mut().for_each(|slice| _ = slice.snapshots.remove(&event));
        }
        let Some(Slice { header, content: Content::Growing(pieces), snapshots }) = self.slices.back_mut()
        else {
            return;
        };
        for (index, _) in (0..).zip(&header.events).filter(|(_, event)| event.kind.spec().is_snapshot) {
            let samples: Vec<SampleRecord> = batch.samples.extract_if(.., |it| it.event == index).collect();
            if !samples.is_empty() {
                snapshots
                    .entry(index)
                    .or_default()
                    .push(Batch { samples, ..Batch::default() }.encode_to_vec().into());
            }
        }
        pieces.extend(Some(batch.encode_to_vec()).filter(|bytes| !bytes.is_empty()).map(Piece::from));
    }

    /// The latest header.
    pub fn header(&self) -> Option<&Header> {
        self.slices.back().map(|slice| &slice.header)
    }
}
