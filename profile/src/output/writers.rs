//! Which writer makes each format.

use std::io::{self, Write};

use crate::model::{EventId, Profile};
use crate::options::{Format, View};
use crate::render;

/// Whether a file of this format has room for only one event.
pub(super) fn holds_one_event(format: Format) -> bool {
    matches!(format, Format::Collapsed | Format::Svg | Format::Pprof)
}

/// Whether the format would garble a terminal.
pub(super) fn is_binary(format: Format) -> bool {
    matches!(format, Format::Jfr | Format::Pprof | Format::Otlp)
}

/// Writes a profile whose samples are already selected. Only a one-event format uses `event`.
pub(super) fn write(
    format: Format,
    profile: &Profile,
    event: EventId,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Collapsed => render::collapsed::write(profile, event, view, out),
        Format::Flamegraph => render::flamegraph::write(profile, view, out),
        Format::Svg => render::svg::write(profile, event, view, out),
        Format::Jfr => crate::jfr::write(profile, view, out),
        Format::Pprof => render::pprof::write(profile, event, view, out),
        Format::Speedscope => render::speedscope::write(profile, view, out),
        Format::Otlp => render::otlp::write(profile, view, out),
        Format::Text => render::text::summary(profile, view, out),
        Format::Flat => render::text::flat(profile, view, out),
        Format::Traces => render::text::traces(profile, view, out),
    }
}
