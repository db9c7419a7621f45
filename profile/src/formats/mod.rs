//! The file formats: a folder for each, with its reader beside its writer. This file chooses among them.

pub mod collapsed;
mod descriptor;
pub mod excerpt;
pub mod firefox;
pub mod flamegraph;
pub(crate) mod input;
pub mod jfr;
#[cfg(test)]
mod limit_tests;
mod open;
pub mod otlp;
mod perf_script;
pub mod pprof;
mod sniff;
pub mod speedscope;
pub mod svg;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
pub mod text;

use std::io::{self, BufRead, Write};

pub use input::{Loaded, Span};
#[cfg(test)]
pub(crate) use open::from_stream;
pub use open::{ReadError, read, read_in_parts, span};

use self::input::{Builder, Problem};
use self::sniff::{UNSUPPORTED_FORMATS, is_text, read_text};
use crate::analysis::diagnosis::Diagnosis;
use crate::encoding::{self, TextReader};
use crate::model::EventId;
use crate::options::{Format, GraphStyle, View};
use crate::symbols::PerfMap;
use crate::transform::Selected;

const READABLE: &str = "jprof reads JFR, collapsed text, pprof, `perf script` output and its own HTML";

/// Writes a window. Only a format that holds one event uses `event`.
pub fn write(
    format: Format,
    window: &Selected,
    event: EventId,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Collapsed => collapsed::write(window, event, view, out),
        Format::Flamegraph => flamegraph::write(window, view, out),
        Format::Tree => flamegraph::write(window, &on_tree(view), out),
        Format::Svg => svg::write(window, event, view, out),
        Format::Jfr => jfr::write(window, out),
        Format::Pprof => pprof::write(window, event, view, out),
        Format::Speedscope => speedscope::write(window, view, out),
        Format::Firefox => firefox::write(window, view, out),
        Format::Otlp => otlp::write(window, view, out),
        Format::Text => text::summary(window, view, out),
        Format::Flat => text::flat(window, view, out),
        Format::Traces => text::traces(window, view, out),
    }
}

/// Like [`write`], with the window's diagnosis first in the formats that have a place for it: the page and the summary.
pub fn write_diagnosed(
    format: Format,
    window: &Selected,
    diagnosis: Option<&Diagnosis>,
    event: EventId,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    match (format, diagnosis) {
        (Format::Flamegraph, Some(diagnosis)) => flamegraph::write_diagnosed(window, diagnosis, view, out),
        (Format::Tree, Some(diagnosis)) => {
            flamegraph::write_diagnosed(window, diagnosis, &on_tree(view), out)
        }
        (Format::Text, Some(diagnosis)) => {
            let mut sheet = text::Sheet::new(out, view.colour);
            sheet.diagnosis(diagnosis)?;
            sheet.blank()?;
            text::summary(window, view, out)
        }
        _ => write(format, window, event, view, out),
    }
}

fn on_tree(view: &View) -> View {
    View { graph: GraphStyle { opens_tree: true, ..view.graph.clone() }, ..view.clone() }
}

/// Reads an input that is not compressed, in the format that its first bytes, `head`, show.
fn read_by_content(
    head: &[u8],
    input: &mut dyn BufRead,
    perf_map: Option<&PerfMap>,
    builder: &mut Builder,
) -> Result<(), Problem> {
    // The head may end inside a character. Whatever is not valid is for the format's reader to report.
    let text = encoding::decode_lossy(head);
    if head.starts_with(jfr::MAGIC) {
        jfr::from_stream(input, builder)
    } else if let Some((_, advice)) = UNSUPPORTED_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        Err(Problem::Refused((*advice).into()))
    } else if flamegraph::is_page(text.as_bytes()) {
        flamegraph::read(TextReader::new(input), builder)
    } else if is_text(&text) {
        read_text(&text, input, perf_map, builder)
    } else if pprof::is_pprof(head) {
        pprof::read(input, builder)
    } else {
        Err(Problem::UnknownFormat)
    }
}

/// The time that such an input covers, if its format gives that apart from its samples.
fn span_by_content(head: &[u8], input: &mut dyn BufRead) -> Option<Span> {
    let text = encoding::decode_lossy(head);
    if head.starts_with(jfr::MAGIC) {
        jfr::span_of_stream(input)
    } else if flamegraph::is_page(text.as_bytes()) {
        flamegraph::span(TextReader::new(input))
    } else if !is_text(&text) && pprof::is_pprof(head) {
        pprof::span(input)
    } else {
        None
    }
}
