//! `jprof report`: a recording as tables, or as JSON.

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, ValueHint};
use jprof_profile::analysis::{
    self, AreaSize, Contrast, Deadlock, Focus, Line, Resident, Retained, SlowRow, Sources, SpanRow, Spans,
    Stalls,
};
use jprof_profile::bounded::Scratch;
use jprof_profile::model::Origin;
use jprof_profile::options::{Options, Setting, View};
use jprof_profile::transform::Selected;
use serde::Serialize;

use crate::console;
use crate::exit::Exit;
use crate::flags::{ApplicationFlags, NameFlags, SelectionFlags, SlowFlags, TableFlags};
use crate::input::InputFlags;

/// How many methods `--method` shows when its name fits several.
const MAX_FOCUSED: usize = 5;

/// Print a recording's hot methods and lines, with their sampling error
#[derive(Args)]
#[command(after_help = "\
Examples:
  jprof report app.jfr                                  hot methods and lines of every event
  jprof report app.jfr -e alloc --thread 'http-*'       one event, some threads
  jprof report app.jfr --method Cart.total --source .   callers, callees and annotated source
  jprof report app.jfr --leak                           native memory that was not freed
  jprof report app.jfr --slow                           what the slowest requests do differently
  jprof report app.jfr --latency 100ms --by endpoint    where slow requests spend their time
  jprof report app.jfr --json | jq '.events[0].methods[0]'")]
pub struct Report {
    /// JFR, collapsed text, pprof, `perf script` output or jprof's HTML; several are merged
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Show this method's callers, callees and lines: `total`, `Cart.total`, the full name, or a glob
    #[arg(short = 'm', long, value_name = "NAME")]
    method: Option<String>,
    /// Show the text of hot lines, from the source files under this folder (repeatable)
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    source: Vec<PathBuf>,
    /// Add a table of threads
    #[arg(short = 't', long)]
    threads: bool,
    /// Nanoseconds or bytes in place of sample counts
    #[arg(long)]
    total: bool,
    /// Only the native memory that was not freed, and whether it keeps growing
    #[arg(long)]
    leak: bool,
    #[command(flatten)]
    slow: SlowFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    application: ApplicationFlags,
    #[command(flatten)]
    names: NameFlags,
}

#[derive(Serialize)]
struct Document<'a> {
    origin: &'a Origin,
    deadlocks: Vec<Deadlock>,
    jvm: Option<Stalls>,
    memory: Option<&'a [AreaSize]>,
    memory_limit_bytes: Option<u64>,
    resident: Option<&'a Resident>,
    spans: Option<&'a [SpanRow]>,
    span_notes: Option<Vec<&'a String>>,
    slow: Option<&'a [SlowRow]>,
    slow_spans: Option<&'a [Contrast]>,
    retained: Option<&'a [Retained]>,
    events: &'a [Section],
}

#[derive(Serialize)]
struct Section {
    #[serde(flatten)]
    report: analysis::Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    focus: Option<Vec<Focus>>,
}

impl Report {
    pub fn run(self) -> anyhow::Result<Exit> {
        let settings: Vec<Setting> = [
            self.slow.settings(),
            self.selection.settings(),
            self.application.settings(),
            self.names.settings(),
        ]
        .concat();
        let view =
            View { per_thread: self.threads, total: self.total, ..Options::from_settings(&settings)?.view };
        let mut sources = Sources::default();
        for folder in &self.source {
            let hint = || {
                format!("cannot read {} as the folder of source files that --source takes", folder.display())
            };
            sources.add(folder).with_context(hint)?;
        }
        let scratch = Scratch::in_directory(None);
        let profile = self
            .input
            .open(&self.files, scratch.clone())?
            .with_leak(self.leak)
            .merge(&view.selection, false)?;
        let mut window = Selected::new(profile, &view.selection)?;
        window.set_scratch(scratch);
        let mut sections = self.sections(&window, &view)?;
        if !self.source.is_empty() {
            annotate(&mut sections, &mut sources);
            sources.take_warnings().into_iter().for_each(console::warn);
        }
        let spans = Spans::of(&window, &view)?;
        if self.table.json {
            if view.slow.is_some() && spans.is_none() {
                console::warn("--slow compares spans, and there are none; record with --trace or --requests");
            }
            let (spans, rows) = (spans.as_ref(), self.table.rows());
            let slow = spans.map(|spans| &spans.slow).filter(|_| view.slow.is_some());
            sections.iter_mut().for_each(|section| section.report.truncate(self.table.rows()));
            let (deadlocks, jvm) = (Deadlock::in_window(&window, &view)?, Stalls::of_window(&window));
            let resident = Resident::of_window(&window);
            return console::print_json(&Document {
                origin: window.origin(),
                deadlocks,
                jvm,
                memory: resident.as_ref().map(|it| &it.areas[..]),
                memory_limit_bytes: resident.as_ref().and_then(|it| it.limit_bytes),
                resident: resident.as_ref(),
                spans: spans.map(|spans| first(&spans.rows, rows)),
                span_notes: spans
                    .map(|spans| spans.notes.iter().chain(slow.and_then(|it| it.note.as_ref())).collect()),
                slow: slow.map(|slow| first(&slow.rows, rows)),
                slow_spans: slow.map(|slow| first(&slow.spans, rows)),
                retained: Retained::in_window(&window, &view)?.as_deref().map(|paths| first(paths, rows)),
                events: &sections,
            })
            .map(|()| Exit::DONE);
        }
        console::print_sheet(|sheet| {
            sheet.title(&window, &view)?;
            if self.method.is_none() || view.slow.is_some() {
                sheet.spans(spans.as_ref(), &view, self.table.rows())?;
            }
            for (position, Section { report, focus }) in sections.iter().enumerate() {
                if position > 0 {
                    sheet.blank()?;
                }
                match focus {
                    Some(methods) => sheet.focus(report, &view, methods, &mut sources, self.table.rows())?,
                    None => sheet.report(report, &view, self.table.rows())?,
                }
            }
            Ok(())
        })?;
        sources.take_warnings().into_iter().for_each(console::warn);
        Ok(Exit::DONE)
    }

    /// A section for each event; with `--method`, for each that has the method.
    fn sections(&self, window: &Selected, view: &View) -> anyhow::Result<Vec<Section>> {
        let mut sections = Vec::new();
        for (event, _) in window.each_event() {
            let mut focus = None;
            if let Some(name) = &self.method {
                let (methods, matches) = Focus::in_window(window, event, view, name, MAX_FOCUSED)?;
                if matches > methods.len() {
                    console::note(format_args!(
                        "'{name}' fits {matches} methods; these are the {MAX_FOCUSED} heaviest"
                    ));
                } else if matches == 0 {
                    continue;
                }
                focus = Some(methods);
            }
            let report = analysis::Report::of_window(window, event, view, self.table.rows())?;
            sections.push(Section { report, focus });
        }
        if let Some(name) = self.method.as_ref().filter(|_| sections.is_empty()) {
            bail!("no sample holds a method named '{name}'; {}", suggestion(window, view, name)?);
        }
        Ok(sections)
    }
}

fn first<T>(rows: &[T], limit: usize) -> &[T] {
    &rows[..rows.len().min(limit)]
}

fn suggestion(window: &Selected, view: &View, name: &str) -> anyhow::Result<String> {
    let mut names = Vec::new();
    for (event, _) in window.each_event() {
        let (similar, _) = Focus::in_window(window, event, view, &format!("*{name}*"), 3 - names.len())?;
        names.extend(similar.into_iter().map(|found| found.method.name));
    }
    Ok(match names.is_empty() {
        true => "`jprof report` without --method lists those that there are".to_owned(),
        false => format!("did you mean {}?", names.join(" or ")),
    })
}

fn annotate(sections: &mut [Section], sources: &mut Sources) {
    let (mut lines, mut found) = (0, 0);
    for Section { report, focus } in sections {
        let tables: Vec<&mut Vec<Line>> = match focus {
            Some(methods) => methods.iter_mut().map(|method| &mut method.lines).collect(),
            None => vec![&mut report.lines],
        };
        for table in tables {
            lines += table.len();
            found += sources.annotate(table);
        }
    }
    match (lines, found) {
        (0, _) => console::warn(
            "these samples have no line numbers, so there is no source to show; record to a .jfr file",
        ),
        (_, 0) => console::warn(
            "none of the sampled lines is in a file under --source; name the project's root folder",
        ),
        _ => {}
    }
}
