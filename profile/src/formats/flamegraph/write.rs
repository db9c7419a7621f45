//! Puts a part into its stored form, leaving out every table entry that no sample uses.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

use super::context::StoredContext;
use super::numbers::{Column, step, write_varints};
use super::preorder::Preorder;
use super::spans::SpanRows;
use super::stored::{Callees, Header, StoredFrame};
use super::used::Used;
use crate::model::{FrameId, FunctionId, Id, Profile, Sample, StackId, Thread, ThreadId};
use crate::transform::{Part, Selected, TimelineEntry};

/// A part with its stacks and tables numbered as they are stored.
pub(super) struct Encoder<'a, 'w> {
    pub window: &'a Selected<'w>,
    part: Part<'a>,
    preorder: Preorder,
    frames: Used<FrameId>,
    threads: Used<ThreadId>,
}

impl<'a, 'w> Encoder<'a, 'w> {
    pub fn new(window: &'a Selected<'w>, part: Part<'a>) -> Self {
        let stacks = &part.profile.stacks;
        let preorder = Preorder::of(stacks, part.samples().map(|sample| sample.stack));
        let frames = Used::among(preorder.stacks_by_id().filter_map(|stack| Some(stacks.pop(stack)?.1)));
        let of_markers = part.timeline().filter_map(|entry| match entry {
            TimelineEntry::Marker(marker) => marker.thread,
            TimelineEntry::Reading(_) => None,
        });
        let threads = Used::among(part.samples().map(|sample| sample.thread).chain(of_markers));
        Encoder { window, part, preorder, frames, threads }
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
        let mut spans = SpanRows::default();
        let header = self.header(page, compared, &mut spans);
        let has_spans = header.spans.is_some();
        let mut json =
            Measured { length: 0, bytes: Vec::new(), limit: self.window.budget().saturating_mul(2) };
        serde_json::to_writer(&mut json, &header)?;
        let mut out = BufWriter::new(out);
        write_varints(&mut out, &[json.length as u64])?;
        match json.length <= json.limit {
            true => out.write_all(&json.bytes)?,
            false => serde_json::to_writer(&mut out, &header)?,
        }
        drop((header, json));
        self.write_nodes(&mut out)?;
        self.write_samples(&mut out)?;
        if has_spans {
            spans.write(self.part, &mut out)?;
        }
        out.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
    }

    fn header<P>(&self, page: P, compared: bool, spans: &mut SpanRows) -> Header<'a, P> {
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
            nodes: self.preorder.length.into(),
            samples: self.part.samples().count() as u64,
            context: StoredContext::of(self.part, &self.threads, spans),
            spans: spans.finish(self.part),
            compared,
            page,
        }
    }

    fn write_nodes(&self, out: &mut impl Write) -> io::Result<()> {
        let mut path: Vec<(StackId, u32)> = Vec::new();
        let mut callees = Callees::new(self.frames.ids.len());
        let (mut climbs, mut frames) = (Column::new(out), Column::new(Vec::new()));
        for stack in self.preorder.stacks() {
            let Some((caller, frame)) = self.part.profile.stacks.pop(stack) else { continue };
            let climbed = path.iter().rev().take_while(|&&(above, _)| above != caller).count();
            path.truncate(path.len() - climbed);
            let (calling, frame) = (path.last().map_or(0, |&(_, frame)| frame), self.frames.number(frame));
            climbs.push(climbed as u64)?;
            frames.push(callees.encode(calling, frame))?;
            path.push((stack, frame));
        }
        climbs.finish()?.write_all(&frames.finish()?)
    }

    fn write_samples(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_field(out, |sample| sample.event.0.into())?;
        self.write_field(out, |sample| self.threads.number(sample.thread).into())?;
        self.write_field(out, |sample| self.preorder.position(sample.stack).into())?;
        let mut time = 0;
        self.write_field(out, |sample| step(std::mem::replace(&mut time, sample.time.0), sample.time.0))?;
        self.write_field(out, |sample| sample.weight)?;
        self.write_field(out, |sample| sample.count)?;
        self.write_field(out, |sample| sample.size)?;
        self.write_field(out, |sample| sample.state as u64 * 2 + u64::from(sample.inexact))
    }

    fn write_field(&self, out: &mut impl Write, field: impl FnMut(&Sample) -> u64) -> io::Result<()> {
        Column::write(out, self.part.samples().map(field))
    }
}

/// Counts bytes, and keeps them unless they pass a limit.
struct Measured {
    length: usize,
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length <= self.limit {
            self.bytes.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
