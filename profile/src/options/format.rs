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
    /// An OpenTelemetry export request.
    Otlp,
    /// The one-screen summary.
    Text,
    /// The table of every method.
    Flat,
    /// The hottest whole stacks.
    Traces,
}

const FORMATS: [(Format, &str, &[&str]); 10] = [
    (Format::Flamegraph, "flamegraph", &[".html", ".htm"]),
    (Format::Svg, "svg", &[".svg"]),
    (Format::Jfr, "jfr", &[".jfr"]),
    (Format::Collapsed, "collapsed", &[".collapsed", ".folded"]),
    (Format::Pprof, "pprof", &[".pb.gz", ".pprof"]),
    (Format::Speedscope, "speedscope", &[".speedscope.json"]),
    (Format::Otlp, "otlp", &[".otlp"]),
    (Format::Text, "text", &[".txt"]),
    (Format::Flat, "flat", &[]),
    (Format::Traces, "traces", &[]),
];

impl Format {
    /// The format that a file name asks for, and the length of the extension that says so.
    pub fn of_file(name: &str) -> Option<(Format, usize)> {
        let name = name.to_ascii_lowercase();
        FORMATS.iter().find_map(|&(format, _, extensions)| {
            extensions.iter().find(|extension| name.ends_with(**extension)).map(|found| (format, found.len()))
        })
    }

    /// Every extension that names a format, for messages.
    pub fn extensions() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().flat_map(|(_, _, extensions)| extensions.iter().copied())
    }
}

impl std::str::FromStr for Format {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Format, OptionError> {
        FORMATS.iter().find(|(_, name, _)| *name == text).map(|&(format, ..)| format).ok_or_else(|| {
            let names = FORMATS.map(|(_, name, _)| name).join(", ");
            OptionError(format!("unknown format '{text}'; choose one of {names}"))
        })
    }
}
