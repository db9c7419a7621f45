//! What `jprof report` prints: the tables with their errors and hot lines, or one method up close.

use std::collections::BTreeSet;
use std::io;

use super::sheet::{Cell, Emphasis, Sheet, figures, words};
use crate::analysis::figure::percent;
use crate::analysis::{Focus, Report, Sources};
use crate::options::View;

/// The source lines shown on each side of one that has samples.
const CONTEXT: u32 = 2;

impl Sheet<'_> {
    /// One event, with at most `limit` rows in each table.
    pub fn report(&mut self, report: &Report, view: &View, limit: usize) -> io::Result<()> {
        self.event(report, view, true, |tables| {
            tables.by_label(limit, limit.div_ceil(3))?;
            tables.body([limit; 3])?;
            if report.kind.spec().has_states && report.kind.spec().has_sites() {
                let by_self = report.methods.iter().take(limit).filter(|method| method.own.samples > 0);
                tables.methods("METHOD, BY SELF", by_self)?;
            }
            tables.lines(
                "LINE, BY SELF",
                report.lines.iter().take(limit).filter(|line| line.own.samples > 0),
            )?;
            tables.groups("THREAD", &report.threads, if view.per_thread { limit } else { 0 })
        })
    }

    /// Some methods of one event, each with its callers, its callees, and its lines or source.
    pub fn focus(
        &mut self,
        report: &Report,
        view: &View,
        methods: &[Focus],
        sources: &mut Sources,
        limit: usize,
    ) -> io::Result<()> {
        self.event(report, view, true, |tables| {
            for focus in methods {
                tables.methods("METHOD", std::iter::once(&focus.method))?;
                tables.groups("CALLER", &focus.callers, limit)?;
                tables.groups("CALLEE", &focus.callees, limit)?;
                match focus.lines.first().filter(|line| line.source.is_some()) {
                    Some(first) => tables.sheet.listing(focus, &first.file, sources.text(&first.file))?,
                    None => tables.lines("LINE", focus.lines.iter())?,
                }
                tables.sheet.missing_lines(focus)?;
            }
            Ok(())
        })
    }

    /// Says so if a method's lines leave out over a twentieth of its samples.
    fn missing_lines(&mut self, focus: &Focus) -> io::Result<()> {
        let total = focus.method.total.percent;
        let missing = total - focus.lines.iter().map(|line| line.total.percent).sum::<f64>();
        if focus.lines.is_empty() || missing <= total / 20.0 {
            return Ok(());
        }
        let text = format!(
            "{} of the samples are in this method at an unknown line, as in code that was compiled before \
             a late attach; record with --recompile, or start with -agentpath.",
            percent(missing)
        );
        self.sentence("note: ", &text, Emphasis::Plain)
    }

    fn listing(&mut self, focus: &Focus, file: &str, text: &[String]) -> io::Result<()> {
        let around = |line: u32| {
            let near = line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT);
            near.filter(move |&number| number == line || number as usize <= text.len())
        };
        let numbers: BTreeSet<u32> = focus.lines.iter().flat_map(|at| around(at.line)).collect();
        let mut rows = Vec::new();
        for &number in &numbers {
            if !rows.is_empty() && !numbers.contains(&(number - 1)) {
                rows.push(vec!["".into(), "".into(), Cell("⋮".into(), Emphasis::Faint), "".into()]);
            }
            let source =
                text.get(number as usize - 1).map_or(String::new(), |line| line.replace('\t', "    "));
            let sampled = focus.lines.iter().find(|line| line.line == number);
            let (own, total) =
                sampled.map(|at| (percent(at.own.percent), percent(at.total.percent))).unwrap_or_default();
            let tone = if sampled.is_some() { Emphasis::Plain } else { Emphasis::Faint };
            rows.push(vec![
                own.into(),
                total.into(),
                Cell(number.to_string(), Emphasis::Faint),
                Cell(source, tone),
            ]);
        }
        self.table(&[figures("SELF"), figures("TOTAL"), figures("LINE"), words(file)], rows)
    }
}
