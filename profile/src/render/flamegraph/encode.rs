//! Puts a profile into its stored form, leaving out every table entry that no sample uses.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::encode_varint;
use serde::Serialize;

use super::stored::{self, Callees, Header, StoredFrame};
use crate::model::{FrameId, FunctionId, Id, Profile, Sample, StackId, Thread, ThreadId};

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

/// A profile with its stacks and tables numbered as they are stored.
pub(super) struct Encoder<'a> {
    profile: &'a Profile,
    /// For each stack its position in preorder; 0 for the root and for a stack that no sample reaches.
    positions: Vec<u32>,
    /// The stacks that samples reach, in preorder, without the root.
    preorder: Vec<StackId>,
    frames: Used<FrameId>,
    threads: Used<ThreadId>,
}

impl<'a> Encoder<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (positions, nodes) = preorder_positions(profile);
        let mut preorder = vec![StackId::EMPTY; nodes];
        let reached = || profile.stacks.nodes().filter(|(stack, ..)| positions[stack.index()] != 0);
        for (stack, ..) in reached() {
            preorder[positions[stack.index()] as usize - 1] = stack;
        }
        let frames = Used::among(reached().map(|(.., frame)| frame));
        let threads = Used::among(profile.samples.iter().map(|sample| sample.thread));
        Encoder { profile, positions, preorder, frames, threads }
    }

    pub fn profile(&self) -> &'a Profile {
        self.profile
    }

    /// The threads that are stored, in their stored order.
    pub fn threads(&self) -> &[ThreadId] {
        &self.threads.ids
    }

    /// The frames that are stored, in their stored order.
    pub fn frames(&self) -> &[FrameId] {
        &self.frames.ids
    }

    /// Writes the base64 text.
    pub fn write(&self, page: impl Serialize, compared: bool, out: &mut dyn Write) -> io::Result<()> {
        let mut stream = ZlibEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::fast());
        let header = self.header(page, compared)?;
        column(&mut stream, [header.len() as u64])?;
        stream.write_all(&header)?;
        drop(header);
        self.write_nodes(&mut stream)?;
        self.write_samples(&mut stream)?;
        stream.finish()?.finish().map(drop)
    }

    fn header(&self, page: impl Serialize, compared: bool) -> io::Result<Vec<u8>> {
        let profile = self.profile;
        let frames = || self.frames().iter().map(|&frame| profile.frames[frame]);
        let functions: Used<FunctionId> = Used::among(frames().map(|frame| frame.function));
        let unknown = Thread::default();
        let thread = |id: &ThreadId| profile.threads.get(id.index()).unwrap_or(&unknown).into();
        Ok(serde_json::to_vec(&Header {
            origin: Cow::Borrowed(&profile.origin),
            events: Cow::Borrowed(&profile.events),
            threads: self.threads().iter().map(thread).collect(),
            functions: functions.ids.iter().map(|&id| (&profile.functions[id]).into()).collect(),
            frames: frames()
                .map(|at| StoredFrame(functions.number(at.function), at.kind.into(), at.line, at.bci))
                .collect(),
            nodes: self.preorder.len() as u64,
            samples: profile.samples.len() as u64,
            compared,
            page,
        })?)
    }

    fn write_nodes(&self, out: &mut impl Write) -> io::Result<()> {
        let mut path: Vec<(StackId, u32)> = Vec::new();
        let mut callees = Callees::new(self.frames.ids.len());
        let mut frames = Vec::new();
        let nodes = self.preorder.iter().filter_map(|&id| Some((id, self.profile.stacks.pop(id)?)));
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
        let mut each =
            |field: &mut dyn FnMut(&Sample) -> u64| column(out, self.profile.samples.iter().map(field));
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

/// Each stack's position in a preorder walk of the stacks that samples reach, and how many those are.
fn preorder_positions(profile: &Profile) -> (Vec<u32>, usize) {
    let mut sizes = vec![0u32; profile.stacks.id_limit()];
    for sample in &profile.samples {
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
