//! The windows of `--begin` and `--end`: which moments lie between a call of the one function and a call of the other.

use std::collections::VecDeque;
use std::ops::Range;

use jprof_profile::options::Sampling;

/// Past windows take at most one part in this many of `--memlimit`.
const MEMORY_SHARE: u64 = 64;

/// What happens to a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    /// It opens, unless one is open.
    Begin,
    /// It closes, if one is open.
    End,
}

/// The windows of one recording. Times are by `clock::now()`.
pub struct Windows {
    /// Whether the samples outside them are kept too.
    pub keeps_all: bool,
    /// When the one that is open began.
    opened: Option<u64>,
    /// In order. They are kept for samples that come late, as that of a wait does at its end.
    closed: VecDeque<Range<u64>>,
    most_closed: usize,
    /// The time of the last edge.
    latest: u64,
}

impl Windows {
    /// `None` if the recording has neither function. With no `--begin`, a window is open from the start.
    pub fn of(sampling: &Sampling) -> Option<Windows> {
        let gates = Some(&sampling.gates).filter(|gates| gates.has_windows())?;
        Some(Windows {
            keeps_all: gates.keeps_all,
            opened: gates.begin.is_none().then_some(0),
            closed: VecDeque::new(),
            most_closed: (sampling.memory_limit / MEMORY_SHARE) as usize / size_of::<Range<u64>>(),
            latest: 0,
        })
    }

    /// Takes in the next edge, and gives the window that it closes. One that is out of order counts from the last.
    pub fn pass(&mut self, edge: Edge, time: u64) -> Option<Range<u64>> {
        self.latest = self.latest.max(time);
        if edge == Edge::Begin {
            self.opened.get_or_insert(self.latest);
            return None;
        }
        let window = self.opened.take()?..self.latest;
        if self.closed.len() >= self.most_closed {
            self.closed.pop_front();
        }
        self.closed.push_back(window.clone());
        Some(window)
    }

    /// When the window that is open began.
    pub fn opened(&self) -> Option<u64> {
        self.opened
    }

    /// Whether the samples of early windows may no longer be told from others.
    pub fn has_forgotten(&self) -> bool {
        !self.keeps_all && self.closed.len() >= self.most_closed
    }

    /// Whether a sample of this time is kept.
    pub fn keeps(&self, time: u64) -> bool {
        let next = self.closed.partition_point(|window| window.end <= time);
        self.keeps_all
            || self.opened.is_some_and(|opened| opened <= time)
            || self.closed.get(next).is_some_and(|window| window.contains(&time))
    }
}

#[cfg(test)]
mod tests {
    use jprof_profile::options::{Options, Setting};

    use super::Edge::{Begin, End};
    use super::*;

    fn windows(text: &str) -> Windows {
        Windows::of(&Options::from_settings(&Setting::split(text)).unwrap().sampling).unwrap()
    }

    fn kept(text: &str, edges: &[(Edge, u64)]) -> Vec<u64> {
        let mut windows = windows(text);
        edges.iter().for_each(|&(edge, time)| _ = windows.pass(edge, time));
        (0..10).filter(|&time| windows.keeps(time)).collect()
    }

    #[test]
    fn a_window_runs_from_the_first_begin_to_the_next_end() {
        let edges = [(End, 1), (Begin, 2), (Begin, 3), (End, 4), (End, 5), (Begin, 6), (End, 7), (Begin, 9)];
        assert_eq!(kept("begin=a,end=b", &edges), [2, 3, 6, 9]);
        assert_eq!(kept("begin=a,end=b,nostop", &edges).len(), 10);
        assert_eq!(kept("begin=a", &[(Begin, 7), (Begin, 8)]), [7, 8, 9]);
        assert_eq!(kept("end=b", &[(End, 2), (End, 8)]), [0, 1]);
        assert_eq!(kept("begin=a,end=b", &[(Begin, 2), (End, 5), (Begin, 4), (End, 7)]), [2, 3, 4, 5, 6]);
    }

    #[test]
    fn only_the_latest_windows_are_remembered() {
        let mut windows = windows("begin=a,end=b,memlimit=1m");
        for start in (0..100_000).step_by(2) {
            windows.pass(Begin, start);
            assert_eq!(windows.pass(End, start + 1), Some(start..start + 1));
        }
        assert_eq!((windows.closed.len(), windows.keeps(0), windows.keeps(99_998)), (1024, false, true));
    }
}
