//! Which writer makes each format.

use std::io::{self, Write};

use crate::formats;
use crate::model::EventId;
use crate::options::{Format, View};
use crate::transform::Selected;

/// Whether a file of this format has room for only one event.
pub(super) fn holds_one_event(format: Format) -> bool {
    matches!(format, Format::Collapsed | Format::Svg | Format::Pprof)
}

/// Whether the format would garble a terminal.
pub(super) fn is_binary(format: Format) -> bool {
    matches!(format, Format::Jfr | Format::Pprof | Format::Otlp)
}

/// Writes a window. Only a one-event format uses `event`.
pub(super) fn write(
    format: Format,
    window: &Selected,
    event: EventId,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Collapsed => formats::collapsed::write(window, event, view, out),
        Format::Flamegraph => formats::flamegraph::write(window, view, out),
        Format::Svg => formats::svg::write(window, event, view, out),
        Format::Jfr => crate::formats::jfr::write(window, out),
        Format::Pprof => formats::pprof::write(window, event, view, out),
        Format::Speedscope => formats::speedscope::write(window, view, out),
        Format::Otlp => formats::otlp::write(window, view, out),
        Format::Text => formats::text::summary(window, view, out),
        Format::Flat => formats::text::flat(window, view, out),
        Format::Traces => formats::text::traces(window, view, out),
    }
}
