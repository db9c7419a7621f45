//! The stored form of a profile inside a page, which `page/recording.js` and [`super::read`] decode.
//!
//! It is the base64 of one zlib stream. The stream holds one or more parts, each with tables of its own and
//! the origin and events of the whole. A part is the length of a JSON [`Header`], the header, and then
//! columns of unsigned LEB128 numbers:
//!
//! | Rows | Columns, in order |
//! | --- | --- |
//! | call-tree nodes, in preorder, without the root | levels climbed from the node before; frame (see [`Callees`]) |
//! | samples | event; thread; stack (0 is the root); time (zigzag, from the sample before); weight; count; size; state × 2 + inexact |
//!
//! Attributes, labels, markers and counters are in the header, as a [`StoredContext`]. Spans have columns of their own,
//! which [`super::spans`] describes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::context::StoredContext;
use super::spans::StoredSpans;
use crate::model::{Event, Function, Origin, Thread};

/// The latest version of the stored form. The header may gain fields without a new version.
pub(super) const VERSION: u32 = 3;

/// The version that a page of so many parts needs. A reader of version 1 stops after the first, and one of version 2
/// does not know the columns of spans.
pub(super) fn version(parts: usize, has_spans: bool) -> u32 {
    match (parts, has_spans) {
        (_, true) => VERSION,
        (1, false) => 1,
        (_, false) => 2,
    }
}

/// What precedes the version, which `">` and the base64 follow.
pub(super) const OPENING: &str = r#"<script type="application/octet-stream" id="profile" data-version=""#;

/// The tables of a part, the lengths of its columns, and `page`: what only the browser needs.
#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a, P> {
    pub origin: Cow<'a, Origin>,
    pub events: Cow<'a, [Event]>,
    pub threads: Vec<StoredThread<'a>>,
    pub functions: Vec<StoredFunction<'a>>,
    pub frames: Vec<StoredFrame>,
    pub nodes: u64,
    pub samples: u64,
    #[serde(default, skip_serializing_if = "StoredContext::is_empty")]
    pub context: StoredContext<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spans: Option<StoredSpans>,
    /// Whether the events are the two sides of a comparison.
    pub compared: bool,
    pub page: P,
}

/// Name, kernel id, Java id, and whether it is virtual.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredThread<'a>(Cow<'a, str>, u32, u64, bool);

/// Class, name, signature, file and modifiers.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredFunction<'a>(Cow<'a, str>, Cow<'a, str>, Cow<'a, str>, Cow<'a, str>, u16);

/// Function, kind, line and bytecode index.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredFrame(pub u32, pub i32, pub u32, pub u16);

impl<'a> From<&'a Thread> for StoredThread<'a> {
    fn from(thread: &'a Thread) -> Self {
        StoredThread(Cow::from(&thread.name), thread.os_id, thread.java_id, thread.is_virtual)
    }
}

impl From<StoredThread<'_>> for Thread {
    fn from(StoredThread(name, os_id, java_id, is_virtual): StoredThread) -> Self {
        Thread { name: name.into_owned(), os_id, java_id, is_virtual }
    }
}

impl<'a> From<&'a Function> for StoredFunction<'a> {
    fn from(Function { class, name, signature, file, modifiers }: &'a Function) -> Self {
        StoredFunction(class.into(), name.into(), signature.into(), file.into(), *modifiers)
    }
}

impl From<StoredFunction<'_>> for Function {
    fn from(StoredFunction(class, name, signature, file, modifiers): StoredFunction) -> Self {
        let [class, name, signature, file] = [class, name, signature, file].map(Cow::into_owned);
        Function { class, name, signature, file, modifiers }
    }
}

/// The frame that each frame called last. A call mostly goes where the one before it went, so a node's
/// frame is stored as 0 if it does, and otherwise as one more than its number. The root calls as frame 0.
pub(super) struct Callees(Vec<u32>);

impl Callees {
    pub fn new(frames: usize) -> Callees {
        Callees(vec![0; frames])
    }

    /// The stored form of a call's frame.
    pub fn encode(&mut self, caller: u32, frame: u32) -> u64 {
        let last = std::mem::replace(&mut self.0[caller as usize], frame);
        if last == frame { 0 } else { u64::from(frame) + 1 }
    }

    /// The frame of a stored call, if there is such a frame.
    pub fn decode(&mut self, caller: u32, stored: u64) -> Option<u32> {
        let frames = self.0.len() as u64;
        let last = self.0.get_mut(caller as usize).filter(|_| stored <= frames)?;
        *last = stored.checked_sub(1).map_or(*last, |frame| frame as u32);
        Some(*last)
    }
}
