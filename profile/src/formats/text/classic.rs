//! Text in async-profiler's layout: the totals, the heaviest stacks, and the methods by self.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::traces::{Line, each_line};
use crate::analysis::Trust;
use crate::analysis::figure::share;
use crate::bounded::{Combine, Run};
use crate::model::{Event, EventId, EventKind, Sample, Unit};
use crate::options::{NameStyle, Rows, View};
use crate::transform::{Amount, Node, NodeKey, NominalCount, Selected, Shape, printable};

/// The rows that async-profiler gives a text that asks for none.
pub(super) const USUAL_ROWS: Rows = Rows { flat: Some(200), traces: Some(100) };

impl Combine for Amount {
    fn combine(&mut self, other: Amount) {
        *self += other;
    }
}

/// Writes each event as a profile of its own.
pub(super) fn write(window: &Selected, rows: Rows, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    let events: Vec<_> = window.each_event().filter(|(_, event)| !event.is_spare(&window.events)).collect();
    for (position, &(id, event)) in events.iter().enumerate() {
        if position > 0 && rows.flat.is_some_and(|rows| rows > 0) {
            writeln!(out)?;
        }
        header(window, id, event, events.len() > 1, &mut out)?;
        let names = NameStyle { dots: true, ..view.names };
        let count = Some(NominalCount::of(event));
        let shape = Shape { names, per_thread: view.per_thread, reverse: false, count };
        // Shares are of the whole recording, whatever is selected.
        let whole = window.totals(id).tally.weight.saturating_add(event.coverage.unselected.weight);
        let mut body = Body { window, whole, unit: unit_of(event), out: &mut out };
        window.call_tree(
            shape,
            |sample: &Sample| sample.event == id,
            |tree| {
                body.traces(tree, rows.traces.unwrap_or(0))?;
                body.flat(tree, rows.flat.unwrap_or(0))
            },
        )?;
    }
    out.flush()
}

fn unit_of(event: &Event) -> &'static str {
    match (event.unit, event.kind) {
        (Unit::Nanoseconds, _) => "ns",
        (Unit::Bytes, _) => "bytes",
        (Unit::Count, EventKind::Call) => "calls",
        (Unit::Count, _) => "total",
    }
}

/// The total, and in the lines where async-profiler lists its failures, what the profile could not see.
fn header(
    window: &Selected,
    id: EventId,
    event: &Event,
    is_named: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let (trust, counting, mut total) = (Trust::of_window(window, id), NominalCount::of(event), 0u64);
    window.each_stored_part(|part| {
        total = part.profile.samples_of(id).map(|it| counting.count(it)).fold(total, u64::saturating_add);
        Ok(())
    })?;
    // An input may have been selected from before, and a dropped sample was taken all the same.
    total = total.max(trust.samples).saturating_add(trust.dropped);
    writeln!(out, "--- Execution profile ---")?;
    let mut line = |key: &str, value: &str| writeln!(out, "{:20}: {}", printable(key), printable(value));
    line("Total samples", &total.to_string())?;
    let broken = trust.broken_by_reason.iter().map(|(reason, &samples)| (reason.as_str(), samples));
    for (what, samples) in broken.chain([("truncated", trust.truncated), ("skipped", trust.dropped)]) {
        if samples > 0 {
            line(what, &format!("{samples} ({:.2}%)", share(samples, total)))?;
        }
    }
    if is_named {
        line("Event", &event.name)?;
    }
    // That there are no samples is plain from the total.
    trust.warnings.iter().filter(|_| total > 0).try_for_each(|warning| line("Warning", warning))?;
    trust.notes.iter().try_for_each(|note| line("Note", note))?;
    writeln!(out)
}

/// Writes the two parts that follow an event's header.
struct Body<'a, 'w> {
    window: &'a Selected<'w>,
    whole: u64,
    unit: &'static str,
    out: &'a mut dyn Write,
}

impl Body<'_, '_> {
    fn traces(&mut self, tree: &dyn Run<NodeKey, Node>, limit: usize) -> io::Result<()> {
        if limit == 0 {
            return Ok(());
        }
        let (Body { window, whole, unit, out }, mut has_any) = (self, false);
        each_line(window, tree, limit, |Line { own: Amount { weight, samples }, number, name }| {
            if number == 0 {
                let before = if std::mem::replace(&mut has_any, true) { "\n" } else { "" };
                let (part, plural) = (share(weight, *whole), if samples == 1 { "" } else { "s" });
                writeln!(out, "{before}--- {weight} {unit} ({part:.2}%), {samples} sample{plural}")?;
            }
            writeln!(out, "  [{number:2}] {}", printable(name))
        })?;
        if has_any { writeln!(out) } else { Ok(()) }
    }

    fn flat(&mut self, tree: &dyn Run<NodeKey, Node>, limit: usize) -> io::Result<()> {
        if limit == 0 {
            return Ok(());
        }
        let mut by_name = self.window.sorter::<String, Amount>();
        for entry in tree.entries() {
            let ((_, name), Node { own, .. }) = entry?;
            if own.samples > 0 {
                by_name.add(name, own)?;
            }
        }
        let mut by_weight = self.window.sorter::<(Reverse<u64>, String), u64>();
        for entry in by_name.finish()?.entries() {
            let (name, own) = entry?;
            by_weight.add((Reverse(own.weight), name), own.samples)?;
        }
        writeln!(self.out, "{:>12}  percent  samples  top\n  ----------  -------  -------  ---", self.unit)?;
        for entry in by_weight.finish()?.entries().take(limit) {
            let ((Reverse(weight), name), samples) = entry?;
            let part = share(weight, self.whole);
            writeln!(self.out, "{weight:12}  {part:6.2}%  {samples:7}  {}", printable(&name))?;
        }
        Ok(())
    }
}
