//! Output formats, by name and by file extension.

use super::OptionError;

/// A format that jprof writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The interactive page.
    Flamegraph,
    /// A flame graph as a picture.
    Svg,
    /// JDK Flight Recorder's format.
    Jfr,
    /// `root;...;leaf COUNT` lines.
    Collapsed,
    /// Gzipped pprof.
    Pprof,
    /// speedscope's JSON.
    Speedscope,
    /// The Firefox Profiler's gzipped JSON.
    Firefox,
    /// An OpenTelemetry export request.
    Otlp,
    /// The one-screen summary.
    Text,
    /// The table of every method.
    Flat,
    /// The hottest whole stacks.
    Traces,
}

/// A format's name and extensions, and what its files are like.
struct Row {
    format: Format,
    name: &'static str,
    /// The first is the usual one.
    extensions: &'static [&'static str],
    holds_one_event: bool,
    is_binary: bool,
    has_times: bool,
}

const fn row(format: Format, name: &'static str, extensions: &'static [&'static str]) -> Row {
    Row { format, name, extensions, holds_one_event: false, is_binary: false, has_times: false }
}

const FORMATS: &[Row] = &[
    Row { has_times: true, ..row(Format::Flamegraph, "flamegraph", &[".html", ".htm"]) },
    Row { holds_one_event: true, ..row(Format::Svg, "svg", &[".svg"]) },
    Row { is_binary: true, has_times: true, ..row(Format::Jfr, "jfr", &[".jfr"]) },
    Row { holds_one_event: true, ..row(Format::Collapsed, "collapsed", &[".collapsed", ".folded"]) },
    Row { holds_one_event: true, is_binary: true, ..row(Format::Pprof, "pprof", &[".pb.gz", ".pprof"]) },
    Row { has_times: true, ..row(Format::Speedscope, "speedscope", &[".speedscope.json"]) },
    Row { is_binary: true, has_times: true, ..row(Format::Firefox, "firefox", &[".firefox.json.gz"]) },
    Row { is_binary: true, ..row(Format::Otlp, "otlp", &[".otlp"]) },
    row(Format::Text, "text", &[".txt"]),
    row(Format::Flat, "flat", &[]),
    row(Format::Traces, "traces", &[]),
];

impl Format {
    /// The format that a file name asks for, and the length of the extension that says so.
    pub fn of_file(name: &str) -> Option<(Format, usize)> {
        let name = name.to_ascii_lowercase();
        FORMATS.iter().find_map(|row| {
            row.extensions
                .iter()
                .find(|extension| name.ends_with(**extension))
                .map(|found| (row.format, found.len()))
        })
    }

    /// What `-o` calls it.
    pub fn name(self) -> &'static str {
        FORMATS.iter().find(|row| row.format == self).map_or("", |row| row.name)
    }

    /// Every format's name, for messages.
    pub fn names() -> String {
        FORMATS.iter().map(|row| row.name).collect::<Vec<_>>().join(", ")
    }

    /// Every extension that names a format, for messages.
    pub fn extensions() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().flat_map(|row| row.extensions.iter().copied())
    }

    /// The usual extension of each format that has one, for help.
    pub fn usual_extensions() -> String {
        FORMATS.iter().filter_map(|row| row.extensions.first().copied()).collect::<Vec<_>>().join(", ")
    }

    /// Whether a file has room for only one event.
    pub fn holds_one_event(self) -> bool {
        FORMATS.iter().any(|row| row.format == self && row.holds_one_event)
    }

    /// Whether it shows when samples were taken, or in which order.
    pub fn has_times(self) -> bool {
        FORMATS.iter().any(|row| row.format == self && row.has_times)
    }

    /// Whether it would garble a terminal.
    pub fn is_binary(self) -> bool {
        FORMATS.iter().any(|row| row.format == self && row.is_binary)
    }
}

impl std::str::FromStr for Format {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Format, OptionError> {
        let row = FORMATS.iter().find(|row| row.name == text);
        row.map(|row| row.format)
            .ok_or_else(|| OptionError(format!("unknown format '{text}'; choose one of {}", Format::names())))
    }
}
