//! Puts a part into its stored form, leaving out every table entry that no sample uses.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use prost::encoding::encode_varint;
use serde::Serialize;

use super::stored::{self, Callees, Header, StoredFrame};
use crate::model::{FrameId, FunctionId, Id, Profile, Sample, StackId, Thread, ThreadId};
use crate::transform::{Part, Selected};

/// How many bytes of a column are handed to the compressor at once.
const BLOCK: usize = 1 << 16;

/// The entries of a table that are in use, numbered in the order of their first use.
struct Used<I> {
    ids: Vec<I>,
    numbers: Vec<Option<u32>>,
}

impl<I: Id> Used<I> {
    fn among(ids: impl Iterator<Item = I>) -> Self {
        let mut used = Used { ids: Vec::new(), numbers: Vec::new() };
        for id in ids {
            if used.numbers.len() <= id.index() {
                used.numbers.resize(id.index() + 1, None);
            }
            used.numbers[id.index()].get_or_insert_with(|| {
                used.ids.push(id);
                used.ids.len() as u32 - 1
            });
        }
        used
    }

    fn number(&self, id: I) -> u32 {
        self.numbers[id.index()].unwrap_or_default()
    }
}

/// A part with its stacks and tables numbered as they are stored.
pub(super) struct Encoder<'a, 'w> {
    pub window: &'a Selected<'w>,
    part: Part<'a>,
    /// For each stack its position in preorder; 0 for the root and for a stack that no sample reaches.
    positions: Vec<u32>,
    /// The stacks that samples reach, in preorder, without the root.
    preorder: Vec<StackId>,
    frames: Used<FrameId>,
    threads: Used<ThreadId>,
}

impl<'a, 'w> Encoder<'a, 'w> {
    pub fn new(window: &'a Selected<'w>, part: Part<'a>) -> Self {
        let (profile, (positions, nodes)) = (part.profile, preorder_positions(part));
        let mut preorder = vec![StackId::EMPTY; nodes];
        let reached = || profile.stacks.nodes().filter(|(stack, ..)| positions[stack.index()] != 0);
        for (stack, ..) in reached() {
            preorder[positions[stack.index()] as usize - 1] = stack;
        }
        let frames = Used::among(reached().map(|(.., frame)| frame));
        let threads = Used::among(part.samples().map(|sample| sample.thread));
        Encoder { window, part, positions, preorder, frames, threads }
    }

    pub fn profile(&self) -> &'a Profile {
        self.part.profile
    }

    /// The threads that are stored, in their stored order.
    pub fn threads(&self) -> &[ThreadId] {
        &self.threads.ids
    }

    /// The frames that are stored, in their stored order.
    pub fn frames(&self) -> &[FrameId] {
        &self.frames.ids
    }

    /// Writes the part's header and columns.
    pub fn write(&self, page: impl Serialize, compared: bool, out: &mut impl Write) -> io::Result<()> {
        let (header, mut length) = (self.header(page, compared), Length(0));
        serde_json::to_writer(&mut length, &header)?;
        let mut out = BufWriter::new(out);
        column(&mut out, [length.0])?;
        serde_json::to_writer(&mut out, &header)?;
        drop(header);
        self.write_nodes(&mut out)?;
        self.write_samples(&mut out)?;
        out.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }

    fn header<P>(&self, page: P, compared: bool) -> Header<'a, P> {
        let profile = self.part.profile;
        let frames = || self.frames().iter().map(|&frame| profile.frames[frame]);
        let functions: Used<FunctionId> = Used::among(frames().map(|frame| frame.function));
        static UNKNOWN: Thread = Thread { name: String::new(), os_id: 0, java_id: 0, is_virtual: false };
        let thread = |id: &ThreadId| profile.threads.get(id.index()).unwrap_or(&UNKNOWN).into();
        Header {
            origin: Cow::Borrowed(&self.window.origin),
            events: Cow::Borrowed(&self.window.events),
            threads: self.threads().iter().map(thread).collect(),
            functions: functions.ids.iter().map(|&id| (&profile.functions[id]).into()).collect(),
            frames: frames()
                .map(|at| StoredFrame(functions.number(at.function), at.kind.into(), at.line, at.bci))
                .collect(),
            nodes: self.preorder.len() as u64,
            samples: self.part.samples().count() as u64,
            compared,
            page,
        }
    }

    fn write_nodes(&self, out: &mut impl Write) -> io::Result<()> {
        let mut path: Vec<(StackId, u32)> = Vec::new();
        let mut callees = Callees::new(self.frames.ids.len());
        let mut frames = Vec::new();
        let nodes = self.preorder.iter().filter_map(|&id| Some((id, self.part.profile.stacks.pop(id)?)));
        let climbs = nodes.map(|(stack, (caller, frame))| {
            let climbed = path.iter().rev().take_while(|&&(above, _)| above != caller).count();
            path.truncate(path.len() - climbed);
            let (calling, frame) = (path.last().map_or(0, |&(_, frame)| frame), self.frames.number(frame));
            encode_varint(callees.encode(calling, frame), &mut frames);
            path.push((stack, frame));
            climbed as u64
        });
        column(out, climbs)?;
        out.write_all(&frames)
    }

    fn write_samples(&self, out: &mut impl Write) -> io::Result<()> {
        let mut each = |field: &mut dyn FnMut(&Sample) -> u64| column(out, self.part.samples().map(field));
        each(&mut |sample| sample.event.0.into())?;
        each(&mut |sample| self.threads.number(sample.thread).into())?;
        each(&mut |sample| self.positions[sample.stack.index()].into())?;
        let mut time = 0;
        each(&mut |sample| stored::step(std::mem::replace(&mut time, sample.time.0), sample.time.0))?;
        each(&mut |sample| sample.weight)?;
        each(&mut |sample| sample.count.into())?;
        each(&mut |sample| sample.size)?;
        each(&mut |sample| sample.state as u64 * 2 + u64::from(sample.inexact))
    }
}

/// Counts bytes, and keeps none.
struct Length(u64);

impl Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each stack's position in a preorder walk of the stacks that samples reach, and how many those are.
fn preorder_positions(part: Part) -> (Vec<u32>, usize) {
    let profile = part.profile;
    let mut sizes = vec![0u32; profile.stacks.id_limit()];
    for sample in part.samples() {
        sizes[sample.stack.index()] = 1;
    }
    sizes[0] = 1;
    for (stack, caller, _) in profile.stacks.nodes().rev() {
        let size = sizes[stack.index()];
        if size != 0 {
            sizes[caller.index()] = sizes[caller.index()].max(1) + size;
        }
    }
    let nodes = sizes[0] as usize - 1;

    // Once a stack is placed its size is no longer needed, and the slot says where its next callee goes.
    let mut slots = sizes;
    slots[0] = 1;
    let mut positions = vec![0; slots.len()];
    for (stack, caller, _) in profile.stacks.nodes() {
        let (size, position) = (slots[stack.index()], slots[caller.index()]);
        if size != 0 {
            positions[stack.index()] = position;
            slots[caller.index()] = position + size;
            slots[stack.index()] = position + 1;
        }
    }
    (positions, nodes)
}

fn column(out: &mut impl Write, values: impl IntoIterator<Item = u64>) -> io::Result<()> {
    let mut block = Vec::with_capacity(BLOCK + 10);
    for value in values {
        encode_varint(value, &mut block);
        if block.len() >= BLOCK {
            out.write_all(&block)?;
            block.clear();
        }
    }
    out.write_all(&block)
}
