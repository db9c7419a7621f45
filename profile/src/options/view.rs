//! The options that select samples and name frames, whether recording or reading.

use super::{Format, OptionError, Rows, Setting, parse_duration};
use crate::model::{Nanos, Origin, ThreadState};

/// The percentile from which spans are slow, unless `--slow` gives another.
pub const DEFAULT_PERCENTILE: f64 = 99.0;

/// A point in a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// This long after the start: `90s`.
    AfterStart(Nanos),
    /// This long before the end: `-5m`.
    BeforeEnd(Nanos),
    /// This long after the Unix epoch: `2026-03-01T14:00:00`, in local time unless it has an offset.
    Absolute(Nanos),
}

/// What `include` and `exclude` are held against where they match as async-profiler's do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClassicMatch {
    /// Each frame's name in this style.
    pub names: NameStyle,
    /// The thread's name too.
    pub threads: bool,
}

/// Which samples to keep.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// If any are given, a stack must have a frame that matches one.
    pub include: Vec<String>,
    /// A stack must have no frame that matches one.
    pub exclude: Vec<String>,
    /// Set if those two match as async-profiler's do.
    pub classic: Option<ClassicMatch>,
    /// If any are given, the thread's name must match one.
    pub threads: Vec<String>,
    /// If any are given, the state must be one of them.
    pub states: Vec<ThreadState>,
    /// Keys, each with a pattern. For each key that is given, its label must match one of the key's patterns.
    pub labels: Vec<(String, String)>,
    /// If any are given, a sample must be inside a span whose name matches one.
    pub spans: Vec<String>,
    /// A sample must be inside a span that is at least this long: the one that matches, or else any but a task.
    pub latency: Option<Nanos>,
    /// The key of the label that splits tables, and that each stack gets as its root frame.
    pub by: Option<String>,
    /// The earliest time.
    pub from: Option<Moment>,
    /// The latest time.
    pub to: Option<Moment>,
    /// If any are given, these packages, classes or patterns are the user's code, whatever the input says.
    pub application: Vec<String>,
}

impl Selection {
    /// Whether it keeps only what is inside certain spans, which cannot be told before those have ended.
    pub fn goes_by_spans(&self) -> bool {
        !self.spans.is_empty() || self.latency.is_some()
    }

    /// Replaces a profile's application, if one was given.
    pub fn name_application(&self, origin: &mut Origin) {
        if !self.application.is_empty() {
            origin.application = Some(self.application.clone());
        }
    }
}

/// How frames are named.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NameStyle {
    /// Add the line.
    pub lines: bool,
    /// Leave out the package.
    pub simple: bool,
    /// Add the signature.
    pub signatures: bool,
    /// Give lambdas and hidden classes names that are the same in every run.
    pub normalize: bool,
    /// Add a suffix for the tier.
    pub annotate: bool,
    /// Put the library before a native function.
    pub libraries: bool,
    /// Separate packages with dots, as views for people always do.
    pub dots: bool,
    /// Follow async-profiler where it differs: in the class of an allocation or a lock, in signatures, and in `normalize`.
    pub classic: bool,
}

/// How a graph is drawn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphStyle {
    /// The heading.
    pub title: Option<String>,
    /// Merge from the leaves.
    pub reverse: bool,
    /// Leave out frames narrower than this percentage.
    pub min_width: f64,
    /// Turn the graph over.
    pub inverted: bool,
    /// A page opens on its call tree.
    pub opens_tree: bool,
}

impl GraphStyle {
    /// Whether the root is at the top, as it is by default in a reversed graph.
    pub fn is_icicle(&self) -> bool {
        self.reverse != self.inverted
    }
}

/// Which samples are shown, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// Which samples to keep.
    pub selection: Selection,
    /// How frames are named.
    pub names: NameStyle,
    /// How a graph is drawn.
    pub graph: GraphStyle,
    /// How long a text is.
    pub rows: Rows,
    /// Put the root frame `[NAME tid=N]` under each stack.
    pub per_thread: bool,
    /// Show nanoseconds or bytes in place of sample counts.
    pub total: bool,
    /// Of native memory, show only what was not freed.
    pub leak: bool,
    /// Compare the spans from this percentile on with typical ones, in full.
    pub slow: Option<f64>,
    /// Lay out text, name frames and choose samples as async-profiler does.
    pub is_classic: bool,
    /// Colour text, because it goes to a terminal. No setting sets it.
    pub colour: bool,
}

impl View {
    /// Takes a setting, and says whether it was one of a view's.
    pub fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        let View { selection, names, graph, .. } = self;
        match setting.key.as_str() {
            "include" => selection.include.push(setting.text()?.to_owned()),
            "exclude" => selection.exclude.push(setting.text()?.to_owned()),
            "thread" => selection.threads.push(setting.text()?.to_owned()),
            "state" => selection.states = parse_states(setting.text()?)?,
            "where" => selection.labels.push(parse_condition(setting.text()?)?),
            "span" => selection.spans.push(setting.text()?.to_owned()),
            "latency" => selection.latency = Some(parse_latency(setting.text()?)?),
            "by" => selection.by = Some(parse_key(setting.text()?)?),
            "slow" => {
                self.slow = Some(setting.value.as_deref().map_or(Ok(DEFAULT_PERCENTILE), parse_percentile)?)
            }
            "from" => selection.from = Some(parse_moment(setting.text()?)?),
            "to" => selection.to = Some(parse_moment(setting.text()?)?),
            "app" => selection.application.extend(parse_application(setting.text()?)?),
            "lines" => names.lines = setting.switch()?,
            "simple" => names.simple = setting.switch()?,
            "sig" => names.signatures = setting.switch()?,
            "norm" => names.normalize = setting.switch()?,
            "ann" => names.annotate = setting.switch()?,
            "lib" => names.libraries = setting.switch()?,
            "dot" => names.dots = setting.switch()?,
            "title" => graph.title = Some(setting.text()?.to_owned()),
            "reverse" => graph.reverse = setting.switch()?,
            "inverted" => graph.inverted = setting.switch()?,
            "minwidth" => graph.min_width = parse_percentage(setting.text()?)?,
            "threads" => self.per_thread = setting.switch()?,
            "leak" => self.leak = setting.switch()?,
            "classic" => (self.is_classic, names.classic) = (setting.switch()?, true),
            "total" => self.total = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes in where the result goes, after every setting. async-profiler matches frames as its output names them.
    pub(super) fn finish(&mut self, format: Option<Format>, files: &[String]) {
        // Among several files, a page's name settles its format, so that alone would not say this.
        self.graph.opens_tree = format == Some(Format::Tree);
        if self.is_classic && !(self.selection.include.is_empty() && self.selection.exclude.is_empty()) {
            let names = match format.or_else(|| Some(Format::of_file(files.first()?)?.0)) {
                None | Some(Format::Text | Format::Flat | Format::Traces) => {
                    NameStyle { dots: true, ..self.names }
                }
                Some(Format::Collapsed) => self.names,
                Some(_) => self.shown_names(),
            };
            self.selection.classic = Some(ClassicMatch { names, threads: self.per_thread });
        }
    }

    /// How frames are named in graphs and in the formats that other tools draw.
    pub fn shown_names(&self) -> NameStyle {
        match self.is_classic {
            true => NameStyle { annotate: false, ..self.names },
            false => NameStyle { dots: true, ..self.names },
        }
    }
}

pub(super) fn parse_state(text: &str) -> Result<ThreadState, OptionError> {
    let name = text.trim().replace('/', "");
    ThreadState::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(&name)).ok_or_else(|| {
        let names = ThreadState::ALL.map(ThreadState::name).join(", ");
        OptionError(format!("unknown state '{text}'; choose from {names}, or all"))
    })
}

fn parse_states(text: &str) -> Result<Vec<ThreadState>, OptionError> {
    match text {
        "all" => Ok(ThreadState::ALL.to_vec()),
        _ => text.split(',').map(parse_state).collect(),
    }
}

fn parse_condition(text: &str) -> Result<(String, String), OptionError> {
    match text.split_once('=').map(|(key, pattern)| (key.trim(), pattern)) {
        Some((key, pattern)) if !key.is_empty() && !pattern.is_empty() => {
            Ok((key.to_owned(), pattern.to_owned()))
        }
        _ => Err(OptionError(format!("bad label '{text}'; write KEY=VALUE, or KEY=* for any value"))),
    }
}

fn parse_key(text: &str) -> Result<String, OptionError> {
    match text.trim() {
        key if key.is_empty() || key.contains('=') => Err(OptionError(format!(
            "bad key '{text}' for --by; give a label's key, such as endpoint, or span. --where takes KEY=VALUE"
        ))),
        key => Ok(key.to_owned()),
    }
}

fn parse_latency(text: &str) -> Result<Nanos, OptionError> {
    let latency = parse_duration(text).map(Nanos::from);
    latency.map_err(|_| OptionError(format!("bad latency '{text}'; write it like 100ms, 500us or 2s")))
}

fn parse_percentile(text: &str) -> Result<f64, OptionError> {
    let number = text.strip_prefix(['p', 'P']).or(text.strip_suffix('%')).unwrap_or(text);
    number.parse().ok().filter(|percentile| (50.0..100.0).contains(percentile)).ok_or_else(|| {
        OptionError(format!("bad percentile '{text}'; give one from 50 to under 100, such as 95 or p99.9"))
    })
}

fn parse_application(text: &str) -> Result<Vec<String>, OptionError> {
    let names: Vec<String> =
        text.split([',', ' ']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    match names.is_empty() || names.iter().any(|name| name.ends_with(".jar")) {
        true => Err(OptionError(format!(
            "bad application '{text}'; give a package or a pattern, such as com.acme.shop"
        ))),
        false => Ok(names),
    }
}

fn parse_percentage(text: &str) -> Result<f64, OptionError> {
    let value = text.trim_end_matches('%').parse().ok().filter(|value| (0.0..=100.0).contains(value));
    value.ok_or_else(|| OptionError(format!("bad minimum width '{text}'; give a percentage from 0 to 100")))
}

fn parse_moment(text: &str) -> Result<Moment, OptionError> {
    let relative = match text.strip_prefix('-') {
        Some(rest) => parse_duration(rest).map(|span| Moment::BeforeEnd(span.into())),
        None => parse_duration(text).map(|span| Moment::AfterStart(span.into())),
    };
    relative.ok().or_else(|| parse_date(text).map(Moment::Absolute)).ok_or_else(|| {
        OptionError(format!(
            "bad time '{text}'; write 90s (after the start), -5m (before the end) or 2026-03-01T14:00:00"
        ))
    })
}

fn parse_date(text: &str) -> Option<Nanos> {
    let local = || text.parse::<jiff::civil::DateTime>()?.to_zoned(jiff::tz::TimeZone::system());
    let instant = text.parse::<jiff::Timestamp>().or_else(|_| local().map(|zoned| zoned.timestamp()));
    u64::try_from(instant.ok()?.as_nanosecond()).ok().map(Nanos)
}
