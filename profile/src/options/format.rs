//! Output formats, by name and by file extension.

use super::{OptionError, Setting};

/// The most rows that `flat=N` and `traces=N` can ask for.
const MAX_ROWS: usize = i32::MAX as usize;

/// A format that jprof writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The interactive page.
    Flamegraph,
    /// The same page, which opens on its call tree.
    Tree,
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

/// How many rows a text has of the table of methods and of whole stacks, where it has been asked for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// Those of `flat`.
    pub flat: Option<usize>,
    /// The stacks of `traces`.
    pub traces: Option<usize>,
}

impl Rows {
    /// The stacks that `traces` lists unless it is given a number.
    pub const TRACES: usize = 200;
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
    Row { has_times: true, ..row(Format::Tree, "tree", &[]) },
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

/// Takes a setting that names a format, and says whether it was one.
///
/// A later format replaces an earlier one, except that `flat` and `traces` go into one text. `format` stands for a
/// whole `-o`, and so replaces both.
pub(super) fn apply(
    setting: &Setting,
    format: &mut Option<Format>,
    rows: &mut Rows,
) -> Result<bool, OptionError> {
    if setting.key == "format" {
        let (text, mut formats) = (setting.text()?, Vec::new());
        *rows = Rows::default();
        for item in text.split(',') {
            let (name, value) =
                item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
            formats.push(name.parse()?);
            apply(&Setting { key: name.into(), value: value.map(Into::into) }, format, rows)?;
        }
        if formats.len() > 1 && formats.iter().any(|it| !matches!(it, Format::Flat | Format::Traces)) {
            return Err(OptionError(format!(
                "bad format '{text}'; only flat and traces go together, so give -f FILE for each other format"
            )));
        }
        return Ok(true);
    }
    let Ok(named) = setting.key.parse() else { return Ok(false) };
    let number =
        |default| setting.value.as_deref().map_or(Ok(default), |text| parse_rows(&setting.key, text));
    match named {
        Format::Flat => rows.flat = Some(number(usize::MAX)?),
        Format::Traces => rows.traces = Some(number(Rows::TRACES)?),
        _ => *rows = setting.switch().map(|_| Rows::default())?,
    }
    *format = Some(named);
    Ok(true)
}

fn parse_rows(key: &str, text: &str) -> Result<usize, OptionError> {
    text.parse().ok().filter(|&rows| rows <= MAX_ROWS).ok_or_else(|| {
        OptionError(format!(
            "bad number of rows '{text}' for {key}; give a whole number from 0 to {MAX_ROWS}"
        ))
    })
}

impl std::str::FromStr for Format {
    type Err = OptionError;

    fn from_str(text: &str) -> Result<Format, OptionError> {
        let row = FORMATS.iter().find(|row| row.name == text);
        row.map(|row| row.format)
            .ok_or_else(|| OptionError(format!("unknown format '{text}'; choose one of {}", Format::names())))
    }
}
