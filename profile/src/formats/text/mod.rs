//! Tables for a terminal or a text file.

mod classic;
#[cfg(test)]
mod classic_tests;
mod comparison;
mod diagnosis;
#[cfg(test)]
mod holder_tests;
mod holders;
mod origin;
mod report;
mod resident;
mod retained;
mod sheet;
#[cfg(test)]
mod span_tests;
mod spans;
mod tables;
mod traces;

use std::io::{self, Write};

pub use holders::{describe_holder, describe_holding};
pub use origin::describe_origin;
use sheet::Emphasis;
pub use sheet::{Sheet, bar_text};
pub use spans::describe_span;
use tables::{Figures, Tables};
pub use tables::{describe_event, describe_site, describe_states};

use crate::analysis::{Deadlock, Rankings, Report, Resident, Spans, Stalls};
use crate::model::{EventId, EventKind, Id, Incident, Unit};
use crate::options::{Rows, View};
use crate::transform::Selected;

/// The rows that fit on a screen with the header and the trust summary, for two tables and for three.
const TWO_TABLES: [usize; 3] = [10, 8, 0];
const THREE_TABLES: [usize; 3] = [6, 5, 5];
/// A holder takes three lines or more.
const HOLDER_TABLES: [usize; 3] = [4, 6, 0];
const THREAD_ROWS: usize = 8;
/// The values of `--by`, and the rows under each.
const LABEL_ROWS: [usize; 2] = [8, 3];
/// After the spans, an event has less room.
const AFTER_SPANS: usize = 5;
/// The most rows that any of those tables has.
const MAX_ROWS: usize = 10;

/// Writes one screen on each event: the tables that answer its question, and its trust summary.
pub fn summary(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    if view.is_classic {
        return classic::write(window, classic::USUAL_ROWS, view, out);
    }
    each_event(window, view, MAX_ROWS, out, |tables, _, _| {
        let rows = match tables.report.kind {
            EventKind::Holder => HOLDER_TABLES,
            kind if kind.spec().tables.len() > 2 => THREE_TABLES,
            _ => TWO_TABLES,
        };
        tables.by_label(LABEL_ROWS[0], LABEL_ROWS[1])?;
        tables.body(rows.map(|rows| if window.has_spans() { rows.min(AFTER_SPANS) } else { rows }))?;
        tables.groups("THREAD", &tables.report.threads, if view.per_thread { THREAD_ROWS } else { 0 })
    })
}

/// Writes every method of each event, or as many as the view says, after any stacks that it asks for.
pub fn flat(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    listing(window, Rows { flat: view.rows.flat.or(Some(usize::MAX)), ..view.rows }, view, out)
}

/// Writes the heaviest whole stacks of each event, leaf first, and then any methods that the view asks for.
pub fn traces(window: &Selected, view: &View, out: &mut dyn Write) -> io::Result<()> {
    listing(window, Rows { traces: view.rows.traces.or(Some(Rows::TRACES)), ..view.rows }, view, out)
}

fn listing(window: &Selected, rows: Rows, view: &View, out: &mut dyn Write) -> io::Result<()> {
    if view.is_classic {
        return classic::write(window, rows, view, out);
    }
    let [flat, traces] = [rows.flat, rows.traces].map(|rows| rows.unwrap_or(0));
    each_event(window, view, if flat > 0 { flat } else { MAX_ROWS }, out, |tables, event, rankings| {
        // Rankings that no table needs would only take memory beside the stacks.
        let rankings = (flat > 0).then_some(rankings);
        if traces > 0 {
            tables.traces(window, event, traces, view)?;
        }
        let Some(rankings) = rankings else { return Ok(()) };
        tables.by_label(MAX_ROWS, MAX_ROWS)?;
        tables.all_groups("CLASS", || rankings.classes().take(flat))?;
        tables.all_methods("METHOD", || rankings.methods().take(flat))?;
        if view.per_thread { tables.all_groups("THREAD", || rankings.threads().take(flat)) } else { Ok(()) }
    })
}

fn each_event(
    window: &Selected,
    view: &View,
    span_rows: usize,
    out: &mut dyn Write,
    mut body: impl FnMut(&mut Tables, EventId, Rankings) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    let mut sheet = Sheet::new(&mut out, view.colour);
    sheet.title(window, view)?;
    sheet.spans(Spans::of(window, view)?.as_ref(), view, span_rows)?;
    for (event, _) in window.each_event() {
        if event.index() > 0 {
            sheet.blank()?;
        }
        let rankings = Rankings::of(window, event, view)?;
        let report = Report::shortened(window, event, view, &rankings, MAX_ROWS)?;
        sheet.event(&report, view, false, |tables| body(tables, event, rankings))?;
    }
    out.flush()
}

impl Sheet<'_> {
    /// The title, what was profiled, any incident or deadlock, what held the JVM up, and where its memory is.
    pub fn title(&mut self, window: &Selected, view: &View) -> io::Result<()> {
        for line in view.graph.title.iter().cloned().chain(describe_origin(&window.origin)) {
            self.line(&line, Emphasis::Plain)?;
        }
        let notes = window.events.iter().flat_map(|event| &event.coverage.notes);
        for note in notes.filter(|note| note.starts_with(Incident::NOTE)) {
            if self.notes.insert(note.clone()) {
                self.sentence("", note, Emphasis::Warm)?;
            }
        }
        self.deadlocks(&Deadlock::in_window(window, view)?)?;
        if let Some(stalls) = Stalls::of_window(window) {
            self.wrapped("jvm: ", stalls.facts(), " · ", Emphasis::Plain)?;
            stalls.warnings.iter().try_for_each(|text| self.sentence("warning: ", text, Emphasis::Warm))?;
        }
        Resident::of_window(window).iter().try_for_each(|resident| self.resident(resident))?;
        if window.events.is_empty() {
            self.line("There are no samples.", Emphasis::Plain)?;
        }
        Ok(())
    }

    /// An event's header, its body, and its trust summary.
    fn event(
        &mut self,
        report: &Report,
        view: &View,
        errors: bool,
        body: impl FnOnce(&mut Tables) -> io::Result<()>,
    ) -> io::Result<()> {
        let is_uneven = report.unit != Unit::Count && report.kind.spec().shows_weights;
        let figures = Figures { unit: report.unit, weights: view.total || is_uneven, errors };
        let mut tables = Tables { sheet: self, report, figures };
        tables.header()?;
        body(&mut tables)?;
        self.blank()?;
        // Every event has the notes that are about the whole recording.
        let mut trust = report.trust.clone();
        trust.notes.retain(|note| self.notes.insert(note.clone()));
        tables::trust(self, "trust: ", &trust)
    }
}

#[cfg(test)]
mod tests;
