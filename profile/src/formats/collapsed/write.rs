//! Collapsed text: a `root;...;leaf COUNT` line per stack.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::bounded::Run;
use crate::model::{EventId, Sample};
use crate::options::View;
use crate::transform::{Node, NodeKey, Selected, Shape, printable};

/// Writes one event, sorted by stack. COUNT is in mean intervals, or with `total` in the event's unit.
pub fn write(window: &Selected, event: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let interval = if view.total { 1 } else { window.event(event).interval };
    let shape = Shape { names: view.names, per_thread: view.per_thread, reverse: false };
    let mut out = io::BufWriter::new(out);
    window.call_tree(
        shape,
        |sample: &Sample| sample.event == event,
        |tree| write_lines(tree, interval, &mut out),
    )?;
    out.flush()
}

/// Writes each stack with its weight in whole intervals.
///
/// What rounding takes from one line is carried to the next. The lines of a subtree are adjacent, so
/// every frame's total is right to within one, however many light stacks it has.
fn write_lines(tree: &dyn Run<NodeKey, Node>, interval: u64, out: &mut impl Write) -> io::Result<()> {
    let interval = u128::from(interval.max(1));
    let mut carried = interval / 2;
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
        carried += u128::from(node.own.weight);
        if carried >= interval {
            writeln!(out, "{stack} {}", carried / interval)?;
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
