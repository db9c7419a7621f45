//! The interactive page: one offline HTML file that holds the whole profile. Its source is in `page/`.

mod compressor;
mod context;
mod document;
mod facts;
mod findings;
mod numbers;
mod preorder;
mod presentation;
mod read;
mod spans;
mod stored;
#[cfg(test)]
mod tests;
mod used;
mod write;

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;

pub(crate) use read::{is_page, read, span};

use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::{Difference, Retained};
use crate::model::{Event, EventId, Id, Profile, SpanId, Timeline};
use crate::options::View;
use crate::transform::{Part, Selected, merge};
use presentation::Presentation;
use write::Encoder;

/// Which view a page of two profiles opens with. Each has the other one click away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One graph, coloured by what changed: for two recordings.
    Change,
    /// Both graphs, above their difference: for two samplers.
    SideBySide,
}

/// One of two profiles, with only the samples that were compared.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    /// What to call it.
    pub title: &'a str,
    /// The profile.
    pub profile: &'a Profile,
    /// The event that was compared.
    pub event: EventId,
}

/// Two profiles for one page.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    /// Which view the page opens with.
    pub layout: Layout,
    /// The base, and what is compared with it.
    pub sides: [Side<'a>; 2],
}

/// Writes the page of a profile, with all of its events.
pub fn write(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    write_profile(window, None, view, out)
}

/// Writes the page of a profile, which leads with the findings of its diagnosis.
pub fn write_diagnosed(
    window: &Selected,
    diagnosis: &Diagnosis,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_profile(window, Some(diagnosis), view, out)
}

fn write_profile(
    window: &Selected,
    diagnosis: Option<&Diagnosis>,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    let retained = Retained::in_window(window, view)?.unwrap_or_default();
    write_page(window, &presentation::title_of_profile(window, view), false, out, |encoder| {
        Presentation::of_profile(encoder, &retained, diagnosis, view)
    })
}

/// Writes the page of two profiles. Only what `difference` finds significant is coloured.
pub fn write_difference(
    pair: &Pair,
    difference: &Difference,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    let [mut both, second] = [0, 1].map(|side| only_event(pair.sides[side], side));
    merge(&mut both, second);
    write_page(&Selected::whole(&both), &presentation::title_of_pair(pair, view), true, out, |encoder| {
        Presentation::of_pair(encoder, pair, difference, view)
    })
}

fn write_page(
    window: &Selected,
    title: &str,
    compared: bool,
    out: &mut dyn Write,
    present: impl Fn(&Encoder) -> Presentation,
) -> io::Result<()> {
    let has_spans = window.has_spans() || window.has_samples_in_spans;
    document::write(title, stored::version(window.count(), has_spans), out, |out| {
        let mut base64 = EncoderWriter::new(out, &STANDARD);
        compressor::compress(window.has_spare_core(), &mut base64, |mut stream| {
            window.each_part(|part: Part| {
                let encoder = Encoder::new(window, part);
                encoder.write(present(&encoder), compared, &mut stream)
            })
        })?;
        base64.finish().map(drop)
    })
}

/// A side's samples, under an event whose name keeps it apart from the other side's in a merge.
fn only_event(side: Side, number: usize) -> Profile {
    let mut profile = side.profile.clone();
    let event = profile.events.get(side.event.index()).cloned().unwrap_or_default();
    profile.events = vec![Event { name: number.to_string(), ..event }];
    profile.samples.retain_mut(|sample| std::mem::take(&mut sample.event) == side.event);
    // A comparison shows no spans, nor anything over time.
    profile.samples.iter_mut().for_each(|sample| sample.span = SpanId::NONE);
    profile.timeline = Timeline::default();
    profile
}
