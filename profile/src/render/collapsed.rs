//! Collapsed text: a `root;...;leaf COUNT` line per stack.

use std::io::{self, Write};

use crate::model::{EventId, Id, Profile};
use crate::options::View;
use crate::transform::{CallTree, printable};

/// Writes one event, sorted by stack. COUNT is in mean intervals, or with `total` in the event's unit.
pub fn write(profile: &Profile, event: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::new(profile, view.names, view.per_thread).with(profile.samples_of(event));
    let interval =
        profile.events.get(event.index()).filter(|_| !view.total).map_or(1, |event| event.interval);
    let mut out = io::BufWriter::new(out);
    each_line(&tree, interval, |stack, count| writeln!(out, "{stack} {count}"))?;
    out.flush()
}

/// A name as one frame of a line. async-profiler also writes `|` for the semicolons of a signature.
pub(super) fn frame_text(name: &str) -> String {
    printable(name).replace(';', "|")
}

/// Calls `line` with each stack and its weight in whole intervals.
///
/// What rounding takes from one line is carried to the next. The lines of a subtree are adjacent, so
/// every frame's total is right to within one, however many light stacks it has.
pub(super) fn each_line(
    tree: &CallTree,
    interval: u64,
    mut line: impl FnMut(&str, u128) -> io::Result<()>,
) -> io::Result<()> {
    let names: Vec<String> = tree.names.iter().map(|(_, name)| frame_text(name)).collect();
    let interval = u128::from(interval.max(1));
    let mut carried = interval / 2;
    let (mut stack, mut starts) = (String::new(), Vec::new());
    for (node, depth, name) in tree.depth_first() {
        stack.truncate(starts.get(depth).copied().unwrap_or(stack.len()));
        starts.truncate(depth);
        starts.push(stack.len());
        if depth > 0 {
            stack.push(';');
        }
        stack += &names[name.index()];
        carried += u128::from(tree.own[node.index()].weight);
        if carried >= interval {
            line(&stack, carried / interval)?;
            carried %= interval;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sketch::{INTERVAL, collapsed, sketch, written};

    #[test]
    fn frames_that_read_the_same_share_a_line() {
        let profile = sketch(&[("a/B.c:2;read_[k]", 1), ("a/B.c:1;read_[k]", 2), ("a/B.c", 4), ("", 8)]);
        assert_eq!(collapsed(&profile), "[no frames] 8\na/B.c 4\na/B.c;read_[k] 3\n");
    }

    #[test]
    fn light_stacks_are_not_rounded_away() {
        let names: Vec<String> = (0..100).map(|number| format!("A.light;A.m{number}")).collect();
        let mut profile = sketch(&names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>());
        profile.samples.iter_mut().for_each(|sample| sample.weight = INTERVAL * 3 / 10);
        let counts = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
        assert_eq!(collapsed(&profile).lines().map(counts).sum::<u64>(), 30);
    }

    #[test]
    fn a_name_cannot_break_a_line() {
        let mut profile = sketch(&[("A.a", 2)]);
        profile.threads[0].name = "x;y 9\r\nz".into();
        let view = View { per_thread: true, total: true, ..View::default() };
        let text = written(|out| write(&profile, EventId(0), &view, out));
        assert_eq!(text, "[x|y 9\\r\\nz tid=7];A.a 20000000\n");
    }
}
