//! Collapsed text: a `root;...;leaf COUNT` line per stack.

use std::cell::Cell;
use std::cmp::Reverse;
use std::io::{self, Write};

use super::count::{TwoCounts, decimal};
use crate::bounded::Run;
use crate::model::{EventId, Sample};
use crate::options::View;
use crate::transform::{Amount, Node, NodeKey, NominalCount, Selected, Shape, printable};

/// Writes one event, sorted by stack. COUNT is in mean intervals, or with `total` in the event's unit.
///
/// It is in the event's unit too if a stack of samples with weights of their own is lighter than their mean, since no
/// whole number of intervals would give its share. A classic view has numbers of samples, as async-profiler does.
pub fn write(window: &Selected, id: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let event = window.event(id);
    let count = (view.is_classic && !view.total && event.decimals == 0).then(|| NominalCount::of(&event));
    let shape = Shape { names: view.names, per_thread: view.per_thread, reverse: false, count };
    let (mut out, has_light_sample) = (io::BufWriter::new(out), Cell::new(false));
    let is_light = |weight| event.has_mean_interval && (1..event.interval).contains(&weight);
    let is_shown = |sample: &Sample| {
        has_light_sample.set(has_light_sample.get() || sample.event == id && is_light(sample.weight));
        sample.event == id
    };
    window.call_tree(shape, is_shown, |tree| {
        if count.is_some() {
            return write_lines(tree, |own| own.samples, 1, 0, &mut out);
        }
        let has_light_stack = || has_light_sample.get() && leaves(tree).any(|(_, weight)| is_light(weight));
        let is_exact = view.total || event.decimals > 0 || has_light_stack();
        write_lines(
            tree,
            |own| own.weight,
            if is_exact { 1 } else { event.interval },
            event.decimals,
            &mut out,
        )
    })?;
    out.flush()
}

/// The name and own weight of each node that has a line. An error is left for the pass that writes.
fn leaves(tree: &dyn Run<NodeKey, Node>) -> impl Iterator<Item = (String, u64)> {
    let nodes = tree.entries().map_while(Result::ok);
    nodes.map(|((_, name), node)| (name, node.own.weight)).filter(|&(_, weight)| weight > 0)
}

/// What goes before each count: two spaces, if with one the text would read as having two counts a line.
fn separator(tree: &dyn Run<NodeKey, Node>) -> &'static str {
    let mut two_counts = TwoCounts::default();
    for (name, _) in leaves(tree) {
        two_counts.add(&name);
        if two_counts.is_ruled_out() {
            break;
        }
    }
    if two_counts.is_differential() { "  " } else { " " }
}

/// Writes each stack with its weight in whole intervals.
///
/// What rounding takes from one line is carried to the next. The lines of a subtree are adjacent, so
/// every frame's total is right to within one, however many light stacks it has.
fn write_lines(
    tree: &dyn Run<NodeKey, Node>,
    amount: fn(Amount) -> u64,
    interval: u64,
    decimals: u8,
    out: &mut impl Write,
) -> io::Result<()> {
    let interval = u128::from(interval.max(1));
    let (mut carried, separator) = (interval / 2, separator(tree));
    let (mut stack, mut starts) = (String::new(), Vec::new());
    for entry in tree.entries() {
        let ((Reverse(depth), name), node) = entry?;
        stack.truncate(starts.get(depth).copied().unwrap_or(stack.len()));
        starts.truncate(depth);
        starts.push(stack.len());
        if depth > 0 {
            stack.push(';');
        }
        // async-profiler also writes `|` for the semicolons of a signature.
        stack += &printable(&name).replace(';', "|");
        carried += u128::from(amount(node.own));
        if carried >= interval {
            writeln!(out, "{stack}{separator}{}", decimal((carried / interval) as u64, decimals))?;
            carried %= interval;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{INTERVAL, collapsed, profile_of, written};
    use crate::model::{Thread, ThreadId};

    #[test]
    fn frames_that_read_the_same_share_a_line() {
        let profile = profile_of(&[("a/B.c:2;read_[k]", 1), ("a/B.c:1;read_[k]", 2), ("a/B.c", 4), ("", 8)]);
        assert_eq!(collapsed(&profile), "[no frames] 8\na/B.c 4\na/B.c;read_[k] 3\n");
    }

    #[test]
    fn light_stacks_are_not_rounded_away() {
        let names: Vec<String> = (0..100).map(|number| format!("A.light;A.m{number}")).collect();
        let mut profile = profile_of(&names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>());
        profile.samples.iter_mut().for_each(|sample| sample.weight = INTERVAL * 3 / 10);
        let counts = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
        assert_eq!(collapsed(&profile).lines().map(counts).sum::<u64>(), 30);
    }

    #[test]
    fn a_shared_stack_is_split_by_thread() {
        let mut profile = profile_of(&[("A.a;A.b", 1), ("A.a;A.b", 2), ("A.a", 3)]);
        profile.threads.push(Thread { java_id: 31, is_virtual: true, ..Thread::default() });
        profile.samples[1].thread = ThreadId(1);
        let view = View { per_thread: true, ..View::default() };
        let text = written(|out| write(&Selected::whole(&profile), EventId(0), &view, out));
        assert_eq!(text, "[main tid=7];A.a 3\n[main tid=7];A.a;A.b 1\n[tid=31];A.a;A.b 2\n");
    }

    #[test]
    fn a_name_cannot_break_a_line() {
        let mut profile = profile_of(&[("A.a", 2)]);
        profile.threads[0].name = "x;y 9\r\nz".into();
        let view = View { per_thread: true, total: true, ..View::default() };
        let text = written(|out| write(&Selected::whole(&profile), EventId(0), &view, out));
        assert_eq!(text, "[x|y 9\\r\\nz tid=7];A.a 20000000\n");
    }
}
