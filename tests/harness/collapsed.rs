//! Reads collapsed text, independently of the code under test, and answers questions about shares.

use std::cmp::Reverse;
use std::fmt;
use std::fs;
use std::path::Path;

const DISPLAYED_STACKS: usize = 25;

/// One line of collapsed text.
#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    /// The frames, root first.
    pub frames: Vec<String>,
    /// The count.
    pub count: u64,
}

impl Stack {
    /// Whether the name of some frame contains `text`.
    pub fn has(&self, text: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(text))
    }

    /// The innermost frame.
    pub fn leaf(&self) -> &str {
        self.frames.last().unwrap()
    }
}

/// A profile. It displays as its heaviest stacks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Collapsed {
    /// The lines, in the order read.
    pub stacks: Vec<Stack>,
}

impl Collapsed {
    /// Fails the test on any line that is not `root;...;leaf COUNT`.
    #[track_caller]
    pub fn parse(text: &str) -> Collapsed {
        let parse_line = |line: &str| {
            let (frames, count) = line.rsplit_once(' ')?;
            Some(Stack { frames: frames.split(';').map(str::to_owned).collect(), count: count.parse().ok()? })
        };
        let stacks = text.lines().map(|line| parse_line(line).unwrap_or_else(|| panic!("bad line: {line}")));
        Collapsed { stacks: stacks.collect() }
    }

    /// Parses a file.
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Collapsed {
        let path = path.as_ref();
        Collapsed::parse(&fs::read_to_string(path).unwrap_or_else(|e| panic!("{}: {e}", path.display())))
    }

    /// The sum of all counts.
    pub fn total(&self) -> u64 {
        self.stacks.iter().map(|stack| stack.count).sum()
    }

    /// The stacks for which `keep` holds.
    pub fn filter(&self, keep: impl Fn(&Stack) -> bool) -> Collapsed {
        Collapsed { stacks: self.stacks.iter().filter(|stack| keep(stack)).cloned().collect() }
    }

    /// The stacks with a frame that contains `text`.
    pub fn under(&self, text: &str) -> Collapsed {
        self.filter(|stack| stack.has(text))
    }

    /// The stacks with a frame that contains one of `texts`.
    pub fn among(&self, texts: &[&str]) -> Collapsed {
        self.filter(|stack| texts.iter().any(|text| stack.has(text)))
    }

    /// The total of the stacks with a frame that contains `text`.
    pub fn count(&self, text: &str) -> u64 {
        self.under(text).total()
    }

    /// [`Collapsed::count`] as a percentage of the total. Fails the test if there are no samples.
    #[track_caller]
    pub fn share(&self, text: &str) -> f64 {
        self.share_where(|stack| stack.has(text))
    }

    /// The percentage of the total whose innermost frame contains `text`.
    #[track_caller]
    pub fn self_share(&self, text: &str) -> f64 {
        self.share_where(|stack| stack.leaf().contains(text))
    }

    /// The percentage of the total for which `holds` does.
    #[track_caller]
    pub fn share_where(&self, holds: impl Fn(&Stack) -> bool) -> f64 {
        assert!(self.total() > 0, "there are no samples");
        100.0 * self.filter(holds).total() as f64 / self.total() as f64
    }
}

impl fmt::Display for Collapsed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut stacks: Vec<&Stack> = self.stacks.iter().collect();
        stacks.sort_by_key(|stack| Reverse(stack.count));
        writeln!(f, "{} in {} stacks", self.total(), stacks.len())?;
        let mut heaviest = stacks.iter().take(DISPLAYED_STACKS);
        heaviest.try_for_each(|stack| writeln!(f, "{:8} {:.2000}", stack.count, stack.frames.join(";")))
    }
}
