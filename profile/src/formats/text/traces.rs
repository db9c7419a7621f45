//! The heaviest whole stacks of an event.

use std::cmp::Reverse;
use std::io;

use super::sheet::Emphasis;
use super::tables::Tables;
use crate::analysis::figure::{amount, counted, percent, share};
use crate::analysis::hidden_state;
use crate::bounded::Run;
use crate::model::{EventId, Sample};
use crate::options::{NameStyle, View};
use crate::transform::{Amount, Node, NodeKey, Selected, Shape};

/// A stack's place among the others: its weight, and then its last node's position in the tree.
type Rank = (Reverse<u64>, usize);

/// One frame of a listed stack.
pub(super) struct Line<'a> {
    /// The stack's samples.
    pub own: Amount,
    /// From 0, which is the leaf.
    pub number: usize,
    pub name: &'a str,
}

/// The stacks that are not listed.
#[derive(Default)]
pub(super) struct Unlisted {
    stacks: u64,
    weight: u64,
}

/// Visits the frames of the `limit` heaviest stacks, each from its leaf.
pub(super) fn each_line(
    window: &Selected,
    tree: &dyn Run<NodeKey, Node>,
    limit: usize,
    mut visit: impl FnMut(Line) -> io::Result<()>,
) -> io::Result<Unlisted> {
    let (lightest, unlisted) = lightest_listed(window, tree, limit)?;
    let (mut lines, mut path) = (window.sorter::<(Rank, u64, usize), String>(), Vec::new());
    for (position, entry) in tree.entries().enumerate() {
        let ((Reverse(depth), name), Node { own, .. }) = entry?;
        path.truncate(depth);
        path.push(name);
        let rank = (Reverse(own.weight), position);
        if own.samples > 0 && Some(rank) <= lightest {
            let mut names = path.iter().rev().zip(0..);
            names.try_for_each(|(name, number)| lines.add((rank, own.samples, number), name.clone()))?;
        }
    }
    for entry in lines.finish()?.entries() {
        let (((Reverse(weight), _), samples, number), name) = entry?;
        visit(Line { own: Amount { weight, samples }, number, name: &name })?;
    }
    Ok(unlisted)
}

fn lightest_listed(
    window: &Selected,
    tree: &dyn Run<NodeKey, Node>,
    limit: usize,
) -> io::Result<(Option<Rank>, Unlisted)> {
    let mut ranks = window.sorter::<Rank, ()>();
    for (position, entry) in tree.entries().enumerate() {
        let (_, Node { own, .. }) = entry?;
        if own.samples > 0 {
            ranks.add((Reverse(own.weight), position), ())?;
        }
    }
    let (mut lightest, mut unlisted) = (None, Unlisted::default());
    for (place, entry) in ranks.finish()?.entries().enumerate() {
        let (rank @ (Reverse(weight), _), ()) = entry?;
        if place < limit {
            lightest = Some(rank);
        } else {
            unlisted =
                Unlisted { stacks: unlisted.stacks + 1, weight: unlisted.weight.saturating_add(weight) };
        }
    }
    Ok((lightest, unlisted))
}

impl Tables<'_, '_> {
    pub fn traces(&mut self, window: &Selected, event: EventId, limit: usize, view: &View) -> io::Result<()> {
        let hidden = hidden_state(&window.event(event), view);
        let names = NameStyle { dots: true, ..view.names };
        let shape = Shape { names, per_thread: view.per_thread, reverse: false, count: None };
        let is_shown = |sample: &Sample| sample.event == event && Some(sample.state) != hidden;
        window.call_tree(shape, is_shown, |tree| self.list(window, tree, limit))
    }

    fn list(&mut self, window: &Selected, tree: &dyn Run<NodeKey, Node>, limit: usize) -> io::Result<()> {
        let Tables { sheet, report, .. } = self;
        let unlisted = each_line(window, tree, limit, |Line { own, number, name }| {
            if number == 0 {
                let (weight, part) =
                    (amount(own.weight, report.unit), percent(share(own.weight, report.weight)));
                sheet.blank()?;
                sheet.line(
                    &format!("--- {weight} ({part}), {}", counted(own.samples, "sample")),
                    Emphasis::Strong,
                )?;
            }
            sheet.line(&format!("  [{number:2}] {name}"), Emphasis::Plain)
        })?;
        if unlisted.stacks > 0 {
            let stacks = counted(unlisted.stacks, "lighter stack");
            let part = percent(share(unlisted.weight, report.weight));
            sheet.blank()?;
            sheet.line(
                &format!("Not listed: {stacks} ({part}); -o collapsed has every one."),
                Emphasis::Plain,
            )?;
        }
        Ok(())
    }
}
