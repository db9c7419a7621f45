//! The table of spans, what happens inside them, and the slowest against typical ones.

use std::io;

use super::sheet::{Cell, Emphasis, Sheet, bar, figures, words};
use super::tables::{on_pool, without_package};
use crate::analysis::figure::{count, counted, time};
use crate::analysis::{Bar, Contrast, Slow, SlowRow, SlowState, SpanRow, Spans};
use crate::model::{Nanos, SpanKind, ThreadState};
use crate::options::View;

/// The most warnings of each kind, and steps of the histogram.
const MAX_WARNINGS: usize = 3;
const MAX_BARS: usize = 7;
/// The most names and rows of the comparison that a summary has unasked.
const LEADING: usize = 3;
/// Time in queues is mentioned from this part of the spans' total.
const NOTABLE_QUEUE: f64 = 0.01;

/// A name's count and quantiles, in one line.
pub fn describe_span(row: &SpanRow) -> String {
    let times = match row.p50_ns.zip(row.p99_ns).zip(row.max_ns) {
        Some(((p50, p99), max)) => format!("p50 {} · p99 {} · max {}", time(p50), time(p99), time(max)),
        None => "counted only".to_owned(),
    };
    format!("{}: {} · {times}", row.name, counted(row.count, noun(row.kind)))
}

impl Sheet<'_> {
    /// All that there is to say of spans, with at most `limit` rows in each table. It ends in a blank line.
    pub fn spans(&mut self, spans: Option<&Spans>, view: &View, limit: usize) -> io::Result<()> {
        match spans {
            None if view.slow.is_none() => return Ok(()),
            None => self.sentence(
                "warning: ",
                "--slow compares spans, and there are none; record with --trace or --requests.",
                Emphasis::Warm,
            )?,
            Some(spans) if spans.rows.is_empty() => self.line("spans: none is selected", Emphasis::Plain)?,
            Some(spans) => {
                self.span_table(&spans.rows, limit)?;
                self.span_warnings(&spans.rows)?;
                let leading = leading(&spans.slow);
                let mut drawn = spans.rows.iter().filter(|row| row.count > 1 && !row.histogram.is_empty());
                let is_subject =
                    |row: &&SpanRow| leading.first().is_some_and(|(spans, _)| spans.span == row.name);
                drawn.clone().find(is_subject).or(drawn.next()).map_or(Ok(()), |row| self.histogram(row))?;
                match view.slow {
                    Some(_) => self.slow(&spans.slow, limit)?,
                    None => leading
                        .into_iter()
                        .try_for_each(|(of, rows)| self.differences(&spans.slow, of, rows.into_iter()))?,
                }
            }
        }
        spans
            .iter()
            .flat_map(|spans| &spans.notes)
            .try_for_each(|note| self.sentence("note: ", note, Emphasis::Plain))?;
        self.blank()
    }

    fn span_table(&mut self, rows: &[SpanRow], limit: usize) -> io::Result<()> {
        let shown = &rows[..rows.len().min(limit)];
        let heading = match shown.iter().all(|row| matches!(row.kind, SpanKind::Request | SpanKind::Query)) {
            true if shown[0].kind == SpanKind::Request => "ENDPOINT",
            _ => "SPAN",
        };
        let columns = ["COUNT", "TOTAL", "P50", "P99", "MAX"]
            .map(figures)
            .into_iter()
            .chain([words(heading), words("")]);
        let cells = |row: &SpanRow| {
            let times =
                [row.total_ns, row.p50_ns, row.p99_ns, row.max_ns].map(|it| it.map_or("-".to_owned(), time));
            let texts = [count(row.count)].into_iter().chain(times).chain([row.name.clone()]);
            texts.map(Cell::from).chain([Cell(remarks(row).join(" · "), Emphasis::Faint)]).collect()
        };
        self.table(&Vec::from_iter(columns), shown.iter().map(cells))?;
        let rest = &rows[shown.len()..];
        if rest.is_empty() {
            return Ok(());
        }
        let untimed = rest.iter().filter(|row| row.total_ns.is_none()).count();
        let untimed =
            if untimed > 0 { format!(" ({} counted only)", count(untimed as u64)) } else { String::new() };
        let more = counted(rest.len() as u64, "more name");
        self.line(&format!("  … and {more}{untimed}, in `jprof report --limit 0`"), Emphasis::Faint)
    }

    fn span_warnings(&mut self, rows: &[SpanRow]) -> io::Result<()> {
        let stuck = rows.iter().filter_map(|row| {
            let place =
                row.stuck_in.as_ref().map(|method| format!(", mostly in {method}")).unwrap_or_default();
            Some(format!(
                "A {} of {} is still unfinished after {}{place}.",
                noun(row.kind),
                row.name,
                time(row.stuck_ns?)
            ))
        });
        let loops = rows.iter().filter(|row| row.n_plus_one).filter_map(|row| {
            let place =
                row.queries_from.as_ref().map(|method| format!(", from {method}")).unwrap_or_default();
            Some(format!("N+1: {} makes {}{place}.", row.name, queries(row)?))
        });
        let mut warnings = stuck.take(MAX_WARNINGS).chain(loops.take(MAX_WARNINGS));
        warnings.try_for_each(|text| self.sentence("warning: ", &text, Emphasis::Warm))
    }

    fn histogram(&mut self, row: &SpanRow) -> io::Result<()> {
        let mut bars = row.histogram.clone();
        // The neighbours that span the least are joined, so that the tail stays apart.
        while bars.len() > MAX_BARS {
            let width = |at: &usize| bars[at + 1].to_ns.0 as f64 / bars[*at].from_ns.0.max(1) as f64;
            let at = (0..bars.len() - 1).min_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(0);
            let next = bars.remove(at + 1);
            bars[at] =
                Bar { to_ns: next.to_ns, count: bars[at].count.saturating_add(next.count), ..bars[at] };
        }
        let most = bars.iter().map(|bar| bar.count).max().unwrap_or(1) as f64;
        let cells = |it: &Bar| {
            // One eighth of a cell is 1.25%, and a step that has any span must show.
            let length = bar((100.0 * it.count as f64 / most).max(1.25));
            vec![count(it.count).into(), length, format!("{} to {}", time(it.from_ns), time(it.to_ns)).into()]
        };
        let heading = format!("LATENCY OF {}", row.name);
        self.table(&[figures("COUNT"), words(""), words(&heading)], bars.iter().map(cells))
    }

    fn slow(&mut self, slow: &Slow, limit: usize) -> io::Result<()> {
        let (with_rows, mut without): (Vec<_>, Vec<_>) =
            slow.spans.iter().filter(|it| !it.is_repeat).partition(|it| slow.rows_of(it).next().is_some());
        for spans in with_rows.iter().take(limit) {
            self.differences(slow, spans, slow.rows_of(spans).take(limit))?;
            spans.note.iter().try_for_each(|note| self.sentence("note: ", note, Emphasis::Plain))?;
        }
        let room = if limit == usize::MAX { limit } else { LEADING.min(limit) };
        // Requests come before the methods that lose the same time inside them.
        without.sort_by_key(|spans| spans.kind != SpanKind::Request);
        for spans in without.iter().take(room) {
            self.differences(slow, spans, std::iter::empty())?;
            spans.note.iter().try_for_each(|note| self.sentence("      ", note, Emphasis::Plain))?;
        }
        let rest = with_rows.len().saturating_sub(limit) + without.len().saturating_sub(room);
        if rest > 0 {
            let more = counted(rest as u64, "more name");
            self.line(&format!("  … and {more}, in `jprof report --slow --limit 0`"), Emphasis::Faint)?;
        }
        slow.note.iter().try_for_each(|note| self.sentence("note: ", note, Emphasis::Plain))
    }

    fn differences<'r>(
        &mut self,
        slow: &Slow,
        spans: &Contrast,
        rows: impl Iterator<Item = &'r SlowRow>,
    ) -> io::Result<()> {
        self.blank()?;
        let (name, all) = (&spans.span, counted(spans.count, noun(spans.kind)));
        let mut parts = vec![match spans.slow_count {
            0 => format!("{name}: {all}"),
            slowest => format!(
                "{name}: {} of {all} (from p{}) {} {}",
                count(slowest),
                slow.percentile,
                if slowest == 1 { "takes" } else { "take" },
                time(spans.slow_ns)
            ),
        }];
        parts.extend((spans.count > 1).then(|| format!("typical ones {}", time(spans.typical_ns))));
        parts.extend(
            spans.queries.map(|[slow, typical]| format!("{} queries against {}", mean(slow), mean(typical))),
        );
        parts.extend(spans.run_queue_ns.map(|waited| format!("{} more in the run queue", time(waited))));
        self.wrapped("slow: ", parts, " · ", Emphasis::Strong)?;
        let columns = [
            figures("SLOW"),
            words(""),
            figures("TYPICAL"),
            figures("SEEN IN"),
            figures("EACH"),
            words("STATE"),
            words("WHERE THEY PART"),
        ];
        let cells = |row: &SlowRow| {
            let error =
                if row.error_ns == Nanos(0) { String::new() } else { format!("±{}", time(row.error_ns)) };
            vec![
                time(row.slow_ns).into(),
                Cell(error, Emphasis::Faint),
                if row.typical_ns == Nanos(0) { "0".to_owned() } else { time(row.typical_ns) }.into(),
                format!("{} of {}", count(row.seen_in), count(spans.slow_count)).into(),
                time(row.each_ns).into(),
                row.state.name().into(),
                describe_parting(row).into(),
            ]
        };
        self.table(&columns, rows.map(cells))
    }
}

/// The rows that a summary has unasked. A stall hits every name alike and queries are of many requests, so only one
/// such name is shown, and only if there is room.
fn leading(slow: &Slow) -> Vec<(&Contrast, Vec<&SlowRow>)> {
    let rows = |spans| {
        Vec::from_iter(slow.rows_of(spans).filter(|row| Contrast::is_led_by(spans, row)).take(LEADING))
    };
    let each = slow
        .spans
        .iter()
        .map(|spans| (spans, rows(spans)))
        .take_while(|(spans, _)| slow.rows_of(spans).next().is_some());
    let (stalled, mut others): (Vec<_>, Vec<_>) =
        each.filter(|(_, rows)| !rows.is_empty()).partition(|(spans, rows)| {
            spans.kind == SpanKind::Query || rows.iter().all(|row| row.state.is_stall())
        });
    others.extend(stalled.into_iter().take(1));
    others.truncate(LEADING);
    others
}

/// The method and its calls, then whom it waits for. A method of its caller's class goes by its own name.
fn describe_parting(row: &SlowRow) -> String {
    let (mut text, mut class) = (row.method.clone(), row.method.rsplit_once('.').map(|(class, _)| class));
    let why = match row.state {
        SlowState::Queued => Some("its task is queued for an executor"),
        SlowState::Thread(ThreadState::Gc) => Some("paused by GC"),
        SlowState::Thread(ThreadState::Safepoint) => Some("paused at a safepoint"),
        SlowState::Thread(ThreadState::Runnable) => Some("waiting for a processor"),
        _ => None,
    };
    for call in row.calls.iter().filter(|_| why.is_none()) {
        let parts = call.rsplit_once('.');
        let own = parts.filter(|&(its, _)| Some(its) == class).map(|(_, method)| method);
        text += &format!(" → {}", own.unwrap_or_else(|| without_package(call)));
        class = parts.map(|(class, _)| class);
    }
    let holder = row.holder.as_ref().map(|holder| format!("holder {holder}{}", on_pool(&row.holder_pool)));
    why.map(str::to_owned).into_iter().chain(holder).fold(text, |text, more| format!("{text} · {more}"))
}

fn remarks(row: &SpanRow) -> Vec<String> {
    let tasks = row.inner.iter().filter(|inner| inner.kind == SpanKind::Task);
    let queued: f64 = tasks.map(|it| it.queued_ns.0 as f64).sum();
    let is_queued =
        row.total_ns.is_some_and(|total| queued > 0.0 && queued >= NOTABLE_QUEUE * total.0 as f64);
    let timed = row.count.saturating_sub(row.untimed).saturating_sub(row.unfinished).max(1);
    let remarks = [
        row.total_ns.is_none().then(|| "counted only".to_owned()),
        (row.total_ns.is_some() && row.untimed > 0).then(|| format!("{} counted only", count(row.untimed))),
        queries(row),
        is_queued.then(|| {
            format!("{} a {} queued for executors", time(Nanos(queued as u64 / timed)), noun(row.kind))
        }),
        (row.unfinished > 0).then(|| format!("{} unfinished", count(row.unfinished))),
    ];
    remarks.into_iter().flatten().collect()
}

/// `101 queries a request`.
fn queries(row: &SpanRow) -> Option<String> {
    let number = mean(row.queries_per_span?);
    Some(format!("{number} {} a {}", if number == "1" { "query" } else { "queries" }, noun(row.kind)))
}

fn mean(value: f64) -> String {
    match value {
        10.0.. => count(value.round() as u64),
        _ if value > 0.0 && value < 0.05 => "<0.1".to_owned(),
        _ => format!("{value:.1}").trim_end_matches(".0").to_owned(),
    }
}

fn noun(kind: SpanKind) -> &'static str {
    match kind {
        SpanKind::Request => "request",
        SpanKind::Call | SpanKind::Query => "call",
        SpanKind::Task | SpanKind::Custom => "span",
    }
}
