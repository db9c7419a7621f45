//! The heaviest whole stacks of an event.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::sheet::Emphasis;
use super::tables::Tables;
use crate::analysis::figure::{amount, counted, percent, share};
use crate::analysis::hidden_state;
use crate::bounded::Run;
use crate::model::{EventId, Sample};
use crate::options::{NameStyle, View};
use crate::transform::{Amount, Node, NodeKey, Selected, Shape};

const TRACES: usize = 200;

/// The stacks to list, heaviest first, each by its last node's position; and how many others there are.
struct Heaviest {
    stacks: Vec<(usize, Amount)>,
    others: u64,
    weight_of_others: u64,
}

impl Heaviest {
    fn of(tree: &dyn Run<NodeKey, Node>) -> io::Result<Heaviest> {
        let (mut stacks, mut others, mut weight_of_others) = (BTreeMap::new(), 0, 0u64);
        for (position, entry) in tree.entries().enumerate() {
            let (_, Node { own, .. }) = entry?;
            if own.samples > 0 {
                stacks.insert((Reverse(own.weight), position), own);
            }
            if stacks.len() > TRACES
                && let Some((_, lightest)) = stacks.pop_last()
            {
                (others, weight_of_others) = (others + 1, weight_of_others.saturating_add(lightest.weight));
            }
        }
        let stacks = stacks.into_iter().map(|((_, position), own)| (position, own)).collect();
        Ok(Heaviest { stacks, others, weight_of_others })
    }
}

impl Tables<'_, '_> {
    pub fn traces(&mut self, window: &Selected, event: EventId, view: &View) -> io::Result<()> {
        let hidden = hidden_state(&window.event(event), view);
        let shape = Shape {
            names: NameStyle { dots: true, ..view.names },
            per_thread: view.per_thread,
            reverse: false,
        };
        let is_shown = |sample: &Sample| sample.event == event && Some(sample.state) != hidden;
        window.call_tree(shape, is_shown, |tree| self.list(window, tree))
    }

    fn list(&mut self, window: &Selected, tree: &dyn Run<NodeKey, Node>) -> io::Result<()> {
        let (Tables { sheet, report, .. }, heaviest) = (self, Heaviest::of(tree)?);
        let ranks: BTreeMap<usize, usize> =
            heaviest.stacks.iter().map(|&(position, _)| position).zip(0..).collect();
        let (mut lines, mut path) = (window.sorter::<(usize, usize), String>(), Vec::new());
        for (position, entry) in tree.entries().enumerate() {
            let ((Reverse(depth), name), _) = entry?;
            path.truncate(depth);
            path.push(name);
            if let Some(&rank) = ranks.get(&position) {
                path.iter()
                    .rev()
                    .zip(0..)
                    .try_for_each(|(name, line)| lines.add((rank, line), name.clone()))?;
            }
        }
        for entry in lines.finish()?.entries() {
            let ((rank, line), name) = entry?;
            if line == 0 {
                let (_, own) = heaviest.stacks[rank];
                let (weight, part) =
                    (amount(own.weight, report.unit), percent(share(own.weight, report.weight)));
                sheet.blank()?;
                sheet.line(
                    &format!("--- {weight} ({part}), {}", counted(own.samples, "sample")),
                    Emphasis::Strong,
                )?;
            }
            sheet.line(&format!("  [{line:2}] {name}"), Emphasis::Plain)?;
        }
        if heaviest.others > 0 {
            let stacks = counted(heaviest.others, "lighter stack");
            let part = percent(share(heaviest.weight_of_others, report.weight));
            sheet.blank()?;
            sheet.line(
                &format!("Not listed: {stacks} ({part}); -o collapsed has every one."),
                Emphasis::Plain,
            )?;
        }
        Ok(())
    }
}
