//! Tables for a terminal or a text file.

mod comparison;
mod report;
mod sheet;
mod tables;

use std::io::{self, Write};

use sheet::Tone;
pub use sheet::{Sheet, bar_text};
use tables::Tables;
pub use tables::{describe_event, describe_origin, describe_site, describe_states};

use crate::analysis::figure::{amount, counted, percent, share};
use crate::analysis::{Report, shown_samples};
use crate::model::{EventId, EventKind, Id, Profile, Unit};
use crate::options::{NameStyle, View};
use crate::transform::{CallTree, NodeId};

/// The rows that fit on a screen with the header and the trust summary, for two tables and for three.
const TWO_TABLES: [usize; 3] = [10, 8, 0];
const THREE_TABLES: [usize; 3] = [6, 5, 5];
const THREAD_ROWS: usize = 8;
const TRACES: usize = 200;

/// Writes one screen on each event: the tables that answer its question, and its trust summary.
pub fn summary(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    each_event(profile, view, out, |tables, _| {
        let has_classes = matches!(tables.report.kind, EventKind::Alloc | EventKind::Live | EventKind::Lock);
        tables.body(if has_classes { THREE_TABLES } else { TWO_TABLES })?;
        tables.groups("THREAD", &tables.report.threads, if view.per_thread { THREAD_ROWS } else { 0 })
    })
}

/// Writes every method of each event.
pub fn flat(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    each_event(profile, view, out, |tables, _| {
        tables.groups("CLASS", &tables.report.classes, usize::MAX)?;
        tables.methods("METHOD", tables.report.methods.iter())?;
        tables.groups("THREAD", &tables.report.threads, if view.per_thread { usize::MAX } else { 0 })
    })
}

/// Writes the heaviest whole stacks of each event, leaf first.
pub fn traces(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    each_event(profile, view, out, |Tables { sheet, report, .. }, event| {
        let tree = CallTree::new(profile, NameStyle { dots: true, ..view.names }, view.per_thread)
            .with(shown_samples(profile, event, view));
        let mut ends: Vec<NodeId> = tree
            .nodes
            .nodes()
            .map(|(node, ..)| node)
            .filter(|node| tree.own[node.index()].samples > 0)
            .collect();
        ends.sort_by_key(|node| std::cmp::Reverse(tree.own[node.index()].weight));
        for &node in ends.iter().take(TRACES) {
            let own = tree.own[node.index()];
            let (weight, part) = (amount(own.weight, report.unit), percent(share(own.weight, report.weight)));
            sheet.blank()?;
            sheet
                .line(&format!("--- {weight} ({part}), {}", counted(own.samples, "sample")), Tone::Strong)?;
            for (depth, name) in tree.nodes.leaf_first(node).enumerate() {
                sheet.line(&format!("  [{depth:2}] {}", tree.names[name]), Tone::Plain)?;
            }
        }
        if let Some(rest) = ends.get(TRACES..).filter(|rest| !rest.is_empty()) {
            let weight =
                rest.iter().fold(0, |sum: u64, node| sum.saturating_add(tree.own[node.index()].weight));
            let (stacks, part) =
                (counted(rest.len() as u64, "lighter stack"), percent(share(weight, report.weight)));
            sheet.blank()?;
            sheet
                .line(&format!("Not listed: {stacks} ({part}); -o collapsed has every one."), Tone::Plain)?;
        }
        Ok(())
    })
}

fn each_event(
    profile: &Profile,
    view: &View,
    out: &mut dyn Write,
    mut body: impl FnMut(&mut Tables, EventId) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    let mut sheet = Sheet::new(&mut out, view.colour);
    sheet.title(profile, view)?;
    for (event, _) in profile.each_event() {
        if event.index() > 0 {
            sheet.blank()?;
        }
        sheet.event(&Report::of(profile, event, view), view, false, |tables| body(tables, event))?;
    }
    out.flush()
}

impl Sheet<'_> {
    /// The title, and what was profiled.
    pub fn title(&mut self, profile: &Profile, view: &View) -> io::Result<()> {
        for line in view.graph.title.iter().cloned().chain(describe_origin(&profile.origin)) {
            self.line(&line, Tone::Plain)?;
        }
        if profile.events.is_empty() {
            self.line("There are no samples.", Tone::Plain)?;
        }
        Ok(())
    }

    /// An event's header, its body, and its trust summary.
    fn event(
        &mut self,
        report: &Report,
        view: &View,
        errors: bool,
        body: impl FnOnce(&mut Tables) -> io::Result<()>,
    ) -> io::Result<()> {
        // Where samples differ in weight by design, a count of them would not rank the rows.
        let is_uneven =
            report.unit != Unit::Count && !matches!(report.kind, EventKind::Cpu | EventKind::Safepoint);
        let mut tables = Tables { sheet: self, report, weights: view.total || is_uneven, errors };
        tables.header()?;
        body(&mut tables)?;
        self.blank()?;
        tables::trust(self, "trust: ", &report.trust)
    }
}

#[cfg(test)]
mod tests;
